"""Text as the linker sees it: words with their offsets, their capitals, and keys that ignore case.

Words are the tokenizer's, by the same table of characters, except in what tells names apart: "U.S." is the word "US",
"C++" is not "C", and Korean and the scripts without spaces give single characters, so that a name can end anywhere.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit, uint64

from textent_dist.arrays.ragged import offsets_of
from textent_dist.corpus.characters import (
    APOSTROPHE_LETTERS,
    IDEOGRAPH,
    INVISIBLE,
    KIND_SHIFT,
    LETTER,
    MARK,
    SEPARATOR,
    SPELLING_MASK,
    UNLISTED,
    character_table,
    code_points,
    list_characters,
)
from textent_dist.corpus.folding import fold, without_marks
from textent_dist.io.unicode import normalize
from textent_dist.kernels.cpu.lanes import lean_kernel

START, END, FLAGS = range(3)
# A word's flags. A phrase has those of all its words.
HAS_CAPITAL, HAS_SMALL, HAS_LETTER, LONG, AFTER_BREAK, INSIDE_WORD = (1 << bit for bit in range(6))
# How a phrase is written. ANY_CASE stands for all three, and for texts that are in one case throughout.
LOWER_CASE, CAPITALISED, ALL_CAPITALS, ANY_CASE = range(4)
CASES = 4

_BEGUN, _JOINING, _SILENT, _KOREAN, _KOREAN_TAIL = (1 << bit for bit in range(6, 11))
_PLANE = 0x10000
_DOT, _PLUS, _SHARP, _NEWLINE = map(ord, ".+#\n")
_QUALIFIER = re.compile(r"(?<=\S)\s*[(（][^()（）]*[)）]\s*$")
_APOSTROPHE = re.compile(f"['’{APOSTROPHE_LETTERS}]")
_INNER_MARK = re.compile(r"(?<=[^\W\d_])[-‐‑/\\](?=\w)")


class Words(NamedTuple):
    keys: np.ndarray
    places: np.ndarray
    """int32 [n, 3]: START, END and FLAGS."""


class Phrases(NamedTuple):
    """Whole strings, keyed as a run of words in a text would be."""

    keys: np.ndarray
    flags: np.ndarray
    cases: np.ndarray
    lengths: np.ndarray
    """In words."""
    beginnings: np.ndarray
    """The key of each phrase's first word, first two words, and so on, short of the whole."""


def split_words(text: str) -> Words:
    words = _split(text)
    if unicodedata.is_normalized("NFC", text):
        return words
    # Composing moves offsets, so the composed text gives the keys and the caller's own gives the places.
    composed = _split(normalize("NFC", text))
    return Words(composed.keys, words.places) if len(composed.keys) == len(words.keys) else words


def key_phrases(strings: Sequence[str]) -> Phrases:
    words = split_words("\n".join(strings))
    firsts = np.searchsorted(words.places[:, START], offsets_of(len(string) + 1 for string in strings))
    keys, traits = np.zeros(len(strings), np.uint64), np.zeros((2, len(strings)), np.int8)
    beginnings = np.zeros(len(words.keys), np.uint64)
    _key_phrases(*words, firsts, keys, traits, beginnings)
    return Phrases(keys, traits[0], traits[1], np.diff(firsts), beginnings[beginnings != 0])


def spellings_of(name: str) -> list[str]:
    """How a title or a link's text may stand in running text: without a final "(...)", and with hyphens closed up."""
    name = without_qualifier(name)
    closed = _INNER_MARK.sub("", name) if not name.replace(" ", "").isalnum() else name
    return [name] if closed == name else [name, closed]


def without_qualifier(name: str) -> str:
    return _QUALIFIER.sub("", name) if name.endswith((")", "）")) else name


def typed_variants(name: str) -> list[str]:
    """Other ways to type a name that have other keys: without accents or hamza, or with another apostrophe."""
    if name.isascii() and "'" not in name:
        return []
    # The Turkish dotless i has the capital I, which a key takes for i.
    variants = [without_marks(name), fold(name), name.replace("ı", "i")]
    if _APOSTROPHE.search(name):
        variants += [_APOSTROPHE.sub("'", name), _APOSTROPHE.sub("'", fold(name)), _APOSTROPHE.sub("ʼ", name)]
    return [variant for variant in dict.fromkeys(variants) if variant != name]


@njit(inline="always")
def extend_key(key: int, word: int) -> int:
    """The key of a phrase with one more word. It starts from 0, is never 0, and is part of the stored format."""
    mixed = (key ^ (key >> uint64(29)) ^ word ^ (word >> uint64(32))) * uint64(0xBF58476D1CE4E5B9)
    return (mixed ^ (mixed >> uint64(31))) * uint64(0x94D049BB133111EB) | uint64(1)


@njit(inline="always")
def extend_flags(flags: int, word: int) -> int:
    """The flags of a phrase with one more word. They start from 0."""
    return flags | word | LONG if flags else word & ~AFTER_BREAK | _BEGUN


@njit(inline="always")
def case_of(flags: int) -> int:
    if not flags & HAS_CAPITAL:
        return LOWER_CASE
    return ALL_CAPITALS if flags & LONG and not flags & HAS_SMALL else CAPITALISED


def _split(text: str) -> Words:
    codes = code_points(text)
    keys, places = np.empty(len(codes), np.uint64), np.empty((len(codes), 3), np.int32)
    while (count := _scan(codes, character_table(True), _traits(), keys, places)) < 0:
        list_characters(codes, True)
    return Words(keys[:count], places[:count])


@cache
def _traits() -> np.ndarray:
    """Flags by code point of the basic plane."""
    characters = np.arange(_PLANE, dtype=np.uint32).view("U1")
    traits = np.strings.isupper(characters) * HAS_CAPITAL | np.strings.islower(characters) * HAS_SMALL
    traits |= np.strings.isalpha(characters) * HAS_LETTER
    traits[code_points(" \r\n\xa0\u2009\u200b\u202f\u3000-‐‑‒–'’/\\&_·・＝་")] |= _JOINING
    traits[np.r_[0x1100:0x1160, 0xAC00:0xD7A4]] |= _KOREAN
    traits[0x1160:0x1200] |= _KOREAN_TAIL
    # Accents that compose with no letter (stress marks), and the vowel points of Hebrew and Arabic.
    traits[np.r_[0x300:0x370, 0x591:0x5BE, 0x5C1:0x5C3, 0x64B:0x653]] = _SILENT
    return traits.astype(np.int16)


@njit(inline="always")
def _spell(key: int, entry: int) -> int:
    spelling = entry & SPELLING_MASK
    while spelling:
        key = (key ^ uint64(spelling & 0xFF)) * uint64(0x9E3779B97F4A7C15)
        spelling >>= 8
    return key


@njit(inline="always")
def _kind_at(codes: np.ndarray, characters: np.ndarray, at: int) -> int:
    return characters[codes[uint64(at)]] >> KIND_SHIFT if at < len(codes) else SEPARATOR


@njit(inline="always")
def _traits_of(traits: np.ndarray, code: int) -> int:
    return traits[code] if code < _PLANE else HAS_LETTER


@lean_kernel
def _scan(codes: np.ndarray, characters: np.ndarray, traits: np.ndarray, keys: np.ndarray, places: np.ndarray) -> int:
    """Fill `keys` and `places`. Returns the number of words, or -1 at an unlisted character."""
    count = at = flags = newlines = 0
    end = initial_end = -1
    while at < len(codes):
        code = codes[uint64(at)]
        kind, trait = characters[code] >> KIND_SHIFT, _traits_of(traits, code)
        if kind == UNLISTED:
            return -1
        if kind < LETTER:
            newlines += code == _NEWLINE
            joining = kind != SEPARATOR or trait & _JOINING or (code == _DOT and at == initial_end)
            flags |= AFTER_BREAK if newlines > 1 or not joining else 0
            at += 1
            continue

        flags |= LONG if kind == IDEOGRAPH else INSIDE_WORD if at == end and trait & _KOREAN else 0
        alone = kind != LETTER or trait & _KOREAN
        start, run, dotted = at, 1, False
        key = uint64(1)
        while True:
            key = _spell(key, 0 if trait & _SILENT else characters[code])
            flags |= trait & (HAS_CAPITAL | HAS_SMALL | HAS_LETTER)
            at += 1
            if at == len(codes):
                break
            code = codes[uint64(at)]
            kind, trait = characters[code] >> KIND_SHIFT, _traits_of(traits, code)
            if kind == LETTER and not (alone or trait & _KOREAN):
                run += 1
            elif not (kind in (MARK, INVISIBLE) or trait & _KOREAN_TAIL):
                if code != _DOT or run > 1 or alone or not flags & HAS_LETTER:
                    break
                if _kind_at(codes, characters, at + 1) != LETTER or _kind_at(codes, characters, at + 2) == LETTER:
                    break
                at, dotted = at + 1, True
                code = codes[uint64(at)]
                trait = _traits_of(traits, code)

        initial_end = at if run == 1 and not alone else -1
        signs = at
        while signs < len(codes) and signs < at + 2 and codes[uint64(signs)] in (_PLUS, _SHARP):
            signs += 1
        if signs > at and not alone and _kind_at(codes, characters, signs) != LETTER:
            for sign in range(at, signs):
                key = _spell(key, codes[sign])
            at, run = signs, 2
        elif dotted and code == _DOT:
            at += 1
        keys[count], places[count, START], places[count, END] = key, start, at
        places[count, FLAGS] = flags | (LONG if run > 1 or dotted else 0)
        count, end, flags, newlines = count + 1, at, 0, 0
    return count


@lean_kernel
def _key_phrases(
    words: np.ndarray,
    places: np.ndarray,
    firsts: np.ndarray,
    keys: np.ndarray,
    traits: np.ndarray,
    beginnings: np.ndarray,
) -> None:
    for phrase in range(len(keys)):
        key, flags = uint64(0), 0
        for word in range(firsts[phrase], firsts[phrase + 1]):
            beginnings[word] = key
            flags = extend_flags(flags, places[word, FLAGS])
            key = extend_key(key, words[word])
        keys[phrase], traits[0, phrase], traits[1, phrase] = key, flags, case_of(flags)
