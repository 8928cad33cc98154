"""Reading the files of a folder that is on disk or, through fsspec, in object storage."""

import time
from pathlib import Path

from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

try:
    from zlib_ng.zlib_ng import crc32
except ModuleNotFoundError:  # the same, more slowly, on a node that has only what training needs
    from zlib import crc32  # type: ignore[assignment]

RETRY_SECONDS = (0.1, 0.5, 2.0, 8.0, 20.0)


def is_url(location: str | Path) -> bool:
    return "://" in str(location)


def read_range(location: str, start: int = 0, size: int | None = None, crc: int | None = None) -> bytes:
    """All `size` bytes from `start`, with the checksum `crc`, or an error. A lost connection is tried again."""
    damaged = UserError(f"{location} is damaged or cut short at byte {start:,}; copy or prepare the data again")
    if not is_url(location):
        with Path(location).open("rb") as file:
            file.seek(start)
            data = file.read(size)
        if not _intact(data, size, crc):
            raise damaged
        return data
    import fsspec

    try:
        system, path = fsspec.url_to_fs(location)
    except (ImportError, ValueError) as error:
        raise UserError(f"cannot open {location}: {error}") from None
    mismatches = 0
    for pause in (*RETRY_SECONDS, None):
        try:
            data = system.cat_file(path) if size is None else system.cat_file(path, start=start, end=start + size)
        except (FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # each file system has its own exceptions for a lost connection
            reason = str(error) or type(error).__name__
        else:
            if _intact(data, size, crc):
                return data
            reason, mismatches = "the reply was short or damaged", mismatches + 1
            if mismatches == 3:
                raise damaged
        if pause is not None:
            log.warning(f"{location}: {reason}; trying again")
            time.sleep(pause)
    raise UserError(f"cannot read {location}: {reason}; check the connection and run the command again")


def _intact(data: bytes, size: int | None, crc: int | None) -> bool:
    return size in (None, len(data)) and (crc is None or crc32(data) == crc)
