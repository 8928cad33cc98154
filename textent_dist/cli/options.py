"""Arguments and options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from textent_dist.runtime.errors import UserError

if TYPE_CHECKING:
    from textent_dist.corpus.readers.options import ReadOptions

PLOT_SUFFIXES = (".png", ".svg", ".pdf")

Reading: TypeAlias = "ReadOptions"
Inputs = Annotated[
    list[str],
    typer.Argument(metavar="INPUT...", help="Files, folders, or a Wikipedia by name, such as wikipedia:simple."),
]
Out = Annotated[Path, typer.Option("--out", help="Where to write the result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
ConfigName = Annotated[str, typer.Option("--config", metavar="default|paper|FILE", help="The recipe.")]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Change a setting. Repeatable.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
WorkerCount = Annotated[int, typer.Option("--workers", min=0, help="Processes to use; 0 is one for each core.")]
Ray = Annotated[str | None, typer.Option("--ray", metavar="ADDRESS|local", help="Run on a Ray cluster.")]
AddLinks = Annotated[
    str | None,
    typer.Option("--add-links", metavar="titles|LINKER", help="Link mentions of titles, or those a linker finds."),
]

Format = Annotated[
    str | None,
    typer.Option(
        "--format",
        help="jsonl, csv, tsv, parquet, beir, mediawiki, nif, wikiextractor, html or markdown. "
        "By default the file tells.",
    ),
]
TitleColumn = Annotated[str, typer.Option("--title-column", help="The column or key that holds the title.")]
TextColumn = Annotated[str, typer.Option("--text-column", help="The column or key that holds the text.")]
TableColumn = Annotated[
    str | None, typer.Option("--text-column", help="The column or key that holds the text.  [default: text]")
]
TextsFile = Annotated[Path, typer.Argument(help="One text a line; or CSV, TSV, JSON Lines or Parquet, one a row.")]
IdColumn = Annotated[str, typer.Option("--id-column", help="The column or key that holds the id, if there is one.")]
Include = Annotated[
    list[str] | None,
    typer.Option("--include", help="Read this wiki namespace too, or only these paths of a folder. Repeatable."),
]
Exclude = Annotated[
    list[str] | None, typer.Option("--exclude", help="Leave out this namespace or path pattern. Repeatable.")
]
Drafts = Annotated[bool, typer.Option("--drafts", help="Read the pages that are marked as drafts or as private too.")]


def check_plot(plot: Path) -> None:
    if plot.suffix.lower() not in PLOT_SUFFIXES:
        raise UserError(f"--plot {plot} names no format; end it in one of {', '.join(PLOT_SUFFIXES)}")


def read_options(
    format: Format = None,
    title_column: TitleColumn = "title",
    text_column: TextColumn = "text",
    id_column: IdColumn = "id",
    include: Include = None,
    exclude: Exclude = None,
    drafts: Drafts = False,
) -> "ReadOptions":
    from textent_dist.corpus.readers.options import ReadOptions

    return ReadOptions(
        format=format and format.lower(),
        title_column=title_column,
        text_column=text_column,
        id_column=id_column,
        include=tuple(include or ()),
        exclude=tuple(exclude or ()),
        drafts=drafts,
    )


def reads_corpus(command: Callable[..., None]) -> Callable[..., None]:
    """Put the options of `read_options` in the place of the command's parameter `reading`, which gets their result."""
    own, spliced = signature(command).parameters, signature(read_options).parameters
    groups = (spliced.values() if name == "reading" else [parameter] for name, parameter in own.items())
    parameters = [parameter.replace(kind=Parameter.KEYWORD_ONLY) for group in groups for parameter in group]

    @wraps(command)
    def run(**values: Any) -> None:
        reading = read_options(**{name: values.pop(name) for name in spliced})
        command(**values, reading=reading)

    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
