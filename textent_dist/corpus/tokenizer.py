"""The one tokenizer.

A word is a run of letters, digits and combining marks. Scripts without spaces have no such runs, and a dictionary
would tie a model to one language: they give each pair of neighbouring characters, and each ideograph alone too.

That is all that the plain tokenizer does. The flexible one also reads identifiers (identifiers.py), and its tables of
words give all forms of a word one row (lexicon.py). docs/words.md has examples.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple, Self

import numpy as np
from numba import njit, uint64

from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.strings import Index, Strings, StringTable, find_each
from textent_dist.corpus.characters import (
    CAPITAL,
    IDEOGRAPH,
    IN_IDENTIFIER,
    INVISIBLE,
    KIND_SHIFT,
    LETTER,
    MARK,
    MAX_SPELLING,
    PUNCTUATION,
    SPELLING_MASK,
    UNLISTED,
    character_table,
    code_points,
    list_characters,
)
from textent_dist.corpus.identifiers import WORDS_A_CHARACTER, split_identifier
from textent_dist.corpus.languages import NO_LANGUAGE
from textent_dist.corpus.lexicon import Lexicon, Stemming
from textent_dist.io.unicode import normalize
from textent_dist.kernels.cpu.lanes import kernel, lean_kernel

Lookup = tuple[Index, np.ndarray]
"""A table of words for compiled code: the index of its forms, and their rows. No rows means a row for each form."""

_NO_ROWS = read_only(np.zeros(0, np.int32))
_NEWLINE = ord("\n")
_NOWHERE = 2**31 - 1


class Words(NamedTuple):
    """The words of several texts. Text i has those from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    strings: Strings
    spans: np.ndarray
    """int32 [words, 2]: start and end in code points, within the word's own text. The end never falls."""


class WordIds(NamedTuple):
    """The ids of several texts' words, all int32. Text i has those from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    ids: np.ndarray
    starts: np.ndarray
    """Where each word starts in its text; or -1 if it cannot be, or be part of, an identifier."""


@dataclass(frozen=True)
class Tokenizer:
    """The defaults give the plain tokenizer, which is the only one that releases up to 0.2.0 had."""

    lowercase: bool = True
    flexible: bool = False
    language: str = NO_LANGUAGE
    """Whose stemmer the flexible tokenizer uses."""

    def to_json(self) -> dict[str, Any]:
        # `pairs` is no setting, but it is part of the fingerprint of every saved model.
        settings = {"lowercase": self.lowercase, "pairs": True}
        return settings | {"flexible": True, "language": self.language} if self.flexible else settings

    @classmethod
    def from_json(cls, settings: Mapping[str, Any]) -> Self:
        return cls(settings["lowercase"], settings.get("flexible", False), settings.get("language", NO_LANGUAGE))

    @property
    def characters(self) -> np.ndarray:
        return character_table(self.lowercase, self.flexible)

    @property
    def stemming(self) -> Stemming:
        return Stemming(self.language, self.lowercase)

    def words(self, text: str) -> list[str]:
        """As the text spells them, but for case and width."""
        return list(self.split([text]).strings)

    def terms(self, text: str) -> list[str]:
        """One for each of `words` and `spans`, and the same for all forms of a word: for matching without a table."""
        return self.stemming.stems(self.words(text)) if self.flexible else self.words(text)

    def spans(self, text: str) -> np.ndarray:
        return self._split([text]).spans

    def split(self, texts: Sequence[str]) -> Words:
        """Memory is some tens of bytes a character, so pass a few megabytes of text at a time."""
        composed = [normalize("NFC", text) for text in texts]
        words = self._split(composed)
        # Composing moves offsets, but never makes or removes a word.
        return words if composed == list(texts) else words._replace(spans=self._split(texts).spans)

    def ids(self, texts: Sequence[str], table: StringTable, parts: bool = True) -> tuple[np.ndarray, np.ndarray]:
        """int32 offsets and word ids, without the words that the table lacks.

        Without `parts`, an identifier that the table knows whole gives only that id.
        """
        codes, bounds = _join([normalize("NFC", text) for text in texts])
        while True:
            found, unseen = word_ids(codes, bounds, self.characters, lookup_of(table))
            if found.offsets[-1] >= 0:
                break
            list_characters(codes, self.lowercase, self.flexible)
        if len(unseen):
            assert isinstance(table, Lexicon)
            ids = found.ids[: found.offsets[-1]]
            ids[ids < 0] = table.find_unseen(unseen[:-1].tobytes().decode().split("\n"))
        keep_known(found, parts)
        return found.offsets, found.ids[: found.offsets[-1]]

    def load_words(self, tensors: Mapping[str, np.ndarray], prefix: str) -> StringTable:
        """A table of this tokenizer's words, from what its `tensors` gave."""
        if f"{prefix}.form_rows" in tensors:
            return Lexicon.load(tensors, prefix, self.stemming)
        return StringTable.from_tensors(tensors, prefix)

    def _split(self, texts: Sequence[str]) -> Words:
        codes, bounds = _join(texts)
        offsets = np.zeros(len(bounds), np.int64)
        while True:
            blob, ends, spans = make_room(len(codes))
            count = _split_all(codes, bounds, self.characters, offsets, blob, ends, spans)
            if count >= 0:
                return Words(offsets, Strings(blob[: ends[count]], ends[: count + 1]), spans[:count])
            list_characters(codes, self.lowercase, self.flexible)


def lookup_of(table: StringTable) -> Lookup:
    return (table.forms.index, table.form_rows) if isinstance(table, Lexicon) else (table.index, _NO_ROWS)


def _join(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    return code_points("".join(texts)), np.array([0, *accumulate(map(len, texts))], np.int64)


@kernel
def make_room(length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Space for the words of `length` characters. There are at most two for each, such as an ideograph and a pair."""
    ends = np.empty(2 * length + 1, np.int64)
    ends[0] = 0
    blob = np.empty(WORDS_A_CHARACTER * MAX_SPELLING * length, np.uint8)
    return blob, ends, np.empty((2 * length, 2), np.int32)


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
            # ASCII goes without a branch at each word's end. An unfinished word is left to the general case,
            # and so is one that may be an identifier.
            start, stops = at, 0
            while at < len(codes) and codes[uint64(at)] < 128:
                entry = characters[codes[uint64(at)]]
                if entry & stops:
                    break
                byte = blob[uint64(size)] = entry & 0xFF
                stops = CAPITAL | PUNCTUATION if byte else 0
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
        if entry & IN_IDENTIFIER:
            at, count = split_identifier((codes, characters), start, (blob, ends, spans), count)
            size = ends[count]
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
    codes: np.ndarray, bounds: np.ndarray, characters: np.ndarray, lookup: Lookup
) -> tuple[WordIds, np.ndarray]:
    """An id, or -1, for every word. The last offset is -1 if a character is unlisted.

    A lexicon may yet know a form that it has not seen, so each of those gets a line of UTF-8 in the second result.
    """
    index, rows = lookup
    longest = 0
    for i in range(len(bounds) - 1):
        longest = max(longest, bounds[i + 1] - bounds[i])
    blob, ends, spans = make_room(longest)
    offsets = np.zeros(len(bounds), np.int32)
    ids, starts = np.empty(2 * len(codes), np.int32), np.empty(2 * len(codes), np.int32)
    unseen, unseen_size = blob[:0], 0
    for i in range(len(bounds) - 1):
        text = codes[bounds[i] : bounds[i + 1]]
        words = split_text(text, characters, blob, ends, spans, ends[0])
        if words < 0:
            offsets[-1] = -1
            break
        offsets[i + 1] = offsets[i] + words
        found, found_starts = ids[offsets[i] : offsets[i + 1]], starts[offsets[i] : offsets[i + 1]]
        find_each(index, blob, ends, found)
        for word in range(words):
            start = spans[word, 0]
            found_starts[word] = start if characters[text[uint64(start)]] & IN_IDENTIFIER else -1
            if len(rows) and found[word] >= 0:
                found[word] = rows[uint64(found[word])]
            elif len(rows):
                unseen, unseen_size = _add_line(unseen, unseen_size, blob[ends[word] : ends[word + 1]])
    return WordIds(offsets, ids, starts), unseen[:unseen_size]


@lean_kernel
def keep_known(found: WordIds, parts: bool) -> None:
    """Close up the ids and their offsets, without each -1 and, unless `parts`, without a known identifier's parts."""
    offsets, ids, starts = found
    first = count = 0
    for text in range(len(offsets) - 1):
        end = offsets[text + 1]
        # An identifier comes after its parts, and starts no later than they do.
        covered_from = _NOWHERE
        for word in range(end - 1, (end if parts else first) - 1, -1):
            if starts[word] >= covered_from:
                ids[word] = -1
            elif starts[word] >= 0 and ids[word] >= 0:
                covered_from = starts[word]
        for word in range(first, end):
            ids[count] = ids[word]
            count += ids[count] >= 0
        first, offsets[text + 1] = end, count


@kernel
def _add_line(lines: np.ndarray, size: int, line: np.ndarray) -> tuple[np.ndarray, int]:
    """Append to the `size` bytes in use. Returns the array, which is a new one if that was full, and the new size."""
    end = size + len(line)
    if end >= len(lines):
        larger = np.empty(2 * end + 1, np.uint8)
        for at in range(size):
            larger[at] = lines[at]
        lines = larger
    for at in range(len(line)):
        lines[size + at] = line[at]
    lines[end] = _NEWLINE
    return lines, end + 1
