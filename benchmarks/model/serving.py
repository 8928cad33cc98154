"""How long small requests wait beside the largest legal ones and beside bad ones, and the server's peak memory.

python -m benchmarks.model.serving MODEL LINKER [SECONDS]

Each load is sent without pause by two clients, in processes of their own. The exit status is 1 if a small request
waited over 100 ms more than the median on an idle server. Run it on a quiet machine.
"""

import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle, islice
from typing import Any, NamedTuple
from urllib.parse import urlencode

import psutil

from benchmarks.everything.session import peak_gb
from tests.browser import served
from textent_dist import TextEnt
from textent_dist.web import schemas
from textent_dist.web.tagme import MAX_TEXT_BYTES

MOST_WAITING_MS = 100
LARGE_CLIENTS = 2


class Request(NamedTuple):
    path: str
    body: bytes | None = None
    status: int = 200


def post(path: str, content: dict[str, Any], status: int = 200) -> Request:
    return Request(path, json.dumps(content, ensure_ascii=False).encode(), status)


def loads(titles: list[str]) -> Iterator[tuple[str, Request]]:
    """Texts are made of titles, so that the linker finds as many mentions as it can."""
    longest, count = schemas.MAX_ENCODED_TEXT, schemas.MAX_TEXTS
    text = ", ".join(islice(cycle(titles), longest // 3)).encode("ascii", "ignore").decode()[:longest]
    names = [title[:10] for title in islice(cycle(titles), schemas.MAX_NAMES // count)]
    query = urlencode({"q": text[: schemas.MAX_QUERY], "k": schemas.MAX_K, "explain": True})
    yield "encode, most texts", post("/api/encode", {"texts": [text[:1500]] * count})
    yield "encode, longest texts", post("/api/encode", {"texts": [text] * 15})
    yield "encode, decomposed accents", post("/api/encode", {"texts": ["cafe\u0301 " * (longest // 6)] * 12})
    yield "encode, most names", post("/api/encode", {"texts": ["a"] * count, "entities": [names] * count})
    yield "encode, numbers for names", post("/api/encode", {"texts": ["a"], "entities": [[7] * 500] * count}, 422)
    yield "encode, deep nesting", Request("/api/encode", b'{"texts":' + b"[" * (15 << 20), 422)
    yield "search, longest query and most hits", Request(f"/api/search?{query}")
    yield "link, longest text", post("/api/link", {"text": text[: schemas.MAX_LINKED_TEXT]})
    yield "tag, longest text", Request("/tag", urlencode({"text": text[:MAX_TEXT_BYTES], "long_text": 0}).encode())


def ask(connection: HTTPConnection, request: Request) -> float:
    """The milliseconds until the whole answer has come."""
    began, method = time.perf_counter(), "GET" if request.body is None else "POST"
    connection.request(method, request.path, request.body, {"Content-Type": "application/json"})
    response = connection.getresponse()
    content = response.read()
    if response.status != request.status:
        raise RuntimeError(f"{request.path[:40]} gave {response.status}: {content[:200]!r}")
    return (time.perf_counter() - began) * 1000


def repeat(address: str, request: Request, seconds: float, pause: float = 0) -> list[float]:
    times, end = [], time.monotonic() + seconds
    with closing(HTTPConnection(address)) as connection:
        while time.monotonic() < end:
            times.append(ask(connection, request))
            time.sleep(pause)
    return times


def main(model: str, linker: str, seconds: str = "5") -> None:
    titles, duration = list(islice(TextEnt.load(model), 5000)), float(seconds)
    small, worst = Request("/api/search?" + urlencode({"q": titles[0]})), 0.0
    with served("serve", model, "--linker", linker) as url:
        (server,) = psutil.Process().children()
        address = url.removeprefix("http://")
        repeat(address, small, 0.1)
        idle = statistics.median(repeat(address, small, 1, 0.01))
        print(f"idle: {idle:.1f} ms, {peak_gb(server.pid):.2f} GB")
        print(f"{'beside':40}{'its own ms':>11}{'median wait':>13}{'longest wait':>14}{'peak GB':>9}")
        with multiprocessing.Pool(LARGE_CLIENTS) as clients:
            for name, request in loads(titles):
                repeat(address, request, 0.001)  # once, to load any compiled code
                large = clients.starmap_async(repeat, [(address, request, duration)] * LARGE_CLIENTS)
                waits = [total - idle for total in repeat(address, small, duration, 0.01)]
                own = statistics.median(total for times in large.get() for total in times)
                print(f"{name:40}{own:11.0f}{statistics.median(waits):13.1f}{max(waits):14.1f}", end="")
                print(f"{peak_gb(server.pid):9.2f}", flush=True)
                worst = max(worst, *waits)
    sys.exit(worst > MOST_WAITING_MS)


if __name__ == "__main__":
    main(*sys.argv[1:])
