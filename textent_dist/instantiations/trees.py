"""The classifier's second stage: boosted trees that correct a pair's score from the scores of the pairs around it.

Throughout, `outputs` [pairs, 4] are the networks' log-odds for every pair of a table: the label, then the auxiliary
labels. Detectors of format version 1 have only the first column.
"""

from functools import lru_cache

import lightgbm
import numpy as np
from scipy.special import expit

from textent_dist.instantiations.auxiliary import COREFERENT
from textent_dist.instantiations.candidates import UNKNOWN, Window
from textent_dist.instantiations.features.table import Table

CONTEXT = Window(0, 2)
"""The pairs that a score draws on, whichever pairs are asked for."""
_NEIGHBOURS = [
    ("phrase", None), (None, "phrase"), ("entity", None), (None, "entity"), ("entity", "entity"), ("entity", "list"),
    ("lemma", "entity"), ("entity", "kind"), ("lemma", "lemma"),
]  # fmt: skip
"""Pairs are neighbours if their sets share the first grouping and their items the second. None matches any phrase."""
_PARAMETERS = {
    "objective": "binary", "learning_rate": 0.04, "num_leaves": 48, "min_data_in_leaf": 50, "lambda_l2": 100,
    "feature_fraction": 0.2, "max_bin": 63, "deterministic": True, "force_col_wise": True, "num_threads": 1,
    "verbosity": -1,
}  # fmt: skip
_MOST_TREES, _PATIENCE = 300, 30


def tree_probabilities(trees: str, table: Table, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The probability of each of these pairs. `trees` is in LightGBM's text format."""
    inputs = _inputs(table, outputs, rows)
    return expit(_init_score(inputs) + _booster(trees).predict(inputs, raw_score=True, num_threads=1))


def train_trees(
    table: Table, labels: np.ndarray, outputs: np.ndarray, held_out: np.ndarray, random: np.random.Generator
) -> str:
    """`held_out` marks the pairs that only decide when to stop."""
    # Pairs that the networks reject outright teach little, so few of them are drawn, with a weight to match.
    negative_chance = np.clip(np.exp(np.minimum(outputs[:, 0] + 1.5, 0)), 1 / 30, 1)
    chance = np.where(labels == 1, 1, negative_chance)
    rows = np.flatnonzero((labels != UNKNOWN) & (random.random(len(labels)) < chance))
    inputs = _inputs(table, outputs, rows)

    def dataset(part: np.ndarray) -> lightgbm.Dataset:
        weights, init_score = 1 / chance[rows[part]], _init_score(inputs[part])
        return lightgbm.Dataset(
            inputs[part], labels[rows[part]], weight=weights, init_score=init_score, params=_PARAMETERS
        )

    training, validation = dataset(~held_out[rows]), dataset(held_out[rows])
    stopping = lightgbm.early_stopping(_PATIENCE, verbose=False)
    return lightgbm.train(_PARAMETERS, training, _MOST_TREES, [validation], callbacks=[stopping]).model_to_string()


def _inputs(table: Table, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """[rows, columns]: the networks' score, how it compares with those of other pairs, and the features."""
    scores = outputs[:, 0]
    near = np.flatnonzero(CONTEXT.holds(table.distance))
    reverse = _look_up(table, np.arange(len(scores)), scores, sets=table.items[rows], items=table.sets[rows])
    columns = [scores[rows], *_neighbour_columns(table, scores, near, rows), reverse - scores[rows]]
    columns += list(table.numbers(rows).T)
    if outputs.shape[1] > 1:
        auxiliary = outputs[rows, 1:].T  # [auxiliary labels, rows]
        columns += [*auxiliary, *(scores[rows] - auxiliary), *_partner_columns(table, outputs, near, rows)]
    return np.array(columns, np.float32).T


def _neighbour_columns(table: Table, scores: np.ndarray, near: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """For each kind of neighbour, the best score among those in the rows `near`, and their total or mean."""

    def group_of(grouping: str | None, phrases: np.ndarray) -> np.ndarray:
        return table.groups[grouping][phrases] if grouping else np.zeros_like(phrases)

    columns = []
    for set_grouping, item_grouping in _NEIGHBOURS:
        codes = group_of(set_grouping, table.sets) * len(table.text_ids) + group_of(item_grouping, table.items)
        distinct, groups = np.unique(codes, return_inverse=True)  # groups: [pairs]
        best = np.full(len(distinct), np.nan, np.float32)
        np.fmax.at(best, groups[near], scores[near])
        columns.append(best[groups[rows]] - scores[rows])
        if set_grouping and item_grouping:
            sizes = np.bincount(groups[near], minlength=len(distinct))
            mean = np.bincount(groups[near], scores[near], len(distinct)) / np.maximum(sizes, 1)
            columns.append(mean[groups[rows]] - scores[rows])
        else:
            expected_pairs = np.bincount(groups[near], expit(scores[near]), len(distinct))
            columns.append(expected_pairs[groups[rows]])
    return columns


def _partner_columns(table: Table, outputs: np.ndarray, near: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The scores that each pair would get with either phrase replaced by its likeliest partner."""
    scores, coreferent = outputs[:, 0], outputs[:, 1 + COREFERENT]
    sets, items = table.sets[rows], table.items[rows]
    relations = [
        (coreferent, table.items, table.sets),  # another mention of the phrase
        (scores, table.items, table.sets),  # the set that holds it
        (scores, table.sets, table.items),  # its member or subset
    ]
    columns = []
    for ranking, own_side, other_side in relations:
        best_first = near[np.argsort(-ranking[near], kind="stable")]
        phrases, first_seen = np.unique(own_side[best_first], return_index=True)
        best_pairs = best_first[first_seen]
        partner = np.full(len(table.text_ids), -1)  # [phrases]
        partner[phrases] = other_side[best_pairs]
        strength = np.full(len(table.text_ids), np.nan)
        strength[phrases] = ranking[best_pairs]
        columns += [strength[sets], strength[items]]
        for new_sets, new_items in ((partner[sets], items), (sets, partner[items])):
            columns += [_look_up(table, near, values, new_sets, new_items) for values in (scores, coreferent)]
    return columns


def _look_up(table: Table, among: np.ndarray, values: np.ndarray, sets: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The value of each pair of `sets` and `items`; NaN unless it is in the rows `among`."""
    size = len(table.text_ids) + 1
    # Pairs are in order, so their codes are sorted. The one added at the end is larger than any that is wanted.
    codes = np.append(table.sets[among] * size + table.items[among], size**2)
    wanted = sets * size + items
    places = np.searchsorted(codes, wanted)
    return np.where(codes[places] == wanted, np.append(values[among], np.nan)[places], np.nan)


def _init_score(inputs: np.ndarray) -> np.ndarray:
    """Boosting starts from the networks' log-odds, damped, and put back to about the true share of negatives."""
    return 0.5 * inputs[:, 0] + np.log(0.15)


@lru_cache(maxsize=4)
def _booster(trees: str) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=trees)
