"""Finding anchors in a text: a hash table of phrases that is walked word by word, then the overlap rules."""

from collections.abc import Sequence

import numpy as np
from numba import njit, uint64

from textent_dist.arrays.tally import distinct
from textent_dist.kernels.cpu.lanes import lean_kernel, prefetch_line
from textent_dist.linking.phrases import (
    AFTER_BREAK,
    END,
    FLAGS,
    HAS_CAPITAL,
    HAS_SMALL,
    INSIDE_WORD,
    START,
    Phrases,
    Words,
    case_of,
    extend_flags,
    extend_key,
)
from textent_dist.linking.settings import OVERLAP_RULES

MAX_WORDS = 24
"""Longer anchors are not indexed. In scripts without spaces this counts characters."""
ANCHOR, CASE = 2, 3
"""Spots are int32 [n, 4]: START, END, ANCHOR and CASE, ordered by start, then end."""
_PAPER, _CODE, _LONGEST = map(OVERLAP_RULES.index, ("paper", "code", "longest"))
_SHORTER_WINS = 5.0
"""A spot loses to one inside it whose link probability is this many times its own."""
_WORDS_AHEAD = 12
"""How far ahead a word's slot is prefetched."""

# A slot is a key and its value: (anchor + 1) << 2, and two flags: a longer phrase begins with this one,
# and the phrase has punctuation of its own.
_CONTINUES, _PUNCTUATED = 1, 2


def make_table(chunks: Sequence[tuple[np.ndarray, Phrases]]) -> np.ndarray:
    """The table in which each chunk's phrases find that chunk's anchors. Of equal phrases, the first counts."""
    beginnings = distinct(np.concatenate([phrases.beginnings for _, phrases in chunks]))
    entries = sum(len(anchors) for anchors, _ in chunks) + len(beginnings)
    table = np.zeros((2 * entries + 1, 2), np.uint64)
    for anchors, phrases in chunks:
        values = (anchors.astype(np.int64) + 1) << 2 | (phrases.flags & AFTER_BREAK > 0) * _PUNCTUATED
        _insert(table, phrases.keys, values.astype(np.uint64))
    _insert(table, beginnings, np.full(len(beginnings), _CONTINUES, np.uint64))
    return table


def find_anchors(table: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The anchor of each phrase, or -1."""
    anchors = np.empty(len(keys), np.int32)
    _find_anchors(table, keys, anchors)
    return anchors


def find_matches(table: np.ndarray, words: Words) -> np.ndarray:
    """Every run of words that is an anchor, as spots."""
    spots = np.empty((len(words.keys) + MAX_WORDS, 4), np.int32)
    while (count := _match(table, *words, spots)) < 0:
        spots = np.empty((4 * len(spots), 4), np.int32)
    return spots[:count]


def keep_spots(matches: np.ndarray, lp: np.ndarray, ignored: np.ndarray, min_lp: float, overlap: str) -> np.ndarray:
    """The matches that are likely enough, are not among the sorted `ignored` anchors, and survive the overlap rule."""
    likelihoods = np.empty(len(matches), np.float32)
    return matches[: _keep(matches, lp, ignored, min_lp, OVERLAP_RULES.index(overlap), likelihoods)]


@lean_kernel
def has_one_case(places: np.ndarray) -> bool:
    flags = 0
    for word in range(len(places)):
        flags |= places[word, FLAGS]
    return not (flags & HAS_CAPITAL and flags & HAS_SMALL)


@njit(inline="always")
def _home(table: np.ndarray, key: int) -> int:
    return (key >> uint64(32)) * uint64(len(table)) >> uint64(32)


@njit(inline="always")
def _slot_of(table: np.ndarray, key: int) -> int:
    slot = _home(table, key)
    while table[slot, 0] != key and table[slot, 0] != 0:
        slot = slot + uint64(1) if slot + uint64(1) < uint64(len(table)) else uint64(0)
    return slot


@lean_kernel
def _insert(table: np.ndarray, keys: np.ndarray, values: np.ndarray) -> None:
    for i in range(len(keys)):
        slot = _slot_of(table, keys[i])
        table[slot, 0] = keys[i]
        if table[slot, 1] >> uint64(2) in (uint64(0), values[i] >> uint64(2)) or values[i] == _CONTINUES:
            table[slot, 1] |= values[i]


@lean_kernel
def _find_anchors(table: np.ndarray, keys: np.ndarray, anchors: np.ndarray) -> None:
    for i in range(len(keys)):
        anchors[i] = np.int64(table[_slot_of(table, keys[i]), 1] >> uint64(2)) - 1


@lean_kernel
def _match(table: np.ndarray, keys: np.ndarray, places: np.ndarray, spots: np.ndarray) -> int:
    """Returns the number of spots, or -1 if there is no room for them."""
    count = 0
    for first in range(len(keys)):
        if count + MAX_WORDS > len(spots):
            return -1
        coming = extend_key(uint64(0), keys[min(first + _WORDS_AHEAD, len(keys) - 1)])
        prefetch_line(np.int64(table.ctypes.data + _home(table, coming) * uint64(table.strides[0])))
        if places[first, FLAGS] & INSIDE_WORD:
            continue
        key, flags = uint64(0), 0
        for last in range(first, min(first + MAX_WORDS, len(keys))):
            key, flags = extend_key(key, keys[last]), extend_flags(flags, places[last, FLAGS])
            value = np.int64(table[_slot_of(table, key), 1])
            # Only a name that has punctuation of its own may run across the text's.
            if value >> 2 and (value & _PUNCTUATED or not flags & AFTER_BREAK):
                spots[count, START], spots[count, END] = places[first, START], places[last, END]
                spots[count, ANCHOR], spots[count, CASE] = (value >> 2) - 1, case_of(flags)
                count += 1
            if not value & _CONTINUES:
                break
    return count


@njit(inline="always")
def _is_among(ordered: np.ndarray, value: int) -> bool:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low < len(ordered) and ordered[low] == value


@njit(inline="always")
def _move(spots: np.ndarray, source: int, destination: int) -> None:
    for column in range(4):
        spots[destination, column] = spots[source, column]


@lean_kernel
def _keep(spots: np.ndarray, lp: np.ndarray, ignored: np.ndarray, min_lp: float, rule: int, odds: np.ndarray) -> int:
    """Move the spots that stay to the front, and count them. `odds` is scratch: a spot's lp, or 0 once dropped."""
    count = 0
    for i in range(len(spots)):
        odds[count] = lp[spots[i, ANCHOR], spots[i, CASE]]
        if odds[count] > 0 and odds[count] >= min_lp and not _is_among(ignored, spots[i, ANCHOR]):
            _move(spots, i, count)
            count += 1

    # Drop each spot that loses to one around it or inside it.
    oldest = 0
    for x in range(count):
        start, end = spots[x, START], spots[x, END]
        while spots[oldest, END] <= start:
            oldest += 1
        for y in range(oldest, count):
            if spots[y, START] >= end:
                break
            around = spots[y, START] <= start and spots[y, END] >= end
            inside = spots[y, START] >= start and spots[y, END] <= end
            if y != x and (
                (around and rule == _PAPER and odds[y] > odds[x])
                or (around and rule == _CODE and odds[y] >= odds[x])
                or (inside and rule != _PAPER and odds[y] >= _SHORTER_WINS * odds[x])
            ):
                odds[x] = 0
                break

    # Close the gaps. Under the rule `longest`, of spots that still overlap, the leftmost and then the longest stays.
    kept = 0
    for x in range(count):
        if odds[x] == 0:
            continue
        if rule == _LONGEST and kept and spots[x, START] < spots[kept - 1, END]:
            if spots[x, START] > spots[kept - 1, START]:
                continue
            kept -= 1
        _move(spots, x, kept)
        kept += 1
    return kept
