"""Opening users' files, compressed or not, and reading the rows of tables."""

import io
import os
import re
import tomllib
from codecs import BOM_UTF8, getincrementaldecoder
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

from textent_dist.io.columns import Row, column_key, no_column
from textent_dist.io.formulas import unguarded
from textent_dist.io.limits import MAX_RECORD, Piece, limit_lines, too_large
from textent_dist.io.parquet import parquet_rows
from textent_dist.io.separated import separated_rows
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")
JSON_START = re.compile(rb"\s*+(?:\[\s*+)?\{")
"""How JSON Lines or an array of objects begins."""
_SYSTEM_NAMES = ("thumbs.db", "desktop.ini", "lost+found", "system volume information", "$recycle.bin")
_PIECE_BYTES = 1 << 20
_JSON_ADVICE = {
    "line": "each line must be one whole JSON object, in UTF-8, unless the file is one array of objects",
    "item": "each item of the array must be one whole JSON object, in UTF-8",
}


def plain_suffix(path: Path) -> str:
    """`.csv` for `Table.CSV.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def is_shown(name: str) -> bool:
    """Whether a file or folder is neither hidden nor the system's own."""
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES


def files_in(root: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """A folder's files at any depth and in order, without hidden ones and those in the folders to `skip`."""

    def refuse(error: OSError) -> None:
        raise UserError(f"cannot read the folder {error.filename}: {error.strerror}; allow it, or move it away")

    files: list[Path] = []
    walk = os.walk(root, onerror=refuse)
    for folder, folders, names in walk:
        folders[:] = [name for name in folders if is_shown(name) and not skip(Path(folder, name))]
        for link in filter(Path.is_symlink, (Path(folder, name) for name in folders)):
            log.warning(f"{link} is a link to a folder, and is not followed")
        files += filter(Path.is_file, (Path(folder, name) for name in names if is_shown(name)))
    return sorted(files)


def read_pieces(path: Path) -> Generator[Piece, None, None]:
    """A file's content, decompressed, each piece with the byte of the file where it ends (0 in a pipe)."""
    from xopen import xopen

    from textent_dist.io.bzip2 import Bzip2, is_bzip2

    if not path.exists() or path.is_dir():
        raise UserError(f"{path} {'is a folder, not a file' if path.is_dir() else 'does not exist'}; check the path")
    if is_bzip2(path):
        for block, position in Bzip2(path).decode_all():  # a block may expand to 45 MB
            yield from ((block[at : at + _PIECE_BYTES], position) for at in range(0, len(block), _PIECE_BYTES))
        return
    with path.open("rb") as file:
        position, size = 0, 1 << 16
        try:
            with xopen(file, "rb", threads=0) as stream:
                while piece := stream.read(size):
                    position, size = file.tell() if file.seekable() else 0, _PIECE_BYTES
                    yield piece, position
        except Exception as error:  # each decompressor has its own
            state = "cut short" if isinstance(error, EOFError) else f"corrupt ({error})"
            raise UserError(f"{path} is {state} after byte {position:,}; download or copy it again") from None


@contextmanager
def open_binary(path: Path) -> Iterator[io.BufferedReader]:
    """The decompressed bytes, with no limit on what is read. For lines or a whole text, use `open_text`."""
    with closing(read_pieces(path)) as pieces:
        yield io.BufferedReader(_Stream(pieces), 1 << 16)


class _Stream(io.RawIOBase):
    def __init__(self, pieces: Iterator[Piece]) -> None:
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


def read_whole(stream: IO[bytes], place: Path | str) -> bytes:
    """All of a stream that holds one page or text, if it is within the limit."""
    data = stream.read(MAX_RECORD + 1)
    if len(data) > MAX_RECORD:
        raise too_large(str(place))
    return data


class _Text(io.TextIOWrapper):
    """A text that is read whole is one record, and has a record's limit."""

    path: Path

    def read(self, size: int | None = -1) -> str:
        if size is not None and size >= 0:
            return super().read(size)
        parts, length = [], 0
        while part := super().read(_PIECE_BYTES):
            parts.append(part)
            length += len(part.encode())
            if length > MAX_RECORD:
                raise too_large(str(self.path))
        return "".join(parts)


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[IO[str]]:
    """A UTF-8 file, compressed or not. A line, or a `read()` of it all, is refused as soon as it passes the limit."""
    line_ends = b"\n" if newline == "\n" else b"\r\n"
    with closing(read_pieces(path)) as pieces, _decoding(limit_lines(pieces, path, line_ends), path, newline) as text:
        yield text


@contextmanager
def _decoding(pieces: Iterator[Piece], path: Path, newline: str | None) -> Iterator[IO[str]]:
    stream = io.BufferedReader(_Stream(pieces), 1 << 16)
    # UTF-16 with no byte order mark passes for UTF-8, with a zero beside every letter.
    start = stream.peek()[:256]
    if 3 * start.count(0) > len(start) > 3:
        raise _not_utf8(path, " at line 1", start, 0)
    text = _Text(stream, "utf-8-sig", newline=newline)
    text.path = path
    try:
        yield text
    except UnicodeDecodeError as error:
        # The decoder knows no lines, and a pipe cannot be read again to count them.
        place = f" at line {_first_undecodable_line(path)}" if path.is_file() else ""
        raise _not_utf8(path, place, error.object, error.start) from None


def _first_undecodable_line(path: Path) -> int:
    decoder, line = getincrementaldecoder("utf-8")(), 1
    for piece, _ in read_pieces(path):
        try:
            line += decoder.decode(piece).count("\n")
        except UnicodeDecodeError as error:
            return line + error.object.count(b"\n", 0, error.start)
    return line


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
        if plain_suffix(path) == ".tsv":
            values = list(map(unguarded, values))
    return [name for value in values if value is not None and (name := str(value).strip())]


def read_rows(
    path: Path, columns: Sequence[str], *, positional: bool = False, format: str | None = None
) -> Generator[tuple[str, Row], None, None]:
    """The place and the values of each row of a CSV, TSV, JSON or Parquet file. Every row has `columns`.

    With `positional`, a CSV or TSV file needs no header: its first columns are then taken to be `columns`.
    """
    columns = list(map(column_key, columns))
    format = format or table_format(path)
    if format == "parquet":
        yield from parquet_rows(path, columns)
    elif format == "jsonl":
        from textent_dist.io.json_lines import as_json_lines

        with closing(read_pieces(path)) as content:
            pieces, unit = as_json_lines(content, path)
            with _decoding(limit_lines(pieces, path, unit=unit), path, "\n") as lines:
                yield from json_rows(lines, str(path), columns, unit=unit)
    else:
        with open_text(path, newline="") as lines:
            yield from separated_rows(lines, path, columns, positional)


def table_format(path: Path) -> str:
    if plain_suffix(path) in (".jsonl", ".ndjson", ".json"):
        return "jsonl"
    if not path.is_file():
        return "csv"  # a pipe can be read only once
    head = read_head(path)
    return "parquet" if head.startswith(b"PAR1") else "jsonl" if JSON_START.match(head) else "csv"


def json_rows(
    lines: Iterable[str | bytes], source: str, columns: Sequence[str], first_line: int = 1, unit: str = "line"
) -> Iterator[tuple[str, Row]]:
    """The place and the object of each line. A key that is not in lower case is there in lower case too."""
    import orjson

    for number, line in enumerate(lines, first_line):
        if not line or line.isspace():
            continue
        place = f"{source}, {unit} {number}"
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError:
            row = _parse_with_nulls(line, place, unit)
        if type(row) is not dict:
            raise UserError(f"{place} is not a JSON object; {_JSON_ADVICE[unit]}")
        if not "".join(row).islower():
            row = {key.lower(): value for key, value in row.items()} | row
        for column in columns:
            if column not in row:
                row = {column_key(key): value for key, value in row.items()} | row
                if column not in row:
                    raise no_column(place, column, row)
        yield place, row


def _parse_with_nulls(line: str | bytes, place: str, unit: str) -> Any:
    import orjson

    from textent_dist.io.json_lines import with_nulls

    try:
        return orjson.loads(with_nulls(line.encode() if isinstance(line, str) else line))
    except orjson.JSONDecodeError as error:
        raise UserError(f"{place}: {error.msg} at column {error.colno}; {_JSON_ADVICE[unit]}") from None


def as_written(row: Row, lowered: Collection[str] = ()) -> Row:
    """A row for output, with the header's own spelling of each column but those in `lowered`.

    The copies of keys in lower case, which `json_rows` adds, are removed.
    """
    spellings = ((copy, key) for key in row for copy in (key.lower(), column_key(key)))
    copies = {copy for copy, key in spellings if copy != key and copy in row and row[copy] is row[key]}
    kept = [key for key in row if key not in copies]
    names = {key: str(key) if key in lowered else getattr(key, "written", key) for key in kept}
    return {name: row[key] for key, name in names.items()}
