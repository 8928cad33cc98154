"""Mixing a second encoder's cosines into a ranking, so that a paraphrase finds its page."""

import numpy as np

from textent_dist.search.index import TextIndex
from textent_dist.search.query import Query
from textent_dist.search.ranking import Ranking, best_rows
from textent_dist.search.scan import best_passages

LEAST_SHARE, MOST_SHARE = 0.5, 0.95
"""The cosine's share of the score: where one passage has the whole query, and where none has any of it."""
LEAST_COSINE = 0.25
"""A page that has no word of the query matches from here on."""
_PAGES_READ = 10


def mix_in_cosines(
    index: TextIndex, query: Query, ranking: Ranking, cosines: np.ndarray, depth: int, allowed: np.ndarray | None
) -> Ranking:
    """The best `depth` pages by both. `cosines` is float32 [pages], and `allowed` is a filter, bool [pages]."""
    matches = ranking.matching > 0
    if not query.phrases:
        is_near = cosines >= LEAST_COSINE
        matches |= is_near if allowed is None else is_near & allowed
    coverage = _coverage(index, query, ranking.rows[:_PAGES_READ])
    share = min(1 - (1 - LEAST_SHARE) * coverage, MOST_SHARE)
    by_words = ranking.matching / (ranking.matching.max() or 1)
    # 1 is left for an entity that the query names.
    scores = 0.99 * matches * ((1 - share) * by_words + share * cosines.clip(0, 1))
    total = int(np.count_nonzero(scores))
    rows = best_rows(scores, min(depth, total))
    return Ranking(rows, scores[rows], scores, total)


def _coverage(index: TextIndex, query: Query, rows: np.ndarray) -> float:
    """The largest share of the query's weight that one passage of these pages has. It is low for a paraphrase."""
    terms, weights = query.terms[~query.names_only], query.weights[~query.names_only]
    if not len(rows):
        return 0.0
    _, (_, covered, _) = best_passages(index.text, rows, terms, weights)
    return float(covered.max() / weights.sum())
