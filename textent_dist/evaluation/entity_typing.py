"""Fine-grained entity typing as in the paper: P(types | e) = σ(W_o tanh(W_h c_e)) over frozen entity vectors."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from textent_dist.evaluation.adam import Adam
from textent_dist.runtime.errors import UserError

HIDDEN_UNITS = 200
BATCH_SIZE = 32
MAX_EPOCHS = 100
# Training stops once dev P@1 has not risen for this many epochs and this many steps. A small set needs the steps.
PATIENCE_EPOCHS, PATIENCE_STEPS = 5, 3000
# On a small set, the length of the vectors alone moves micro F1 by several points. One factor for each model takes
# its coordinates to this root mean square, so that models compete by what they know.
COMMON_SCALE = 0.6

Types = Mapping[str, Sequence[str]]
"""Each entity's types, by title."""


class Split(NamedTuple):
    vectors: np.ndarray
    """float32 [entities, d]"""
    labels: np.ndarray
    """bool [entities, types]"""
    known: np.ndarray
    """bool [entities]: whether the model has the entity. If not, its vector is zero."""

    def only_known(self) -> "Split":
        return Split(*(array[self.known] for array in self))


@dataclass(frozen=True)
class Typer:
    hidden: np.ndarray
    output: np.ndarray
    priors: np.ndarray
    """The logits of a zero vector: how common each type is. The MLP has no bias, so it would give every type even
    odds, and a model that lacks entities would drown in false types."""
    thresholds: np.ndarray
    """A type is assigned where its logit is above this."""
    epoch: int

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return np.where(vectors.any(1, keepdims=True), np.tanh(vectors @ self.hidden) @ self.output, self.priors)


def type_names(*splits: Types) -> list[str]:
    """Commonest in the first split first, which is the order in which tied types rank."""
    counts = Counter(name for types in splits[0].values() for name in types)
    names = {name for split in splits for types in split.values() for name in types}
    return sorted(names, key=lambda name: (-counts[name], name))


def make_split(types: Types, names: Sequence[str], entities: np.ndarray, find: Callable[[str], int | None]) -> Split:
    """`find` gives a title's row of `entities`."""
    columns = {name: column for column, name in enumerate(names)}
    labels = np.zeros((len(types), len(names)), bool)
    for row, own in zip(labels, types.values(), strict=True):
        row[[columns[name] for name in own]] = True
    rows = find_rows(types, find)
    vectors = np.zeros((len(types), entities.shape[1]), np.float32)
    vectors[rows >= 0] = entities[rows[rows >= 0]]
    return Split(vectors, labels, rows >= 0)


def find_rows(titles: Iterable[str], find: Callable[[str], int | None]) -> np.ndarray:
    return np.array([-1 if row is None else row for row in map(find, titles)], np.int64)


def evaluate_typing(
    entities: np.ndarray,
    find: Callable[[str], int | None],
    train: Types,
    dev: Types,
    test: Types,
    seed: int = 0,
    rescale: bool = True,
) -> dict:
    """Test scores over all entities, missing ones as zero vectors; under `known_only`, over those the model has."""
    names = type_names(train, dev, test)
    splits = {"train": train, "dev": dev, "test": test}
    whole = {part: make_split(types, names, entities, find) for part, types in splits.items()}
    for part, split in whole.items():
        if not split.known.any():
            example = next(iter(splits[part]))
            raise UserError(f"the model has no entity of the {part} set (such as {example!r}); check both")
    scores = known_only = score_typing(list(whole.values()), seed, rescale)
    if not all(split.known.all() for split in whole.values()):
        known_only = score_typing([split.only_known() for split in whole.values()], seed, rescale)
    coverage = {part: {"known": int(split.known.sum()), "total": len(split.known)} for part, split in whole.items()}
    return {**scores, "known_only": known_only, "coverage": coverage}


def score_typing(splits: Sequence[Split], seed: int, rescale: bool) -> dict[str, float]:
    train, dev, test = splits
    typer = train_typer(train, dev, seed, rescale)
    return {**typing_metrics(typer.logits(test.vectors), test.labels, typer.thresholds), "epoch": typer.epoch}


def precision_at_1(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(labels[np.arange(len(labels)), scores.argmax(1)].mean())


def break_even(scores: np.ndarray, labels: np.ndarray) -> float:
    """Precision equals recall where an entity's list is as long as it has types."""
    gold = labels.sum(1)
    return float(np.mean(_hits(scores, labels)[np.arange(len(gold)), gold - 1] / gold))


def _hits(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How many right types each entity has at each length of its ranked list."""
    return np.take_along_axis(labels, np.argsort(-scores, axis=1, kind="stable"), 1).cumsum(1)


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return 0.5 * np.tanh(0.5 * logits) + 0.5


def train_typer(
    train: Split,
    dev: Split,
    seed: int = 0,
    rescale: bool = True,
    criterion: Callable[[np.ndarray, np.ndarray], float] = precision_at_1,
) -> Typer:
    """Adam on the binary cross-entropy. The epoch that scores best on `dev` is kept, and `dev` sets the thresholds."""
    random = np.random.default_rng(seed)
    shapes = (train.vectors.shape[1], HIDDEN_UNITS), (HIDDEN_UNITS, train.labels.shape[1])
    hidden, output = ((random.uniform(-1, 1, shape) / math.sqrt(shape[0])).astype(np.float32) for shape in shapes)
    hidden_adam, output_adam = Adam(hidden), Adam(output)
    spread = math.sqrt(np.square(train.vectors[train.known]).mean(dtype=np.float64))
    scale = COMMON_SCALE / spread if rescale and spread else 1.0
    patience = max(PATIENCE_EPOCHS, PATIENCE_STEPS * BATCH_SIZE / len(train.labels))
    priors = np.log((train.labels.sum(0) + 0.5) / ((~train.labels).sum(0) + 0.5)).astype(np.float32)
    best, best_precision = Typer(hidden, output, priors, np.zeros(0), 0), -1.0
    with threadpool_limits(1):  # these products are too small to share
        for epoch in range(1, MAX_EPOCHS + 1):
            order = random.permutation(len(train.labels))
            for rows in np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE)):
                inputs = scale * train.vectors[rows]
                units = np.tanh(inputs @ hidden)
                errors = sigmoid(units @ output) - train.labels[rows]
                hidden_adam.step(inputs.T @ ((errors @ output.T) * (1 - units * units)))
                output_adam.step(units.T @ errors)
            current = Typer(scale * hidden, output.copy(), priors, best.thresholds, epoch)
            precision = criterion(current.logits(dev.vectors), dev.labels)
            if precision >= best_precision:
                best, best_precision = current, precision
            elif epoch - best.epoch >= patience:
                break
    return replace(best, thresholds=best_thresholds(best.logits(dev.vectors), dev.labels))


def best_thresholds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each type, the cut with the best F1, midway between two scores. A type without examples is cut at 0."""
    order = np.argsort(-logits, axis=0, kind="stable")
    ranked = np.take_along_axis(logits.astype(np.float64), order, 0)
    following = np.vstack([ranked[1:], ranked[-1:] - 1])
    hits = np.take_along_axis(labels, order, 0).cumsum(0)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1)[:, None] + hits[-1])
    cuts = np.where(ranked > following, f1, -1).argmax(0), np.arange(labels.shape[1])
    return np.where(hits[-1] > 0, (ranked[cuts] + following[cuts]) / 2, 0)


def typing_metrics(scores: np.ndarray, labels: np.ndarray, thresholds: np.ndarray) -> dict[str, float]:
    """Every entity has a type. `best_f1` is the best F1 over all cut-offs, which the authors' code reports as BEP."""
    hits, gold, assigned = _hits(scores, labels), labels.sum(1), scores > thresholds
    right, sizes = (assigned & labels).sum(1), assigned.sum(1) + gold
    return {
        "p_at_1": precision_at_1(scores, labels),
        "bep": break_even(scores, labels),
        "best_f1": float((2 * hits / (np.arange(1, labels.shape[1] + 1) + gold[:, None])).max(1).mean()),
        "accuracy": float((assigned == labels).all(1).mean()),
        "micro_f1": float(2 * right.sum() / sizes.sum()),
        "macro_f1": float(np.mean(2 * right / sizes)),
    }
