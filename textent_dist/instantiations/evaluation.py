"""Scoring a detector on labelled files, using only the texts that nothing under test was trained on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from textent_dist.instantiations.candidates import Text, Window
from textent_dist.instantiations.classifier import DETECTOR
from textent_dist.instantiations.copies import text_digest
from textent_dist.instantiations.detector import Detector
from textent_dist.instantiations.experiments import paper_methods, run_experiments
from textent_dist.instantiations.features import available_sources
from textent_dist.instantiations.readers import read_labelled, read_texts
from textent_dist.instantiations.resources import Resources
from textent_dist.instantiations.training import make_examples
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log


def evaluate_detector(
    files: Sequence[str | Path],
    folder: Path | None,
    resources: Resources,
    *,
    trained_on: Sequence[str | Path],
    paper: bool,
    paper_training: Sequence[str | Path],
    window: Window,
    folds: int,
    rounds: int,
    seed: int,
    workers: Workers,
) -> dict[str, Any]:
    """The report on the detector in `folder`, or the shipped one; with `paper`, on the paper's method too.

    `trained_on` names the training files of a detector that has no record of them. The paper's method learns from
    `paper_training`, or else is cross-validated.
    """
    detector = Detector.load(folder, resources)
    seen = _training_digests(detector, folder, trained_on)
    texts, training_texts = read_labelled(files), read_labelled(paper_training)
    left_out = _remove_seen(texts, seen, "the detector was trained on")
    left_out += _remove_seen(texts, set(training_texts), "--train holds")

    sources = available_sources(resources) if paper else detector.classifier.sources
    test = make_examples(texts, window, sources, resources, workers)
    training = make_examples(training_texts, window, sources, resources, workers) if paper_training else None
    methods = paper_methods(sources) if paper else []
    report = run_experiments(
        test, training, detector, methods, window=window, folds=folds, rounds=rounds, seed=seed, workers=workers
    )
    return report | {"training_texts_left_out": left_out, "features": sources}


def _training_digests(detector: Detector, folder: Path | None, trained_on: Sequence[str | Path]) -> set[int]:
    named = [text_digest(text.text) for text in read_texts(trained_on, labelled=True)]
    if detector.classifier.trained_on is not None:
        return {*named, *detector.classifier.trained_on.tolist()}
    assert folder is not None
    with DETECTOR.opening(folder) as header:
        count, files = int(header["texts"]), ", ".join(header["files"])
    if len(named) < count:
        too_few = f", and those given hold only {len(named):,}" if trained_on else ""
        raise UserError(
            f"{folder} is from an earlier release, and does not record which texts it was trained on; name each of "
            f"its training files ({files}) with --trained-on, or train it again. They had {count:,} texts{too_few}"
        )
    return set(named)


def _remove_seen(texts: dict[int, Text], seen: set[int], reason: str) -> int:
    """Delete the texts with these digests, and count them."""
    overlap = texts.keys() & seen
    if not overlap:
        return 0
    if len(overlap) == len(texts):
        raise UserError(f"{reason} all {len(texts):,} texts, so a score would mean nothing; give other texts to score")
    log.info(f"{len(overlap):,} of {len(texts):,} texts are left out, since {reason} them")
    for digest in overlap:
        del texts[digest]
    return len(overlap)
