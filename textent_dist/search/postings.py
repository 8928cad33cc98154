"""Inverted lists. A posting is one uint32: a page's row in the high bits, and BM25's term frequency part below."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import uint64

from textent_dist.arrays.ragged import read_only
from textent_dist.kernels.cpu.lanes import lean_kernel
from textent_dist.runtime.errors import UserError
from textent_dist.search.pages import by_size
from textent_dist.search.tokens import FLAG_BITS

FIELDS = ("text", "names", "headings", "anchors")
"""A page's title and text; its title and aliases; its sections' headings; and the text of the links to it."""
MAX_PAGES = 1 << 28
POSTINGS_AT_ONCE = 1 << 27


class Field(NamedTuple):
    """One kind of text of every page."""

    offsets: np.ndarray
    tokens: np.ndarray
    saturations: np.ndarray
    """float32 [pages]: the count at which a term gets half of the full score."""

    @classmethod
    def of(cls, offsets: np.ndarray, tokens: np.ndarray, k1: float, b: float, lengths: np.ndarray) -> "Field":
        saturations = k1 * (1 - b + b * lengths / max(lengths.mean(), 1e-9))
        return cls(read_only(offsets), read_only(tokens), saturations.astype(np.float32))


def impact_bits(pages: int) -> int:
    if pages > MAX_PAGES:
        raise UserError(f"a text index holds at most {MAX_PAGES:,} pages, and this has {pages:,}; divide the corpus")
    return min(8, 32 - (pages - 1).bit_length())


def count_pages(field: Field, terms: int) -> np.ndarray:
    """The number of pages that have each term."""
    counts = np.zeros((terms, 2), np.int32)
    _count_pages(field, counts)
    return counts[:, 0]


def invert(field: Field, offsets: np.ndarray) -> Iterator[np.ndarray]:
    """The postings by term and then by page, in chunks of bounded size. `offsets` say where each term's begin."""
    bits, seen = impact_bits(len(field.saturations)), np.empty(len(offsets), np.int32)
    for first, stop in by_size(offsets, POSTINGS_AT_ONCE):
        postings, counts = np.empty(offsets[stop] - offsets[first], np.uint32), np.zeros(stop - first, np.int32)
        _invert(field, first, offsets[first:stop] - offsets[first], counts, seen, bits, postings)
        yield postings


@lean_kernel
def _count_pages(field: Field, counts: np.ndarray) -> None:
    """The second column of `counts` remembers the last page with the term."""
    for page in range(len(field.offsets) - 1):
        for at in range(field.offsets[page], field.offsets[page + 1]):
            term = uint64(field.tokens[uint64(at)] >> FLAG_BITS)
            counts[term, 0] += counts[term, 1] != page + 1
            counts[term, 1] = page + 1


@lean_kernel
def _invert(
    field: Field, first: int, places: np.ndarray, counts: np.ndarray, seen: np.ndarray, bits: int, postings: np.ndarray
) -> None:
    """For the terms from `first` on. `places` is where each one's next posting goes."""
    full = np.float32((1 << bits) - 1)
    for page in range(len(field.offsets) - 1):
        distinct = 0
        for at in range(field.offsets[page], field.offsets[page + 1]):
            term = uint64((field.tokens[uint64(at)] >> FLAG_BITS) - first)
            if term < uint64(len(counts)):
                seen[uint64(distinct)] = term
                distinct += counts[term] == 0
                counts[term] += 1
        for number in range(distinct):
            term = uint64(seen[number])
            count = np.float32(counts[term])
            impact = max(int(full * count / (count + field.saturations[page]) + np.float32(0.5)), 1)
            postings[uint64(places[term])] = page << bits | impact
            places[term] += 1
            counts[term] = 0


@lean_kernel
def add_scores(scores: np.ndarray, postings: np.ndarray, spans: np.ndarray, weights: np.ndarray, bits: int) -> None:
    """Add each list's impacts, from 0 to 1, times its weight. `spans` is [lists, 2]: start and end in `postings`."""
    mask = np.uint32((1 << bits) - 1)
    for number in range(len(weights)):
        weight = np.float32(weights[number] / mask)
        for at in range(spans[number, 0], spans[number, 1]):
            posting = postings[uint64(at)]
            scores[uint64(posting) >> uint64(bits)] += weight * np.float32(posting & mask)
