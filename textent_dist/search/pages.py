"""The pages' text, links and sections as columns. All the rest of a text index is derived from these."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from textent_dist.arrays.ragged import offsets_of, ranges
from textent_dist.arrays.spool import spool
from textent_dist.arrays.strings import Strings, columns_from_tensors, columns_to_tensors

_BYTES_TO_COPY = 1 << 24


@dataclass(frozen=True)
class Pages:
    """Positions are in code points, within a page's own text."""

    texts: Strings
    link_offsets: np.ndarray
    link_spans: np.ndarray
    """int32 [links, 2]"""
    link_names: Strings
    """As the page wrote them, so that a link finds a page that comes later."""
    section_offsets: np.ndarray
    section_starts: np.ndarray
    headings: Strings
    anchors: Strings

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        return cls(**columns_from_tensors(tensors, cls.__dataclass_fields__, Strings))

    @classmethod
    def join(cls, chunks: Iterable["Pages"], scratch: Path) -> Self:
        """The result is on disk, in nameless files in `scratch`."""
        return cls.from_tensors(spool((chunk.tensors() for chunk in chunks), scratch))

    def tensors(self) -> dict[str, np.ndarray]:
        return columns_to_tensors(vars(self))

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Pages":
        links, link_offsets = _items_of(self.link_offsets, rows)
        sections, section_offsets = _items_of(self.section_offsets, rows)
        return Pages(
            self.texts.take(rows),
            link_offsets,
            self.link_spans[links],
            self.link_names.take(links),
            section_offsets,
            self.section_starts[sections],
            self.headings.take(sections),
            self.anchors.take(sections),
        )

    def chunks(self, rows: np.ndarray) -> Iterator["Pages"]:
        """Copies of these rows, some megabytes at a time."""
        sizes = offsets_of(np.diff(self.texts.offsets)[rows])
        return (self.take(rows[start:stop]) for start, stop in by_size(sizes, _BYTES_TO_COPY))


def by_size(offsets: np.ndarray, size: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of items, each of about `size` or of one larger item. There is at least one."""
    cuts = np.flatnonzero(np.diff(offsets[:-1] // size)) + 1
    return pairwise([0, *cuts.tolist(), len(offsets) - 1])


def _items_of(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of these rows' items, and the offsets that they then have."""
    counts = offsets[rows + 1] - offsets[rows]
    return ranges(offsets[rows], counts), offsets_of(counts)
