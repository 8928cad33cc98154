import json
import sys

import numpy as np
import pytest
from scipy.stats import chi2
from sklearn.metrics import cohen_kappa_score, f1_score

from tests.isolation import run_isolated
from textent_dist import UserError
from textent_dist.instantiations import Resources, experiments
from textent_dist.instantiations.candidates import Window
from textent_dist.instantiations.experiments import SAMPLINGS, paper_methods, report_lines, run_experiments
from textent_dist.instantiations.metrics import best_threshold, f1_gain, kappa, mcnemar, measure
from textent_dist.instantiations.readers import read_labelled
from textent_dist.instantiations.training import make_examples
from textent_dist.runtime.parallel import Workers


def test_metrics_match_the_libraries():
    gold, first, second = np.random.default_rng(0).random((3, 200)) < [[0.3], [0.3], [0.6]]
    assert measure(gold, first)["f1"] == pytest.approx(f1_score(gold, first))
    assert kappa(first, second) == pytest.approx(cohen_kappa_score(first, second))
    assert kappa(np.zeros(3, bool), np.zeros(3, bool)) is None
    b, c = ((first == gold) & (second != gold)).sum(), ((first != gold) & (second == gold)).sum()
    assert mcnemar(gold, first, second) == pytest.approx(chi2.sf((abs(b - c) - 1) ** 2 / (b + c), 1))
    assert mcnemar(gold, first, first) == 1
    assert best_threshold(np.array([0.9, 0.6, 0.4, 0.1]), np.array([True, True, False, False]), np.ones(4)) == 0.5


def test_a_threshold_lies_in_the_middle_of_a_plateau():
    gold = np.array([True] * 101 + [False, True] * 2 + [False] * 50)
    # The best F1 is at the 105th score, but it is nearly as good from the 101st to the 107th.
    assert best_threshold(-np.arange(1.0, len(gold) + 1), gold, np.ones(len(gold))) == -104.5


def test_the_interval_of_a_gain_resamples_texts():
    gold = np.arange(400) % 2 == 0
    worse = gold & (np.arange(400) < 200)
    assert f1_gain(gold, gold, gold, np.arange(400)) == [0, 0]
    low, high = f1_gain(gold, gold, worse, np.arange(400))
    assert 0.25 < low < 1 / 3 < high < 0.42
    assert f1_gain(gold, gold, worse, np.arange(400) // 200) == [0, 1]


@pytest.fixture(scope="module")
def run(detector, news):
    sources = detector.classifier.sources
    examples = make_examples(read_labelled([news]), Window(), sources, Resources(), Workers(1))

    def run(folds=2, train=None, methods=None):
        methods = methods or paper_methods(sources)
        settings = {"window": Window(), "folds": folds, "rounds": 10, "seed": 0, "workers": Workers(1)}
        return run_experiments(examples, train and examples, detector, methods, **settings)

    return run


def test_the_papers_tables(run):
    report = run()
    balanced, natural = report["member"]["balanced"], report["member"]["natural"]
    assert balanced["pairs"] == 2 * natural["instantiations"] == 80 < natural["pairs"]
    groups = ("surface", "salience", "syntactic", "contextual", "knowledge")
    assert {"unigram baseline", "detector", *(f"without {group}" for group in groups)} < balanced["methods"].keys()
    assert SAMPLINGS.keys() < natural["methods"].keys()
    assert balanced["methods"]["all features"]["f1"] > 0.9
    assert 0 < balanced["methods"]["unigram baseline"]["mcnemar_p"] <= 1
    assert "Subsets, natural: 40 among" in "\n".join(report_lines(report))
    assert run(train=True)["member"]["natural"]["pairs"] == natural["pairs"]
    with pytest.raises(UserError, match="40 labelled texts do not make 41 folds"):
        run(folds=41)


def test_folds_keep_texts_whole_and_sampling_spares_the_test_fold(run, monkeypatch):
    calls, real = [], experiments.design_matrix

    def spy(table, vocabulary, rows):
        calls.append(table.text_ids[table.sets[rows]])
        return real(table, vocabulary, rows)

    def learner(train, gold, test, copies, rounds):
        owners = calls.pop()
        assert not set(owners[: len(gold)]) & set(owners[len(gold) :])
        assert gold.mean() == 0.5
        tested.append(test.shape[0])
        return np.ones(test.shape[0], bool)

    tested = []
    monkeypatch.setattr(experiments, "design_matrix", spy)
    monkeypatch.setattr(experiments, "fit_and_predict", learner)
    report = run(10, methods=[experiments.Method("natural", "original", ["unigrams"], SAMPLINGS["undersampled 50/50"])])
    assert len(tested) == 20
    assert sum(tested) == report["member"]["natural"]["pairs"] + report["subset"]["natural"]["pairs"]


@pytest.mark.slow
def test_folds_on_ray_give_the_same_report(run, news):
    command = ["instantiations", "eval", news, "--folds", 2, "--rounds", 10, "--json", "--ray", "local", "--workers", 1]
    report = json.loads(run_isolated([sys.executable, "-m", "textent_dist", *command]).stdout)
    del report["features"], report["training_texts_left_out"]
    assert report == run()


@pytest.mark.slow
def test_the_default_detector_on_tne(english, shared_data, textent):
    command = ["instantiations", "eval", shared_data / "tne" / "dev-v1.1.jsonl.xz", "--no-paper", "--json"]
    report = json.loads(textent(*command).stdout)
    assert sum(report["coverage"].values()) == 5579
    floors = {("member", "balanced"): 0.85, ("subset", "balanced"): 0.78, ("member", "natural"): 0.41}
    floors["subset", "natural"] = 0.24
    assert all(report[kind][data]["methods"]["detector"]["f1"] > floor for (kind, data), floor in floors.items())
