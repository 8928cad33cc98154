"""From labelled files to features, and to a saved detector."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from textent_dist.instantiations.auxiliary import AuxiliaryLabels, auxiliary_labels
from textent_dist.instantiations.candidates import KINDS, UNKNOWN, Pairs, Text, Window, batches
from textent_dist.instantiations.classifier import DETECTOR, LEAST_TEXTS, TRAINING, HeldOut, train_classifier
from textent_dist.instantiations.encoder.adapter import EncoderAdapter, blend_scores, tuned_model
from textent_dist.instantiations.encoder.passages import PassageLabels, passage_labels, phrase_bounds
from textent_dist.instantiations.encoder.pretrained import Pretrained
from textent_dist.instantiations.features import available_sources, extract
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.metrics import best_thresholds, measure
from textent_dist.instantiations.readers import read_labelled
from textent_dist.instantiations.resources import Resources
from textent_dist.instantiations.trees import CONTEXT
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress, log

_FEW_INSTANTIATIONS = 500


class Examples(NamedTuple):
    table: Table
    labels: np.ndarray
    auxiliary: AuxiliaryLabels
    passage_labels: list[PassageLabels]
    """One for each of the table's passages, if an encoder is to be trained."""
    coverage: Counter[str]
    """What became of the gold pairs."""
    texts: int


def make_examples(
    texts: dict[int, Text],
    window: Window,
    sources: list[str],
    resources: Resources,
    workers: Workers,
    label_passages: bool = False,
) -> Examples:
    """The features and labels of the pairs in `window` and in the classifier's context. Coverage is that of `window`.

    It empties `texts`, which come from `read_labelled`, so that each parse is freed once it has served.
    """
    parts, coverage = [], Counter[str]()
    job = window, sources, resources, label_passages
    with Progress("Parsing", len(texts), "texts") as progress:
        for part in map_partitions(_examples, batches(map(texts.pop, list(texts))), shared=job, workers=workers):
            if len(part.labels):
                parts.append(part)
            coverage += part.coverage
            progress.advance(part.texts)
    log.info(describe_coverage(coverage))
    if not coverage["covered"]:
        raise UserError(
            f"no gold pair is a candidate; give labelled texts with a plural set {window.nearest} to "
            f"{window.farthest} sentences from its member or subset"
        )
    return Examples(
        Table.join([part.table for part in parts]),
        np.concatenate([part.labels for part in parts]),
        AuxiliaryLabels(
            np.concatenate([part.auxiliary.pairs for part in parts]),
            np.concatenate([part.auxiliary.phrases for part in parts]),
        ),
        [labels for part in parts for labels in part.passage_labels],
        coverage,
        progress.done,
    )


def _examples(job: tuple[Window, list[str], Resources, bool], texts: list[Text]) -> Examples:
    window, sources, resources, label_passages = job
    pairs = Pairs(texts, window | CONTEXT)
    table = extract(pairs, sources if len(pairs) else [], resources)
    labels = pairs.labels()
    of_passages = list(passage_labels(texts, table.passages, window)) if label_passages and table.passages else []
    return Examples(table, labels, auxiliary_labels(pairs, labels), of_passages, pairs.coverage(window), len(texts))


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
    """Train a detector on labelled files, and save it as the folder `out`."""
    with DETECTOR.claim(out, overwrite, [*inputs, *astuple(resources)]):
        sources = available_sources(resources)
        if resources.encoder:
            resources.loaded_encoder.load(1)  # refuses an unfit one before the work
        texts = read_labelled(inputs)
        digests = np.array(sorted(texts), np.uint64)
        examples = make_examples(texts, TRAINING, sources, resources, workers, label_passages=True)
        table, labels = examples.table, examples.labels
        texts_with_positives = np.unique(table.text_ids[table.sets[labels == 1]])
        if resources.encoder and len(texts_with_positives) < LEAST_TEXTS:
            raise UserError(f"--encoder needs {LEAST_TEXTS} texts with instantiations; annotate more, or leave it out")

        classifier, held_out = train_classifier(table, labels, examples.auxiliary, sources, seed)
        adapter = _train_adapter(resources.loaded_encoder, examples, held_out, seed) if resources.encoder else None
        pairs, positives = int((labels != UNKNOWN).sum()), int((labels == 1).sum())
        about = {"credit": credit, "seed": seed, "texts": examples.texts, "pairs": pairs, "instantiations": positives}
        with DETECTOR.writing(out) as folder:
            replace(classifier, encoder=adapter, trained_on=digests).save(folder, about)
    log.info(f"{out}: learnt from {positives:,} instantiations among {pairs:,} pairs")
    if positives < _FEW_INSTANTIATIONS:
        log.warning("That is few, so expect a weak detector; annotate more, or train on TNE and your files together.")


def _train_adapter(pretrained: Pretrained, examples: Examples, held_out: HeldOut, seed: int) -> EncoderAdapter:
    """Fine-tune the encoder without the held-out texts, so that they can set the thresholds of the blended score."""
    from textent_dist.instantiations.encoder.tuning import fine_tune

    table, rows = examples.table, held_out.rows
    text_of_passage = table.text_ids[phrase_bounds(table.passages)[:-1]]
    kept = np.flatnonzero(~np.isin(text_of_passage, table.text_ids[table.sets[rows]]))
    passages = [table.passages[at] for at in kept]
    weights = fine_tune(pretrained, passages, [examples.passage_labels[at] for at in kept], seed)

    log_odds = tuned_model(pretrained, weights).scores(table.passages, table.sets[rows], table.items[rows])
    blended = blend_scores(held_out.scores, log_odds)
    gold, kinds = examples.labels[rows] == 1, table.kinds[rows]
    log.info(f"Held-out F1 without the encoder: {_describe_f1(held_out.scores, gold, kinds)}")
    log.info(f"Held-out F1 with the encoder: {_describe_f1(blended, gold, kinds)}")
    return EncoderAdapter(pretrained.name, pretrained.checksums, best_thresholds(blended, gold, kinds), weights)


def _describe_f1(scores: np.ndarray, gold: np.ndarray, kinds: np.ndarray) -> str:
    thresholds, parts = best_thresholds(scores, gold, kinds), []
    for number, kind in enumerate(KINDS):
        predicted = scores[kinds == number] >= thresholds[kind]["natural"]
        parts.append(f"{kind} {measure(gold[kinds == number], predicted)['f1']:.3f}")
    return ", ".join(parts)
