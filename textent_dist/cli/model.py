"""`textent search`, `encode` and `export`."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from textent_dist.cli.options import Json, Out, Overwrite, TableColumn, TextsFile
from textent_dist.io.outputs import claim_file
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log, printable

if TYPE_CHECKING:
    from textent_dist.linking import Linker
    from textent_dist.search.index import Passage

_INDENT, _EXCERPT_CHARACTERS = " " * 7, 200
Model = Annotated[str, typer.Argument(metavar="MODEL", help="A model folder, or OWNER/NAME on the Hugging Face Hub.")]
LinkerPath = Annotated[
    Path | None, typer.Option("--linker", metavar="LINKER", help="Find each text's entities with this linker.")
]
Approximate = Annotated[bool, typer.Option("--approximate", help="Search the index that `textent index` made.")]
SecondEncoderName = Annotated[
    str | None,
    typer.Option(
        "--second-encoder",
        metavar="NAME",
        help="Find paraphrases with this sentence encoder, such as sentence-transformers/all-MiniLM-L6-v2. "
        "A name on the Hub is downloaded, and the first use encodes every page.",
    ),
]


def search(
    model: Model,
    text: Annotated[list[str] | None, typer.Argument(metavar="TEXT", help="A description or a name.")] = None,
    entity: Annotated[
        str | None, typer.Option("--entity", metavar="TITLE", help="List this entity's neighbours instead.")
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many entities to list.")] = 10,
    names: Annotated[bool, typer.Option(help="Put an entity that the text names first.")] = True,
    linker: LinkerPath = None,
    folder: Annotated[
        str | None, typer.Option("--folder", metavar="PATH", help="Only pages whose path or URL lies in this folder.")
    ] = None,
    offset: Annotated[int, typer.Option("--offset", min=0, help="How many results to skip, for a later page.")] = 0,
    vectors_only: Annotated[bool, typer.Option("--vectors-only", help="Rank by cosine, without the text.")] = False,
    excerpts: Annotated[bool, typer.Option(help="Show each result's place and best passage.")] = True,
    passages: Annotated[
        str | None, typer.Option("--passages", metavar="TITLE", help="Print this page's passages instead.")
    ] = None,
    approximate: Approximate = False,
    second_encoder: SecondEncoderName = None,
    as_json: Json = False,
) -> None:
    """List the entities that best match a text, or that are nearest to an entity.

    Words in double quotes must come as a phrase. A typo, or the start of a word of a title, is understood.
    """
    if bool(text) + (entity is not None) + (passages is not None) != 1:
        raise UserError("give either a TEXT to search for, or --entity TITLE, or --passages TITLE")
    if not text and (folder is not None or offset):
        raise UserError("--folder and --offset apply to the search for a TEXT; remove them")
    if second_encoder is not None and (vectors_only or not text):
        raise UserError("--second-encoder applies only to the search for a TEXT without --vectors-only; remove it")
    from textent_dist.model import TextEnt

    loaded, query = TextEnt.load(model, approximate=approximate, second_encoder=second_encoder), " ".join(text or ())
    if text:
        if loaded.stored and loaded.stored.had_text and not (loaded.has_text or vectors_only):
            log.info(f"This copy lacks its text index, so vectors alone rank. Add it: textent index {model} CORPUS")
        options: dict[str, Any] = {"names": names, "vectors_only": vectors_only, "folder": folder, "offset": offset}
        results = loaded.search(query, k, linker=load_linker(linker), **options)
    else:
        try:
            if passages is not None:
                return _print_passages(loaded.passages(passages), as_json)
            results = loaded.neighbours(entity or "", k)
        except KeyError as error:
            raise UserError(error.args[0]) from None
    if results.corrections:
        log.info(f"Read {', '.join(f'{typed} as {meant}' for typed, meant in results.corrections.items())}")
    if results and (unknown := [word for word in results.unknown_words if word not in results.corrections]):
        log.warning(f"unknown words: {', '.join(unknown)}")
    if as_json:
        print(json.dumps(results.to_json()))
        return
    for hit in results:
        print(f"{' name' if hit.named else f'{hit.score:5.3f}'}  {printable(hit.title)}")
        if excerpts and hit.excerpt:
            _print_excerpt(hit.excerpt, hit.location)


def _print_excerpt(excerpt: "Passage", location: str | None) -> None:
    if place := "  § ".join(filter(None, [location, excerpt.section])):
        print(f"{_INDENT}{printable(place if location else f'§ {place}')}")
    if excerpt.text:
        line = " ".join(printable(excerpt.around_matches(_EXCERPT_CHARACTERS).marked()).split())
        print(f"{_INDENT}{line}")


def _print_passages(passages: "list[Passage]", as_json: bool) -> None:
    if as_json:
        keys = ("number", "section", "anchor", "text")
        print(json.dumps({"passages": [{key: getattr(passage, key) for key in keys} for passage in passages]}))
        return
    for passage in passages:
        print(f"[{passage.number}] {printable(passage.section or '')}".rstrip())
        print(*map(printable, passage.text.splitlines()), "", sep="\n")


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

    with claim_file(out, overwrite, [file, *(linker.glob("linker.*") if linker else ())]):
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

    with ExitStack() as claims:
        for path in output_paths(out, format):
            claims.enter_context(claim_file(path, overwrite))
        TextEnt.load(model).export(out, format, rows)


def load_linker(path: Path | None) -> "Linker | None":
    if path is None:
        return None
    from textent_dist.linking import Linker

    return Linker.load(path)
