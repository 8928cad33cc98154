"""`/tag`, `/spot` and `/rel`, as the public TAGME service answers them."""

import re
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request, Response

from textent_dist.linking import Annotation, Linker
from textent_dist.linking.settings import MAX_WINDOW
from textent_dist.runtime.guard import check_parameter_count
from textent_dist.web.answers import SMALL_REQUEST_BYTES, Lanes, in_batches, json_object
from textent_dist.web.schemas import MAX_NAME

MAX_TEXT_BYTES = 100 << 10
MAX_PAIRS = 100
OWN_IDS = 1 << 30
"""Clients need a whole number for an id. An entity without one gets this plus its number in the index."""

_MAX_BODY_BYTES = 4 * MAX_TEXT_BYTES  # a form spends up to three bytes on one
_PAGE_ID = re.compile(r"0|[1-9][0-9]{0,8}")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")

Items = Iterable[dict[str, Any]]
Handler = Callable[[Linker, "Parameters"], Items]


class Parameters:
    """The parameters of the query and of the form together, since clients mix them."""

    def __init__(self, *encoded: bytes) -> None:
        try:
            self.values = parse_qs(b"&".join(encoded).decode(), keep_blank_values=True, errors="strict")
        except ValueError:
            raise HTTPException(400, "the parameters are not UTF-8; send a URL-encoded form in UTF-8") from None

    def choice(self, name: str, default: str, pattern: str, allowed: str) -> str:
        value = self.values.get(name, [default])[-1].strip()
        if not re.fullmatch(pattern, value, re.IGNORECASE | re.ASCII):
            raise HTTPException(400, f"{name} is {value[:40]!r}; it must be {allowed}")
        return value.lower()

    def flag(self, name: str) -> bool:
        return self.choice(name, "false", "true|false", "true or false") == "true"

    def text(self) -> str:
        if "text" not in self.values:
            raise HTTPException(400, "text is missing; send it in the query or in a URL-encoded form")
        if len((text := self.values["text"][-1]).encode()) > MAX_TEXT_BYTES:
            raise _too_large()
        return text

    def span_of(self, text: str) -> Callable[[Any], dict[str, int]]:
        """A function from a mention in `text` to its start and end, in the unit that the client asked for."""
        utf16 = self.choice("offsets", "codepoints", "codepoints|utf16", "codepoints or utf16") == "utf16"
        wide = [match.start() for match in _ASTRAL.finditer(text)] if utf16 else []
        return lambda found: {
            "start": found.start + bisect_left(wide, found.start),
            "end": found.end + bisect_left(wide, found.end),
        }


def tagme_router(linker: Linker, lanes: Lanes | None = None) -> APIRouter:
    router, lanes = APIRouter(), lanes or Lanes()
    for api, key, handler in (("tag", "annotations", _tag), ("spot", "spots", _spot), ("rel", "result", _rel)):
        router.add_route(f"/{api}", _endpoint(linker, lanes, api, key, handler), ["GET", "POST"])
    linker.annotate("")  # loads the compiled code before the first client comes
    return router


def _endpoint(linker: Linker, lanes: Lanes, api: str, key: str, handler: Handler) -> Callable:
    """The route that lists the items of `handler` under `key`, beside the fields that every answer has."""

    def reply(query: bytes, body: bytes) -> Iterator[bytes]:
        began, parameters = time.perf_counter(), Parameters(query, body)
        lang = parameters.choice("lang", "en", "[a-z]{2,3}([-_][a-z0-9-]{1,12})?|simple", "a language code")
        parameters.flag("tweet")
        items = handler(linker, parameters)
        timestamp = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S")
        milliseconds = round((time.perf_counter() - began) * 1000)
        others = {"timestamp": timestamp, "time": milliseconds, "api": api, "lang": lang}
        yield from json_object(key, in_batches(items), others)

    async def endpoint(request: Request) -> Response:
        query, body = request.scope["query_string"], await request.body()
        if len(body) > _MAX_BODY_BYTES:
            raise _too_large()
        check_parameter_count(body)
        return lanes.answer(reply(query, body), small=len(query) + len(body) <= SMALL_REQUEST_BYTES)

    return endpoint


def _too_large() -> HTTPException:
    return HTTPException(413, f"the text is over {MAX_TEXT_BYTES:,} bytes; send it in parts, or use `textent link`")


def _tag(linker: Linker, parameters: Parameters) -> Items:
    text, settings = parameters.text(), linker.settings
    epsilon = settings.epsilon
    if "epsilon" in parameters.values:
        epsilon = float(parameters.choice("epsilon", "", r"0|0?\.([0-4]\d*|50*)|0\.", "a number from 0 to 0.5"))
    # A narrow window only ever saved time, and the Python client asks for 3 by default: this one can only widen.
    asked = int(parameters.choice("long_text", "1", r"\d{1,9}", "a whole number, 0 or more")) or MAX_WINDOW
    window = min(max(asked, settings.window), MAX_WINDOW)
    parameters.flag("include_all_spots")
    extras: dict[str, Any] = {"abstract": ""} if parameters.flag("include_abstract") else {}
    extras |= {"dbpedia_categories": []} if parameters.flag("include_categories") else {}
    span = parameters.span_of(text)

    def page_id(title: str, key: str | None) -> int:
        return int(key) if key and _PAGE_ID.fullmatch(key) else OWN_IDS + linker.index.entities.titles.find(title)

    def describe(found: Annotation) -> dict[str, Any]:
        mention = {"spot": found.mention, **span(found), "link_probability": found.lp, "rho": found.rho}
        entity = {"id": page_id(found.title, found.id), "title": found.title, **extras}
        return mention | entity | ({"url": found.url} if found.url else {})

    return map(describe, linker.annotate(text, 0, epsilon=epsilon, window=window))


def _spot(linker: Linker, parameters: Parameters) -> Items:
    span = parameters.span_of(text := parameters.text())
    return ({"spot": found.mention, **span(found), "lp": found.lp} for found in linker.spot(text))


def _rel(linker: Linker, parameters: Parameters) -> Items:
    entities = linker.index.entities

    def by_id(key: str) -> int | None:
        if not re.fullmatch(r"-?[0-9]{1,18}", key):
            raise HTTPException(400, f"id holds {key[:40]!r}; it must be two whole numbers with a space between")
        number = entities.ids.find(key) if int(key) < OWN_IDS else int(key) - OWN_IDS
        return number if 0 <= number < len(entities) else None

    def by_title(title: str) -> int | None:
        exact = entities.titles.find(title.replace("_", " "))
        return exact if exact >= 0 and title not in entities.titles else entities.find(title)

    kinds = [kind for kind in ("id", "tt") if kind in parameters.values]
    if len(kinds) != 1 or len(parameters.values[kinds[0]]) > MAX_PAIRS:
        raise HTTPException(400, f"send 1 to {MAX_PAIRS} pairs, all as id (12 34) or all as tt (Title_A Title_B)")
    result: list[dict[str, Any]] = []
    for couple in parameters.values[kinds[0]]:
        if len(names := couple.split()) != 2:
            raise HTTPException(400, f"{couple[:80]!r} is not a pair; separate the two by a space, and use _ in titles")
        if len(couple) > 2 * MAX_NAME:
            raise HTTPException(400, f"{couple[:80]!r}... is too long for two titles")
        first, second = map(by_id if kinds == ["id"] else by_title, names)
        if first is None or second is None:
            result.append({"couple": " ".join(names), "err": f"unknown page {names[first is not None]}"})
        else:
            result.append({"couple": " ".join(names), "rel": linker.relatedness(first, second)})
    return result
