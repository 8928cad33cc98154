"""Scores of single-label classification."""

from collections.abc import Sequence

import numpy as np


def classification_metrics(gold: Sequence[str], predicted: Sequence[str]) -> dict:
    """Over the classes that either list has. `confusion[i][j]` counts texts of class i that were taken for class j."""
    classes, numbers = np.unique(np.array([*gold, *predicted], object), return_inverse=True)
    confusion = np.zeros((len(classes), len(classes)), np.int64)
    np.add.at(confusion, (numbers[: len(gold)], numbers[len(gold) :]), 1)
    f1 = 2 * confusion.diagonal() / (confusion.sum(0) + confusion.sum(1))
    return {
        "accuracy": float(confusion.trace() / len(gold)),
        "macro_f1": float(f1.mean()),
        "class_f1": dict(zip(classes.tolist(), f1.tolist(), strict=True)),
        "confusion": confusion.tolist(),
    }
