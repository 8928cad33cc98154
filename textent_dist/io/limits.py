"""The limit on one line, record or page of a user's file. It is enforced while the bytes stream in."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from textent_dist.runtime.errors import UserError

MAX_RECORD = 64 << 20
"""The largest page, line or record, in bytes."""

Piece = tuple[bytes, int]
"""Some of a file's content, decompressed, and how many bytes of the file have been read so far."""


def too_large(place: str, remedy: str = "split or remove it") -> UserError:
    return UserError(f"{place}: a page, line or record is larger than the limit of {MAX_RECORD >> 20} MB; {remedy}")


def limit_lines(pieces: Iterable[Piece], path: Path, line_ends: bytes = b"\n", unit: str = "line") -> Iterator[Piece]:
    """Pass the pieces on, and refuse the first that takes a line past the limit. Any of `line_ends` ends a line."""
    number, unfinished = 1, 0
    for piece, position in pieces:
        ends = [found for end in line_ends if (found := piece.find(end)) >= 0]
        unfinished += min(ends, default=len(piece))
        if unfinished > MAX_RECORD:
            raise too_large(f"{path}, {unit} {number}")
        if ends:
            number += piece.count(b"\n") or piece.count(b"\r")
            unfinished = len(piece) - 1 - max(map(piece.rfind, line_ends))
        yield piece, position
