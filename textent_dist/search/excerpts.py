"""What a result shows of its page: the best passage, with the query's words marked."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from textent_dist.search.index import Passage, TextIndex
from textent_dist.search.query import Query
from textent_dist.search.scan import best_passages
from textent_dist.search.tokens import SPLITTER

LIGHT, SHORT = 0.1, 3
"""A word is not marked if it has at most this share of the chief one's weight, and so many letters."""


class Excerpts:
    """Those of one page of results. They are made together, when the first is asked for."""

    def __init__(self, index: TextIndex, query: Query, rows: list[int], named: list[int]) -> None:
        self._index, self._query, self._rows, self._named = index, query, rows, named

    def __getitem__(self, row: int) -> Passage:
        return self._by_row[row]

    @cached_property
    def _by_row(self) -> dict[int, Passage]:
        self._index.check_files()
        index, query, rows = self._index, self._query, np.array(self._rows, np.int64)
        shown = _worth_marking(index, query)
        for phrase in query.phrases:
            shown |= np.isin(query.terms, phrase.terms)
        sought = shown & ~query.names_only
        numbers, _ = best_passages(index.text, rows, query.terms[sought], query.weights[sought])
        if query.phrases:
            with_phrase = query.phrases[0].passages[rows]
            numbers = np.where(with_phrase >= 0, with_phrase, numbers)
        elif self._named:  # who asks for a page by its name wants to see how it begins
            numbers = np.where(np.isin(rows, self._named), index.text.page_passage_offsets[rows], numbers)
        passages = list(map(index.passage, self._rows, numbers.tolist()))
        words = SPLITTER.split([passage.text for passage in passages])
        is_shown = (index.terms.find_all(words.strings)[:, None] == query.terms[shown]).any(1)
        matching = np.flatnonzero(is_shown)
        spans, bounds = words.spans[matching].tolist(), matching.searchsorted(words.offsets).tolist()
        return {
            row: passage._replace(matches=_merged(spans[start:end]))
            for row, passage, (start, end) in zip(self._rows, passages, pairwise(bounds), strict=True)
        }


def _worth_marking(index: TextIndex, query: Query) -> np.ndarray:
    """Whether each term is. Marks on every "the" would hide the others."""
    shown = query.weights > LIGHT * query.weights.max(initial=0)
    shown[~shown] = [len(index.terms[term]) > SHORT for term in query.terms[~shown].tolist()]
    return shown


def _merged(spans: list[list[int]]) -> tuple[tuple[int, int], ...]:
    """Spans that touch or overlap become one, as those of an identifier and its parts do."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)
