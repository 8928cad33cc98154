"""Writing rows as CSV, TSV or JSON Lines, so that a spreadsheet runs no cell and `read_rows` gives each back."""

import json
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from textent_dist.io.formulas import guarded
from textent_dist.io.outputs import writing
from textent_dist.runtime.errors import UserError

# The csv module cannot be told to quote spaces at a cell's edges, nor a carriage return in TSV, and readers lose both.
_QUOTED_FOR = {",": re.compile(r'[",;\t\r\n]'), "\t": re.compile(r'["\t\r\n]')}
_NUMBERS = (int, float)


def write_rows(path: Path | None, rows: Iterable[Mapping[str, Any]], as_json: bool = False) -> None:
    """The suffix chooses the format. Without a path, TSV or JSON Lines go to standard output."""
    if path is None:
        _write(sys.stdout, rows, ".jsonl" if as_json else ".tsv")
        return
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".tsv", ".jsonl"):
        raise UserError(f"{path} names no format; end --out in .csv, .tsv or .jsonl")
    # Excel reads CSV as UTF-8 only after a byte order mark.
    encoding = "utf-8-sig" if suffix == ".csv" else "utf-8"
    with writing(path) as partial, partial.open("w", encoding=encoding, newline="") as file:
        _write(file, rows, suffix)


def _write(file: IO[str], rows: Iterable[Mapping[str, Any]], suffix: str) -> None:
    if suffix == ".jsonl":
        file.writelines(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
        return
    separator, line_end = (",", "\r\n") if suffix == ".csv" else ("\t", "\n")
    special = _QUOTED_FOR[separator]

    def write_line(values: Iterable[Any]) -> None:
        line = separator.join([str(value) if type(value) in _NUMBERS else _cell(value, special) for value in values])
        file.write((line or '""') + line_end)  # a lone empty cell must not be a blank line

    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            write_line(columns)
        if extra := row.keys() - columns:
            raise UserError(f"only later rows have {min(extra)!r}, so they make no table; end --out in .jsonl")
        write_line(map(row.get, columns))


def _cell(value: Any, special: re.Pattern[str]) -> str:
    if isinstance(value, str):
        text = guarded(value)
    elif isinstance(value, list | dict):
        text = json.dumps(value, ensure_ascii=False, default=str)
    else:
        text = "" if value is None else str(value)
    if special.search(text) or text != text.strip():
        return '"' + text.replace('"', '""') + '"'
    return text
