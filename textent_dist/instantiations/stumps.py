"""The paper's learner: boosted decision stumps, with XGBoost in place of ICSIBoost.

On thousands of sparse word features a round of LightGBM, which the detector uses, takes over 30 times as long.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from textent_dist.instantiations.features.table import Table
from textent_dist.runtime.errors import import_extra

_STUMPS = {"objective": "binary:logistic", "max_depth": 1, "eta": 0.5, "max_bin": 64, "nthread": 1}
_LEAST_PAIRS_A_FEATURE = 5


class Sampling(NamedTuple):
    """What is done to the training folds."""

    negatives: float | None = None
    """Keep so many for each positive."""
    copies: int = 1
    """Of each positive."""


def undersample(rows: np.ndarray, gold: np.ndarray, ratio: float, random: np.random.Generator) -> np.ndarray:
    """All positives among `rows`, and `ratio` times as many of the negatives."""
    positives, negatives = rows[gold[rows]], rows[~gold[rows]]
    return np.sort(np.concatenate([positives, random.permutation(negatives)[: round(ratio * len(positives))]]))


def design_matrix(table: Table, vocabulary: np.ndarray, rows: np.ndarray) -> sparse.csr_matrix:
    """The numbers, the set's terms and the item's terms."""
    bags = table.bags(vocabulary)
    return sparse.hstack(
        [sparse.csr_matrix(table.numbers(rows)), bags[table.sets[rows]], bags[table.items[rows]]], "csr"
    )


def fit_and_predict(
    train: sparse.csr_matrix, gold: np.ndarray, test: sparse.csr_matrix, copies: int, rounds: int
) -> np.ndarray:
    """A weight of `copies` is the same to boosting as so many copies."""
    xgboost = import_extra("xgboost", "instantiations")
    columns = np.flatnonzero(train.getnnz(axis=0) >= _LEAST_PAIRS_A_FEATURE)
    if not gold.any() or gold.all() or not len(columns):
        return np.full(test.shape[0], 2 * gold.sum() > len(gold))
    data = xgboost.DMatrix(train[:, columns], gold, weight=np.where(gold, copies, 1), nthread=1)
    return xgboost.train(_STUMPS, data, rounds).inplace_predict(test[:, columns]) > 0.5
