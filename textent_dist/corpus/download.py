"""Download the dump that a name such as `wikipedia:simple` stands for.

Wikimedia's rules for clients: a User-Agent that names the program and a contact, few connections (here, one), and
waiting as long as `Retry-After` says.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from http.client import HTTPException, HTTPResponse
from importlib.metadata import version
from pathlib import Path
from socket import gaierror
from time import sleep, time
from typing import NamedTuple, TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from platformdirs import user_cache_path

from textent_dist.corpus.dump_cache import DumpCache
from textent_dist.io.outputs import explaining_full_disk
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import Progress, log

Result = TypeVar("Result")

WIKIMEDIA = "https://dumps.wikimedia.org"
RETRY_SECONDS = (1.0, 5.0, 20.0, 60.0)
_TIMEOUT_SECONDS = 60
_NAME = re.compile(r"wikipedia:([a-z]{2,12}?(?:[-_][a-z]+?)*)(?:wiki)?")
_CHECKSUM = re.compile(r"^([0-9a-f]{64}|[0-9a-f]{40}) +\*?(?:\S*/)?(\w[\w.-]*\.xml\.bz2)\s*$", re.M)


class _File(NamedTuple):
    url: str
    name: str
    checksum: str


def download_wikipedia(name: str, record: Path | None = None, prefer_cached: bool = False) -> list[Path]:
    """The files of the latest dump, or of the one in the cache if there is no connection or it is preferred.

    Later downloads keep these files while this process lives, and for as long as the file `record` names them.
    """
    code = _NAME.fullmatch(name.lower())
    if not code:
        raise UserError(f"{name} names no Wikipedia; use its language code, as in wikipedia:simple or wikipedia:de")
    wiki = code[1].replace("-", "_") + "wiki"
    cache = DumpCache(user_cache_path("textent") / "wikipedia" / wiki)
    with explaining_full_disk(cache.folder), cache.locked():
        paths = cache.newest() if prefer_cached else []
        paths = paths or _fetch_latest(name, wiki, cache)
        cache.hold(paths, record)
        cache.delete_unneeded()
        return paths


def _fetch_latest(name: str, wiki: str, cache: DumpCache) -> list[Path]:
    server = os.environ.get("TEXTENT_WIKIMEDIA_URL", WIKIMEDIA).rstrip("/")
    cached = cache.newest()
    try:
        files = _retried(server, lambda: _latest(server, wiki), patient=not cached)
    except UserError as error:
        if not cached:
            raise
        log.warning(f"{error}\nusing the dump in {cache.folder}")
        return cached
    if not files:
        raise UserError(f"{server} has no dump of {wiki}; check the language code in {name}")
    paths = [_fetch(file, cache.folder) for file in files]
    cache.set_newest(paths)
    return paths


def _latest(server: str, wiki: str) -> list[_File]:
    """The files of the newest complete dump: a content file export that has its checksums, or else the older kind."""
    exports = f"{server}/other/mediawiki_content_current/{wiki}"
    dates = set(re.findall(r'href="(\d{4}-\d\d-\d\d)/"', _text(f"{exports}/")))
    for date in sorted(dates, reverse=True)[:3]:
        folder = f"{exports}/{date}/xml/bzip2"
        if listed := _CHECKSUM.findall(_text(f"{folder}/SHA256SUMS")):
            listed.sort(key=lambda entry: list(map(int, re.findall(r"\d+", entry[1]))))
            return [_File(f"{folder}/{name}", name, checksum) for checksum, name in listed]
    for checksum, name in _CHECKSUM.findall(_text(f"{server}/{wiki}/latest/{wiki}-latest-sha1sums.txt")):
        # The dated address stays the same file when a newer dump appears during a download.
        if dated := re.fullmatch(rf"{wiki}-(\d{{8}})-pages-articles(?:-multistream)?\.xml\.bz2", name):
            return [_File(f"{server}/{wiki}/{dated[1]}/{name}", name, checksum)]
    return []


def _open(url: str, **headers: str) -> HTTPResponse:
    contact = os.environ.get("TEXTENT_CONTACT", "").strip()
    agent = f"textent-dist-bot/{version('textent-dist')} ({contact or 'downloads one dump for its user'}) Python-urllib"
    return urlopen(Request(url, headers={"User-Agent": agent, **headers}), timeout=_TIMEOUT_SECONDS)


def _text(url: str) -> str:
    """The text at `url`, which is empty if there is no such file."""
    try:
        with _open(url) as response:
            return response.read().decode(errors="replace")
    except HTTPError as error:
        if error.code != 404:
            raise
        return ""


def _fetch(file: _File, folder: Path) -> Path:
    path, partial = folder / file.name, folder / f"{file.name}.partial"
    if path.is_file():
        log.info(f"{file.name} is in the cache, {folder}")
        return path
    while not _retried(file.url, lambda: _continue(file, partial)):
        log.warning(f"{file.url}: the connection was lost; continuing")
    with partial.open("rb") as data:
        found = hashlib.file_digest(data, "sha1" if len(file.checksum) == 40 else "sha256").hexdigest()
    if found != file.checksum:
        partial.unlink()
        raise UserError(f"{file.url} does not match its published checksum, and was deleted; run the command again")
    return partial.replace(path)


def _continue(file: _File, partial: Path) -> bool:
    """Download more of the file, and say whether it is now whole. A connection that brings nothing is an error."""
    had = partial.stat().st_size if partial.exists() else 0
    try:
        response = _open(file.url, **({"Range": f"bytes={had}-"} if had else {}))
    except HTTPError as error:
        if error.code == 416:
            return True
        raise
    start = had if response.status == 206 else 0
    total = response.length and start + response.length
    if response.length and response.length > shutil.disk_usage(partial.parent).free:
        raise UserError(f"{file.name} needs {response.length / 1e9:.1f} GB in {partial.parent}; make room there")
    try:
        with (
            response,
            explaining_full_disk(partial),
            partial.open("ab" if start else "wb") as out,
            Progress(file.name, total, "bytes", start) as progress,
        ):
            while piece := response.read1(1 << 20):
                progress.advance(out.write(piece))
            if total and progress.done < total:
                raise ConnectionError("the reply was cut short")
    except (ConnectionError, TimeoutError, HTTPException):
        if partial.stat().st_size <= had:
            raise
        return False
    return True


def _retried(url: str, attempt: Callable[[], Result], patient: bool = True) -> Result:
    """The result of `attempt`. If `patient`, a busy server or a lost connection gets further tries."""
    pauses = RETRY_SECONDS if patient else ()
    for pause in (*pauses, None):
        try:
            return attempt()
        except HTTPError as error:
            if error.code == 403:
                raise UserError(
                    f"{url} refused the request (403). Wikimedia asks clients for a contact: "
                    "set TEXTENT_CONTACT to your email address or URL"
                ) from None
            reason = str(error)
            if error.code != 429 and error.code < 500:
                break
            pause = pause and max(pause, _seconds(error.headers.get("Retry-After", "")))
        except (OSError, HTTPException) as error:
            reason = str(error)
            if isinstance(getattr(error, "reason", None), gaierror):  # no such host, or no network
                break
        if pause is not None:
            log.warning(f"{url}: {reason}; trying again in {pause:.0f} s")
            sleep(pause)
    raise UserError(f"cannot download from {url}: {reason}; run the command again, and it continues where it was")


def _seconds(retry_after: str) -> float:
    try:
        return float(retry_after) if retry_after.isdigit() else parsedate_to_datetime(retry_after).timestamp() - time()
    except ValueError:
        return 0.0
