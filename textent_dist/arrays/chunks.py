"""Working through tables that are too large to copy."""

from collections.abc import Iterator

CHUNK_ROWS = 1024
"""Few enough to stay in the cache, and a whole number of search tiles."""


def row_chunks(rows: int) -> Iterator[slice]:
    return (slice(start, min(start + CHUNK_ROWS, rows)) for start in range(0, rows, CHUNK_ROWS))
