"""A detector's classifier and its folder: networks score every pair, then boosted trees correct those scores."""

import lzma
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from textent_dist.instantiations.auxiliary import AuxiliaryLabels
from textent_dist.instantiations.candidates import UNKNOWN, Window
from textent_dist.instantiations.encoder.adapter import EncoderAdapter
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.metrics import Thresholds, best_thresholds
from textent_dist.instantiations.network import Weights, network_scores
from textent_dist.instantiations.trees import train_trees, tree_probabilities
from textent_dist.io.files import open_text
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import open_tensors, write_tensors
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import Progress

_NETWORKS_FILE, _TREES_FILE, _TEXTS_FILE = "networks.safetensors", "trees.txt.xz", "trained_on.safetensors"
DETECTOR = StoredFormat("detector", 3, "detector.json", (_NETWORKS_FILE, _TREES_FILE, _TEXTS_FILE))
TRAINING = Window(0, 8)
"""The pairs to learn from. Distant ones help on adjacent ones too."""
_FOLDS = 5
"""Each trains one network."""
LEAST_TEXTS = 2 * _FOLDS
"""With instantiations, for whole texts to be held out."""
_LEAST_TEXTS_A_TERM = 30


@dataclass(frozen=True)
class Classifier:
    sources: list[str]
    """Of its features."""
    columns: list[str]
    vocabulary: np.ndarray
    """The sorted hashes of the terms that the networks embed."""
    networks: list[Weights]
    trees: str
    """In LightGBM's text format."""
    thresholds: Thresholds
    encoder: EncoderAdapter | None = None
    trained_on: np.ndarray | None = None
    """uint64 [texts]: the `text_digest` of each training text. Format versions 1 and 2 have no such record."""

    def scores(self, table: Table, rows: np.ndarray) -> np.ndarray:
        """The probability of each of these pairs. The table must hold all pairs in `trees.CONTEXT`."""
        table = table.only(self.sources)
        if table.columns != self.columns:
            raise UserError("this detector was trained on other features than this release computes; train it again")
        outputs = network_scores(self.networks, table, table.bags(self.vocabulary), np.arange(len(table.sets)))
        return tree_probabilities(self.trees, table, outputs, rows)

    def save(self, folder: Path, about: dict[str, Any]) -> None:
        assert self.trained_on is not None
        header = about | {"thresholds": self.thresholds, "sources": self.sources, "columns": self.columns}
        tensors = {"vocabulary": self.vocabulary}
        for number, network in enumerate(self.networks):
            tensors |= {f"{number}.{name}": weights.astype(np.float16) for name, weights in network.items()}
        if self.encoder:
            header["encoder"] = {key: value for key, value in vars(self.encoder).items() if key != "weights"}
            tensors |= {f"encoder.{name}": weights for name, weights in self.encoder.weights.items()}
        write_tensors(folder / _NETWORKS_FILE, tensors)
        write_tensors(folder / _TEXTS_FILE, {"digests": self.trained_on})
        (folder / _TREES_FILE).write_bytes(lzma.compress(self.trees.encode()))
        DETECTOR.write(folder, header)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with DETECTOR.opening(folder) as header:
            tensors = open_tensors(folder / _NETWORKS_FILE, in_memory=True)
            vocabulary = tensors.pop("vocabulary")
            parts: dict[str, Weights] = {}  # by a network's number, or "encoder"
            for key, weights in tensors.items():
                part, name = key.split(".", 1)
                parts.setdefault(part, {})[name] = weights
            encoder = EncoderAdapter(**header["encoder"], weights=parts.pop("encoder")) if "encoder" in parts else None
            with open_text(folder / _TREES_FILE) as file:
                trees = file.read()
            has_record = header["version"] >= 3
            return cls(
                sources=header["sources"],
                columns=header["columns"],
                vocabulary=vocabulary,
                networks=list(map(_loaded_network, parts.values())),
                trees=trees,
                thresholds=header["thresholds"],
                encoder=encoder,
                trained_on=open_tensors(folder / _TEXTS_FILE, in_memory=True)["digests"] if has_record else None,
            )


def _loaded_network(stored: Weights) -> Weights:
    network = {name: weights.astype(np.float32) for name, weights in stored.items()}
    for name in ("out", "match_out"):  # format version 1 has one output, and stores these as vectors
        network[name] = network[name].reshape(len(network[name]), -1)
    return network


class HeldOut(NamedTuple):
    """The labelled pairs in adjacent sentences that set the thresholds, scored as if they were new."""

    rows: np.ndarray
    scores: np.ndarray


def train_classifier(
    table: Table, labels: np.ndarray, auxiliary: AuxiliaryLabels, sources: list[str], seed: int = 0
) -> tuple[Classifier, HeldOut]:
    from textent_dist.instantiations.network_training import train_network  # imports torch

    positives, negatives = (labels == 1).sum(), (labels == 0).sum()
    if min(positives, negatives) < _FOLDS:
        raise UserError(
            f"the candidates hold {positives} instantiations and {negatives} other labelled pairs, "
            f"and training needs {_FOLDS} of each; annotate more text"
        )
    table, random, known = table.only(sources), np.random.default_rng(seed), labels != UNKNOWN
    vocabulary = table.common_terms(min(_LEAST_TEXTS_A_TERM, 1 + table.text_ids[-1] // 50))
    bags = table.bags(vocabulary)

    # The trees must learn from scores that a network gave to texts it has not seen, as they will get in use.
    networks, folds = [], _assign_folds(table, labels, random)
    outputs = np.zeros((len(labels), 1 + auxiliary.pairs.shape[1]), np.float32)
    with Progress("Training", len(labels), "pairs") as progress:
        for fold in range(_FOLDS):
            seen, unseen = np.flatnonzero(known & (folds != fold)), np.flatnonzero(folds == fold)
            networks.append(train_network(table, bags, seen, labels, auxiliary, seed + fold))
            outputs[unseen] = network_scores(networks[-1:], table, bags, unseen)
            progress.advance(len(unseen))

    held_out = _assign_folds(table, labels, random) == 0
    trees = train_trees(table, labels, outputs, held_out, random)
    rows = np.flatnonzero(held_out & known & (table.distance == 1))
    scores = tree_probabilities(trees, table, outputs, rows) if len(rows) else np.zeros(0)
    thresholds = best_thresholds(scores, labels[rows] == 1, table.kinds[rows])
    return Classifier(sources, table.columns, vocabulary, networks, trees, thresholds), HeldOut(rows, scores)


def _assign_folds(table: Table, labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The fold of each pair. Texts stay whole, unless there are too few to give each fold some instantiations."""
    units = table.text_ids[table.sets]
    if len(np.unique(units[labels == 1])) < LEAST_TEXTS:
        units = np.arange(len(labels))
    # Units are shuffled, sorted by what they hold and dealt in turn, so that every fold gets its share of each kind.
    has_positive = np.bincount(units, labels == 1) > 0
    has_label = np.bincount(units, labels != UNKNOWN) > 0
    order = np.lexsort([random.random(units[-1] + 1), has_positive, has_label])
    return np.argsort(order)[units] % _FOLDS
