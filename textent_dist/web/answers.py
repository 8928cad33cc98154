"""Computing JSON answers on threads, a step at a time.

A handler is a generator of the answer's bytes. Between two steps the server sends what it has, serves other requests,
and drops the generator if the client has gone. So a large answer never stands whole in memory, and no single call
holds the GIL for long. Small requests have threads of their own, and never queue behind large ones.
"""

import asyncio
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import orjson
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from textent_dist.runtime.parallel import Workers

SMALL_REQUEST_BYTES = 8 << 10
STEP_BYTES, STEP_SECONDS = 256 << 10, 0.02
"""A step ends once it has made this much of the answer, or has taken this long."""
ITEMS_AT_ONCE = 100

_JSON = "application/json"


class Lane:
    """Threads, and a bound on the requests that are under way on them. Further requests wait in order."""

    def __init__(self, threads: int, requests: int) -> None:
        self.threads = ThreadPoolExecutor(threads)
        self.places = asyncio.Semaphore(requests)


class Lanes:
    def __init__(self) -> None:
        cores = Workers().processes
        self._small = Lane(threads=max(cores, 4), requests=256)
        # Each busy thread adds to a small request's wait for the GIL.
        self._large = Lane(threads=min(max(cores // 2, 1), 4), requests=16)

    def answer(self, pieces: Iterator[bytes], small: bool) -> Response:
        """The response that `pieces` make. An error that they raise before the first piece becomes the response."""
        return _SteppedResponse(pieces, self._small if small else self._large)


class _SteppedResponse(Response):
    def __init__(self, pieces: Iterator[bytes], lane: Lane) -> None:
        super().__init__()
        self._pieces, self._lane = pieces, lane

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()
        async with self._lane.places:
            content, more = await loop.run_in_executor(self._lane.threads, self._step)
            headers = [(b"content-type", _JSON.encode())]
            if not more:
                headers.append((b"content-length", b"%d" % len(content)))
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            while more:
                await send({"type": "http.response.body", "body": content, "more_body": True})
                content, more = await loop.run_in_executor(self._lane.threads, self._step)
            await send({"type": "http.response.body", "body": content})

    def _step(self) -> tuple[bytes, bool]:
        """The next bytes of the answer, and whether more may follow."""
        content, deadline = bytearray(), time.monotonic() + STEP_SECONDS
        for piece in self._pieces:
            content += piece
            if len(content) >= STEP_BYTES or time.monotonic() > deadline:
                return bytes(content), True
        return bytes(content), False


def in_batches(items: Iterable[Any], size: int = ITEMS_AT_ONCE) -> Iterator[list[Any]]:
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch


def json_array(batches: Iterable[Any]) -> Iterator[bytes]:
    """One JSON array of the items of all the batches, which are lists or NumPy arrays, and not empty."""
    yield b"["
    for number, batch in enumerate(batches):
        items = orjson.dumps(batch, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
        yield b"," + items if number else items
    yield b"]"


def json_object(key: str, batches: Iterable[Any], others: dict[str, Any]) -> Iterator[bytes]:
    """A JSON object with the `json_array` of `batches` under `key`, and then the `others`, which are not empty."""
    yield b"{" + orjson.dumps(key) + b":"
    yield from json_array(batches)
    yield b"," + orjson.dumps(others)[1:]
