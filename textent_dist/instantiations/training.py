"""From labelled files to features, and to a saved detector."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textent_dist.instantiations.candidates import KINDS, UNKNOWN, Pairs, Text, Window, batches
from textent_dist.instantiations.classifier import CONTEXT, DETECTOR, LEAST_TEXTS, TRAINING, HeldOut, train_classifier
from textent_dist.instantiations.encoder.opinion import Opinion, join_scores, tuned_model
from textent_dist.instantiations.encoder.passages import Lesson, find_lessons, phrase_bounds
from textent_dist.instantiations.encoder.pretrained import Pretrained
from textent_dist.instantiations.features import available_sources, extract
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.hints import Hints, find_hints
from textent_dist.instantiations.metrics import best_thresholds, measure
from textent_dist.instantiations.readers import read_texts
from textent_dist.instantiations.resources import Resources
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress, log

_FEW_INSTANTIATIONS = 500


class Examples(NamedTuple):
    table: Table
    labels: np.ndarray
    hints: Hints
    lessons: list[Lesson]
    """One for each of the table's passages, in training."""
    coverage: Counter[str]
    """What became of the gold pairs."""
    texts: int


def make_examples(
    texts: Iterable[Text],
    window: Window,
    sources: list[str],
    resources: Resources,
    workers: Workers,
    teach: bool = False,
) -> Examples:
    """The pairs in `window` and in the classifier's context; coverage is that of `window`. `teach` adds lessons."""
    parts, coverage = [], Counter[str]()
    with Progress("Parsing", None, "texts") as progress:
        for part in map_partitions(
            _examples, batches(texts), shared=(window, sources, resources, teach), workers=workers
        ):
            if len(part.labels):
                parts.append(part)
            coverage += part.coverage
            progress.advance(part.texts)
    log.info(describe_coverage(coverage))
    if not coverage["covered"]:
        raise UserError("no candidate is a gold pair; check that the files are labelled, or widen --distance")
    table, labels = Table.join([part.table for part in parts]), np.concatenate([part.labels for part in parts])
    hints = Hints(*map(np.concatenate, zip(*(part.hints for part in parts), strict=True)))
    lessons = [lesson for part in parts for lesson in part.lessons]
    return Examples(table, labels, hints, lessons, coverage, progress.done)


def _examples(job: tuple[Window, list[str], Resources, bool], texts: list[Text]) -> Examples:
    window, sources, resources, teach = job
    pairs = Pairs(texts, window | CONTEXT)
    table = extract(pairs, sources if len(pairs) else [], resources)
    labels = pairs.labels()
    lessons = list(find_lessons(texts, table.passages, window)) if teach and table.passages else []
    return Examples(table, labels, find_hints(pairs, labels), lessons, pairs.coverage(window), len(texts))


def describe_coverage(coverage: Counter[str]) -> str:
    missed = [f"{reason} {count:,}" for reason, count in coverage.most_common() if reason != "covered"]
    return f"Candidates cover {coverage['covered']:,} of {coverage.total():,} gold pairs" + (
        f"; missed: {', '.join(missed)}" if missed else ""
    )


def train_detector(
    inputs: Sequence[str | Path],
    out: Path,
    *,
    resources: Resources = Resources(),  # noqa: B008
    workers: Workers = Workers(),  # noqa: B008
    seed: int = 0,
    credit: str = "",
    overwrite: bool = False,
) -> None:
    DETECTOR.check_destination(out, overwrite, [*inputs, *astuple(resources)])
    sources = available_sources(resources)
    if resources.encoder:
        resources.loaded_encoder.load(1)  # refuses an unfit one before the work
    examples = make_examples(read_texts(inputs, labelled=True), TRAINING, sources, resources, workers, teach=True)
    table, labels, hints, texts = examples.table, examples.labels, examples.hints, examples.texts
    if resources.encoder and len(np.unique(table.owners[table.sets[labels == 1]])) < LEAST_TEXTS:
        raise UserError(f"--encoder needs {LEAST_TEXTS} texts with instantiations; annotate more, or leave it out")
    counts = {"texts": texts, "pairs": int((labels != UNKNOWN).sum()), "instantiations": int((labels == 1).sum())}
    classifier, held = train_classifier(table, labels, hints, sources, seed)
    if resources.encoder:
        classifier = replace(classifier, encoder=_train_opinion(resources.loaded_encoder, examples, held, seed))
    with DETECTOR.writing(out) as folder:
        classifier.save(
            folder, {"credit": credit, "files": [Path(name).name for name in inputs], "seed": seed, **counts}
        )
    log.info(f"{out}: learnt from {counts['instantiations']:,} instantiations among {counts['pairs']:,} pairs")
    if counts["instantiations"] < _FEW_INSTANTIATIONS:
        log.warning("That is few, so expect a weak detector; annotate more, or train on TNE and your files together.")


def _train_opinion(pretrained: Pretrained, examples: Examples, held: HeldOut, seed: int) -> Opinion:
    """It does not see the held-out texts either, so that they can set the thresholds of the joined score."""
    from textent_dist.instantiations.encoder.tuning import fine_tune

    table, rows = examples.table, held.rows
    owners = table.owners[phrase_bounds(table.passages)[:-1]]
    kept = np.flatnonzero(~np.isin(owners, table.owners[table.sets[rows]]))
    weights = fine_tune(pretrained, [table.passages[at] for at in kept], [examples.lessons[at] for at in kept], seed)
    of_encoder = tuned_model(pretrained, weights).scores(table.passages, table.sets[rows], table.items[rows])
    joined, gold, kinds = join_scores(held.scores, of_encoder), examples.labels[rows] == 1, table.kinds[rows]
    for name, scores in (("without", held.scores), ("with", joined)):
        cuts = np.array([each["natural"] for each in best_thresholds(scores, gold, kinds).values()])
        f1 = (measure(gold[kinds == at], scores[kinds == at] >= cut)["f1"] for at, cut in enumerate(cuts))
        log.info(f"Held-out F1 {name} the encoder: " + ", ".join(map("{} {:.3f}".format, KINDS, f1)))
    return Opinion(pretrained.name, pretrained.checksums, best_thresholds(joined, gold, kinds), weights)
