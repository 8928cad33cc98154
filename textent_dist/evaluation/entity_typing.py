"""Fine-grained entity typing as in the paper: P(types | e) = σ(W_o tanh(W_h c_e)) over frozen entity vectors."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from textent_dist.evaluation.adam import Adam
from textent_dist.evaluation.intervals import ITEMS, Items, Scores, weighted_means, whole_set_scores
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
    """bool [entities]: whether the model has the entity, with a vector that is not zero."""

    def take(self, chosen: np.ndarray) -> "Split":
        return Split(*(array[chosen] for array in self))


@dataclass(frozen=True)
class Typer:
    hidden: np.ndarray
    """float32 [d, hidden units]"""
    output: np.ndarray
    """float32 [hidden units, types]"""
    thresholds: np.ndarray
    """A type is assigned where its logit is above this."""
    epoch: int

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        return np.tanh(vectors @ self.hidden) @ self.output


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
    return Split(vectors, labels, np.count_nonzero(vectors, axis=1) > 0)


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
    """Test scores over all entities, and under `known_only` over those that the model has.

    An entity that the model lacks gets no type, and so is wrong by every score.
    """
    names = type_names(train, dev, test)
    types = {"train": train, "dev": dev, "test": test}
    splits = {part: make_split(own, names, entities, find) for part, own in types.items()}
    for part, split in splits.items():
        if not split.known.any():
            example = next(iter(types[part]))
            raise UserError(f"the model has no entity of the {part} set (such as {example!r}); check both")
    coverage = {part: {"known": int(split.known.sum()), "total": len(split.known)} for part, split in splits.items()}

    # By row, since two titles can name one entity. The test set stays whole, so that models compare on the same items.
    rows = {part: find_rows(own, find) for part, own in types.items()}
    fitted, overlap = {}, 0
    for part, later in (("train", ("dev", "test")), ("dev", ("test",))):
        shared = np.isin(rows[part], np.concatenate([rows[name] for name in later])) & splits[part].known
        fitted[part] = splits[part].take(splits[part].known & ~shared)
        overlap += int(shared.sum())
        if not len(fitted[part].labels):
            raise UserError(
                f"every entity of the {part} set is in the {' or '.join(later)} set too, which would flatter the "
                "scores; give each split entities of its own"
            )

    typer = train_typer(fitted["train"], fitted["dev"], seed, rescale)
    tested = splits["test"]
    items = typing_items(typer.logits(tested.vectors), tested.labels, typer.thresholds, tested.known)
    known_items = {name: np.compress(tested.known, values).tolist() for name, values in items.items()}
    return {
        **whole_set_scores(items, typing_scores),
        "epoch": typer.epoch,
        "known_only": {**whole_set_scores(known_items, typing_scores), "epoch": typer.epoch},
        "coverage": coverage,
        "overlap": overlap,
        ITEMS: items,
    }


def precision_at_1(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(labels[np.arange(len(labels)), scores.argmax(1)].mean())


def break_even(scores: np.ndarray, labels: np.ndarray) -> float:
    """Precision equals recall where an entity's list is as long as it has types."""
    gold = labels.sum(1)
    return float(np.mean(_hits(scores, labels)[np.arange(len(gold)), gold - 1] / gold))


def _hits(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How many right types each entity has at each length of its ranked list."""
    return np.take_along_axis(labels, np.argsort(-scores, axis=1, kind="stable"), 1).cumsum(1)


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
    best, best_precision = Typer(hidden, output, np.zeros(0), 0), -1.0
    with threadpool_limits(1):  # these products are too small to share
        for epoch in range(1, MAX_EPOCHS + 1):
            order = random.permutation(len(train.labels))
            for rows in np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE)):
                inputs = scale * train.vectors[rows]
                units = np.tanh(inputs @ hidden)
                errors = expit(units @ output) - train.labels[rows]
                hidden_adam.step(inputs.T @ ((errors @ output.T) * (1 - units * units)))
                output_adam.step(units.T @ errors)
            current = Typer(scale * hidden, output.copy(), best.thresholds, epoch)
            precision = criterion(current.logits(dev.vectors), dev.labels)
            if precision >= best_precision:
                best, best_precision = current, precision
            elif epoch - best.epoch >= patience:
                break
    thresholds = best_thresholds(best.logits(dev.vectors), dev.labels)
    # A type without training examples has arbitrary logits, and its best cut could give it to nearly every entity.
    return replace(best, thresholds=np.where(train.labels.any(0), thresholds, np.inf))


def best_thresholds(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each type, the cut with the best F1, midway between two scores. A type without examples is cut at 0."""
    order = np.argsort(-logits, axis=0, kind="stable")  # [entities, types], as are the next four
    ranked = np.take_along_axis(logits.astype(np.float64), order, 0)
    following = np.vstack([ranked[1:], ranked[-1:] - 1])
    hits = np.take_along_axis(labels, order, 0).cumsum(0)
    f1 = 2 * hits / (np.arange(1, len(hits) + 1)[:, None] + hits[-1])
    best_places = np.where(ranked > following, f1, -1).argmax(0)  # no cut can part equal scores
    cuts = best_places, np.arange(labels.shape[1])
    return np.where(hits[-1] > 0, (ranked[cuts] + following[cuts]) / 2, 0)


def typing_metrics(scores: np.ndarray, labels: np.ndarray, thresholds: np.ndarray) -> dict[str, float]:
    """The scores of entities that the model all has."""
    return whole_set_scores(typing_items(scores, labels, thresholds, np.ones(len(labels), bool)), typing_scores)


def typing_items(scores: np.ndarray, labels: np.ndarray, thresholds: np.ndarray, known: np.ndarray) -> Items:
    """Each entity's own scores. Every entity has a true type, and one that is not `known` is assigned none.

    `best_f1` is the best F1 over all cut-offs, which the authors' code reports as BEP.
    """
    hits = _hits(scores, labels) * known[:, None]  # [entities, length of the list]
    assigned = (scores > thresholds) & known[:, None]
    gold = labels.sum(1)
    sizes = assigned.sum(1) + gold
    f1_by_length = 2 * hits / (np.arange(1, labels.shape[1] + 1) + gold[:, None])
    items = {
        "p_at_1": hits[:, 0],
        "bep": hits[np.arange(len(gold)), gold - 1] / gold,
        "best_f1": f1_by_length.max(1),
        "accuracy": (assigned == labels).all(1),
        "macro_f1": 2 * (assigned & labels).sum(1) / sizes,
        "sizes": sizes,
    }
    return {name: values.tolist() for name, values in items.items()}


def typing_scores(items: Items, weights: np.ndarray) -> Scores:
    """The scores on each sample of the entities of `typing_items`. See `intervals.Scorer`."""
    scores = weighted_means({name: values for name, values in items.items() if name != "sizes"}, weights)
    # Micro F1 is the mean of the entities' F1, each weighted by its number of true and assigned types.
    return scores | weighted_means({"micro_f1": items["macro_f1"]}, weights * np.asarray(items["sizes"]))
