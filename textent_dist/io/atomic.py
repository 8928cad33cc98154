"""Writes that leave either the old file or folder, or the whole new one.

These take no lock, which suits files inside a folder that the run already holds. For a path that the user named,
use `outputs.py`.
"""

import ctypes
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PARTIAL = ".partial-"
"""Begins the name of something unfinished, which may be deleted once no run is writing it."""
_REPLACED = ".replaced-"
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def atomic_path(final: Path) -> Iterator[Path]:
    """Yield a free path beside `final`. The file or folder made there takes the final name if the block succeeds."""
    final = final.resolve()
    final.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(final)
    try:
        yield partial
        _flush(partial)
        if final.exists() and final.is_dir() == partial.is_dir():
            shutil.copymode(final, partial)  # what was private stays private
        _swap(partial, final)
    finally:
        remove(partial)


def partial_path(final: Path) -> Path:
    """A new name beside `final`. It ends as the final one does, for libraries that choose a format by suffix."""
    return final.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{final.name}")


def was_cut_off(final: Path) -> bool:
    """Whether a run was killed after it had moved the old folder aside, and before the new one took its name."""
    return not final.exists() and bool(_leftovers(final, _REPLACED))


def recover(final: Path) -> None:
    """Undo what killed writes of `final` left. No other run may be writing it."""
    if was_cut_off(final):
        max(_leftovers(final, _REPLACED), key=os.path.getctime).rename(final)
    for path in _leftovers(final, _REPLACED) + _leftovers(final, PARTIAL):
        remove(path)


def remove(path: Path) -> None:
    """Delete a file or a folder, as far as possible: NFS and Windows keep a file that is still open."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _leftovers(final: Path, prefix: str) -> list[Path]:
    return list(final.parent.glob(f"{prefix}{'[0-9a-f]' * 8}-{glob.escape(final.name)}"))


def _flush(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        # A file with a second name was carried over from the old folder, and is on the disk already.
        if file.is_file() and not file.is_symlink() and file.stat().st_nlink == 1:
            with file.open("rb") as stream:
                os.fsync(stream.fileno())


def _swap(partial: Path, final: Path) -> None:
    if not (partial.is_dir() and final.is_dir()):
        partial.replace(final)
        return
    if _exchange(partial, final):
        return
    # A plain rename cannot replace a folder that has content, so the old one steps aside until the new one stands.
    old = partial.with_name(partial.name.replace(PARTIAL, _REPLACED, 1))
    try:
        final.replace(old)
        partial.replace(final)
    finally:
        if not final.exists():
            old.replace(final)
    remove(old)


def _exchange(first: Path, second: Path) -> bool:
    """Swap two names in one step. Linux can on its local file systems, but not on NFS."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    if renameat2 is None:
        return False
    return renameat2(_AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE) == 0
