"""Opening users' files, compressed or not, and reading the rows of tables."""

import csv
import io
import os
import tomllib
from codecs import BOM_UTF8
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import IO, Any

from textent_dist.io.columns import Row, column_key, header_keys, no_column
from textent_dist.io.separated import separated_rows
from textent_dist.runtime.errors import UserError, import_extra
from textent_dist.runtime.progress import log

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
MAX_RECORD = 64 << 20
"""The largest page, line or field, in bytes."""
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")


def plain_suffix(path: Path) -> str:
    """`.csv` for `Table.CSV.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def is_shown(name: str) -> bool:
    """Not hidden, on Unix or on Windows."""
    return not name.startswith(".") and name.lower() not in ("thumbs.db", "desktop.ini")


def files_in(root: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """At any depth and in order, without hidden ones. A folder that cannot be entered is named."""
    files: list[Path] = []
    walk = os.walk(root, onerror=lambda error: log.warning(f"{error.filename} is left out: {error.strerror}"))
    for folder, folders, names in walk:
        folders[:] = [name for name in folders if is_shown(name) and not skip(Path(folder, name))]
        for link in filter(Path.is_symlink, (Path(folder, name) for name in folders)):
            log.warning(f"{link} is a link to a folder, and is not followed")
        files += filter(Path.is_file, (Path(folder, name) for name in names if is_shown(name)))
    return sorted(files)


def read_pieces(path: Path) -> Generator[tuple[bytes, int], None, None]:
    """A file's content, decompressed, each piece with the byte of the file where it ends (0 in a pipe)."""
    from xopen import xopen

    from textent_dist.io.bzip2 import Bzip2, is_bzip2

    if not path.exists() or path.is_dir():
        raise UserError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}; check the path")
    if is_bzip2(path):
        yield from Bzip2(path).decode_all()
        return
    with path.open("rb") as file:
        position, size = 0, 1 << 16
        try:
            with xopen(file, "rb", threads=0) as stream:
                while piece := stream.read(size):
                    position, size = file.tell() if file.seekable() else 0, 1 << 20
                    yield piece, position
        except Exception as error:  # each decompressor has its own
            state = "cut short" if isinstance(error, EOFError) else f"corrupt ({error})"
            raise UserError(f"{path} is {state} after byte {position:,}; download or copy it again") from None


@contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader]:
    with closing(read_pieces(path)) as pieces:
        yield io.BufferedReader(_Stream(pieces), 1 << 16)


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[tuple[bytes, int]]) -> None:
        self._pieces, self._rest = (piece for piece, _ in pieces if piece), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def read_head(path: Path, size: int = 1 << 16) -> bytes:
    with open_binary(path) as stream:
        return stream.read(size).removeprefix(BOM_UTF8)


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    with open_binary(path) as stream:
        # UTF-16 with no byte order mark passes for UTF-8, with a zero beside every letter.
        if 3 * (start := stream.peek()[:256]).count(0) > len(start) > 3:
            raise _not_utf8(path, " at line 1", start, 0)
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig", newline=newline)
        except UnicodeDecodeError as error:
            # The decoder knows no lines, and a pipe cannot be read again to count them.
            if path.is_file():
                with open_binary(path) as again:
                    for number, line in enumerate(again, 1):
                        decoded(line, path, number)
            raise _not_utf8(path, "", error.object, error.start) from None


def decoded(data: bytes, path: Path, first_line: int = 1) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + error.object.count(10, 0, error.start)
        raise _not_utf8(path, f" at line {line}", error.object, error.start) from None


def _not_utf8(path: Path, place: str, data: bytes, at: int) -> UserError:
    near = data[max(at - 20, 0) : at + 20].replace(b"\0", b"").decode(errors="replace")
    return UserError(
        f'{path} is not UTF-8 text{place} (near {near!r}); save it as UTF-8, or a spreadsheet as "CSV UTF-8"'
    )


def check_name(path: Path | str) -> None:
    """Names become titles, labels and places, which are stored as UTF-8."""
    if (shown := str(path).encode(errors="replace").decode()) != str(path):
        raise UserError(f"the name of {shown} is not UTF-8; rename it")


def read_toml(path: Path) -> dict[str, Any]:
    with open_text(path) as file:
        text = file.read()
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f'{path}: {error}; write TOML: [section], key = 3, key = "text"') from None


def read_list(path: Path, column: str) -> list[str]:
    """What stands on each line, up to a tab; or, of a table, `column` or else the first."""
    if plain_suffix(path) in TABLE_SUFFIXES and plain_suffix(path) != ".tsv":
        values = [row[column] for _, row in read_rows(path, [column], positional=True)]
    else:
        with open_text(path) as lines:
            values = [line.partition("\t")[0] for line in lines]
    return [name for value in values if value is not None and (name := str(value).strip())]


def read_rows(
    path: Path, columns: Sequence[str], *, positional: bool = False, format: str | None = None
) -> Iterator[tuple[str, Row]]:
    """The place and the values of each row of a CSV, TSV, JSON Lines or Parquet file. Every row has `columns`.

    With `positional`, a CSV or TSV file needs no header: its first columns are then taken to be `columns`.
    """
    columns = list(map(column_key, columns))
    format = format or table_format(path)
    if format == "parquet":
        yield from _parquet_rows(path, columns)
        return
    with open_text(path, newline="" if format != "jsonl" else "\n") as lines:
        if format == "jsonl":
            yield from json_rows(lines, str(path), columns)
        else:
            csv.field_size_limit(MAX_RECORD)
            yield from separated_rows(lines, path, columns, positional)


def table_format(path: Path) -> str:
    if plain_suffix(path) in (".jsonl", ".ndjson", ".json"):
        return "jsonl"
    if not path.is_file():
        return "csv"  # a pipe can be read only once
    head = read_head(path)
    return "parquet" if head.startswith(b"PAR1") else "jsonl" if head.lstrip().startswith(b"{") else "csv"


def json_rows(
    lines: Iterable[str | bytes], source: str, columns: Sequence[str], first_line: int = 1
) -> Iterator[tuple[str, Row]]:
    import orjson

    for number, line in enumerate(lines, first_line):
        if not line or line.isspace():
            continue
        place = f"{source}, line {number}"
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError as error:
            raise UserError(
                f"{place}: {error.msg} at column {error.colno}; each line must be one whole JSON object, in UTF-8"
            ) from None
        if type(row) is not dict:
            raise UserError(f"{place} is not a JSON object; write one {{...}} a line")
        if not "".join(row).islower():
            row = {key.lower(): value for key, value in row.items()} | row
        for column in columns:
            if column not in row:
                row = {column_key(key): value for key, value in row.items()} | row
                if column not in row:
                    raise no_column(place, column, row)
        yield place, row


def as_written(row: Row, lowered: Collection[str] = ()) -> Row:
    """For output: a header's own spelling, except of `lowered`, and none of the copies that `json_rows` adds."""
    spellings = ((copy, key) for key in row for copy in (key.lower(), column_key(key)))
    copies = {copy for copy, key in spellings if copy != key and copy in row and row[copy] is row[key]}
    names = {key: str(key) if key in lowered else getattr(key, "written", key) for key in row if key not in copies}
    return {name: row[key] for key, name in names.items()}


def _parquet_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, Row]]:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path) as file:
            names = header_keys(file.schema_arrow.names)
            if missing := [column for column in columns if column not in names]:
                raise no_column(str(path), missing[0], names)
            batches = (batch.rename_columns(names).to_pylist() for batch in file.iter_batches(1024))
            for number, row in enumerate(chain.from_iterable(batches), 1):
                yield f"{path}, row {number}", row
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is cut short or is not Parquet ({error}); download or copy it again") from None
