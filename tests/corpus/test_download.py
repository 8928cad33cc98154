import bz2
import hashlib
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.corpus.samples import dump, page, random_text, read
from tests.training.runs import SMALL
from textent_dist import UserError, train
from textent_dist.corpus import download

DUMP = bz2.compress(dump([page("Saturn", random_text(0, 2000))]).encode())
EXPORTS = "/other/mediawiki_content_current/simplewiki"
NAME = "simplewiki-2026-01-01-p1p9.xml.bz2"
FILE = f"{EXPORTS}/2026-01-01/xml/bzip2/{NAME}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        fault = self.server.faults.pop(0) if self.path.endswith(".bz2") and self.server.faults else None
        if isinstance(fault, int) or self.path not in self.server.files:
            self.send_response(fault or 404)
            self.send_header("Retry-After", "7")
            self.end_headers()
            return
        start = 0 if fault == "no ranges" else int(self.headers.get("Range", "bytes=0-")[6:-1])
        body = self.server.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:1000] if fault == "drop" else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.faults, server.pauses = [], [], []
        server.files = {
            f"{EXPORTS}/": b'<a href="2026-01-01/">done</a> <a href="2026-02-01/">still being written</a>',
            f"{EXPORTS}/2026-01-01/xml/bzip2/SHA256SUMS": f"{hashlib.sha256(DUMP).hexdigest()}  {NAME}\n".encode(),
            FILE: DUMP,
        }
        monkeypatch.setenv("TEXTENT_WIKIMEDIA_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TEXTENT_CONTACT", "me@example.org")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setattr(download, "sleep", server.pauses.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ranges(server):
    return [headers["Range"] for path, headers in server.requests if path.endswith(".bz2")]


def test_the_latest_complete_dump_is_fetched_once(server):
    assert list(read("wikipedia:simple")) == list(read("wikipedia:simplewiki")) == ["Saturn"]
    assert ranges(server) == [None]
    agents = {headers["User-Agent"] for _, headers in server.requests}
    assert all(agent.startswith("textent-dist") and "(me@example.org)" in agent for agent in agents)


def test_a_lost_connection_continues_and_a_busy_server_is_waited_for(server):
    server.faults = ["drop", 429, "drop"]
    assert list(read("wikipedia:simple")) == ["Saturn"]
    assert ranges(server) == [None, "bytes=1000-", "bytes=1000-", "bytes=2000-"] and server.pauses == [7]


def test_a_later_run_continues_even_if_the_server_has_no_ranges(server):
    server.faults = ["drop", *[503] * 5, "no ranges"]
    with pytest.raises(UserError, match=r"503.*continues where it was"):
        read("wikipedia:simple")
    assert list(read("wikipedia:simple")) == ["Saturn"] and ranges(server)[-1] == "bytes=1000-"


def test_a_wrong_checksum_is_not_kept(server, tmp_path):
    server.files[FILE] = DUMP[::-1]
    with pytest.raises(UserError, match="does not match its published checksum"):
        read("wikipedia:simple")
    assert not list(tmp_path.rglob("*.bz2*"))


def test_a_dump_of_the_older_kind_replaces_the_cached_one(server, tmp_path):
    read("wikipedia:simple")
    name = "simplewiki-20260301-pages-articles.xml.bz2"
    sums = f"{'0' * 40}  simplewiki-20260301-pages-meta-current.xml.bz2\n{hashlib.sha1(DUMP).hexdigest()}  {name}\n"
    server.files = {
        "/simplewiki/latest/simplewiki-latest-sha1sums.txt": sums.encode(),
        f"/simplewiki/20260301/{name}": DUMP,
    }
    assert list(read("wikipedia:simple")) == ["Saturn"]
    assert [path.name for path in tmp_path.rglob("*.bz2")] == [name]


def test_the_cache_serves_when_the_server_is_gone(server):
    read("wikipedia:simple")
    server.shutdown()
    server.server_close()
    assert list(read("wikipedia:simple")) == ["Saturn"] and not server.pauses


def test_refusals_name_the_remedy(server):
    server.faults = [403]
    for name, message in [("simple", "TEXTENT_CONTACT"), ("xx", "no dump of xxwiki"), ("../x", "names no Wikipedia")]:
        with pytest.raises(UserError, match=message):
            read(f"wikipedia:{name}")


@pytest.mark.slow
def test_training_by_name(server, tmp_path, textent):
    content = bz2.compress(dump([page("Saturn", "ringed gas giant"), page("Mars", "red rocky desert")]).encode())
    server.files[FILE] = content
    server.files[FILE.replace(NAME, "SHA256SUMS")] = f"{hashlib.sha256(content).hexdigest()}  {NAME}\n".encode()
    assert f"{NAME}: 100%" in textent("train", "wikipedia:simple", "--out", tmp_path / "model").stderr
    assert "Mars" in textent("search", tmp_path / "model", "red desert", "-k", 1).stdout


def publish(server, date, *titles):
    """Add a month's dump, and return its name."""
    content = bz2.compress(dump([page(title, f"{title} is a planet of the sun") for title in titles]).encode())
    name, folder = f"simplewiki-{date}-p1p9.xml.bz2", f"{EXPORTS}/{date}/xml/bzip2"
    server.files[f"{EXPORTS}/"] += f'<a href="{date}/">'.encode()
    server.files[f"{folder}/SHA256SUMS"] = f"{hashlib.sha256(content).hexdigest()}  {name}\n".encode()
    server.files[f"{folder}/{name}"] = content
    return name


def cached(folder):
    return sorted(path.name for path in folder.rglob("*.bz2"))


def test_two_downloads_at_once_fetch_one_copy(server):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(download.download_wikipedia, ["wikipedia:simple"] * 2)
    assert first == second and first[0].read_bytes() == DUMP and ranges(server) == [None]


def test_a_dump_is_kept_while_another_process_reads_it(server, tmp_path):
    script = "from textent_dist.corpus.download import *; print(download_wikipedia('wikipedia:simple')); input()"
    with subprocess.Popen([sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        assert NAME.encode() in reader.stdout.readline()
        newer = publish(server, "2026-03-01", "Mars")
        assert list(read("wikipedia:simple")) == ["Mars"] and cached(tmp_path) == [NAME, newer]
        reader.kill()
    read("wikipedia:simple")
    assert cached(tmp_path) == [newer]


@pytest.mark.parametrize("lost", [None, "shards", "dump", "record"])
def test_a_stopped_run_goes_on_with_the_dump_that_it_began_on(server, tmp_path, monkeypatch, lost):
    def run():
        return train("wikipedia:simple", tmp_path / "model", overrides=SMALL, work=tmp_path / "w", overwrite=True)

    def interrupt(schedule, _):
        schedule.stops.received = signal.SIGINT
        return True

    first = publish(server, "2026-03-01", "Saturn", "Mars")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("textent_dist.training.schedule.Schedule.is_due", interrupt)
        run()
    second = publish(server, "2026-04-01", "Saturn", "Mars", "Venus")
    if lost == "record":  # as release 0.2.0 left a run
        (tmp_path / "w/runs/model/dumps.json").unlink()
    else:
        read("wikipedia:simple")
        assert cached(tmp_path) == [first, second]
    if lost in ("shards", "dump"):
        next(tmp_path.rglob("shard-00000.tar" if lost == "shards" else first)).unlink()
    assert len(run()) == 2
    assert len(run()) == 3 and cached(tmp_path) == [second]
