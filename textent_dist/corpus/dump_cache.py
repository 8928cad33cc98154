"""The cache of one Wikipedia's dumps. It keeps the newest, and each older one that some run still needs.

A run says what it needs with a hold: a JSON file in `holds/`, beside a lock that its process keeps until it ends.
"""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from textent_dist.io.atomic import atomic_path, recover
from textent_dist.runtime.progress import log

_own_holds: dict[Path, BaseFileLock] = {}
"""This process's hold in each cache. Asking for the same Wikipedia again replaces it."""


class DumpCache:
    """Call its other methods inside `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listing, self._holds = folder / "complete.txt", folder / "holds"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other download of this Wikipedia, whose files then serve this one too."""
        self._holds.mkdir(parents=True, exist_ok=True)
        lock = self.folder / "lock"
        if _is_locked(lock):
            log.info("Waiting for another download into %s", self.folder)
        with FileLock(lock):
            recover(self._listing)
            yield

    def newest(self) -> list[Path]:
        """The files of the last dump that was downloaded whole, or none if any is gone."""
        names = self._listing.read_text().split() if self._listing.is_file() else []
        paths = [self.folder / name for name in names]
        return paths if all(map(Path.is_file, paths)) else []

    def set_newest(self, paths: list[Path]) -> None:
        with atomic_path(self._listing) as partial:
            partial.write_text("\n".join(path.name for path in paths))
        for unfinished in self.folder.glob("*.xml.bz2.partial"):
            unfinished.unlink()

    def hold(self, paths: list[Path], record: Path | None) -> None:
        """Keep `paths` while this process lives, and for as long as the file `record` names them."""
        if earlier := _own_holds.pop(self.folder, None):
            earlier.release()
        hold = self._holds / f"{secrets.token_hex(8)}.json"
        _own_holds[self.folder] = lock = FileLock(hold.with_suffix(".lock"), thread_local=False)
        lock.acquire()
        with atomic_path(hold) as partial:
            content = {"files": [path.name for path in paths], "record": record and str(record.resolve())}
            partial.write_text(json.dumps(content))

    def delete_unneeded(self) -> None:
        needed = {path.name for path in self.newest()}
        for hold in list(self._holds.glob("[0-9a-f]*.json")):
            lock, content = hold.with_suffix(".lock"), json.loads(hold.read_bytes())
            if _is_locked(lock) or _still_names(content["record"], content["files"]):
                needed.update(content["files"])
            else:
                lock.unlink(missing_ok=True)
                hold.unlink()
        for path in self.folder.glob(f"{self.folder.name}-*.xml.bz2"):
            if path.name not in needed:
                path.unlink()


def _is_locked(lock: Path) -> bool:
    try:
        with FileLock(lock, blocking=False):
            return False
    except Timeout:
        return True


def _still_names(record: str | None, files: list[str]) -> bool:
    if record is None:
        return False
    try:
        return files[0] in Path(record).read_text(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:  # it cannot be read just now, which is no reason to delete a dump
        return True
