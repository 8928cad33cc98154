"""The classifier that ships: networks score every pair, then boosted trees judge each among the pairs around it."""

import lzma
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import lightgbm
import numpy as np

from textent_dist.instantiations.candidates import UNKNOWN, Window
from textent_dist.instantiations.encoder.opinion import Opinion
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.hints import Hints
from textent_dist.instantiations.metrics import Thresholds, best_thresholds
from textent_dist.instantiations.network import Weights, network_scores, train_network
from textent_dist.io.files import open_text
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import open_tensors, write_tensors
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import Progress

DETECTOR = StoredFormat("detector", 3, "detector.json", ("networks.safetensors", "trees.txt.xz"))
CONTEXT = Window(0, 2)
"""The pairs that a score draws on, whichever pairs are asked for."""
TRAINING = Window(0, 8)
"""The pairs to learn from. Distant ones help on adjacent ones too."""
_NEIGHBOURS = [
    ("phrase", None), (None, "phrase"), ("entity", None), (None, "entity"), ("entity", "entity"), ("entity", "list"),
    ("lemma", "entity"), ("entity", "kind"), ("lemma", "lemma"),
]  # fmt: skip
"""Pairs are neighbours if their sets share the first grouping and their items the second."""
_NETWORKS = 5
LEAST_TEXTS = 2 * _NETWORKS
"""With instantiations, for whole texts to be held out."""
_LEAST_TEXTS_A_TERM = 30
_TREES = {
    "objective": "binary", "learning_rate": 0.04, "num_leaves": 48, "min_data_in_leaf": 50, "lambda_l2": 100,
    "feature_fraction": 0.2, "max_bin": 63, "deterministic": True, "force_col_wise": True, "num_threads": 1,
    "verbosity": -1,
}  # fmt: skip
_MOST_TREES = 300


@dataclass(frozen=True)
class Classifier:
    sources: list[str]
    """Of its features."""
    columns: list[str]
    vocabulary: np.ndarray
    networks: list[Weights]
    trees: str
    """In LightGBM's text format."""
    thresholds: Thresholds
    encoder: Opinion | None = None

    def scores(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """The probability of each of these pairs. The table must hold all pairs in CONTEXT."""
        table = table.only(self.sources)
        if table.columns != self.columns:
            raise UserError("this detector was trained on other features than this release computes; train it again")
        first = network_scores(self.networks, table, table.bags(self.vocabulary), np.arange(len(table.sets)))
        return _probabilities(_booster(self.trees), _tree_inputs(table, first, rows))

    def save(self, folder: Path, about: dict[str, Any]) -> None:
        tensors = {
            f"{n}.{name}": w.astype(np.float16) for n, net in enumerate(self.networks) for name, w in net.items()
        }
        about = about | {"thresholds": self.thresholds, "sources": self.sources, "columns": self.columns}
        if self.encoder:
            about["encoder"] = {key: value for key, value in vars(self.encoder).items() if key != "weights"}
            tensors |= {f"encoder.{name}": weights for name, weights in self.encoder.weights.items()}
        write_tensors(folder / "networks.safetensors", {"vocabulary": self.vocabulary, **tensors})
        (folder / "trees.txt.xz").write_bytes(lzma.compress(self.trees.encode()))
        DETECTOR.write(folder, about)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with DETECTOR.opening(folder) as header:
            tensors = open_tensors(folder / "networks.safetensors")
            vocabulary = tensors.pop("vocabulary")
            keys = [key for key in tensors if key.startswith("encoder.")]
            tuned = {key.removeprefix("encoder."): tensors.pop(key) for key in keys}
            encoder = Opinion(**header["encoder"], weights=tuned) if tuned else None
            networks: dict[str, Weights] = {}
            for key, weights in tensors.items():
                number, name = key.split(".")
                # Version 1 has one output, and stores its weights as vectors.
                shape = (len(weights), -1) if name.endswith("out") else weights.shape
                networks.setdefault(number, {})[name] = weights.astype(np.float32).reshape(shape)
            with open_text(folder / "trees.txt.xz") as file:
                trees = file.read()
            sources, columns, thresholds = header["sources"], header["columns"], header["thresholds"]
            return cls(sources, columns, vocabulary, [*networks.values()], trees, thresholds, encoder)


class HeldOut(NamedTuple):
    """The labelled pairs in adjacent sentences that set the thresholds, scored as if they were new."""

    rows: np.ndarray
    scores: np.ndarray


def train_classifier(
    table: Table, labels: np.ndarray, hints: Hints, sources: list[str], seed: int = 0
) -> tuple[Classifier, HeldOut]:
    table, random = table.only(sources), np.random.default_rng(seed)
    known = labels != UNKNOWN
    if min((labels == 1).sum(), (labels == 0).sum()) < 5:
        raise UserError(
            f"the candidates hold {(labels == 1).sum()} instantiations and {(labels == 0).sum()} other labelled pairs, "
            "and training needs 5 of each; annotate more text"
        )
    vocabulary = table.common_terms(min(_LEAST_TEXTS_A_TERM, 1 + table.owners[-1] // 50))
    bags = table.bags(vocabulary)
    # The trees must learn from scores that a network gave to texts it has not seen, as they will get in use.
    networks, first = [], np.zeros((len(labels), 1 + hints.pairs.shape[1]), np.float32)
    folds = _folds(table, labels, random)
    with Progress("Training", len(labels), "pairs") as progress:
        for fold in range(_NETWORKS):
            rows, held = np.flatnonzero(known & (folds != fold)), np.flatnonzero(folds == fold)
            networks.append(train_network(table, bags, rows, labels, hints, seed + fold))
            first[held] = network_scores(networks[-1:], table, bags, held)
            progress.advance(len(held))
    held = _folds(table, labels, random) == 0
    trees, rows = _train_trees(table, labels, first, held, random), np.flatnonzero(held & known & (table.distance == 1))
    scores = _probabilities(_booster(trees), _tree_inputs(table, first, rows)) if len(rows) else np.zeros(0)
    thresholds = best_thresholds(scores, labels[rows] == 1, table.kinds[rows])
    return Classifier(sources, table.columns, vocabulary, networks, trees, thresholds), HeldOut(rows, scores)


def _folds(table: Table, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """By text; by pair if there are too few texts to give each fold some instantiations."""
    units = table.owners[table.sets]
    if len(np.unique(units[labels == 1])) < LEAST_TEXTS:
        units = np.arange(len(labels))
    order = np.lexsort(
        [random.random(units[-1] + 1), np.bincount(units, labels == 1) > 0, np.bincount(units, labels >= 0) > 0]
    )
    return np.argsort(order)[units] % _NETWORKS


def _train_trees(
    table: Table, labels: np.ndarray, first: np.ndarray, held: np.ndarray, random: np.random.Generator
) -> str:
    # Pairs that the networks reject outright teach little, so few of them are drawn, with a weight to match.
    chance = np.where(labels == 1, 1, np.clip(np.exp(np.minimum(first[:, 0] + 1.5, 0)), 1 / 30, 1))
    rows = np.flatnonzero((labels != UNKNOWN) & (random.random(len(labels)) < chance))
    inputs, weights, held = _tree_inputs(table, first, rows), 1 / chance[rows], held[rows]
    fit, check = (
        lightgbm.Dataset(
            inputs[part], labels[rows[part]], weight=weights[part], init_score=_start(inputs[part]), params=_TREES
        )
        for part in (~held, held)
    )
    booster = lightgbm.train(_TREES, fit, _MOST_TREES, [check], callbacks=[lightgbm.early_stopping(30, verbose=False)])
    return booster.model_to_string()


def _tree_inputs(table: Table, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The networks' score, how it compares with those of the pair's neighbours, the features, and the hints."""
    near, first = np.flatnonzero(CONTEXT.holds(table.distance)), outputs[:, 0]
    own, size = first[rows], len(table.owners)
    columns = [own]

    def key(grouping: str | None, phrases: np.ndarray) -> np.ndarray:
        return table.groups[grouping][phrases] if grouping else np.zeros_like(phrases)

    for of_set, of_item in _NEIGHBOURS:
        keys, groups = np.unique(key(of_set, table.sets) * size + key(of_item, table.items), return_inverse=True)
        best = np.full(len(keys), np.nan, np.float32)
        np.fmax.at(best, groups[near], first[near])
        total = np.bincount(groups[near], _sigmoid(first[near]), len(keys))
        mean = np.bincount(groups[near], first[near], len(keys)) / np.maximum(
            np.bincount(groups[near], None, len(keys)), 1
        )
        at = groups[rows]
        columns += [best[at] - own, total[at] if None in (of_set, of_item) else mean[at] - own]
    columns.append(_look_up(table, np.arange(len(first)), first, table.items[rows], table.sets[rows]) - own)
    hinted = _hint_columns(table, outputs, near, rows) if outputs.shape[1] > 1 else []
    return np.array([*columns, *table.numbers(rows).T, *hinted], np.float32).T


def _hint_columns(table: Table, outputs: np.ndarray, near: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """The hints, and the scores that the pair would get with either phrase replaced by its likeliest partner."""
    first, same, sets, items = outputs[:, 0], outputs[:, 1], table.sets[rows], table.items[rows]
    columns = [*outputs[rows, 1:].T, *(first[rows] - outputs[rows, 1:].T)]
    # A phrase's partners: its other mention, the set that holds it, and its member or subset.
    upwards = table.items, table.sets
    for scores, (side, other) in ((same, upwards), (first, upwards), (first, upwards[::-1])):
        order = near[np.argsort(-scores[near], kind="stable")]
        phrases, places = np.unique(side[order], return_index=True)
        partner, strength = np.full(len(table.owners), -1), np.full(len(table.owners), np.nan)
        partner[phrases], strength[phrases] = other[order[places]], scores[order[places]]
        columns += [strength[sets], strength[items]]
        for ends in ((partner[sets], items), (sets, partner[items])):
            columns += [_look_up(table, near, values, *ends) for values in (first, same)]
    return columns


def _look_up(table: Table, among: np.ndarray, values: np.ndarray, sets: np.ndarray, items: np.ndarray) -> np.ndarray:
    """The value of each of these pairs; NaN unless it is in the rows `among`."""
    size = len(table.owners) + 1
    pairs, wanted = np.append(table.sets[among] * size + table.items[among], size**2), sets * size + items
    place = np.searchsorted(pairs, wanted)
    return np.where(pairs[place] == wanted, np.append(values[among], np.nan)[place], np.nan)


def _start(inputs: np.ndarray) -> np.ndarray:
    """The trees start from the networks' log-odds, damped, and put back to about the true share of negatives."""
    return 0.5 * inputs[:, 0] + np.log(0.15)


@lru_cache(maxsize=4)
def _booster(trees: str) -> lightgbm.Booster:
    return lightgbm.Booster(model_str=trees)


def _probabilities(booster: lightgbm.Booster, inputs: np.ndarray) -> np.ndarray:
    return _sigmoid(_start(inputs) + booster.predict(inputs, raw_score=True, num_threads=1))


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.maximum(log_odds, -80)))
