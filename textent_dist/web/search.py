"""The API's routes that find entities: search, a page's passages, and an entity's neighbours."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from textent_dist.corpus.entities import Entity
from textent_dist.model import TextEnt
from textent_dist.model.results import Hit
from textent_dist.runtime.errors import UserError
from textent_dist.web.answers import Lanes, in_batches, json_object
from textent_dist.web.schemas import MAX_K, MAX_QUERY, Found, Neighbours, Passages, Search

if TYPE_CHECKING:
    from textent_dist.linking import Linker

WORDS_SHOWN, COMPLETIONS = 12, 5
TYPICAL_DOCUMENTS = 5
"""A word that fewer pages use is not typical of an entity, however near it lies."""
SMALL_K, SMALL_QUERY = 100, 500
"""Up to these, a search counts as a small request."""
_CLOSING_QUOTES = frozenset('"”“»')

Name = Annotated[str, Query(max_length=MAX_QUERY, description="A title, alias, id or URL.")]
Count = Annotated[int, Query(ge=1, le=MAX_K, description="How many to list.")]
_NO_ENTITY: dict[int | str, dict[str, Any]] = {404: {"description": "No such entity."}}


def add_search_routes(router: APIRouter, model: TextEnt, linker: "Linker | None", lanes: Lanes) -> None:
    @router.get("/search", response_model=Found)
    async def search(request: Annotated[Search, Query()]) -> Response:
        """The entities that best match a text."""
        return lanes.answer(_search(model, linker, request), small=is_small(request))

    @router.get("/passages", response_model=Passages, responses=_NO_ENTITY)
    async def passages(
        entity: Name,
        k: Count = SMALL_K,
        offset: Annotated[int, Query(ge=0, description="The number of the first passage.")] = 0,
    ) -> Response:
        """The text of an entity's page, in passages. An excerpt's `number` is its place among them."""
        return lanes.answer(_passages(model, entity, k, offset), small=k <= SMALL_K and len(entity) <= SMALL_QUERY)

    @router.get("/neighbours", response_model=Neighbours, responses=_NO_ENTITY)
    async def neighbours(entity: Name, k: Count = 10, explain: bool = False) -> Response:
        """The entities nearest to an entity."""
        return lanes.answer(_neighbours(model, entity, k, explain), small=k <= SMALL_K and len(entity) <= SMALL_QUERY)

    _warm_up(model, linker)


def is_small(request: Search) -> bool:
    """A phrase is sought in the pages' text, and a folder in all their paths, so those cost more on a large corpus."""
    scans_pages = request.folder or not _CLOSING_QUOTES.isdisjoint(request.q)
    return not scans_pages and request.offset + request.k <= SMALL_K and len(request.q) <= SMALL_QUERY


def _warm_up(model: TextEnt, linker: "Linker | None") -> None:
    """Load the compiled code of each kind of search, which would hold up every client when the first one needs it."""
    word = model.vocabulary.words[0] if len(model.vocabulary.words) else ""
    requests = [Search(q=word, vectors_only=True)]
    if model.has_text:
        requests.append(Search(q=f'"{word}" mispeltwrod', folder="/"))
    for request in requests:
        list(_search(model, linker, request))


def _search(model: TextEnt, linker: "Linker | None", request: Search) -> Iterator[bytes]:
    query = request.q
    options = request.model_dump(include={"k", "offset", "names", "vectors_only"})
    results = model.search_many([query], linker=linker, folder=request.folder or None, **options)[0]
    # A page past the last result is empty too, but not for want of matches.
    nothing_matches = not results and (results.total == 0 or not request.offset)
    others: dict[str, Any] = {
        "unknown_words": results.unknown_words,
        "completions": [] if request.folder else model.complete(query, COMPLETIONS),
        "note": model.why_empty(query, results) if nothing_matches else None,
    }
    if results.total is not None:
        others |= {"total": results.total, "corrections": results.corrections}

    def described(hit: Hit) -> dict[str, Any]:
        record = hit.to_json()
        if request.excerpt_length and hit.excerpt:
            record["excerpt"] = hit.excerpt.around_matches(request.excerpt_length)._asdict()
        return record | {"words": model.explain(query, hit.title)[:WORDS_SHOWN] if request.explain else []}

    yield from json_object("results", in_batches(map(described, results), 10), others)


def _passages(model: TextEnt, name: str, k: int, offset: int) -> Iterator[bytes]:
    """Only the wanted passages are read, since a page may be of any length."""
    if not model.has_text:
        # The model's own message names its folder, which is not for clients.
        raise UserError("this model has no text index; add one with `textent index MODEL CORPUS`, and serve it again")
    entity, index, row = _entity(model, name), model.text_index, model.entity_row(name)
    numbers = range(*index.text.page_passage_offsets[row : row + 2].tolist())
    wanted = (index.passage(row, number) for number in numbers[offset : offset + k])
    records = (
        {"number": passage.number, "section": passage.section, "anchor": passage.anchor, "text": passage.text}
        for passage in wanted
        if passage.text
    )
    yield from json_object("passages", in_batches(records), {"entity": entity._asdict(), "total": len(numbers)})


def _neighbours(model: TextEnt, name: str, k: int, explain: bool) -> Iterator[bytes]:
    entity = _entity(model, name)
    hits = (hit.to_json() | {"words": ()} for hit in model.neighbours(entity.title, k))
    others = {"entity": entity._asdict(), "words": _typical_words(model, entity.title) if explain else []}
    yield from json_object("results", in_batches(hits), others)


def _entity(model: TextEnt, name: str) -> Entity:
    try:
        return model.entity(name)
    except KeyError as error:
        raise HTTPException(404, error.args[0].replace(repr(name), f"{name!r:.200}")) from None


def _typical_words(model: TextEnt, title: str) -> list[tuple[str, float]]:
    """The words nearest to an entity. One that only its own page uses lies nearest and says little, so it goes last."""
    vocabulary = model.vocabulary

    def is_rare(scored: tuple[str, float]) -> bool:
        return vocabulary.word_documents[vocabulary.words.find(scored[0])] < TYPICAL_DOCUMENTS

    return sorted(model.nearest_words(title, 25 * WORDS_SHOWN), key=is_rare)[:WORDS_SHOWN]
