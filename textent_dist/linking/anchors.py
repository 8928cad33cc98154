"""Anchors: spellings that differ only in case and punctuation are one anchor."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.strings import Strings
from textent_dist.arrays.tally import distinct
from textent_dist.linking.phrases import (
    ANY_CASE,
    CASES,
    HAS_LETTER,
    LONG,
    Phrases,
    key_phrases,
    split_words,
    typed_variants,
)
from textent_dist.linking.seen import text_digest
from textent_dist.linking.spotting import ANCHOR, CASE, MAX_WORDS, find_matches, make_table

_CHUNK = 1 << 15


class Anchors(NamedTuple):
    table: np.ndarray
    """The hash table of `spotting.py`."""
    names: Strings
    """Each anchor's commonest spelling."""
    lengths: np.ndarray
    """In words."""
    spottable: np.ndarray
    """Whether it has a letter and two characters. The others serve spans that the user gives."""
    of_spelling: np.ndarray
    """Each spelling's anchor; -1 for a spelling without words or with too many."""
    spelling_cases: np.ndarray


class TextCounts(NamedTuple):
    """How many of some texts hold each anchor in each case."""

    cells: np.ndarray
    """anchor * CASES + case."""
    counts: np.ndarray
    digests: np.ndarray
    """uint64: one for each text."""


def make_anchors(spellings: Strings, uses: np.ndarray) -> Anchors:
    """Group the spellings that have `uses` into anchors, which are numbered from the most used down."""
    order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    chunks = list(_keyed(iter(spellings.take(order))))
    keys, flags, cases, lengths = map(np.concatenate, islice(zip(*chunks, strict=True), 4))  # each [len(order)]
    usable = np.flatnonzero((lengths > 0) & (lengths <= MAX_WORDS))
    _, firsts, groups = np.unique(keys[usable], return_index=True, return_inverse=True)
    anchor_of_group = np.argsort(np.argsort(firsts))
    numbers = np.full(len(order), -1, np.int32)
    numbers[usable] = anchor_of_group[groups]
    firsts = usable[np.sort(firsts)]  # [anchors]: the commonest spelling, as a position in `order`
    names = spellings.take(order[firsts])

    # "Bar" finds "Bär" only where no anchor is spelled "Bar", and "Bär" never finds "Bar".
    variants = [(number, variant) for number, name in enumerate(names) for variant in typed_variants(name)]
    chunks += _keyed(variant for _, variant in variants)
    owners = np.append(numbers, np.fromiter((number for number, _ in variants), np.int32))
    chunk_ends = np.cumsum([len(chunk.keys) for chunk in chunks])
    table = read_only(make_table(list(zip(np.split(owners, chunk_ends[:-1]), chunks, strict=True))))

    of_spelling, spelling_cases = np.full(len(uses), -1, np.int32), np.zeros(len(uses), np.int8)
    of_spelling[order], spelling_cases[order] = numbers, cases
    spottable = flags[firsts] & (HAS_LETTER | LONG) == HAS_LETTER | LONG
    return Anchors(table, names, lengths[firsts], spottable, of_spelling, spelling_cases)


def count_texts(table: np.ndarray, texts: list[str]) -> TextCounts:
    table, found, digests = read_only(table), [np.zeros(0, np.int64)], []
    for text in texts:
        words = split_words(text)
        matches = find_matches(table, words)
        cells = matches[:, ANCHOR].astype(np.int64) * CASES
        found.append(distinct(np.append(cells + matches[:, CASE], cells + ANY_CASE)))
        digests.append(text_digest(words))
    cells, counts = np.unique(np.concatenate(found), return_counts=True)
    return TextCounts(cells, counts, np.array(digests, np.uint64))


def _keyed(strings: Iterator[str]) -> Iterator[Phrases]:
    """The strings' keys, a chunk at a time. There is always a first chunk, which is empty."""
    for chunk in chain([[]], iter(lambda: list(islice(strings, _CHUNK)), [])):
        yield key_phrases(chunk)
