"""The texts that `textent link` reads, as records: a `title`, a `text`, and whatever else their rows hold."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from textent_dist.corpus.readers import ReadOptions, read_documents
from textent_dist.corpus.readers.drafts import DRAFT, Drafts, in_drafts_folder
from textent_dist.corpus.readers.formats import PAGE_FORMATS
from textent_dist.io.columns import column_key
from textent_dist.io.files import (
    TABLE_SUFFIXES,
    check_name,
    files_in,
    open_text,
    plain_suffix,
    read_rows,
    table_format,
)
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

Record = tuple[str, dict[str, Any]]
"""The place, for messages, and the record."""

_TABLES = ("jsonl", "csv", "tsv", "parquet")
_MARKUP_SUFFIXES = (".xml", ".ttl", ".nt", ".nq", ".tql", ".html", ".htm")


def list_files(inputs: Sequence[str | Path], options: ReadOptions) -> list[tuple[Path, str]]:
    """Each file with its name: its path, or that within a sole folder. Folders leave out hidden files and drafts."""
    files = []
    for path in map(Path, inputs):
        if not path.exists():
            raise UserError(f"{path} does not exist; check the path")
        if not path.is_dir():
            files.append((path, str(path)))
            continue
        names = sorted(file.relative_to(path).as_posix() for file in files_in(path))
        names = [name for name in names if options.admits_path(name)]
        if not options.drafts:
            names = _without_drafts(path, names)
        if not names:
            raise UserError(f"{path} holds no file to link; check the path, --include, --exclude and --drafts")
        files += [(path / name, name if len(inputs) == 1 else str(path / name)) for name in names]
    return files


def _without_drafts(folder: Path, names: list[str]) -> list[str]:
    """The output is a corpus, in which nothing would mark a note as a draft any more."""
    drafts = Drafts()

    def is_draft(path: Path) -> bool:
        return drafts.holds_file(path, folder) if plain_suffix(path) in PAGE_FORMATS else in_drafts_folder(path, folder)

    kept = [name for name in names if not is_draft(folder / name)]
    if left_out := len(names) - len(kept):
        log.info(f"{folder}: not reading {left_out:,} of {len(names):,} files, each {DRAFT}")
    return kept


def read_records(files: Sequence[tuple[Path, str]], options: ReadOptions, lines: bool) -> Iterator[Record]:
    """A table gives a record a row, a dump or a web page its documents, and any other file one, or one a line."""
    for path, name in files:
        check_name(path)
        if options.format in _TABLES or (not options.format and plain_suffix(path) in TABLE_SUFFIXES):
            yield from _table_records(path, name, options)
        elif options.format or plain_suffix(path).partition("-")[0] in _MARKUP_SUFFIXES:
            documents = read_documents([path], options)
            yield from ((document.place, document.to_json()) for document in documents if document.redirect is None)
        else:
            yield from _text_records(path, name, lines)


def is_earlier_output(out: Path, files: Sequence[tuple[Path, str]], options: ReadOptions, lines: bool) -> bool:
    """Whether `out`, which lies in an input folder, came from linking the other `files`: it begins as they do."""
    rereadable = [(path, name) for path, name in files if path.is_file()]
    _, expected = next(read_records(rereadable, options, lines), ("", None))
    try:
        _, first = next(read_rows(out, ["title", "text", "links"], format="jsonl"), ("", None))
    except UserError:
        return False
    return bool(first and expected and all(first[key] == expected[key] for key in ("title", "text")))


def _table_records(path: Path, name: str, options: ReadOptions) -> Iterator[Record]:
    named = {"title": options.title_column, "text": options.text_column, "id": options.id_column}
    columns = {key: column_key(column) for key, column in named.items()}
    text, format = columns["text"], options.format or table_format(path)
    required = [] if format == "jsonl" else [text]  # the native format's redirects have no text
    number = 0
    for number, (place, row) in enumerate(read_rows(path, required, format=format), 1):
        if text not in row and not row.get("redirect"):
            raise UserError(f"{place} has no {text!r}, only {', '.join(row)}; name the column with --text-column")
        if not isinstance(row.get(text), str | None):
            raise UserError(f"{place}: {text} is not a string; name the right column with --text-column")
        own = {key: row[column] for key, column in columns.items() if column in row}
        title = f"{name}:{number}" if own.get("title") in (None, "") else str(own["title"])
        own |= {"title": title, "text": own.get("text") or ""}
        others = {key: value for key, value in row.items() if column_key(key) not in columns.values()}
        yield place, own | {f"original_{key}" if key in own else key: value for key, value in others.items()}
    if not number:
        log.warning(f"{path} holds no texts")


def _text_records(path: Path, name: str, lines: bool) -> Iterator[Record]:
    # Line ends stay as they are, so that offsets index the file's own text.
    with open_text(path, newline="") as file:
        if not lines:
            yield str(path), {"title": name, "text": file.read()}
            return
        for number, line in enumerate(file, 1):
            yield f"{path}, line {number}", {"title": f"{name}:{number}", "text": line.rstrip("\r\n")}
