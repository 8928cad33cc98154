"""What no client, and no change to the served files, can do to the server."""

import asyncio
import json
import shutil
import socket
import subprocess
import sys
import threading
import tracemalloc
from contextlib import ExitStack, asynccontextmanager

import httpx
import numpy as np
import pytest
import uvicorn
from fastapi.exceptions import RequestValidationError

from tests.browser import served
from textent_dist import TextEnt, UserError
from textent_dist.runtime import connections
from textent_dist.runtime.guard import BODIES_AT_ONCE, Guard
from textent_dist.runtime.serving import serve_app
from textent_dist.web.answers import STEP_BYTES, Lanes
from textent_dist.web.bodies import read_text, read_texts

JSON = "application/json"
HEAD = b"POST /api/encode HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
MILLION = 1_000_000


@pytest.mark.parametrize(
    ("read", "start", "repeated", "location"),
    [
        (read_texts, '{"entities": [[', "7,", ("entities", 0, 0)),
        (read_texts, '{"entities": [', "[],", ("entities",)),
        (read_texts, '{"entities": [[', '"ab",', ("entities", 0)),
        (read_texts, '{"texts": [', '"ab",', ("texts",)),
        (read_texts, '{"texts": ', "[[", ("texts", 0)),
        (read_texts, '{"texts": ["a"], "other": [', "{},", ("other",)),
        (read_text, '{"text": [', "[],", ("text",)),
        (read_text, "{", '"text":"",', ("text",)),
    ],
)
def test_a_bad_body_is_refused_before_it_is_built(read, start, repeated, location):
    body = (start + repeated * (6 * MILLION // len(repeated))).encode()
    tracemalloc.start()
    with pytest.raises(RequestValidationError) as refusal:
        read(body, JSON)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [problem["loc"] for problem in refusal.value.errors()] == [("body", *location)]
    assert peak < 3 * len(body)


def test_bodies_read_as_json_reads_them():
    content = {"entities": [["a\n", '",'], []] * 3000, "texts": ["é😀\\" * 30, "]"] * 3000}
    for options in ({}, {"indent": 1, "ensure_ascii": False}):
        assert read_texts(json.dumps(content, **options).encode(), JSON).model_dump() == content
    for body in (b'{"texts": ["a",]}', b'{"texts": ["a"],}', b'{"texts": ["a" "b"]}', b'{"texts": []} x', b"{}", b"[]"):
        with pytest.raises(RequestValidationError):
            read_texts(body, JSON)


def test_large_answers_are_whole_and_refusals_are_short(server, folders):
    texts = [f"gas topic{number % 18}" for number in range(10_000)]
    bags = [["Saturn"] * (number % 2) for number in range(10_000)]
    with httpx.Client(base_url=server, trust_env=False, timeout=120) as client:
        vectors = client.post("/api/encode", json={"texts": texts, "entities": bags}).json()["vectors"]
        np.testing.assert_array_equal(np.float32(vectors), TextEnt.load(folders[0]).encode(texts, bags))
        assert client.get("/api/search", params={"q": "é" * 10_000}).status_code == 200
        refusals = [
            client.post("/api/encode", json={"texts": [], "x" * MILLION: 1}),
            client.post("/api/encode", json={"texts": ["x" * (MILLION + 1)]}),
            client.get("/api/neighbours", params={"entity": "x" * 10_000}),
            client.get("/api/search?q=gas" + "&a" * 5000),
            client.post("/tag", content="text=gas" + "&a" * 5000),
        ]
    assert [refusal.status_code for refusal in refusals] == [422, 422, 404, 400, 400]
    assert max(len(refusal.content) for refusal in refusals) < 500


@asynccontextmanager
async def running(app):
    """A server in this process. Yields a function that connects and sends bytes, and the server's connections."""
    guarded = Guard(app, True, 16 << 20)
    config = uvicorn.Config(guarded, http=connections.WatchedConnection, lifespan="off", log_config=None)
    server, listener, writers = uvicorn.Server(config), socket.create_server(("127.0.0.1", 0)), []

    async def send(data):
        reader, writer = await asyncio.open_connection(*listener.getsockname())
        writers.append(writer)
        writer.write(data)
        return reader, writer

    serving = asyncio.create_task(server.serve([listener]))
    try:
        async with asyncio.timeout(60):
            yield send, server.server_state.connections
    finally:
        for writer in writers:
            writer.transport.abort()
        server.should_exit = True
        await serving


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


def test_stalled_clients_are_closed_and_their_work_is_dropped(monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_SECONDS", 1)
    lanes, made, dropped = Lanes(), [], threading.Event()

    def endless():
        try:
            while True:
                made.append(STEP_BYTES)
                yield bytes(STEP_BYTES)
        finally:
            dropped.set()

    async def app(scope, receive, send):
        await lanes.answer(endless(), small=False)(scope, receive, send)

    async def check():
        async with running(app) as (send, open_connections):
            silent, in_head, in_body, _ = [await send(data) for data in (b"", HEAD[:30], HEAD % 9 + b"{", HEAD % 0)]
            assert await silent[0].read() == await in_head[0].read() == b""
            assert (await in_body[0].read()).startswith(b"HTTP/1.1 408")
            await until(lambda: dropped.is_set() and not open_connections)

    asyncio.run(check())
    assert sum(made) < 64 << 20


def test_few_large_bodies_are_held_at_once_and_small_ones_pass_them():
    size, most = max(BODIES_AT_ONCE.items())
    held, entered = [], []

    async def app(scope, receive, send):
        body = (await receive())["body"]
        held.append(len(body))
        entered.append(len(body))
        try:
            await asyncio.Event().wait()
        finally:
            held.remove(len(body))

    async def check():
        async with running(app) as (send, _):
            large = [await send(HEAD % (2 * size) + bytes(2 * size)) for _ in range(most)]
            await until(lambda: len(held) == most)
            await send(HEAD % (size + 1) + bytes(size + 1))
            await send(HEAD % (size // 2) + bytes(size // 2))
            await until(lambda: size // 2 in held)
            await asyncio.sleep(0.2)
            assert size + 1 not in entered
            large[0][1].close()
            await until(lambda: size + 1 in held)
            assert held.count(2 * size) == most - 1

    asyncio.run(check())


def test_idle_connections_cannot_shut_others_out(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 3)

    async def check():
        async with running(Lanes().answer(iter([b"1"]), small=True)) as (send, open_connections):
            for _ in range(6):
                await send(b"")
            await until(lambda: len(open_connections) == 3)
            reader, _ = await send(HEAD % 0)
            assert await reader.readline() == b"HTTP/1.1 200 OK\r\n" and len(open_connections) == 3

    asyncio.run(check())


def test_a_busy_port_names_only_the_port():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(UserError, match=r"another --port$"):
        serve_app(None, port=taken.getsockname()[1])


@pytest.mark.slow
def test_sigterm_ends_the_server_beside_a_stalled_client(folders):
    command = [sys.executable, "-m", "textent_dist", "serve", "--linker", folders[1], "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server, ExitStack() as stack:
        stack.callback(server.kill)
        url = next(line for line in server.stderr if "Serving on" in line).split()[-1]
        stalled = stack.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port)))
        stalled.sendall(HEAD % 9 + b"{")
        httpx.get(f"{url}api/info", trust_env=False, timeout=60)
        server.terminate()
        assert "Traceback" not in server.communicate(timeout=60)[1]
        assert stalled.recv(100) == b""  # closed by the shutdown, and not by the time-out's 408


@pytest.mark.slow
def test_files_written_over_the_served_ones_change_no_answer(folders, tmp_path):
    model, linker = (shutil.copytree(folder, tmp_path / folder.name) for folder in folders)
    paths = "/api/search?q=gas+of+Saturn&explain=true", "/api/neighbours?entity=Kronos&explain=true", "/rel?tt=C+King"
    with served("serve", model, "--linker", linker) as url, httpx.Client(base_url=url, trust_env=False) as client:

        def answers():
            found = [client.get(path, timeout=120).json() for path in paths]
            return found[:2], found[2]["result"], client.post("/api/link", json={"text": "Saturn"}).json()

        before = answers()
        for file in tmp_path.rglob("*.safetensors"):
            file.write_bytes(b"")
        assert answers() == before and before[2]
