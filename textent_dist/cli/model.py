"""`textent search`, `encode`, `export` and `index`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textent_dist.cli.options import Json, Out, Overwrite, TableColumn, TextsFile
from textent_dist.io.outputs import check_out_file, claim
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log, printable

if TYPE_CHECKING:
    from textent_dist.linking import Linker

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model folder, or OWNER/NAME on the Hugging Face Hub.")]
LinkerPath = Annotated[
    Path | None, typer.Option("--linker", metavar="LINKER", help="Find each text's entities with this linker.")
]
Approximate = Annotated[bool, typer.Option("--approximate", help="Search the index that `textent index` made.")]


def search(
    model: Model,
    text: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="A description or a name.")] = None,
    entity: Annotated[
        str | None, typer.Option("--entity", metavar="TITLE", help="List this entity's neighbours instead.")
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many entities to list.")] = 10,
    names: Annotated[bool, typer.Option(help="Put an entity that the text names first.")] = True,
    linker: LinkerPath = None,
    approximate: Approximate = False,
    as_json: Json = False,
) -> None:
    """List the entities nearest to a text, or to an entity."""
    if bool(text) == (entity is not None):
        raise UserError("give either a TEXT to search for, or --entity TITLE")
    from textent_dist.model import TextEnt

    loaded, query = TextEnt.load(model, approximate=approximate), " ".join(text or ())
    if entity is None:
        results = loaded.search(query, k, linker=load_linker(linker), names=names)
    else:
        try:
            results = loaded.neighbours(entity, k)
        except KeyError as error:
            raise UserError(error.args[0]) from None
    if results and results.unknown_words:
        log.warning(f"unknown words: {', '.join(results.unknown_words)}")
    if as_json:
        print(json.dumps(results.to_json()))
        return
    for hit in results:
        print(f"{' name' if hit.named else f'{hit.score:5.3f}'}  {printable(hit.title)}")


def encode(
    model: Model,
    file: TextsFile,
    out: Out,
    text_column: TableColumn = None,
    linker: LinkerPath = None,
    topical: Annotated[
        bool, typer.Option("--topical", help="Vectors for clustering and classifying, not for comparing with entities.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Write a vector for each text to a .npy file."""
    from textent_dist.model import TextEnt
    from textent_dist.model.encode_file import encode_file

    check_out_file(out, overwrite, [file, *(linker.glob("linker.*") if linker else ())])
    with claim(out):
        encode_file(TextEnt.load(model), file, out, text_column, load_linker(linker), topical)


def export(
    model: Model,
    out: Out,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            help="word2vec, word2vec-binary, wikipedia2vec, tsv or parquet.  [default: by --out's name, else word2vec]",
        ),
    ] = None,
    rows: Annotated[
        str | None,
        typer.Option("--rows", help="entities, words or all.  [default: entities for tsv and parquet, else all]"),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the vectors for gensim, Wikipedia2Vec, TensorBoard's projector or a data frame."""
    from textent_dist.model import TextEnt
    from textent_dist.model.export import output_paths

    for path in output_paths(out, format):
        check_out_file(path, overwrite)
    with claim(out):
        TextEnt.load(model).export(out, format, rows)


def index(
    model: Model,
    recall: Annotated[float, typer.Option(help="The share of the exact top 10 that a search should find.")] = 0.95,
    as_json: Json = False,
) -> None:
    """Add an approximate index to a model of millions of entities, and measure its recall."""
    from textent_dist.model import TextEnt
    from textent_dist.model.approximate import build_index

    report = build_index(TextEnt.load(model), recall)
    recalls = " and ".join(f"{value:.3f} for {kind}" for kind, value in report["recall_at_10"].items())
    summary = f"Probing {report['probes']:,} of {report['lists']:,} lists, recall@10 is {recalls}. Use --approximate."
    print(json.dumps(report) if as_json else summary)


def load_linker(path: Path | None) -> "Linker | None":
    if path is None:
        return None
    from textent_dist.linking import Linker

    return Linker.load(path)
