"""From counts to link probability and commonness, for each way of capitalising an anchor."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.ragged import offsets_of
from textent_dist.linking.anchors import Anchors
from textent_dist.linking.collect import ALIAS, LINK, TITLE, Naming
from textent_dist.linking.phrases import ALL_CAPITALS, ANY_CASE, CAPITALISED, CASES, LOWER_CASE
from textent_dist.linking.settings import MIN_RHO

NAME_WORTH = 0.5
"""How many links one count of a title, an alias or a hint is worth."""
UNLINKED_TEXTS = 1.0
"""Added to every anchor's texts, so that one link in one text is not certainty."""
CASE_SMOOTHING = 0.5
"""How many observations the figures over all cases count for, in those of one case."""
MIN_COMMONNESS = 0.001
NAME_LP = 2 * MIN_RHO + 0.02
"""The least link probability of a distinctive title or an alias: it passes MIN_RHO with no help from its context."""
SPARSE_LINK_RATE = 0.2
COMMON_SHARE, COMMON_TEXTS = 0.1, 5

_ROWS_AT_ONCE = 1 << 21


class Senses(NamedTuple):
    """Anchor a has the senses from `offsets[a]` up to `offsets[a + 1]`, commonest first."""

    offsets: np.ndarray
    entities: np.ndarray
    priors: np.ndarray
    """float32 [senses, CASES]: commonness."""


class _Rows(NamedTuple):
    """The columns of `Naming` with anchors for spellings, sorted by anchor."""

    anchors: np.ndarray
    entities: np.ndarray
    reasons: np.ndarray
    cases: np.ndarray
    counts: np.ndarray


def weigh(naming: Naming, anchors: Anchors, texts: np.ndarray, total: int) -> tuple[np.ndarray, Senses, bool]:
    """Link probabilities [anchors, CASES], senses, and whether the corpus is sparsely linked.

    `texts` counts, as [anchors, CASES], those of the `total` texts that hold an anchor.
    """
    of_row = anchors.of_spelling[naming.spellings]
    order = np.argsort(of_row, kind="stable")[np.count_nonzero(of_row < 0) :]
    columns = of_row, naming.entities, naming.reasons, anchors.spelling_cases[naming.spellings], naming.counts
    rows = _Rows(*(column[order] for column in columns))
    # Chunks begin where an anchor does, so that each anchor's rows stay together.
    starts = np.searchsorted(rows.anchors, rows.anchors[::_ROWS_AT_ONCE])
    weights, senses = [], []
    for start, end in pairwise([0, *starts[1:], len(order)]):
        chunk = _Rows(*(column[start:end] for column in rows))
        pairs, evidence = _evidence(chunk)
        weights.append(_sum_by(pairs >> 32, evidence)[0])
        senses.append(_commonness(pairs, evidence))
    lp = _link_probability(np.concatenate(weights), texts)
    lp[~anchors.spottable] = 0
    sparse = _raise_names(lp, rows, anchors, texts, total)
    owners, entities, priors = map(np.concatenate, zip(*senses, strict=True))
    return lp, Senses(offsets_of(np.bincount(owners, minlength=len(lp))), entities, priors), sparse


def _evidence(rows: _Rows) -> tuple[np.ndarray, np.ndarray]:
    """The distinct (anchor << 32 | entity), and the links that each is worth in each case."""
    pairs, pair_of = np.unique(rows.anchors.astype(np.int64) << 32 | rows.entities, return_inverse=True)
    worth = np.where(rows.reasons == LINK, 1, NAME_WORTH) * rows.counts
    # The user's word outweighs whatever else the corpus says of that spelling.
    totals, anchor_of = _sum_by(rows.anchors, worth)
    worth += np.where(rows.reasons == ALIAS, totals[anchor_of], 0)
    by_case = np.zeros((len(pairs), CASES), np.float32)
    np.add.at(by_case, (pair_of, rows.cases), worth.astype(np.float32))
    by_case[:, ANY_CASE] = by_case.sum(axis=1)
    # A title's capital says nothing of how the word is written in a sentence.
    titled = (rows.reasons != LINK) & (rows.cases == CAPITALISED)
    np.add.at(by_case, (pair_of[titled], LOWER_CASE), worth[titled].astype(np.float32))
    return pairs, by_case


def _sum_by(groups: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of `values` for each of the sorted `groups`, and each value's position among those sums."""
    opens = np.diff(groups, prepend=-1) != 0
    return np.add.reduceat(values, np.flatnonzero(opens)), np.cumsum(opens) - 1


def _smoothed(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """part / whole, as [n, CASES], with each case drawn towards the ratio over all cases."""
    overall = part[:, ANY_CASE, None] / whole[:, ANY_CASE, None]
    return ((part + CASE_SMOOTHING * overall) / (whole + CASE_SMOOTHING)).astype(np.float32)


def _link_probability(links: np.ndarray, texts: np.ndarray) -> np.ndarray:
    return _smoothed(links, np.maximum(links, texts, dtype=np.float32) + UNLINKED_TEXTS)


def _commonness(pairs: np.ndarray, evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The anchor, the entity and the priors [senses, CASES] of each sense that is common enough to keep."""
    totals, anchor_of = _sum_by(pairs >> 32, evidence)
    priors = _smoothed(evidence, totals[anchor_of])
    order = np.lexsort((-priors[:, ANY_CASE], anchor_of))
    commonest = np.diff(anchor_of, prepend=-1) != 0
    order = order[commonest | (priors[order].max(axis=1) >= MIN_COMMONNESS)]
    return (pairs[order] >> 32).astype(np.int32), pairs[order].astype(np.int32), priors[order]


def _raise_names(lp: np.ndarray, rows: _Rows, anchors: Anchors, texts: np.ndarray, total: int) -> bool:
    """Give aliases and distinctive titles NAME_LP, however seldom they are linked. Returns whether links are sparse."""

    def written(reason: int, cases: list[int]) -> np.ndarray:
        """[anchors]: how often each was written for this reason, in one of these cases."""
        chosen = (rows.reasons == reason) & np.isin(rows.cases, cases)
        return np.bincount(rows.anchors[chosen], rows.counts[chosen], len(lp)).astype(np.float32)

    def raise_to_name(chosen: np.ndarray, cases: list[int]) -> None:
        cells = np.ix_(chosen, np.array(cases))
        lp[cells] = np.maximum(lp[cells], NAME_LP)

    words, every = [LOWER_CASE, CAPITALISED], list(range(CASES))
    titles = (written(TITLE, every) > 0) & anchors.spottable
    # Of the other pages that hold a title, the share that link it.
    elsewhere = titles & (texts[:, ANY_CASE] > 1)
    rates = np.minimum(written(LINK, every)[elsewhere] / (texts[elsewhere, ANY_CASE] - 1), 1)
    sparse = bool(rates.sum() <= SPARSE_LINK_RATE * len(rates))

    names = titles & (texts[:, CAPITALISED] + texts[:, ALL_CAPITALS] >= 2 * texts[:, LOWER_CASE])
    raise_to_name(names, [CAPITALISED, ALL_CAPITALS, ANY_CASE])
    raise_to_name(titles & (written(TITLE, [ALL_CAPITALS]) > 0), [ALL_CAPITALS])
    if sparse:
        # Too few links to tell a topic from a word, so every title counts unless it is an everyday word.
        topics = titles & ~names & (written(TITLE, words) > 0)
        frequent = texts[:, LOWER_CASE] > max(COMMON_SHARE * total, COMMON_TEXTS)
        everyday = topics & (anchors.lengths == 1) & frequent
        # In a script without capitals, every name counts as lower case.
        everyday[everyday] = [name.upper() != name.lower() for name in anchors.names.take(np.flatnonzero(everyday))]
        raise_to_name(topics & ~everyday, every)
    raise_to_name(written(ALIAS, words) > 0, every)
    raise_to_name(written(ALIAS, [ALL_CAPITALS]) > 0, [ALL_CAPITALS])
    return sparse
