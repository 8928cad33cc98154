"""Writing rows as CSV, TSV or JSON Lines."""

import csv
import json
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from textent_dist.io.outputs import writing
from textent_dist.runtime.errors import UserError

_FORMULA = re.compile(r"[=+\-@\t\r](?![\d.]*$)")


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
    writer = csv.writer(file) if suffix == ".csv" else csv.writer(file, delimiter="\t", lineterminator="\n")
    columns: list[str] = []
    for row in rows:
        if not columns:
            columns = list(row)
            writer.writerow(map(_as_text, columns))
        if extra := row.keys() - columns:
            raise UserError(f"only later rows have {min(extra)!r}, so they make no table; end --out in .jsonl")
        writer.writerow(_as_text(row.get(column)) for column in columns)


def _as_text(value: Any) -> Any:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
