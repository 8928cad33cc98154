"""The pieces that inputs are cut into. Where the cuts fall depends on the input alone, never on the workers."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.packed import PackedLinks
from textent_dist.io.files import MAX_RECORD, decoded
from textent_dist.runtime.errors import UserError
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


def chunks(path: Path, pieces: Iterable[tuple[bytes, int]], ending: bytes) -> Iterator[Chunk]:
    """Cut `read_pieces` after an `ending`. Chunks start small, to set all cores to work, and grow, to merge less."""
    held: list[bytes] = []
    size, line, reported, position, count = 0, 1, 0, 0, 0
    for piece, position in pieces:
        held.append(piece if held else piece.removeprefix(BOM_UTF8))
        size += len(piece)
        if size < PART_BYTES * min(1 + count // 2, 6):
            continue
        before, found, after = held[-1].rpartition(ending)
        if found:
            data, held, size = b"".join([*held[:-1], before, found]), [after], len(after)
            yield Chunk(path, data, line, position - reported, False)
            line, reported, count = line + data.count(b"\n"), position, count + 1
        elif size > MAX_RECORD:
            data = b"".join(held)
            record = data.rpartition(ending)[2].lstrip()
            raise too_large(f"{path}, line {line + data.count(10) - record.count(10)}")
    yield Chunk(path, b"".join(held), line, position - reported, True)


def too_large(place: str) -> UserError:
    return UserError(
        f"{place}: a page or record is larger than the limit of {MAX_RECORD >> 20} MB; "
        "split or remove it (of a wiki, use a dump without the pages' histories)"
    )
