"""`textent eval`, `classify` and `complete-types`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from textent_dist.cli.linker import eval_linking
from textent_dist.cli.model import LinkerPath, load_linker
from textent_dist.cli.options import (
    Json,
    Out,
    Overwrite,
    Ray,
    TableColumn,
    TextColumn,
    TextsFile,
    WorkerCount,
    check_plot,
)
from textent_dist.evaluation.tables import SCORES, text_table
from textent_dist.io.outputs import check_out_file
from textent_dist.runtime.progress import log

eval = typer.Typer(help="Score a model or a baseline on a task, or many of each in a suite.")

Subject = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model, a file of word2vec-format vectors, or a baseline: tfidf, svd, skipgram or transformer:NAME "
        "with --corpus, and for classification bow-svm, tfidf-svm or boe.",
    ),
]
Corpus = Annotated[
    list[str] | None, typer.Option("--corpus", help="The knowledge base that a baseline is built from. Repeatable.")
]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, help="For the task's own training.")]
RowsOut = Annotated[Path | None, typer.Option("--out", help="A .csv, .tsv or .jsonl file.  [default: standard output]")]
_TYPES_FILE = "title<TAB>types, or FIGMENT's format"


@eval.command("typing")
def eval_typing(
    model: Subject,
    train: Annotated[Path, typer.Option("--train", help=f"The entities to learn from: {_TYPES_FILE}.")],
    dev: Annotated[Path, typer.Option("--dev", help="Those that choose the epoch and the thresholds.")],
    test: Annotated[Path, typer.Option("--test", help="Those that are scored.")],
    corpus: Corpus = None,
    rescale: Annotated[bool, typer.Option(help="Bring every model's vectors to one scale; the paper does not.")] = True,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Predict entities' types from their vectors."""
    from textent_dist.evaluation.sources import open_subject
    from textent_dist.evaluation.tasks import Typing

    result = Typing.read(train, dev, test, rescale).run(open_subject(model, corpus or ()), seed)
    known = (f"{part['known']:,} of {part['total']:,} {name}" for name, part in result["coverage"].items())
    log.info("Coverage: the model has %s entities", ", ".join(known))
    rows = {"All entities": result, "Those in the model": result["known_only"]}
    print(json.dumps(result) if as_json else text_table(SCORES["typing"], rows))


@eval.command("retrieval")
def eval_retrieval(
    model: Subject,
    queries: Annotated[
        Path, typer.Option("--queries", help="title<TAB>passage that training never saw, or DATA with a holdout.")
    ],
    corpus: Corpus = None,
    linker: LinkerPath = None,
    as_json: Json = False,
) -> None:
    """Find each passage's entity by its vector."""
    from textent_dist.evaluation.sources import open_subject
    from textent_dist.evaluation.tasks import Retrieval

    result = Retrieval.read(queries, load_linker(linker)).run(open_subject(model, corpus or ()))
    coverage = "Coverage: the model has the entity of {known:,} of {total:,} queries, among {entities:,}"
    log.info(coverage.format(**result["coverage"]))
    print(json.dumps(result) if as_json else text_table(SCORES["retrieval"], {"All queries": result}))


@eval.command("classify")
def eval_classify(
    model: Subject,
    data: Annotated[
        Path,
        typer.Option(
            "--data",
            "--train",
            help="Labelled texts: a table, or a folder or tar archive with a folder per class. Without --test, "
            "it holds parts named train and test, or else a fifth is held out.",
        ),
    ],
    test: Annotated[Path | None, typer.Option("--test", help="The texts that are scored.")] = None,
    text_column: TextColumn = "text",
    label_column: Annotated[str, typer.Option("--label-column", help="The column or key with the class.")] = "label",
    links: Annotated[Path | None, typer.Option("--links", help="The same texts as `textent link` wrote them.")] = None,
    linker: LinkerPath = None,
    frozen: Annotated[bool, typer.Option("--frozen", help="Train the logistic layer alone.")] = False,
    recipe: Annotated[str, typer.Option("--recipe", metavar="default|paper", help="How to fine-tune.")] = "default",
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change the recipe. Repeatable.")
    ] = None,
    corpus: Corpus = None,
    baseline: Annotated[bool, typer.Option(help="Show a TF-IDF SVM beside the model.")] = True,
    plot: Annotated[Path | None, typer.Option("--plot", help="Draw the confusions: a .svg, .png or .pdf file.")] = None,
    out: Annotated[Path | None, typer.Option("--out", help="Save the classifier, for `textent classify`.")] = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Train a text classifier on top of a model, and score it."""
    from textent_dist.evaluation.classification.finetune import tuning_config
    from textent_dist.evaluation.classification.labelled import Columns
    from textent_dist.evaluation.classifier import CLASSIFIER
    from textent_dist.evaluation.sources import open_subject
    from textent_dist.evaluation.tasks import Classification
    from textent_dist.io.outputs import writing

    if out:
        CLASSIFIER.check_destination(out, overwrite, [model, data, test, links, linker, *(corpus or ())])
    if plot:
        check_out_file(plot, overwrite)
        check_plot(plot)
    config = tuning_config(recipe, [*(overrides or ()), *["frozen=true"] * frozen])
    subject = open_subject(model, corpus or ())
    task = Classification.read(data, test, config, Columns(text_column, label_column), links, load_linker(linker))
    result = task.run(subject, seed, out)
    rows = {model: result}
    if baseline and model != "tfidf-svm":
        rows["TF-IDF SVM"] = result["tfidf_svm"] = task.run("tfidf-svm", seed)
    if plot:
        from textent_dist.evaluation.plots import confusion_plot

        with writing(plot) as partial:
            partial.write_bytes(confusion_plot(list(result["class_f1"]), result["confusion"], plot.suffix[1:].lower()))
    if as_json:
        print(json.dumps(result))
        return
    print(text_table({"f1": "F1"}, {name: {"f1": f1} for name, f1 in result["class_f1"].items()}), end="\n\n")
    print(text_table(SCORES["classification"], rows))


eval.command("linking")(eval_linking)


@eval.command("suite")
def eval_suite(
    file: Annotated[Path, typer.Argument(metavar="SUITE", help="A TOML file that lists the models and the tasks.")],
    out: Out,
    workers: WorkerCount = 0,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Run models × tasks × seeds in parallel, and write an HTML report. Run again, it does only what is missing."""
    from textent_dist.evaluation.suite import REPORT, run_suite
    from textent_dist.runtime.parallel import Workers

    content = run_suite(file, out, Workers(workers, ray))
    if as_json:
        print(json.dumps(content))
    for kind, columns in SCORES.items() if not as_json else ():
        for task, models in content["results"].get(kind, {}).items():
            means = {name: cell["mean"] for name, cell in models.items()}
            print(f"{kind.capitalize()}: {task}", text_table(columns, means), sep="\n", end="\n\n")
    log.info("Report: %s", out / REPORT)


def classify(
    classifier: Annotated[Path, typer.Argument(help="What `textent eval classify --out` saved.")],
    file: TextsFile,
    out: RowsOut = None,
    text_column: TableColumn = None,
    linker: LinkerPath = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Add a predicted class and its probability to each text."""
    from textent_dist.evaluation.classifier import Classifier, classify_file
    from textent_dist.io.rows import write_rows

    if out:
        check_out_file(out, overwrite)
    write_rows(out, classify_file(Classifier.load(classifier), file, text_column, load_linker(linker)), as_json)


def complete_types(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model, or a file of word2vec-format vectors.")],
    types: Annotated[Path, typer.Option("--types", help=f"The entities that have types: {_TYPES_FILE}.")],
    out: RowsOut = None,
    overwrite: Overwrite = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn from the entities that have types, and predict types for the others."""
    from textent_dist.evaluation.complete_types import complete_types
    from textent_dist.evaluation.sources import open_subject
    from textent_dist.evaluation.task_files import read_types
    from textent_dist.evaluation.tasks import entity_vectors_of
    from textent_dist.io.rows import write_rows

    if out:
        check_out_file(out, overwrite)
    write_rows(out, complete_types(entity_vectors_of(open_subject(model)), read_types(types), seed), as_json)
