"""A whole search of a text index: from a query to one page of results."""

from typing import NamedTuple

import numpy as np

from textent_dist.search.cosines import mix_in_cosines
from textent_dist.search.excerpts import Excerpts
from textent_dist.search.index import TextIndex
from textent_dist.search.query import Query
from textent_dist.search.ranking import CANDIDATES, rank


class Found(NamedTuple):
    scores: dict[int, float]
    """By row, best first."""
    named: list[int]
    excerpts: Excerpts
    total: int


def search(
    index: TextIndex,
    query: Query,
    vector: np.ndarray,
    entity_vectors: np.ndarray,
    named: list[int],
    wanted: slice,
    allowed: np.ndarray | None,
    cosines: np.ndarray | None = None,
) -> Found:
    """The results at the `wanted` places. The entities that the query has `named` come first, and score 1.

    `cosines` are those of a second encoder, one for each page.
    """
    depth = max(wanted.stop + len(named), CANDIDATES)
    ranking = rank(index, query, vector, entity_vectors, depth, allowed)
    if cosines is not None:
        ranking = mix_in_cosines(index, query, ranking, cosines, depth, allowed)
    rows, scores, matching, total = ranking
    ranked = dict(zip(rows.tolist(), scores.tolist(), strict=True))
    if named:
        if query.phrases:
            named = [row for row in named if matching[row]]
        # Only the candidates' scores are known on every page of results.
        candidates = dict(zip(rows[:CANDIDATES].tolist(), scores.tolist(), strict=False))
        named = sorted(named, key=lambda row: -candidates.get(row, 0))
        total += sum(not matching[row] for row in named)
        ranked = dict.fromkeys(named, 1.0) | {row: score for row, score in ranked.items() if row not in named}
    page = dict(list(ranked.items())[wanted])
    return Found(page, named, Excerpts(index, query, list(page), named), total)
