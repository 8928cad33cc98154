"""`textent instantiations`: set members and subsets."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import astuple
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textent_dist.cli.options import (
    Inputs,
    Json,
    Out,
    Overwrite,
    Ray,
    Reading,
    TextColumn,
    WorkerCount,
    reads_corpus,
)
from textent_dist.io.outputs import claim_file
from textent_dist.runtime.errors import UserError, import_extra
from textent_dist.runtime.progress import Progress, log

if TYPE_CHECKING:
    from textent_dist.instantiations import Instantiation, Resources
    from textent_dist.instantiations.candidates import Text

instantiations = typer.Typer(help="Find members and subsets of the sets that a text mentions.")

Texts = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Plain text, CoNLL-U, TNE, or a corpus that `train` reads.")
]
Labelled = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="TNE, CoNLL-U with SetRel, or files from `annotate`.")
]
DetectorPath = Annotated[
    Path | None, typer.Option("--detector", metavar="FOLDER", help="A trained detector, not the one that ships.")
]
Distance = Annotated[int, typer.Option(min=0, help="Pair phrases up to so many sentences apart.")]
SameSentence = Annotated[bool, typer.Option("--same-sentence", help="Pair phrases within a sentence too.")]
Seed = Annotated[int, typer.Option(min=0)]
VerbClasses = Annotated[Path | None, typer.Option(help="VerbNet's folder, or a table of verb and class.")]
Connectives = Annotated[Path | None, typer.Option(help="A table of connective and sense.")]
Knowledge = Annotated[Path | None, typer.Option(help="Counts and types from `instantiations index`.")]
Linker = Annotated[Path | None, typer.Option(help="A linker, to find the entity behind a name.")]
TextEnt = Annotated[str | None, typer.Option(metavar="MODEL", help="A TextEnt model, for similarities.")]
Encoder = Annotated[
    str | None,
    typer.Option(
        metavar="MODEL", help="Better and slower: a transformer's folder or Hub name, as intfloat/e5-small-v2."
    ),
]


def _import_lightly() -> None:
    """LightGBM and spaCy import scikit-learn and torch for wrappers that no command uses, which takes seconds."""
    hidden = [name for name in ("sklearn", "torch") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        for module in ("lightgbm", "thinc"):
            import_extra(module, "instantiations")
    finally:
        for name in hidden:
            del sys.modules[name]


def _resources(context: typer.Context) -> "Resources":
    """From the options that the commands share."""
    from textent_dist.instantiations.resources import REMEDIES, Resources

    return Resources(**{name: context.params[name] for name in REMEDIES})


@instantiations.command()
def detect(
    context: typer.Context,
    files: Texts,
    out: Annotated[Path | None, typer.Option(help="Write JSON Lines to this file.")] = None,
    as_json: Json = False,
    threshold: Annotated[float | None, typer.Option(help="The least score. By default, that of the best F1.")] = None,
    distance: Distance = 1,
    same_sentence: SameSentence = False,
    text_column: TextColumn = "text",
    detector: DetectorPath = None,
    verb_classes: VerbClasses = None,
    connectives: Connectives = None,
    knowledge: Knowledge = None,
    linker: Linker = None,
    textent: TextEnt = None,
    encoder: Encoder = None,
    workers: WorkerCount = 0,
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Print the texts with their instantiations marked, or list the pairs as JSON Lines."""
    _import_lightly()
    from textent_dist.instantiations.candidates import Window
    from textent_dist.instantiations.detector import Detector, mark_up
    from textent_dist.instantiations.features import unused_resources
    from textent_dist.instantiations.readers import read_texts
    from textent_dist.runtime.parallel import Workers

    resources, window = _resources(context), Window.of(distance, same_sentence)
    if out and out.suffix.lower() != ".jsonl":
        raise UserError(f"{out} would hold JSON Lines; end --out in .jsonl")
    with claim_file(out, overwrite, [*files, *astuple(resources)]):
        loaded = Detector.load(detector, resources)
        for name in unused_resources(loaded.classifier.sources, resources):
            log.warning(f"--{name.replace('_', '-')} is ignored: this detector was trained without it")
        results = loaded.detect_all(
            read_texts(files, text_column=text_column), window, threshold, Workers(workers, ray)
        )
        if out or as_json:
            _write_pairs(out, results)
        else:
            for text, found in results:
                print(f"# {text.title}\n{mark_up(text.text, found).rstrip()}\n")


def _write_pairs(out: Path | None, results: Iterable[tuple["Text", list["Instantiation"]]]) -> None:
    from textent_dist.io.rows import write_rows

    def rows(progress: Progress) -> Iterator[dict]:
        for text, found in results:
            yield from ({"title": text.title, **pair.to_json()} for pair in found)
            progress.advance(1)

    with Progress("Detecting", None, "texts") as progress:
        write_rows(out, rows(progress), as_json=True)


@instantiations.command()
def train(
    context: typer.Context,
    files: Labelled,
    out: Out,
    credit: Annotated[str, typer.Option(help="Whose data this is; kept with the detector.")] = "",
    verb_classes: VerbClasses = None,
    connectives: Connectives = None,
    knowledge: Knowledge = None,
    linker: Linker = None,
    textent: TextEnt = None,
    encoder: Encoder = None,
    seed: Seed = 0,
    workers: WorkerCount = 0,
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a detector, with the features of every resource given."""
    _import_lightly()
    from textent_dist.instantiations.training import train_detector
    from textent_dist.runtime.parallel import Workers

    pool = Workers(workers, ray)
    train_detector(
        files, out, resources=_resources(context), workers=pool, seed=seed, credit=credit, overwrite=overwrite
    )


@instantiations.command("eval")
def evaluate(
    context: typer.Context,
    files: Labelled,
    train: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="Train the paper's method on this, with no folds.")
    ] = None,
    trained_on: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A training file of a --detector from release 0.2.0 or before. Repeatable."),
    ] = None,
    paper: Annotated[bool, typer.Option(help="Run the paper's experiments beside the detector.")] = True,
    folds: Annotated[int, typer.Option(min=2, help="Folds of whole texts.")] = 10,
    rounds: Annotated[int, typer.Option(min=1, help="Decision stumps in the paper's classifier.")] = 300,
    distance: Distance = 1,
    same_sentence: SameSentence = False,
    detector: DetectorPath = None,
    verb_classes: VerbClasses = None,
    connectives: Connectives = None,
    knowledge: Knowledge = None,
    linker: Linker = None,
    textent: TextEnt = None,
    encoder: Encoder = None,
    seed: Seed = 0,
    workers: WorkerCount = 0,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Score a detector on texts that it was not trained on, and run the paper's experiments on the same pairs."""
    _import_lightly()
    from textent_dist.instantiations.candidates import Window
    from textent_dist.instantiations.evaluation import evaluate_detector
    from textent_dist.instantiations.experiments import report_lines
    from textent_dist.runtime.parallel import Workers

    if train and not paper:
        raise UserError("--train is for the paper's method; leave out one of --train and --no-paper")
    report = evaluate_detector(
        files,
        detector,
        _resources(context),
        trained_on=trained_on or [],
        paper=paper,
        paper_training=train or [],
        window=Window.of(distance, same_sentence),
        folds=folds,
        rounds=rounds,
        seed=seed,
        workers=Workers(workers, ray),
    )
    print(json.dumps(report) if as_json else "\n".join(report_lines(report)))


@instantiations.command()
@reads_corpus
def index(
    inputs: Inputs,
    out: Out,
    *,
    reading: Reading,
    workers: WorkerCount = 0,
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Count "X and other Y" in a corpus and read its entities' types, for --knowledge."""
    _import_lightly()
    from textent_dist.instantiations.knowledge import build_knowledge
    from textent_dist.runtime.parallel import Workers

    build_knowledge(inputs, out, reading, Workers(workers, ray), overwrite)


@instantiations.command()
def annotate(
    context: typer.Context,
    files: Texts,
    out: Annotated[Path, typer.Option(help="The annotation file. If it exists, the work resumes.")],
    likeliest_first: Annotated[bool, typer.Option("--likeliest-first", help="Order by the detector's score.")] = False,
    distance: Distance = 1,
    same_sentence: SameSentence = False,
    detector: DetectorPath = None,
    verb_classes: VerbClasses = None,
    connectives: Connectives = None,
    knowledge: Knowledge = None,
    linker: Linker = None,
    textent: TextEnt = None,
    encoder: Encoder = None,
    text_column: TextColumn = "text",
    port: Annotated[int, typer.Option(help="On this machine only; 0 takes a free one.")] = 8001,
) -> None:
    """Label pairs by keyboard, in a local page."""
    _import_lightly()
    from textent_dist.instantiations.candidates import Window
    from textent_dist.instantiations.detector import Detector
    from textent_dist.instantiations.journal import open_journal
    from textent_dist.instantiations.readers import read_texts
    from textent_dist.instantiations.server import annotation_app
    from textent_dist.instantiations.session import Session
    from textent_dist.runtime.serving import serve_app

    window = Window.of(distance, same_sentence)
    with open_journal(out) as journal:
        ranker = Detector.load(detector, _resources(context)) if likeliest_first or detector or encoder else None
        session = Session(read_texts(files, text_column=text_column), window, journal, ranker)
        serve_app(annotation_app(session), port=port)


@instantiations.command()
def agreement(first: Path, second: Path, as_json: Json = False) -> None:
    """Cohen's kappa between two people's annotation files."""
    _import_lightly()
    from textent_dist.instantiations.agreement import measure_agreement

    report = measure_agreement(first, second)
    if as_json:
        print(json.dumps(report))
        return
    print(f"{'':18}{'Units':>9}{'Agreement':>11}{'Kappa':>11}")
    for name, row in report.items():
        kappa = "undefined" if row["kappa"] is None else f"{row['kappa']:.3f}"
        print(f"{name.replace('_', ' '):18}{row['units']:9,}{row['agreement']:11.1%}{kappa:>11}")
