"""Numba keeps compiled code beside the source, or else in the user's cache. With neither, it refuses to import."""

import atexit
import os
from contextlib import ExitStack
from pathlib import Path

from textent_dist.runtime.progress import log
from textent_dist.runtime.temporary import temporary_folder


def ensure_numba_cache() -> None:
    """Give a user who can write to neither, as in many containers, a folder for the life of this process."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    if os.environ.get("NUMBA_CACHE_DIR") or any(map(_can_make, [Path(__file__).parents[1], Path(user_cache, "numba")])):
        return
    # Private and new, because Numba unpickles what it finds there.
    until_exit = ExitStack()
    os.environ["NUMBA_CACHE_DIR"] = str(until_exit.enter_context(temporary_folder()))
    atexit.register(until_exit.close)
    log.warning("No cache folder can be written, so each run compiles anew; name one in NUMBA_CACHE_DIR")


def _can_make(folder: Path) -> bool:
    nearest_existing = next(filter(os.path.exists, [folder, *folder.parents]))
    return os.access(nearest_existing, os.W_OK)
