"""Scores of single-label classification."""

from collections.abc import Sequence

import numpy as np

from textent_dist.evaluation.intervals import ITEMS, Items, Scores, whole_set_scores


def classification_metrics(gold: Sequence[str], predicted: Sequence[str]) -> dict:
    """Over the classes that either list has. `confusion[i][j]` counts texts of class i that were taken for class j."""
    classes, numbers = np.unique(np.array([*gold, *predicted], object), return_inverse=True)
    items = {"gold": numbers[: len(gold)].tolist(), "predicted": numbers[len(gold) :].tolist()}
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (items["gold"], items["predicted"]), 1)
    f1 = _class_f1(items, np.ones(len(gold)))
    return {
        **whole_set_scores(items, classification_scores),
        "class_f1": dict(zip(classes.tolist(), f1.tolist(), strict=True)),
        "confusion": confusion.tolist(),
        ITEMS: items,
    }


def classification_scores(items: Items, weights: np.ndarray) -> Scores:
    """Accuracy and macro F1 on each sample of the test texts. See `intervals.Scorer`."""
    right = np.equal(items["gold"], items["predicted"])
    return {
        "accuracy": weights @ right / weights.sum(1),
        "macro_f1": np.array([_class_f1(items, sample).mean() for sample in weights]),
    }


def _class_f1(items: Items, weights: np.ndarray) -> np.ndarray:
    """The F1 of each class that is the true or the predicted one of a text with some weight."""
    gold, predicted = np.asarray(items["gold"]), np.asarray(items["predicted"])
    classes = 1 + max(gold.max(), predicted.max())
    right = np.bincount(gold, weights * (gold == predicted), classes)
    sizes = np.bincount(gold, weights, classes) + np.bincount(predicted, weights, classes)
    return 2 * right[sizes > 0] / sizes[sizes > 0]
