"""HTTP routes, from one client on one connection. A server's own row runs from its start to its first answer."""

import json
import time
from contextlib import chdir, closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote, urlencode

import psutil

from benchmarks.everything.call_rows import Group
from benchmarks.everything.command_rows import QUERY
from benchmarks.everything.inputs import title
from benchmarks.everything.results import Timing
from benchmarks.everything.session import peak_gb, time_call
from tests.browser import served

SERVERS = [
    Group(
        ["texts.txt", "model", "linker"],
        "textent serve model --linker linker",
        [
            "GET /api/info",
            "GET /api/search?q={query}&explain=true",
            "GET /api/search?q={query}&vectors_only=true",
            "GET /api/search?q={query}&offset=100&k=100&excerpt_length=180",
            "GET /api/search?q=%22{name}%22",
            "GET /api/search?q={query}&folder=part1",
            "GET /api/passages?entity={name}",
            "GET /api/neighbours?entity={name}&explain=true",
            "GET /api/map",
            "POST /api/encode",
            "POST /api/link",
            "POST /tag",
            "POST /spot",
            "GET /rel?id=1+2",
            "GET /",
            "GET /docs",
            "GET /openapi.json",
        ],
    ),
    Group(
        ["texts.txt", "model", "encoder"],
        "textent serve model --second-encoder encoder",
        ["GET /api/search?q={query}+a"],
    ),
    Group(
        ["texts.txt", "news.jsonl"],
        "textent instantiations annotate news.jsonl --out answers.jsonl",
        ["GET /state", "POST /answer"],
    ),
]
MOST_TEXTS, MOST_CHARACTERS = 5000, 30_000
"""Within the limits of a request."""


def time_routes(start: str, rows: list[str], folder: Path) -> dict[str, Timing]:
    (folder / "answers.jsonl").unlink(missing_ok=True)
    texts = (folder / "texts.txt").read_text(encoding="utf-8").splitlines()
    text = " ".join(texts)[: min(len(texts), MOST_CHARACTERS)]
    as_json = partial(json.dumps, ensure_ascii=False)
    bodies = {
        "/api/encode": as_json({"texts": texts[: min(len(texts) // 10, MOST_TEXTS)]}),
        "/api/link": as_json({"text": text}),
    } | dict.fromkeys(("/tag", "/spot"), urlencode({"text": text}))

    def request(row: str) -> None:
        method, path = row.format(query=quote(QUERY), name=quote(title(1))).split()
        body = bodies.get(path, "").encode()
        kind = "json" if body.startswith(b"{") else "x-www-form-urlencoded"
        connection.request(method, path, body, {"Content-Type": f"application/{kind}"})
        response = connection.getresponse()
        content = response.read()
        if response.status != 200:
            raise RuntimeError(f"{row} gave {response.status}: {content[:200]!r}")
        if path in ("/state", "/answer"):
            bodies["/answer"] = as_json({"answer": "no", "view": json.loads(content)["id"]})

    others, began = psutil.Process().children(), time.perf_counter()
    with (
        chdir(folder),
        served(*start.split()[1:]) as url,
        closing(HTTPConnection(url.removeprefix("http://"))) as connection,
    ):
        request("GET /")
        seconds = time.perf_counter() - began
        if "POST /answer" in rows:
            request("GET /state")  # an answer names the pair that it is for
        (pid,) = (child.pid for child in psutil.Process().children() if child not in others)
        return {start: Timing(seconds, peak_gb(pid))} | {row: time_call(partial(request, row), pid) for row in rows}
