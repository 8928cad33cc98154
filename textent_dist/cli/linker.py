"""`textent linker`, `link` and `eval linking`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textent_dist.cli import options
from textent_dist.cli.options import Inputs, Json, Out, Overwrite, Ray, WorkerCount
from textent_dist.io.outputs import claim_file

if TYPE_CHECKING:
    from textent_dist.linking import Linker

LinkerFolder = Annotated[Path, typer.Argument(metavar="LINKER", help="A folder made by `textent linker build`.")]
Ignore = Annotated[Path | None, typer.Option("--ignore", metavar="FILE", help="Phrases never to link, one a line.")]
Model = Annotated[
    str | None, typer.Option("--model", metavar="MODEL", help="Also weigh each sense by its likeness to the context.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change min_lp, overlap, window, tau, epsilon... Repeatable."),
]

linker = typer.Typer(help="Build an entity linker from a corpus, and look into it.", rich_markup_mode=None)


@linker.command()
@options.reads_corpus
def build(
    inputs: Inputs,
    out: Out,
    aliases: Annotated[
        Path | None, typer.Option(metavar="FILE", help="More names: a table with the columns alias and title.")
    ] = None,
    ignore: Ignore = None,
    holdout: Annotated[
        int, typer.Option(metavar="PERCENT", help="Leave these articles unread, for `eval linking --split`.")
    ] = 0,
    *,
    reading: options.Reading,
    workers: WorkerCount = 0,
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Index a corpus's anchors and links. INPUT is the corpus itself, not prepared shards."""
    from textent_dist.linking.build import build_linker, read_phrases
    from textent_dist.linking.index import LINKER
    from textent_dist.runtime.parallel import Workers

    LINKER.check_destination(out, overwrite, [ignore])
    build_linker(
        inputs,
        out,
        options=reading,
        workers=Workers(workers, ray),
        aliases=aliases,
        ignore=read_phrases(ignore),
        holdout=holdout,
        overwrite=overwrite,
    )


@linker.command()
def candidates(
    folder: LinkerFolder,
    mention: Annotated[str, typer.Argument(metavar="MENTION")],
    context: Annotated[str, typer.Option(metavar="TEXT", help="The text around the mention.")] = "",
    k: Annotated[int, typer.Option("-k", min=1, help="How many entities to list.")] = 10,
    model: Model = None,
    as_json: Json = False,
) -> None:
    """List the entities that a mention may name, best first."""
    from textent_dist.runtime.progress import log

    listed = _load(folder, model).candidates(mention, context, k)
    if as_json:
        print(json.dumps([candidate.to_json() for candidate in listed]))
    elif listed:
        print("score  prior  title", *(f"{c.score:5.3f}  {c.prior:5.3f}  {c.title!r}" for c in listed), sep="\n")
    else:
        log.warning(f"no link, title or alias in the corpus is spelled {mention!r}")


@linker.command("aliases")
def export(folder: LinkerFolder, out: Out, overwrite: Overwrite = False) -> None:
    """Write the alias table, with priors and link probabilities, as .jsonl, .tsv or .csv."""
    from textent_dist.io.rows import write_rows
    from textent_dist.linking.index import LINKER, TENSORS

    with claim_file(out, overwrite, [folder / LINKER.file, folder / TENSORS]):
        write_rows(out, _load(folder).alias_table())


@options.reads_corpus
def link(
    folder: LinkerFolder,
    files: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Text files, folders, CSV, TSV, JSON Lines or Parquet.")
    ],
    out: Annotated[Path | None, typer.Option("--out", help="A .jsonl file.  [default: standard output]")] = None,
    min_rho: Annotated[
        float | None, typer.Option(help="The least confidence.  [default: the best F1 on held-out links]")
    ] = None,
    lines: Annotated[bool, typer.Option("--lines", help="Take each line of a text file as a text.")] = False,
    spans: Annotated[bool, typer.Option("--spans", help='Link only each row\'s own "spans".')] = False,
    candidates: Annotated[int, typer.Option(min=0, metavar="K", help="List K candidates with each link.")] = 0,
    aliases: Annotated[bool, typer.Option(help="List the entity's aliases with each link.")] = True,
    ignore: Ignore = None,
    model: Model = None,
    settings: Settings = None,
    *,
    reading: options.Reading,
    workers: WorkerCount = 0,
    ray: Ray = None,
    overwrite: Overwrite = False,
) -> None:
    """Link the entities in texts, and write them as a JSON Lines corpus. Run again, a killed job continues."""
    from textent_dist.linking.job import LinkTask, link_files
    from textent_dist.runtime.parallel import Workers

    with claim_file(out, overwrite, [*files, ignore]):
        task = LinkTask(_load(folder, model, settings, ignore), min_rho, spans, candidates, aliases)
        link_files(task, files, out, options=reading, lines=lines, workers=Workers(workers, ray), overwrite=overwrite)


@options.reads_corpus
def eval_linking(
    folder: LinkerFolder,
    gold: Annotated[list[str], typer.Argument(metavar="GOLD...", help="A linked corpus, or ZELDA's JSON Lines.")],
    split: Annotated[
        str | None,
        typer.Option(metavar="dev|test", help="Score only this half of the held-out articles."),
    ] = None,
    model: Model = None,
    settings: Settings = None,
    *,
    reading: options.Reading,
    as_json: Json = False,
) -> None:
    """Score a linker against gold links, in texts that it has not read: disambiguation, recall, and end to end."""
    from textent_dist.evaluation.linking import describe, evaluate_linking, read_gold

    loaded = _load(folder, model, settings)
    scores = evaluate_linking(loaded, read_gold(gold, reading, loaded, split and split.lower()))
    print(json.dumps(scores) if as_json else describe(scores))


def _load(
    folder: Path, model: str | None = None, settings: list[str] | None = None, ignore: Path | None = None
) -> "Linker":
    from textent_dist.linking import Linker, LinkSettings
    from textent_dist.linking.build import read_phrases
    from textent_dist.runtime.settings import by_key, checked

    changed: dict[str, Any] = checked(LinkSettings, by_key(settings or ()), "--set")
    return Linker.load(folder, ignore=read_phrases(ignore), model=model, **changed)
