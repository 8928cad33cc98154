"""Retrieval: rank all pages for each query, and score where the relevant ones come, as trec_eval does."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from textent_dist.arrays.vectors import row_lengths, unit_rows
from textent_dist.corpus.entities import Entities

CUTOFF = 10
# Scores this close are a tie: the rounding of a product depends on where in the matrix it falls.
_TIE = np.float32(1e-6)
_QUERIES_AT_ONCE, _SCORES_AT_ONCE = 256, 1 << 26

Matrix = Any
"""A NumPy array, or a SciPy sparse array."""
Grades = Mapping[int, int]
"""The grade of each page judged for one query, by row. Above 0 is relevant. Pages that the ranker lacks have negative
rows."""


class Ranker(Protocol):
    """Whatever the retrieval task can score: vectors, BM25, or a search that combines several signals."""

    @property
    def pages(self) -> Entities: ...

    def scores(self, texts: Sequence[str], entities: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        """For each query, float32 [pages], which the caller may change. A page that is not retrieved scores -inf.

        `entities` are those that a linker found in each text.
        """


def cosine_scores(queries: Matrix, entities: Matrix) -> Iterator[np.ndarray]:
    """`Ranker.scores` for vectors. A zero query, which had no known word, retrieves nothing."""
    queries = directions(queries)
    is_dense = isinstance(entities, np.ndarray)
    # Dividing the scores, and not the table, saves a copy of a table that may be mapped from disk.
    lengths = row_lengths(entities) if is_dense else np.sqrt((entities * entities).sum(1))
    scales = (1 / np.maximum(lengths, 1e-12)).astype(np.float32)
    columns = entities.T if is_dense else entities.T.tocsr()
    step = max(1, min(_QUERIES_AT_ONCE, _SCORES_AT_ONCE // entities.shape[0]))
    for first in range(0, queries.shape[0], step):
        chunk = queries[first : first + step]
        products = chunk @ columns if is_dense else (chunk @ columns).toarray()  # [queries, pages]
        products[abs(chunk).sum(1) == 0] = -np.inf
        for row in products:
            yield np.multiply(row, scales, dtype=np.float32)
        del products, row  # or two chunks would be in memory at once


def directions(matrix: Matrix) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return unit_rows(matrix)
    from sklearn.preprocessing import normalize  # slow to import, and training's monitor has no sparse vectors

    return normalize(matrix)


def query_metrics(scores: np.ndarray, grades: Grades) -> dict[str, float]:
    """The scores of one query. A relevant page that is not retrieved is a miss, and still counts in the ideal."""
    relevant = sorted((grade for grade in grades.values() if grade > 0), reverse=True)
    found = _relevant_ranks(scores, grades)
    gain = sum(grade / math.log2(1 + rank) for rank, grade in found if rank <= CUTOFF)
    ideal = sum(grade / math.log2(1 + rank) for rank, grade in enumerate(relevant[:CUTOFF], 1))
    count = max(len(relevant), 1)
    return {
        "ndcg_at_10": gain / ideal if ideal else 0.0,
        "recall_at_1": sum(rank == 1 for rank, _ in found) / count,
        "recall_at_10": sum(rank <= CUTOFF for rank, _ in found) / count,
        "mrr": 1 / found[0][0] if found else 0.0,
    }


def top_pages(scores: np.ndarray, grades: Grades, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the scores of the best retrieved pages, in the order that `query_metrics` assumes."""
    scores, gains = scores.copy(), np.zeros(len(scores), np.int64)
    for row, grade in _retrieved(scores, grades).items():
        scores[row] -= _TIE
        gains[row] = grade
    last = min(depth, len(scores))
    lowest = np.partition(scores, -last)[-last]
    rows = np.flatnonzero((scores >= lowest) & (scores > -np.inf))
    rows = rows[np.lexsort((gains[rows], -scores[rows]))[:depth]]
    return rows, scores[rows]


def _retrieved(scores: np.ndarray, grades: Grades) -> dict[int, int]:
    """The grades of the relevant pages that have a score."""
    return {row: grade for row, grade in grades.items() if grade > 0 and row >= 0 and scores[row] > -np.inf}


def _relevant_ranks(scores: np.ndarray, grades: Grades) -> list[tuple[int, int]]:
    """(rank from 1, grade) of the relevant pages, best first, up to the first one past the cutoff.

    A page ranks behind the less relevant pages that tie with it. Counting those ahead is much faster than sorting.
    """
    retrieved = _retrieved(scores, grades)
    own = scores[list(retrieved)]
    ranks: list[tuple[int, int]] = []
    for score, grade in sorted(zip(own - _TIE, retrieved.values(), strict=True), key=lambda page: (-page[0], page[1])):
        others_ahead = int(np.count_nonzero(scores >= score) - np.count_nonzero(own >= score))
        ranks.append((others_ahead + len(ranks) + 1, grade))
        if ranks[-1][0] >= CUTOFF:
            break
    return ranks


def rank_metrics(queries: Matrix, entities: Matrix, gold: np.ndarray) -> dict[str, float]:
    """Recall and MRR of vectors. `gold` is each query's one row of `entities`, or -1 if the model lacks it."""
    scored = zip(cosine_scores(queries, entities), np.asarray(gold).tolist(), strict=True)
    metrics = [query_metrics(scores, {row: 1}) for scores, row in scored]
    return {name: float(np.mean([one[name] for one in metrics])) for name in ("recall_at_1", "recall_at_10", "mrr")}
