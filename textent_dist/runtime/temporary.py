"""Folders in the system's temporary folder. Making one deletes those that killed processes left there."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "textent-"
_LOCK, _LOCKED = "lock", "in-use-while-locked"


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """A new, private folder. For files that belong to an output, `io.outputs.scratch_folder` has more room."""
    from filelock import FileLock

    _remove_abandoned()
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name,
        FileLock(Path(name, _LOCK), thread_local=False),
    ):
        # Only now, or another process could find the lock free before it was taken.
        Path(name, _LOCKED).touch()
        yield Path(name)


def _remove_abandoned() -> None:
    """A lock ends with its process, so a free one shows that the folder's owner is gone."""
    from filelock import FileLock

    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCKED}"):
        folder = marker.parent
        with suppress(OSError):  # also the Timeout of a lock that is held
            if _is_own(folder):
                with FileLock(folder / _LOCK, blocking=False):
                    shutil.rmtree(folder)


def _is_own(folder: Path) -> bool:
    return not folder.is_symlink() and (not hasattr(os, "getuid") or folder.stat().st_uid == os.getuid())
