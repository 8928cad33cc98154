"""What a result shows of its page: the best passage, with the query's words marked."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from textent_dist.search.build import SPLITTER
from textent_dist.search.index import Passage, TextIndex
from textent_dist.search.query import Query
from textent_dist.search.ranking import telling_terms
from textent_dist.search.scan import best_passages, find_phrase


class Excerpts:
    """Those of one page of results. They are made together, when the first is asked for."""

    def __init__(self, index: TextIndex, query: Query, rows: list[int]) -> None:
        self._index, self._query, self._rows = index, query, rows

    def __getitem__(self, row: int) -> Passage:
        return self._by_row[row]

    @cached_property
    def _by_row(self) -> dict[int, Passage]:
        self._index.check_files()
        index, query, rows = self._index, self._query, np.array(self._rows, np.int64)
        shown = telling_terms(index, query) | bool(query.phrases)
        numbers = best_passages(index.text, rows, query.terms[shown], query.weights[shown] * ~query.names_only[shown])[
            0
        ]
        if query.phrases and query.phrases[0].terms.min() >= 0:
            with_phrase = np.empty(len(rows), np.int64)
            find_phrase(index.text, rows, query.phrases[0].sequence, with_phrase)
            numbers = np.where(with_phrase >= 0, with_phrase, numbers)
        passages = list(map(index.passage, self._rows, numbers.tolist()))
        words = SPLITTER.split([passage.text for passage in passages])
        is_shown = (index.terms.find_all(words.strings)[:, None] == query.terms[shown]).any(1)
        matching = np.flatnonzero(is_shown)
        spans, bounds = words.spans[matching].tolist(), matching.searchsorted(words.offsets).tolist()
        return {
            row: passage._replace(matches=_merged(spans[start:end]))
            for row, passage, (start, end) in zip(self._rows, passages, pairwise(bounds), strict=True)
        }


def _merged(spans: list[list[int]]) -> tuple[tuple[int, int], ...]:
    """Spans that touch or overlap become one, as those of an identifier and its parts do."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return tuple(merged)
