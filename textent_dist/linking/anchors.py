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
    without_accents,
)
from textent_dist.linking.spotting import ANCHOR, CASE, MAX_WORDS, find_matches, make_table

_RUN = 1 << 15


class Anchors(NamedTuple):
    table: np.ndarray
    names: Strings
    """Each anchor's commonest spelling."""
    lengths: np.ndarray
    """In words."""
    spottable: np.ndarray
    """Whether it has a letter and two characters. The others serve spans that the user gives."""
    of_spelling: np.ndarray
    """-1 for a spelling without words or with too many."""
    spelling_cases: np.ndarray


def make_anchors(spellings: Strings, uses: np.ndarray) -> Anchors:
    """Anchors are numbered from the most used down."""
    order = np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)]
    runs = list(_keyed(iter(spellings.take(order))))
    keys, flags, cases, lengths = map(np.concatenate, islice(zip(*runs, strict=True), 4))
    usable = np.flatnonzero((lengths > 0) & (lengths <= MAX_WORDS))
    _, firsts, groups = np.unique(keys[usable], return_index=True, return_inverse=True)
    numbers = np.full(len(order), -1, np.int32)
    numbers[usable] = np.argsort(np.argsort(firsts))[groups]
    firsts = usable[np.sort(firsts)]
    names = spellings.take(order[firsts])

    # "Bar" finds "Bär" only where no anchor is spelled "Bar", and "Bär" never finds "Bar".
    plain = {number: bare for number, name in enumerate(names) if (bare := without_accents(name)) != name}
    runs += _keyed(iter(plain.values()))
    owners = np.append(numbers, np.fromiter(plain, np.int32))
    owners_by_run = np.split(owners, np.cumsum([len(run.keys) for run in runs])[:-1])
    table = read_only(make_table(list(zip(owners_by_run, runs, strict=True))))

    of_spelling, spelling_cases = np.full(len(uses), -1, np.int32), np.zeros(len(uses), np.int8)
    of_spelling[order], spelling_cases[order] = numbers, cases
    spottable = flags[firsts] & (HAS_LETTER | LONG) == HAS_LETTER | LONG
    return Anchors(table, names, lengths[firsts], spottable, of_spelling, spelling_cases)


def count_texts(table: np.ndarray, texts: list[str]) -> tuple[np.ndarray, np.ndarray, int]:
    """How many texts hold each anchor in each case: (anchor * CASES + case), the counts, and the number of texts."""
    table, found = read_only(table), [np.zeros(0, np.int64)]
    for text in texts:
        matches = find_matches(table, split_words(text))
        cells = matches[:, ANCHOR].astype(np.int64) * CASES
        found.append(distinct(np.append(cells + matches[:, CASE], cells + ANY_CASE)))
    return *np.unique(np.concatenate(found), return_counts=True), len(texts)


def _keyed(strings: Iterator[str]) -> Iterator[Phrases]:
    """At least one run, even of no strings."""
    for run in chain([[]], iter(lambda: list(islice(strings, _RUN)), [])):
        yield key_phrases(run)
