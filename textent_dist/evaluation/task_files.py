"""Files that give entities their types, and the reading of any table whose rows begin with a title."""

import ast
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from textent_dist.io.columns import plain_name, warn_of_case_twins
from textent_dist.io.files import read_head, read_rows, table_format
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_FIGMENT_TITLE = "wikipedia_title"
_MARKS = re.compile("[,;|]")
MAX_TYPES_CELL = 1 << 16
"""In characters."""
MAX_LABELS = 100_000_000
"""Entities times distinct types: typing holds a score for each such pair."""


def read_types(path: Path) -> dict[str, list[str]]:
    return read_type_files([path])[0]


def read_type_files(paths: Sequence[Path]) -> list[dict[str, list[str]]]:
    """Types by title, from FIGMENT's files or from `title<TAB>types`. A title on several rows has all their types.

    Types are separated by commas, semicolons or bars if any row of any file has one, and otherwise by spaces.
    """
    files = [
        [(title, _listed(value, place)) for place, title, value in titled_rows(path, _title_column(path), "types")]
        for path in paths
    ]
    cells = [value for rows in files for _, value in rows if isinstance(value, str)]
    marked = any(map(_MARKS.search, cells))
    if not marked and (spaced := next((cell for cell in cells if len(cell.split()) > 1), None)):
        log.info(f"{spaced!r:.60} is read as several types; if names have spaces, separate or end them with commas")
    typed = [_by_title(rows, marked, path) for rows, path in zip(files, paths, strict=True)]
    names = {name for types in typed for listed in types.values() for name in listed}
    if (entities := sum(map(len, typed))) * len(names) > MAX_LABELS:
        raise UserError(
            f"{paths[0]}: {entities:,} entities times {len(names):,} distinct types is more than {MAX_LABELS:,}; "
            "check that the second column holds types, or keep only the commoner ones"
        )
    warn_of_case_twins(names, "types")
    return typed


def _listed(value: object, place: str) -> str | list:
    """A cell of types, as a list or as text still to be split. pandas writes a list as Python prints it."""
    if isinstance(value, str) and len(value) > MAX_TYPES_CELL:
        raise UserError(f"{place}: the types are longer than {MAX_TYPES_CELL:,} characters; check the row's quotes")
    if isinstance(value, str) and re.fullmatch(r"""\s*\[(['"].*['"])?\]\s*""", value):
        try:
            value = ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, RecursionError):
            raise UserError(f"{place}: the types are {value!r:.60}; separate them with commas") from None
    if isinstance(value, dict) or (isinstance(value, list) and any(isinstance(name, dict | list) for name in value)):
        raise UserError(f"{place}: the types are {value!r:.60}; give a list of names")
    return value if isinstance(value, list) else cell_text(value)


def _by_title(rows: list[tuple[str, str | list]], marked: bool, path: Path) -> dict[str, list[str]]:
    types: dict[str, dict[str, None]] = {}
    for title, value in rows:
        names = value if isinstance(value, list) else _MARKS.split(value) if marked else value.split()
        plain = (plain_name(cell_text(name)) for name in names)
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
    return _FIGMENT_TITLE if has_headings(path, _FIGMENT_TITLE) else "title"


def has_headings(path: Path, *names: str) -> bool:
    """Whether one of the first lines of a text file has all these names as cells, or as JSON keys."""
    if not path.is_file() or table_format(path) == "parquet":
        return False
    lines = read_head(path).decode(errors="replace").lower().splitlines()[:10]
    return any(set(names) <= {cell.strip() for cell in re.split(r'[\t,;|"]', line)} for line in lines)


def cell_text(value: object) -> str:
    """Empty for a missing value, which pandas writes as NaN."""
    return "" if value is None or value != value else str(value).strip()


def titled_rows(path: Path, title_column: str, column: str) -> Iterator[tuple[str, str, object]]:
    """Each row's place, title and value in `column`."""
    for place, row in read_rows(path, [title_column, column], positional=True):
        if not (title := cell_text(row[title_column])):
            raise UserError(f"{place} has no title; give one, or remove the row")
        yield place, title, row[column]
