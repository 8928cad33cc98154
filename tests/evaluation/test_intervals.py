import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from textent_dist.evaluation import entity_typing
from textent_dist.evaluation.classification.scores import classification_metrics, classification_scores
from textent_dist.evaluation.intervals import compare_all, weighted_means


def test_the_interval_is_paired_and_matches_the_t_tests():
    """The items differ far more than the systems do, so an unpaired interval would be 30 times as wide."""
    random = np.random.default_rng(0)
    second = random.random(3000)
    runs = second + random.normal(0.003, 0.02, (2, 3000))
    (pair,) = compare_all({"a": [{"score": run} for run in runs], "b": [{"score": second}]}, weighted_means)
    expected, gap = stats.ttest_rel(runs.mean(0), second).confidence_interval(), pair["scores"]["score"]
    assert gap["difference"] == pytest.approx(runs.mean() - second.mean())
    # The ends of an interval from 1,000 resamples have a standard error of 2% of its width.
    assert (gap["low"], gap["high"]) == pytest.approx(tuple(expected), abs=0.08 * (expected.high - expected.low))


def test_a_resample_scores_as_its_items_would_alone():
    random = np.random.default_rng(0)
    draw = random.integers(40, size=40)
    weights = np.bincount(draw, minlength=40)[None].astype(float)

    gold, predicted = random.choice(list("abcdefghijklmnop"), (2, 40))
    ours = classification_scores(classification_metrics(gold, predicted)["items"], weights)
    assert ours["macro_f1"] == pytest.approx(metrics.f1_score(gold[draw], predicted[draw], average="macro"))

    labels, logits = np.eye(5, dtype=bool)[random.integers(5, size=40)], random.normal(size=(40, 5))
    ours = entity_typing.typing_scores(entity_typing.typing_items(logits, labels, 0, np.ones(40, bool)), weights)
    assert ours["micro_f1"] == pytest.approx(metrics.f1_score(labels[draw], logits[draw] > 0, average="micro"))
