"""The one ranking: a weighted sum of signals, each from 0 to 1.

Inverted lists give every matching page a first score. The best of those, the candidates, get further signals. These
only add, so the other pages follow in the order of their first scores, and pages of results never overlap.
"""

from typing import NamedTuple

import numpy as np

from textent_dist.arrays.vectors import row_lengths, unit_rows
from textent_dist.kernels.cpu.lanes import lean_kernel
from textent_dist.search.index import TextIndex
from textent_dist.search.postings import FIELDS, add_scores
from textent_dist.search.query import Query
from textent_dist.search.scan import best_passages

CANDIDATES, VOTERS = 100, 10
COMMON_SHARE, COMMON_PAGES = 0.25, 20_000
"""A term on more than this share and number of pages is skipped, if the query has a rarer one."""
_NAMES = FIELDS.index("names")


class Weights(NamedTuple):
    """`python -m benchmarks.search.fit` finds them, on the dev queries of several corpora at once."""

    text: float = 1.0
    names: float = 0.2
    headings: float = 0.4
    anchors: float = 0.1
    """These four weigh BM25 in `FIELDS`. Their sum is divided by the best page's."""
    inlinks: float = 0.2
    passage: float = 0.6
    coverage: float = 0.4
    pairs: float = 0.4
    vector: float = 1.0
    authority: float = 0.3
    link_context: float = 0.1


class Signals(NamedTuple):
    """What only candidates get."""

    passage: np.ndarray
    """The score of its best passage."""
    coverage: np.ndarray
    """The square of how much of the query that passage has."""
    pairs: np.ndarray
    """How much of the query it has as neighbouring words."""
    vector: np.ndarray
    """The cosine of the query's vector and the entity's."""
    authority: np.ndarray
    """That, times its popularity: in-links say most about a page that is on the query's subject."""
    link_context: np.ndarray
    """The scores of the best passages that link to it."""


class Ranking(NamedTuple):
    rows: np.ndarray
    """Best first."""
    scores: np.ndarray
    """Above 0 and below 1."""
    matching: np.ndarray
    """[pages]: above 0 where a page matches."""
    total: int
    """How many pages match."""


def rank(
    index: TextIndex,
    query: Query,
    vector: np.ndarray,
    entity_vectors: np.ndarray,
    depth: int,
    allowed: np.ndarray | None = None,
    weights: Weights = Weights(),  # noqa: B008
) -> Ranking:
    """The best `depth` of the pages that match. `allowed` is a filter, bool [pages]."""
    scores, total = first_scores(index, query, allowed, weights)
    best = best_rows(scores, min(max(depth, CANDIDATES), total))
    if not total:
        return Ranking(best, np.zeros(0), scores, 0)
    rows, signals = candidate_signals(index, query, vector, entity_vectors, best[:CANDIDATES], scores)
    signal_weights = np.array([getattr(weights, name) for name in Signals._fields])
    scores[rows] += signal_weights @ signals
    rows = np.union1d(rows, best) if depth > CANDIDATES else rows
    rows = rows[np.lexsort((rows, -scores[rows]))[:depth]]
    # 1 is left for an entity that the query names.
    return Ranking(rows, scores[rows] * (0.99 / (1 + weights.inlinks + signal_weights.sum())), scores, total)


def first_scores(
    index: TextIndex, query: Query, allowed: np.ndarray | None, weights: Weights
) -> tuple[np.ndarray, int]:
    """float32 [pages], which is 0 where a page does not match, and the number of those that do."""
    scores = text_scores(index, query, np.array(weights[: len(FIELDS)]))
    if allowed is not None:
        scores *= allowed
    for phrase in query.phrases:
        scores *= phrase.passages >= 0
    return scores, _add_popularity(scores, scores.max(), index.popularity, weights.inlinks)


def text_scores(index: TextIndex, query: Query, field_weights: np.ndarray) -> np.ndarray:
    """float32 [pages]: BM25, summed over the fields."""
    weights = field_weights[:, None] * (query.weights * (telling_terms(index, query) & ~query.names_only))
    weights[_NAMES, query.names_only] = query.weights[query.names_only] * field_weights[_NAMES]
    scores, used = np.zeros(len(index), np.float32), weights > 0
    add_scores(scores, index.postings, index.lists[:, query.terms][used], weights[used], index.bits)
    return scores


def telling_terms(index: TextIndex, query: Query) -> np.ndarray:
    """Whether each term is worth its long list: "the" is not, in any language."""
    is_rare = index.page_counts(query.terms) <= max(COMMON_SHARE * len(index), COMMON_PAGES)
    return is_rare if (is_rare & ~query.names_only).any() else np.ones_like(is_rare)


def best_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` highest scores, of which none may be 0. Of equal ones the lower row comes first."""
    # The best scores of many groups of rows give a floor that few rows pass, for far less than a partition of all.
    groups, floor = min(8 * count, len(scores)), np.float32(1e-30)
    if count:
        maxima = scores[: len(scores) // groups * groups].reshape(-1, groups).max(0)
        floor = max(np.partition(maxima, -count)[-count], floor)
    rows = np.flatnonzero(scores >= floor)
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def candidate_signals(
    index: TextIndex, query: Query, vector: np.ndarray, entity_vectors: np.ndarray, rows: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, Signals]:
    """`rows` and the pages that their best passages link to, if those have a score, with the signals of all."""
    scanned = telling_terms(index, query) & ~query.names_only
    terms, weights = query.terms[scanned], query.weights[scanned]
    passages, found = best_passages(index.text, rows, terms, weights)
    top_score = max(found[0].max(), 1e-9)
    votes = _link_votes(index, passages, found[0] / top_score)
    known = set(rows.tolist())
    if linked := [row for row in votes if row not in known and scores[row] > 0]:
        found = np.concatenate([found, best_passages(index.text, np.array(linked), terms, weights)[1]], axis=1)
        rows = np.append(rows, linked)
    passage_scores, coverage, pairs = found
    vectors = entity_vectors[rows]
    cosines = np.maximum(vectors @ unit_rows(vector) / np.maximum(row_lengths(vectors), 1e-12), 0)
    cosines /= max(cosines.max(), 0.1)
    return rows, Signals(
        passage=np.minimum(passage_scores / top_score, 1),
        coverage=(coverage / weights.sum()) ** 2,
        pairs=pairs / weights.sum(),
        vector=cosines,
        authority=cosines * index.popularity[rows],
        link_context=np.array([votes.get(row, 0.0) for row in rows.tolist()]),
    )


def _link_votes(index: TextIndex, passages: np.ndarray, scores: np.ndarray) -> dict[int, float]:
    """From 0 to 1 for each page that the best passages link to. The better the passage, the more its links count."""
    voters = np.argsort(-scores, kind="stable")[:VOTERS]
    starts, ends = index.link_offsets[passages[voters]], index.link_offsets[passages[voters] + 1]
    votes: dict[int, float] = {}
    for start, end, vote in zip(starts.tolist(), ends.tolist(), (scores[voters] ** 4 / 2).tolist(), strict=True):
        for row in set(index.link_targets[start:end].tolist()):
            votes[row] = 1 - (1 - votes.get(row, 0.0)) * (1 - vote)
    return votes


@lean_kernel
def _add_popularity(scores: np.ndarray, best: float, popularity: np.ndarray, weight: float) -> int:
    """Divide the scores by the best, and add to those above 0. Returns how many they are."""
    scale, factor, count = np.float32(1 / best), np.float32(weight), 0
    for row in range(len(scores)):
        matches = scores[row] > 0
        scores[row] = scores[row] * scale + factor * popularity[row] if matches else np.float32(0)
        count += matches
    return count
