"""Paired bootstrap intervals for the difference between two systems that were scored on the same test items."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import TypedDict

import numpy as np

RESAMPLES = 1000
LEVEL = 0.95
ITEMS = "items"
"""The key of a run's `Items` in its result."""
_WEIGHTS_AT_ONCE = 1 << 21

Items = Mapping[str, Sequence | np.ndarray]
"""What one run did on each test item: lists of equal length, in the order of the test set."""
Scores = dict[str, np.ndarray]
"""Each score on several samples of the test set."""
Scorer = Callable[[Items, np.ndarray], Scores]
"""Scores the items under weights [samples, items], which say how often each sample holds each item."""


class Difference(TypedDict):
    difference: float
    low: float
    high: float


def weighted_means(items: Items, weights: np.ndarray) -> Scores:
    """The `Scorer` of scores that are means over the items."""
    sizes = weights.sum(1)
    return {name: weights @ np.asarray(values, np.float64) / sizes for name, values in items.items()}


def whole_set_scores(items: Items, scorer: Scorer) -> dict[str, float]:
    scores = scorer(items, np.ones((1, _count(items))))
    return {name: float(values[0]) for name, values in scores.items()}


def bootstrap(runs: Sequence[Items], scorer: Scorer) -> Scores:
    """The mean score of one system's runs: first on the whole test set, and then on each resample of it.

    The resamples depend only on the number of items, so every system meets the same ones. That is the pairing.
    """
    arrays = [{name: np.asarray(values) for name, values in run.items()} for run in runs]
    chunks = [mean_scores([scorer(run, weights) for run in arrays]) for weights in _samples(_count(runs[0]))]
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def mean_scores(several: Sequence[Scores]) -> Scores:
    return {name: np.mean([scores[name] for scores in several], axis=0) for name in several[0]}


def differences(first: Scores, second: Scores) -> dict[str, Difference]:
    """`first` minus `second`, both from `bootstrap`, with the percentile interval of each score."""
    tail = (1 - LEVEL) / 2
    result = {}
    for name in first:
        gaps = first[name] - second[name]
        low, high = np.quantile(gaps[1:], [tail, 1 - tail]).tolist()
        result[name] = Difference(difference=float(gaps[0]), low=low, high=high)
    return result


def compare_all(systems: Mapping[str, Sequence[Items]], scorer: Scorer) -> list[dict]:
    """Each system minus each later one, from the items of their runs."""
    if len(systems) < 2:
        return []
    scores = {name: bootstrap(runs, scorer) for name, runs in systems.items()}
    return [
        {"first": first, "second": second, "scores": differences(scores[first], scores[second])}
        for first, second in combinations(systems, 2)
    ]


def _count(items: Items) -> int:
    return len(next(iter(items.values())))


def _samples(count: int) -> Iterator[np.ndarray]:
    """Weights [samples, items], a chunk at a time: the whole set, and then draws with replacement."""
    yield np.ones((1, count))
    random = np.random.default_rng(0)
    step = max(1, _WEIGHTS_AT_ONCE // count)
    for done in range(0, RESAMPLES, step):
        draws = random.integers(count, size=(min(step, RESAMPLES - done), count))
        yield np.array([np.bincount(draw, minlength=count) for draw in draws], np.float64)
