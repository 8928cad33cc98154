"""The routes of the JSON API. Each hands a generator of its answer to the threads of `answers.py`."""

import asyncio
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import orjson
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel

from textent_dist.model import TextEnt
from textent_dist.runtime.parallel import batched
from textent_dist.web.answers import SMALL_REQUEST_BYTES, Lanes, in_batches, json_array, json_object
from textent_dist.web.bodies import read_text, read_texts
from textent_dist.web.layout import entity_map
from textent_dist.web.schemas import MAX_K, MAX_QUERY, Found, Link, Neighbours, Text, Texts, Vectors

if TYPE_CHECKING:
    from textent_dist.linking import Linker

WORDS_SHOWN, COMPLETIONS = 12, 5
TYPICAL_DOCUMENTS = 5
"""A word that fewer pages use is not typical of an entity, however near it lies."""
SMALL_K, SMALL_QUERY = 100, 500
"""Up to these, a search counts as a small request."""
BATCH_COST, NAME_COST, NUMBER_COST = 1 << 18, 50, 4
"""The work of one batch of /api/encode, of a name and of a number of a vector, in characters of text."""

K = Annotated[int, Query(ge=1, le=MAX_K, description="How many entities.")]


def api_router(model: TextEnt | None, linker: "Linker | None", lanes: Lanes) -> APIRouter:
    router = APIRouter(prefix="/api")
    held = {"model": None if model is None else _describe(model), "linker": linker is not None}

    @router.get("/info")
    async def info() -> dict[str, Any]:
        """What this server holds."""
        return held

    if model is not None:
        _add_search(router, model, linker, lanes)
        _add_vectors(router, model, linker, lanes)
    if linker is not None:
        _add_link(router, linker, lanes)
    return router


def _describe(model: TextEnt) -> dict[str, Any]:
    sizes = {"entities": len(model), "words": len(model.vocabulary.words), "dim": model.dim}
    return sizes | {"variant": model.encoder.variant, "fingerprint": model.fingerprint}


def _takes(body: type[BaseModel]) -> dict[str, Any]:
    """OpenAPI's entry for a body that the route reads by itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": body.model_json_schema()}}}}


def _add_search(router: APIRouter, model: TextEnt, linker: "Linker | None", lanes: Lanes) -> None:
    def find(query: str, k: int, names: bool, explain: bool) -> Iterator[bytes]:
        results = model.search_many([query], k, linker=linker, names=names)[0]
        others = {
            "unknown_words": results.unknown_words,
            "completions": model.complete(query, COMPLETIONS),
            "note": None if results else model.why_empty(query),
        }

        def words(title: str) -> list[tuple[str, float]]:
            return model.explain(query, title)[:WORDS_SHOWN] if explain else []

        hits = (hit.to_json() | {"words": words(hit.title)} for hit in results)
        yield from json_object("results", in_batches(hits, 10), others)

    def find_neighbours(name: str, k: int, explain: bool) -> Iterator[bytes]:
        try:
            entity = model.entity(name)
        except KeyError as error:
            raise HTTPException(404, error.args[0].replace(repr(name), f"{name!r:.200}")) from None
        hits = (hit.to_json() | {"words": ()} for hit in model.neighbours(entity.title, k))
        others = {"entity": entity._asdict(), "words": _typical_words(model, entity.title) if explain else []}
        yield from json_object("results", in_batches(hits), others)

    @router.get("/search", response_model=Found)
    async def search(
        q: Annotated[str, Query(max_length=MAX_QUERY, description="A description or a name.")],
        k: K = 10,
        names: Annotated[bool, Query(description="Put an entity that the query names first.")] = True,
        explain: bool = False,
    ) -> Response:
        """The entities nearest to a text."""
        return lanes.answer(find(q, k, names, explain), small=k <= SMALL_K and len(q) <= SMALL_QUERY)

    @router.get("/neighbours", response_model=Neighbours, responses={404: {"description": "No such entity."}})
    async def neighbours(
        entity: Annotated[str, Query(max_length=MAX_QUERY, description="A title, alias, id or URL.")],
        k: K = 10,
        explain: bool = False,
    ) -> Response:
        """The entities nearest to an entity."""
        return lanes.answer(find_neighbours(entity, k, explain), small=k <= SMALL_K and len(entity) <= SMALL_QUERY)

    # Load the compiled code before the first client comes.
    first_word = model.vocabulary.words[0] if len(model.vocabulary.words) else ""
    list(find(first_word, 10, names=True, explain=False))


def _typical_words(model: TextEnt, title: str) -> list[tuple[str, float]]:
    """The words nearest to an entity. One that only its own page uses lies nearest and says little, so it goes last."""
    vocabulary = model.vocabulary

    def is_rare(scored: tuple[str, float]) -> bool:
        return vocabulary.word_documents[vocabulary.words.find(scored[0])] < TYPICAL_DOCUMENTS

    return sorted(model.nearest_words(title, 25 * WORDS_SHOWN), key=is_rare)[:WORDS_SHOWN]


def _add_vectors(router: APIRouter, model: TextEnt, linker: "Linker | None", lanes: Lanes) -> None:
    def encode_body(body: bytes, content_type: str) -> Iterator[bytes]:
        batches = _encode_in_batches(model, linker, read_texts(body, content_type))
        yield from json_object("vectors", batches, {"fingerprint": model.fingerprint})

    @cache
    def drawing() -> asyncio.Future[bytes]:
        return asyncio.ensure_future(asyncio.to_thread(lambda: orjson.dumps(entity_map(model))))

    @router.post("/encode", response_model=Vectors, openapi_extra=_takes(Texts))
    async def encode(request: Request) -> Response:
        """A vector for each text."""
        body, content_type = await request.body(), request.headers.get("content-type", "")
        return lanes.answer(encode_body(body, content_type), small=len(body) <= SMALL_REQUEST_BYTES)

    @router.get("/map", response_model=list[tuple[str, float, float]])
    async def entities_in_a_plane() -> Response:
        """The title, x and y of the most linked entities, from the most linked down."""
        # The map is drawn once for all clients, so one that leaves must not cancel it.
        return Response(await asyncio.shield(drawing()), media_type="application/json")


def _encode_in_batches(model: TextEnt, linker: "Linker | None", request: Texts) -> Iterator[np.ndarray]:
    texts, entities = request.texts, request.entities

    def cost(row: int) -> int:
        names = sum(map(len, entities[row])) + NAME_COST * len(entities[row]) if entities else 0
        return len(texts[row]) + names + NUMBER_COST * model.dim

    for rows in batched(range(len(texts)), cost, BATCH_COST):
        batch = slice(rows[0], rows[-1] + 1)
        if entities is None:
            yield model.encode(texts[batch], linker=linker)
        else:
            yield model.encode(texts[batch], entities[batch])


def _add_link(router: APIRouter, linker: "Linker", lanes: Lanes) -> None:
    fields = list(Link.model_fields)

    def link_body(body: bytes, content_type: str) -> Iterator[bytes]:
        request = read_text(body, content_type)
        annotations = linker.annotate(request.text, request.min_rho)
        links = ({field: getattr(found, field) for field in fields} for found in annotations)
        yield from json_array(in_batches(links))

    @router.post("/link", response_model=list[Link], openapi_extra=_takes(Text))
    async def link(request: Request) -> Response:
        """The entities that a text mentions."""
        body, content_type = await request.body(), request.headers.get("content-type", "")
        return lanes.answer(link_body(body, content_type), small=len(body) <= SMALL_REQUEST_BYTES)
