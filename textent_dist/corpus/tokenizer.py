"""The one tokenizer.

A word is a run of letters, digits and combining marks. Scripts without spaces have no such runs, and a dictionary
would tie a model to one language: they give each pair of neighbouring characters, and each ideograph alone too.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self
from unicodedata import normalize

import numpy as np
from numba import njit, uint64

from textent_dist.arrays.strings import Index, Strings, StringTable, find_each
from textent_dist.corpus.characters import (
    IDEOGRAPH,
    INVISIBLE,
    KIND_SHIFT,
    LETTER,
    MARK,
    MAX_SPELLING,
    SPELLING_MASK,
    UNLISTED,
    character_table,
    code_points,
    list_characters,
)
from textent_dist.kernels.cpu.lanes import kernel, lean_kernel


class Words(NamedTuple):
    """The words of several texts. Text i has those from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    strings: Strings
    spans: np.ndarray
    """int32 [words, 2]: start and end in code points, within the word's own text. Neither ever falls."""


@dataclass(frozen=True)
class Tokenizer:
    lowercase: bool = True

    def to_json(self) -> dict[str, Any]:
        # `pairs` is no setting, but it is part of the fingerprint of every saved model.
        return {"lowercase": self.lowercase, "pairs": True}

    @classmethod
    def from_json(cls, settings: Mapping[str, Any]) -> Self:
        return cls(settings["lowercase"])

    def words(self, text: str) -> list[str]:
        return list(self.split([text]).strings)

    def spans(self, text: str) -> np.ndarray:
        return self._split([text]).spans

    def split(self, texts: Sequence[str]) -> Words:
        """Memory is some tens of bytes a character, so pass a few megabytes of text at a time."""
        composed = [normalize("NFC", text) for text in texts]
        words = self._split(composed)
        # Composing moves offsets, but never makes or removes a word.
        return words if composed == list(texts) else words._replace(spans=self._split(texts).spans)

    def ids(self, texts: Sequence[str], table: StringTable) -> tuple[np.ndarray, np.ndarray]:
        """int32 offsets and word ids, without the words that the table lacks."""
        codes, bounds = _join([normalize("NFC", text) for text in texts])
        offsets, ids = np.empty(len(bounds), np.int32), np.empty(2 * len(codes), np.int32)
        characters = character_table(self.lowercase)
        while (count := word_ids(codes, bounds, characters, table.index, offsets, ids)) < 0:
            list_characters(codes, self.lowercase)
        return offsets, ids[:count]

    def _split(self, texts: Sequence[str]) -> Words:
        codes, bounds = _join(texts)
        characters = character_table(self.lowercase)
        offsets = np.zeros(len(bounds), np.int64)
        while True:
            blob, ends, spans = make_room(len(codes))
            count = _split_all(codes, bounds, characters, offsets, blob, ends, spans)
            if count >= 0:
                return Words(offsets, Strings(blob[: ends[count]], ends[: count + 1]), spans[:count])
            list_characters(codes, self.lowercase)


def _join(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    return code_points("".join(texts)), np.array([0, *accumulate(map(len, texts))], np.int64)


@kernel
def make_room(length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Space for the words of `length` characters, each of which may stand alone and in two pairs."""
    ends = np.empty(2 * length + 1, np.int64)
    ends[0] = 0
    return np.empty(3 * MAX_SPELLING * length, np.uint8), ends, np.empty((2 * length, 2), np.int32)


@lean_kernel
def split_text(
    codes: np.ndarray,
    characters: np.ndarray,
    blob: np.ndarray,
    ends: np.ndarray,
    spans: np.ndarray,
    count: int,
) -> int:
    """Append a text's words to the `count` already there. Returns the new count, or -1 at an unlisted character."""
    size, at = ends[count], 0
    # The last character of a script without spaces: where its bytes begin, and its span.
    held, held_start, held_end = 0, 0, -1
    while at < len(codes):
        if codes[uint64(at)] < 128:
            # ASCII goes without a branch at each word's end. An unfinished word is left to the general case.
            start = at
            while at < len(codes) and codes[uint64(at)] < 128:
                byte = blob[uint64(size)] = characters[codes[uint64(at)]] & 0xFF
                spans[uint64(count), 0], spans[uint64(count), 1], ends[uint64(count + 1)] = start, at, size
                size, count = size + (byte != 0), count + ((byte == 0) & (start < at))
                at += 1
                start = start if byte else at
            at, size = start, ends[count]
            if at == len(codes):
                break
        entry = characters[codes[uint64(at)]]
        kind, start = entry >> KIND_SHIFT, at
        at += 1
        if kind < LETTER:
            if kind == UNLISTED:
                return -1
            continue
        paired = kind != LETTER and held_end == start
        if paired and size == ends[count]:
            size = _repeat(blob, held, size)
        own, highest_in_word = size, LETTER if kind == LETTER else MARK
        while True:
            spelling = entry & SPELLING_MASK
            while spelling:
                blob[uint64(size)] = spelling & 0xFF
                spelling >>= 8
                size += 1
            entry = characters[codes[uint64(at)]] if at < len(codes) else 0
            following = entry >> KIND_SHIFT
            if following < INVISIBLE or following > highest_in_word:
                break
            at += 1
        if paired:
            spans[count, 0], spans[count, 1], ends[count + 1] = held_start, at, size
            count += 1
            if kind == IDEOGRAPH:
                own, size = size, _repeat(blob, own, size)
        if kind != LETTER:
            held, held_start, held_end = own, start, at
        # A syllable stands alone only if it has no neighbour. The first of a run stays where the next pair begins.
        if kind <= IDEOGRAPH or not (paired or following >= IDEOGRAPH):
            spans[count, 0], spans[count, 1], ends[count + 1] = start, at, size
            count += 1
    return count


@njit(inline="always")
def _repeat(blob: np.ndarray, start: int, end: int) -> int:
    for at in range(end - start):
        blob[end + at] = blob[start + at]
    return 2 * end - start


@lean_kernel
def _split_all(
    codes: np.ndarray,
    bounds: np.ndarray,
    characters: np.ndarray,
    offsets: np.ndarray,
    blob: np.ndarray,
    ends: np.ndarray,
    spans: np.ndarray,
) -> int:
    for i in range(len(bounds) - 1):
        offsets[i + 1] = split_text(codes[bounds[i] : bounds[i + 1]], characters, blob, ends, spans, offsets[i])
        if offsets[i + 1] < 0:
            return -1
    return offsets[-1]


@kernel
def word_ids(
    codes: np.ndarray,
    bounds: np.ndarray,
    characters: np.ndarray,
    index: Index,
    offsets: np.ndarray,
    ids: np.ndarray,
) -> int:
    """Fill `offsets` and `ids`. Returns the number of ids, or -1 at an unlisted character."""
    longest = 0
    for i in range(len(bounds) - 1):
        longest = max(longest, bounds[i + 1] - bounds[i])
    blob, ends, spans = make_room(longest)
    offsets[0] = count = 0
    for i in range(len(bounds) - 1):
        words = split_text(codes[bounds[i] : bounds[i + 1]], characters, blob, ends, spans, ends[0])
        if words < 0:
            return -1
        found = ids[count : count + words]
        find_each(index, blob, ends, found)
        for number in found:
            ids[count] = number
            count += ids[count] >= 0
        offsets[i + 1] = count
    return count
