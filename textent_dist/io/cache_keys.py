"""Keys that tell whether the work that an earlier run left behind is still the work that is wanted."""

import hashlib
from pathlib import Path


def cache_key(settings: object) -> str:
    """Sixteen hexadecimal digits that change whenever the `repr` of `settings` does."""
    return hashlib.sha256(repr(settings).encode()).hexdigest()[:16]


def file_stamp(path: Path) -> tuple[str, int, int]:
    """A value that changes when the file does, and costs no reading."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns
