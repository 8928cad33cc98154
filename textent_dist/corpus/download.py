"""`wikipedia:simple` to files in the cache.

Wikimedia's rules for clients: a User-Agent that names the program and a contact, few connections (here, one), and
waiting as long as `Retry-After` says.
"""

import hashlib
import os
import re
import shutil
from collections.abc import Callable
from email.utils import parsedate_to_datetime
from errno import ENOSPC
from http.client import HTTPException, HTTPResponse
from importlib.metadata import version
from pathlib import Path
from socket import gaierror
from time import sleep, time
from typing import NamedTuple, TypeVar
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock
from platformdirs import user_cache_path

from textent_dist.io.atomic import atomic_path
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


def download_wikipedia(name: str) -> list[Path]:
    """The latest dump. Without a connection, the one in the cache."""
    code = _NAME.fullmatch(name.lower())
    if not code:
        raise UserError(f"{name} names no Wikipedia; use its language code, as in wikipedia:simple or wikipedia:de")
    wiki = code[1].replace("-", "_") + "wiki"
    server = os.environ.get("TEXTENT_WIKIMEDIA_URL", WIKIMEDIA).rstrip("/")
    folder = user_cache_path("textent") / "wikipedia" / wiki
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        listing = folder / "complete.txt"
        cached = [folder / file for file in listing.read_text().split()] if listing.is_file() else []
        try:
            files = _retried(server, lambda: _latest(server, wiki), patient=not cached)
        except UserError as error:
            if not cached or not all(map(Path.is_file, cached)):
                raise
            log.warning(f"{error}\nusing the dump in {folder}")
            return cached
        if not files:
            raise UserError(f"{server} has no dump of {wiki}; check the language code in {name}")
        paths = [_fetch(file, folder) for file in files]
        with atomic_path(listing) as partial:
            partial.write_text("\n".join(path.name for path in paths))
        for older in {*folder.glob("*.bz2"), *folder.glob("*.partial")} - {*paths}:
            older.unlink()
        return paths


def _latest(server: str, wiki: str) -> list[_File]:
    """A content file export is complete once it has its checksums. Mirrors may have only the older kind of dump."""
    exports = f"{server}/other/mediawiki_content_current/{wiki}"
    for date in sorted(set(re.findall(r'href="(\d{4}-\d\d-\d\d)/"', _text(f"{exports}/"))), reverse=True)[:3]:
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
    """Empty if there is no such file."""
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
    """Whether the file is now whole. A connection that fails without bringing more of it is an error."""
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
    for pause in (*RETRY_SECONDS[: None if patient else 0], None):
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
            if isinstance(getattr(error, "reason", None), gaierror) or getattr(error, "errno", None) == ENOSPC:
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
