"""The files of the typing and retrieval tasks."""

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.io.columns import plain_name, warn_of_case_twins
from textent_dist.io.files import open_text, read_rows, table_format
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_FIGMENT_TITLE = "wikipedia_title"
_MARKS = re.compile("[,;|]")


def read_types(path: Path) -> dict[str, list[str]]:
    return read_type_files([path])[0]


def read_type_files(paths: Sequence[Path]) -> list[dict[str, list[str]]]:
    """Types by title, from FIGMENT's files or from `title<TAB>types`. A title on several rows has all their types.

    Types are separated by commas, semicolons or bars if any row of any file has one, and otherwise by spaces.
    """
    files = [
        [(title, _listed(value, place)) for place, title, value in _titled(path, _title_column(path), "types")]
        for path in paths
    ]
    cells = [value for rows in files for _, value in rows if isinstance(value, str)]
    marked = any(map(_MARKS.search, cells))
    if not marked and (spaced := next((cell for cell in cells if len(cell.split()) > 1), None)):
        log.info(f"{spaced!r:.60} is read as several types; if names have spaces, separate or end them with commas")
    typed = [_by_title(rows, marked, path) for rows, path in zip(files, paths, strict=True)]
    warn_of_case_twins({name for types in typed for listed in types.values() for name in listed}, "types")
    return typed


def _listed(value: object, place: str) -> str | list:
    """pandas writes a list into a cell as Python prints it."""
    if isinstance(value, str) and re.fullmatch(r"""\s*\[(['"].*['"])?\]\s*""", value):
        try:
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, RecursionError):
            raise UserError(f"{place}: the types are {value!r:.60}; separate them with commas") from None
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(name, dict | list) for name in value)):
        raise UserError(f"{place}: the types are {value!r:.60}; give a list of names")
    return value if isinstance(value, list) else "" if value is None else str(value)


def _by_title(rows: list[tuple[str, str | list]], marked: bool, path: Path) -> dict[str, list[str]]:
    types: dict[str, dict[str, None]] = {}
    for title, value in rows:
        names = value if isinstance(value, list) else _MARKS.split(value) if marked else value.split()
        plain = (plain_name(name) for name in names if name is not None)
        types.setdefault(title, {}).update(dict.fromkeys(filter(None, plain)))
    typed = {title: list(names) for title, names in types.items() if names}
    if not typed:
        raise UserError(f"{path} gives no entity a type; write a title, a tab and its types on each line")
    if len(typed) < len(types):
        log.info("%s: %d entities have no type, and are left out", path, len(types) - len(typed))
    return typed


def read_freebase_ids(path: Path) -> dict[str, str]:
    """By title, if the file is one of FIGMENT's. Figment-GM's vectors are named by these."""
    if _title_column(path) != _FIGMENT_TITLE:
        return {}
    rows = read_rows(path, [_FIGMENT_TITLE])
    return {str(row[_FIGMENT_TITLE]).strip(): str(row.get("freebase_id", "")).strip() for _, row in rows}


def _title_column(path: Path) -> str:
    if not path.is_file() or table_format(path) == "parquet":
        return "title"
    with open_text(path) as lines:
        return _FIGMENT_TITLE if _FIGMENT_TITLE in "".join(islice(lines, 10)).lower() else "title"


def read_queries(path: Path) -> list[tuple[str, str]]:
    """From `title<TAB>text`, or a prepared data set's held-out passages: the entity that each should find."""
    if is_dataset(path):
        data = Dataset(path)
        if not (held_out := data.queries()):
            raise UserError(f"{path} holds no passages out; prepare it with --set corpus.holdout=N, and train on that")
        return [(data.vocabulary.targets[target], text) for target, text in held_out]
    queries = []
    for place, title, text in _titled(path, "title", "text"):
        if not isinstance(text, str) or not text.strip():
            raise UserError(f"{place}: the text is {text!r:.40}; give a passage, or remove the row")
        queries.append((title, text))
    if not queries:
        raise UserError(f"{path} holds no queries; write a title, a tab and a passage on each line")
    return queries


def _titled(path: Path, title_column: str, column: str) -> Iterator[tuple[str, str, object]]:
    for place, row in read_rows(path, [title_column, column], positional=True):
        if row[title_column] is None or not (title := str(row[title_column]).strip()):
            raise UserError(f"{place} has no title; give one, or remove the row")
        yield place, title, row[column]
