"""Scores of yes-or-no decisions."""

import math

import numpy as np

from textent_dist.instantiations.candidates import KINDS

Thresholds = dict[str, dict[str, float]]
"""The least score for a good F1, by kind, for `natural` and for `balanced` data."""
_RESAMPLES = 2000


def measure(gold: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """Precision, recall and F1 are those of the positive class."""
    right, golds, predictions = int((gold & predicted).sum()), int(gold.sum()), int(predicted.sum())
    return {
        "accuracy": int((gold == predicted).sum()) / max(len(gold), 1),
        "precision": right / max(predictions, 1),
        "recall": right / max(golds, 1),
        "f1": 2 * right / max(golds + predictions, 1),
    }


def best_threshold(scores: np.ndarray, gold: np.ndarray, weights: np.ndarray) -> float:
    """The middle of the thresholds within 0.01 of the best F1, whose very peak is noise; 0.5 without positives."""
    if not gold.any():
        return 0.5
    order = np.argsort(-scores)
    right = np.cumsum((weights * gold)[order])
    f1 = 2 * right / (np.cumsum(weights[order]) + right[-1])
    good = np.flatnonzero(f1 >= f1.max() - 0.01)
    best = good[len(good) // 2]
    return float(scores[order[best : best + 2]].mean())


def best_thresholds(scores: np.ndarray, gold: np.ndarray, kinds: np.ndarray) -> Thresholds:
    def of_kind(scores: np.ndarray, gold: np.ndarray) -> dict[str, float]:
        negative_weight = gold.sum() / max((~gold).sum(), 1)  # makes the two classes weigh the same
        weights = {"natural": np.ones(len(gold)), "balanced": np.where(gold, 1, negative_weight)}
        return {data: best_threshold(scores, gold, each) for data, each in weights.items()}

    return {kind: of_kind(scores[kinds == number], gold[kinds == number]) for number, kind in enumerate(KINDS)}


def f1_gain(gold: np.ndarray, first: np.ndarray, second: np.ndarray, texts: np.ndarray) -> list[float]:
    """The 95% interval of the first F1 less the second, from a paired bootstrap over the pairs' texts."""
    texts = np.unique(texts, return_inverse=True)[1]
    size, random = texts.max() + 1, np.random.default_rng(0)

    def f1_terms(predicted: np.ndarray) -> list[np.ndarray]:
        """What each text adds to the numerator and to the denominator of F1."""
        return [np.bincount(texts, 2 * (gold & predicted)), np.bincount(texts, gold.astype(int) + predicted)]

    terms = np.array([f1_terms(first), f1_terms(second)])  # [2 classifiers, 2, texts]
    totals = np.array([terms[..., random.integers(size, size=size)].sum(2) for _ in range(_RESAMPLES)])
    f1 = totals[..., 0] / np.maximum(totals[..., 1], 1)  # [resamples, 2 classifiers]
    return np.percentile(f1[:, 0] - f1[:, 1], [2.5, 97.5]).tolist()


def mcnemar(gold: np.ndarray, first: np.ndarray, second: np.ndarray) -> float:
    """The p-value of McNemar's χ² test, with continuity correction, that two classifiers err equally often."""
    only_first = int(((first == gold) & (second != gold)).sum())
    only_second = int(((second == gold) & (first != gold)).sum())
    statistic = max(abs(only_first - only_second) - 1, 0) ** 2 / max(only_first + only_second, 1)
    return math.erfc(math.sqrt(statistic / 2))


def kappa(first: np.ndarray, second: np.ndarray) -> float | None:
    """Cohen's kappa; None where it is undefined, as when both people always predicted no."""
    if not len(first):
        return None
    chance = first.mean() * second.mean() + (1 - first.mean()) * (1 - second.mean())
    return None if chance == 1 else float(((first == second).mean() - chance) / (1 - chance))
