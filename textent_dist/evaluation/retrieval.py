"""Retrieval: find the entity that a held-out passage comes from, by cosine alone."""

from typing import Any

import numpy as np

from textent_dist.arrays.vectors import unit_rows

# Scores this close are a tie: the rounding of a product depends on where in the matrix it falls.
_TIE = 1e-6
_QUERIES_AT_ONCE, _ENTITIES_AT_ONCE = 1024, 8192

Matrix = Any
"""A NumPy array, or a SciPy sparse array."""


def rank_metrics(queries: Matrix, entities: Matrix, gold: np.ndarray) -> dict[str, float]:
    """`gold` is each query's row of `entities`, or -1 for an entity that the model lacks, which is a miss."""
    ranks = gold_ranks(queries, entities, gold)
    return {
        "recall_at_1": float(np.mean(ranks <= 1)),
        "recall_at_10": float(np.mean(ranks <= 10)),
        "mrr": float(np.mean(1 / ranks)),
    }


def gold_ranks(queries: Matrix, entities: Matrix, gold: np.ndarray) -> np.ndarray:
    """From 1, behind every entity that ties; infinite where `gold` is -1."""
    gold = np.asarray(gold)
    queries = directions(queries)
    own = (queries * directions(entities[gold])).sum(1)
    behind = np.zeros(len(gold), np.int64)
    for first in range(0, entities.shape[0], _ENTITIES_AT_ONCE):
        candidates = directions(entities[first : first + _ENTITIES_AT_ONCE]).T
        for start in range(0, len(gold), _QUERIES_AT_ONCE):
            rows = slice(start, start + _QUERIES_AT_ONCE)
            scores = queries[rows] @ candidates
            scores = scores if isinstance(scores, np.ndarray) else scores.toarray()
            behind[rows] += np.count_nonzero(scores < own[rows, None] - _TIE, axis=1)
    return np.where(gold >= 0, np.maximum(entities.shape[0] - behind, 1), np.inf)


def directions(matrix: Matrix) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return unit_rows(matrix)
    from sklearn.preprocessing import normalize  # slow to import, and training's monitor has no sparse vectors

    return normalize(matrix)
