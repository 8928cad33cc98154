"""`textent eval`, `classify` and `complete-types`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from textent_dist.evaluation.tables import SCORES, comparison_text, text_table
from textent_dist.io.outputs import claim_file, writing
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

if TYPE_CHECKING:
    from textent_dist.evaluation.tasks import ScoredTask

eval = typer.Typer(help="Score a model or a baseline on a task, or many of each in a suite.")

Subject = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model (its vectors), search:MODEL (its search), a file of word2vec-format vectors, "
        "or a baseline: bm25, tfidf, svd, skipgram or "
        "transformer:NAME with --corpus, and for classification bow-svm, tfidf-svm or boe.",
    ),
]
Corpus = Annotated[
    list[str] | None, typer.Option("--corpus", help="The knowledge base that a baseline is built from. Repeatable.")
]
Against = Annotated[
    list[str] | None,
    typer.Option("--against", metavar="MODEL", help="Score this too, and give the paired differences. Repeatable."),
]
Seed = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, help="For the task's own training.")]
RowsOut = Annotated[Path | None, typer.Option("--out", help="A .csv, .tsv or .jsonl file.  [default: standard output]")]
_TYPES_FILE = "title<TAB>types, or FIGMENT's format"


def _others(model: str, against: Sequence[str] | None) -> list[str]:
    return [name for name in dict.fromkeys(against or ()) if name != model]


def _print_results(
    kind: str, task: "ScoredTask", results: Mapping[str, dict], rows: Mapping[str, dict], as_json: bool
) -> None:
    """`results` are by model, the command's own first. `rows` are the lines of the table of scores."""
    from textent_dist.evaluation.tasks import compare, without_items

    comparisons = compare(task, {name: [result] for name, result in results.items()})
    if not as_json:
        print(text_table(SCORES[kind], rows) + comparison_text(SCORES[kind], comparisons))
        return
    (_, own), *others = ((name, without_items(result)) for name, result in results.items())
    print(json.dumps(own | {"against": dict(others), "comparisons": comparisons} if others else own))


@eval.command("typing")
def eval_typing(
    model: Subject,
    train: Annotated[Path, typer.Option("--train", help=f"The entities to learn from: {_TYPES_FILE}.")],
    dev: Annotated[Path, typer.Option("--dev", help="Those that choose the epoch and the thresholds.")],
    test: Annotated[Path, typer.Option("--test", help="Those that are scored.")],
    against: Against = None,
    corpus: Corpus = None,
    rescale: Annotated[bool, typer.Option(help="Bring every model's vectors to one scale; the paper does not.")] = True,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Predict entities' types from their vectors."""
    from textent_dist.evaluation.sources import open_subject
    from textent_dist.evaluation.tasks import Typing

    task = Typing.read(train, dev, test, rescale)
    results = {}
    for name in [model, *_others(model, against)]:
        results[name] = task.run(open_subject(name, corpus or ()), seed)
        log.info("Coverage of %s: %s", name, task.describe_coverage(results[name]))
    alone = {"All entities": results[model], "Those in the model": results[model]["known_only"]}
    _print_results("typing", task, results, results if len(results) > 1 else alone, as_json)


@eval.command("retrieval")
def eval_retrieval(
    model: Subject,
    queries: Annotated[
        Path,
        typer.Option(
            "--queries",
            help="title<TAB>query, a line for each relevant page; a BEIR folder; or DATA with a holdout.",
        ),
    ],
    split: Annotated[
        str | None, typer.Option("--split", help="Which qrels of a BEIR folder to score.  [default: test]")
    ] = None,
    against: Against = None,
    corpus: Corpus = None,
    linker: LinkerPath = None,
    run: Annotated[
        Path | None,
        typer.Option("--run", help="Write MODEL's ranking as a TREC run, and its judgements beside it as .qrels."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the files of --run.")] = False,
    as_json: Json = False,
) -> None:
    """Rank all pages for each query, and score where the relevant ones come."""
    from textent_dist.evaluation.queries import baseline_corpus
    from textent_dist.evaluation.sources import open_subject
    from textent_dist.evaluation.tasks import Retrieval
    from textent_dist.evaluation.trec import TrecFiles

    others = _others(model, against)
    if run and (not run.name or run.suffix.lower() == ".qrels"):
        raise UserError(f"--run {run} leaves no name for the judgements; end it in .run")
    with ExitStack() as stack:
        outputs = [run, run.with_suffix(".qrels")] if run else []
        beir_files = [*queries.glob("*.jsonl*"), *queries.glob("qrels/*.tsv*")]
        inputs: list[str | Path] = [model, *others, queries, *beir_files, *(corpus or ())]
        for out in outputs:
            stack.enter_context(claim_file(out, overwrite, inputs))
        partials = [stack.enter_context(writing(out)) for out in outputs]
        streams = [stack.enter_context(partial.open("w", encoding="utf-8")) for partial in partials]

        task = Retrieval.read(queries, load_linker(linker), split)
        pages = baseline_corpus(queries, corpus or ())
        results = {model: task.run(open_subject(model, pages), trec=TrecFiles(*streams) if run else None)}
        results |= {name: task.run(open_subject(name, pages)) for name in others}
    for name, result in results.items():
        log.info("Coverage of %s: %s", name, task.describe_coverage(result))
    _print_results("retrieval", task, results, results if others else {"All queries": results[model]}, as_json)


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
    against: Against = None,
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
    from textent_dist.evaluation.tasks import Classification, without_items

    others = _others(model, [*(against or ()), *["tfidf-svm"] * baseline])
    config = tuning_config(recipe, [*(overrides or ()), *["frozen=true"] * frozen])
    inputs = [model, *others, data, test, links, linker, *(corpus or ())]
    if plot:
        check_plot(plot)
    with ExitStack() as stack:
        if out:
            stack.enter_context(CLASSIFIER.claim(out, overwrite, inputs))
        stack.enter_context(claim_file(plot, overwrite, inputs))
        subjects = {name: open_subject(name, corpus or ()) for name in [model, *others]}
        columns = Columns(text_column, label_column)
        task = Classification.read(data, test, config, columns, links, load_linker(linker))
        results = {name: task.run(subject, seed, out if name == model else None) for name, subject in subjects.items()}
        own = results[model]
        if plot:
            from textent_dist.evaluation.plots import confusion_plot

            with writing(plot) as partial:
                partial.write_bytes(confusion_plot(list(own["class_f1"]), own["confusion"], plot.suffix[1:].lower()))
    if "tfidf-svm" in others:
        own["tfidf_svm"] = without_items(results["tfidf-svm"])
    if not as_json:
        print(text_table({"f1": "F1"}, {name: {"f1": f1} for name, f1 in own["class_f1"].items()}), end="\n\n")
    shown = {"TF-IDF SVM" if name == "tfidf-svm" else name: result for name, result in results.items()}
    _print_results("classification", task, results if as_json else shown, shown, as_json)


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
            # The report has every pair of models.
            pairs = [pair for pair in content["comparisons"][kind][task] if pair["first"] == next(iter(models))]
            print(f"{kind.capitalize()}: {task}")
            print(text_table(columns, means) + comparison_text(columns, pairs), end="\n\n")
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

    with claim_file(out, overwrite, [file]):
        rows = classify_file(Classifier.load(classifier), file, text_column, load_linker(linker))
        write_rows(out, rows, as_json)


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
    from textent_dist.evaluation.sources import is_baseline, open_subject
    from textent_dist.evaluation.task_files import read_types
    from textent_dist.evaluation.tasks import entity_vectors_of
    from textent_dist.io.rows import write_rows

    if is_baseline(model):
        raise UserError(
            f"{model} names a baseline; give a model or a file of vectors, as ./{model} if it has that name"
        )
    with claim_file(out, overwrite, [model, types]):
        rows = complete_types(entity_vectors_of(open_subject(model)), read_types(types), seed)
        write_rows(out, rows, as_json)
