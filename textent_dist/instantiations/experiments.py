"""The paper's experiments, with a trained detector scored beside them on the very same pairs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from textent_dist.evaluation.tables import text_table
from textent_dist.instantiations.candidates import KINDS, UNKNOWN, Window
from textent_dist.instantiations.detector import Detector
from textent_dist.instantiations.features import SOURCES
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.metrics import f1_gain, mcnemar, measure
from textent_dist.instantiations.stumps import Sampling, design_matrix, fit_and_predict, undersample
from textent_dist.instantiations.training import Examples, describe_coverage
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress

ALL, DETECTOR = "all features", "detector"
SAMPLINGS = {
    "original": Sampling(),
    "undersampled 50/50": Sampling(negatives=1),
    "undersampled 75/25": Sampling(negatives=3),
    **{f"oversampled x{copies}": Sampling(copies=copies) for copies in (10, 20, 40)},
}
_COLUMNS = {"accuracy": "Accuracy", "precision": "Precision", "recall": "Recall", "f1": "F1"}


class Method(NamedTuple):
    data: str
    """`balanced` or `natural`."""
    name: str
    sources: list[str]
    sampling: Sampling = Sampling()


@dataclass(frozen=True)
class _Plan:
    """All that a worker needs to run one fold."""

    table: Table
    gold: np.ndarray
    vocabulary: np.ndarray
    rows: dict[tuple[str, str], np.ndarray]
    """By kind and data."""
    folds: np.ndarray
    """Of each pair; -1 if it is only ever trained on."""
    methods: list[Method]
    rounds: int
    seed: int


def paper_methods(sources: list[str]) -> list[Method]:
    """`all features` are the paper's five groups, and TextEnt if it is given."""
    chosen = [source for source in sources if SOURCES[source].group != "extended"]
    groups = dict.fromkeys(SOURCES[source].group for source in chosen)
    return [
        Method("balanced", "unigram baseline", ["unigrams"]),
        Method("balanced", ALL, chosen),
        *(Method("balanced", f"without {g}", [s for s in chosen if SOURCES[s].group != g]) for g in groups),
        Method("balanced", "with extended", sources),
        Method("natural", "unigram baseline x40", ["unigrams"], Sampling(copies=40)),
        *(Method("natural", name, chosen, sampling) for name, sampling in SAMPLINGS.items()),
    ]


def run_experiments(
    test: Examples,
    train: Examples | None,
    detector: Detector,
    methods: list[Method],
    *,
    window: Window,
    folds: int,
    rounds: int,
    seed: int,
    workers: Workers,
) -> dict[str, Any]:
    """The methods are cross-validated over `test`, or else learn from `train`. The detector is used as it is."""
    plan = _make_plan(test, train, methods, window, folds, rounds, seed)
    tested = {key: rows[plan.folds[rows] >= 0] for key, rows in plan.rows.items()}
    predicted: dict[tuple[str, str], dict[str, np.ndarray]] = {key: {} for key in tested}
    if methods:
        tasks = [(kind, fold) for fold in range(plan.folds.max() + 1) for kind in KINDS]
        results = map_partitions(_run_fold, tasks, shared=plan, workers=workers)
        with Progress("Boosting", len(tasks) * len(methods) * rounds, "stumps") as progress:
            for (kind, fold), answers in zip(tasks, results, strict=True):
                for method, answer in zip(methods, answers, strict=True):
                    in_fold = plan.folds[tested[kind, method.data]] == fold
                    all_folds = predicted[kind, method.data].setdefault(method.name, np.zeros_like(in_fold))
                    all_folds[in_fold] = answer
                progress.advance(len(methods) * rounds)
    scores = detector.score_rows(test.table, np.arange(len(test.labels)))
    report: dict[str, Any] = {"texts": test.texts, "coverage": dict(test.coverage), **{kind: {} for kind in KINDS}}
    for (kind, data), rows in tested.items():
        predicted[kind, data][DETECTOR] = scores[rows] >= detector.thresholds[kind][data]
        text_ids = plan.table.text_ids[plan.table.sets[rows]]
        report[kind][data] = _compare(plan.gold[rows], predicted[kind, data], text_ids)
    return report


def _make_plan(
    test: Examples, train: Examples | None, methods: list[Method], window: Window, folds: int, rounds: int, seed: int
) -> _Plan:
    parts = [test, train] if train else [test]
    table = Table.join([part.table for part in parts])
    labels = np.concatenate([part.labels for part in parts])  # [pairs]
    usable = (labels != UNKNOWN) & window.holds(table.distance)
    in_test = np.arange(len(labels)) < len(test.labels)
    rows = {}
    for number, kind in enumerate(KINDS):
        rows[kind, "natural"] = natural = np.flatnonzero(usable & (table.kinds == number))
        # Drawn apart, so that the balanced test set is the same with and without a training set.
        halves = natural[in_test[natural]], natural[~in_test[natural]]
        draws = (undersample(half, labels == 1, 1, np.random.default_rng([seed, number])) for half in halves)
        rows[kind, "balanced"] = np.concatenate(list(draws))
    text_ids = table.text_ids[table.sets]
    texts = np.random.default_rng(seed).permutation(np.unique(text_ids[usable]))
    if methods and not train and len(texts) < folds:
        raise UserError(f"{len(texts)} labelled texts do not make {folds} folds; lower --folds, or give --train")
    fold_of_text = np.zeros(text_ids[-1] + 1, int)
    fold_of_text[texts] = np.arange(len(texts)) % folds
    assigned = np.where(in_test, 0, -1) if train else fold_of_text[text_ids]
    return _Plan(table, labels == 1, table.common_terms(2), rows, assigned, methods, rounds, seed)


def _run_fold(plan: _Plan, task: tuple[str, int]) -> list[np.ndarray]:
    """Each method's answers on one fold. Sampling touches the other folds alone."""
    kind, fold = task
    answers = []
    for method in plan.methods:
        rows = plan.rows[kind, method.data]
        train, test = rows[plan.folds[rows] != fold], rows[plan.folds[rows] == fold]
        if method.sampling.negatives:
            random = np.random.default_rng([plan.seed, fold])
            train = undersample(train, plan.gold, method.sampling.negatives, random)
        if not len(test):
            answers.append(np.zeros(0, bool))
            continue
        matrix = design_matrix(plan.table.only(method.sources), plan.vocabulary, np.concatenate([train, test]))
        train_matrix, test_matrix = matrix[: len(train)], matrix[len(train) :]
        answers.append(
            fit_and_predict(train_matrix, plan.gold[train], test_matrix, method.sampling.copies, plan.rounds)
        )
    return answers


def _compare(gold: np.ndarray, predicted: dict[str, np.ndarray], texts: np.ndarray) -> dict[str, Any]:
    """McNemar's test is against all features on balanced data, and else against the paper's method of best F1."""
    methods: dict[str, dict[str, Any]] = {name: measure(gold, answers) for name, answers in predicted.items()}
    best_sampling = max(predicted.keys() & SAMPLINGS, key=lambda name: (methods[name]["f1"], name), default=None)
    reference = ALL if ALL in predicted else best_sampling
    if reference:
        for name in predicted.keys() - {reference}:
            methods[name]["mcnemar_p"] = mcnemar(gold, predicted[name], predicted[reference])
    if reference and len(gold):
        methods[DETECTOR]["f1_gain"] = f1_gain(gold, predicted[DETECTOR], predicted[reference], texts)
    return {"pairs": len(gold), "instantiations": int(gold.sum()), "reference": reference, "methods": methods}


def report_lines(report: dict[str, Any]) -> Iterator[str]:
    if left_out := report.get("training_texts_left_out"):
        yield f"Scored on {report['texts']:,} texts, without {left_out:,} that served for training"
    yield describe_coverage(Counter(report["coverage"]))
    for data in ("balanced", "natural"):
        for kind in KINDS:
            result = report[kind][data]
            yield f"\n{kind.title()}s, {data}: {result['instantiations']:,} among {result['pairs']:,} pairs"
            heading, *lines = text_table(_COLUMNS, result["methods"]).splitlines()
            yield heading + (f"  McNemar's p against {result['reference']}" if result["reference"] else "")
            for line, scores in zip(lines, result["methods"].values(), strict=True):
                yield line + (f"  {scores['mcnemar_p']:.2g}" if "mcnemar_p" in scores else "")
            if gain := result["methods"][DETECTOR].get("f1_gain"):
                yield f"The detector's F1 less that of {result['reference']}: {gain[0]:+.3f} to {gain[1]:+.3f} (95%)"
