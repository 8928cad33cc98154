"""The routes of the JSON API. Each hands a generator of its answer to the threads of `answers.py`."""

import asyncio
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import orjson
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from textent_dist.model import TextEnt
from textent_dist.runtime.parallel import batched
from textent_dist.web.answers import SMALL_REQUEST_BYTES, Lanes, in_batches, json_array, json_object
from textent_dist.web.bodies import read_text, read_texts
from textent_dist.web.layout import entity_map
from textent_dist.web.schemas import Link, Text, Texts, Vectors
from textent_dist.web.search import add_search_routes

if TYPE_CHECKING:
    from textent_dist.linking import Linker

BATCH_COST, NAME_COST, NUMBER_COST = 1 << 18, 50, 4
"""The work of one batch of /api/encode, of a name and of a number of a vector, in characters of text."""


def api_router(model: TextEnt | None, linker: "Linker | None", lanes: Lanes) -> APIRouter:
    router = APIRouter(prefix="/api")
    held = {"model": None if model is None else _describe(model), "linker": linker is not None}

    @router.get("/info")
    async def info() -> dict[str, Any]:
        """What this server holds."""
        return held

    if model is not None:
        add_search_routes(router, model, linker, lanes)
        _add_vectors(router, model, linker, lanes)
    if linker is not None:
        _add_link(router, linker, lanes)
    return router


def _describe(model: TextEnt) -> dict[str, Any]:
    sizes = {"entities": len(model), "words": len(model.vocabulary.words), "dim": model.dim}
    pages = model.vocabulary.target_entities
    has_folders = any(ord("/") in column.blob for column in (pages.ids, pages.urls))
    second_encoder = model.second_encoder.encoder.name if model.second_encoder else None
    offers = {"has_text": model.has_text, "has_folders": has_folders, "second_encoder": second_encoder}
    return sizes | {"variant": model.encoder.variant, "fingerprint": model.fingerprint} | offers


def _takes(body: type[BaseModel]) -> dict[str, Any]:
    """OpenAPI's entry for a body that the route reads by itself."""
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": body.model_json_schema()}}}}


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
