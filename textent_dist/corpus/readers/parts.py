"""The pieces that inputs are cut into. Where the cuts fall depends on the input alone, never on the workers."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.packed import PackedLinks
from textent_dist.io.files import decoded
from textent_dist.io.limits import MAX_RECORD, Piece, too_large
from textent_dist.runtime.parallel import Workers, map_partitions

PART_BYTES = 4 << 20
SMALL_INPUT = 32 << 20


class Part(NamedTuple):
    read: Callable[[], Iterator[Document]]
    size: int
    """How many bytes of the input files it stands for."""
    read_packed: Callable[[], tuple[list[Document], PackedLinks, bytes] | None] | None = None
    """A quicker way to the same: the documents without their links, the links, and both in the native format."""


class Chunk(NamedTuple):
    """Whole records of a file."""

    path: Path
    data: bytes
    first_line: int
    size: int
    last: bool
    unit: str = "line"
    """What messages call a line: "item" where a JSON array was turned into lines."""

    def text(self) -> str:
        return decoded(self.data, self.path, self.first_line)


def map_inputs(function: Callable, parts: Iterable, size: int, workers: Workers, shared: Any) -> Iterator:
    """Over inputs of `size` bytes. On small ones, threads finish before new processes would have started."""
    return map_partitions(
        function, parts, shared=shared, workers=workers, threads=size < SMALL_INPUT and not workers.count
    )


def workers_for(size: float, workers: Workers) -> Workers:
    """For work that holds the GIL, where threads only get in each other's way: a small input is not worth processes."""
    return Workers(1) if size < PART_BYTES and workers == Workers() else workers


def chunks(path: Path, pieces: Iterable[Piece], ending: bytes, unit: str = "line") -> Iterator[Chunk]:
    """Cut a file's content after an `ending`. Chunks start small, to set all cores to work, and grow, to merge less."""
    held: list[bytes] = []
    size = unfinished = 0  # the bytes held, and those of them after the last ending
    line, reported, position, count = 1, 0, 0, 0
    for piece, position in pieces:
        piece = piece if held else piece.removeprefix(BOM_UTF8)
        first_end = piece.find(ending)
        if unfinished + (len(piece) if first_end < 0 else first_end) > MAX_RECORD:
            raise too_large(f"{path}, {unit} {line + _lines_before(held, size - unfinished)}")
        held.append(piece)
        size += len(piece)
        if first_end < 0:
            unfinished += len(piece)
            continue
        cut = piece.rfind(ending) + len(ending)
        unfinished = len(piece) - cut
        if size >= PART_BYTES * min(1 + count // 2, 6):
            data = b"".join([*held[:-1], piece[:cut]])
            held, size = [piece[cut:]], unfinished
            yield Chunk(path, data, line, position - reported, False, unit)
            line, reported, count = line + data.count(b"\n"), position, count + 1
    yield Chunk(path, b"".join(held), line, position - reported, True, unit)


def _lines_before(held: list[bytes], record_start: int) -> int:
    data = b"".join(held)
    blank = data[record_start : record_start + 1000]
    return data.count(b"\n", 0, record_start + len(blank) - len(blank.lstrip()))
