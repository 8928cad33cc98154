"""CSV and TSV as people save them: with any usual separator, a title above the header, or no header at all."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from textent_dist.io.columns import Row, column_key, header_keys, no_column
from textent_dist.io.formulas import unguarded
from textent_dist.io.limits import MAX_RECORD, too_large
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_SEPARATORS = "\t,;|"
_HEAD_LINES = 30
_HEAD_CHARACTERS = 8 << 20
_DECLARED = re.compile(r'"?sep=([^\w\s"]|\t)"?[\s,;]*', re.I)
_USUAL_HEADINGS = {"id", "name", "entity", "page", "type", "class", "category", "content", "body", "passage", "query"}


class _Layout(NamedTuple):
    separator: str
    headings: list[str] | None
    start: int
    """The number of lines before the header, or else before the first row."""
    end: int
    """The number of lines before the first row."""


class _RecordTooLarge(csv.Error):
    pass


def separated_rows(
    lines: Iterator[str], path: Path, columns: Sequence[str], positional: bool
) -> Iterator[tuple[str, Row]]:
    """The place and the cells of each row. With `positional`, a file without a header begins with `columns`."""
    csv.field_size_limit(MAX_RECORD)
    head, separators = _read_head(lines), _SEPARATORS
    if head and (declared := _DECLARED.fullmatch(head[0])):
        head[0], separators = "\n", declared[1]
    if not "".join(head).strip(f" \r\n{separators}"):
        if any(line.strip(f" \r\n{separators}") for line in lines):
            raise UserError(f"{path} begins with {_HEAD_LINES} or more empty rows; remove them")
        return
    layout = _with_header(head, separators, columns)
    if not layout and not positional:
        raise _missing_column(head, separators, columns, path)
    layout = layout or _without_header(head, separators, columns, path)
    separator = layout.separator
    headings = layout.headings and list(map(unguarded, layout.headings))
    _report_above(head[: layout.start], layout, path, len(headings or columns))
    keys = list(map(column_key, headings or columns))
    if twice := [column for column in columns if keys.count(column) > 1]:
        raise UserError(f"{path}, line {layout.start + 1} has two columns named {twice[0]!r}; rename one")
    names = header_keys(headings or columns)
    unread = _empty_columns(keys, head[layout.end :], separator)
    needed = max(map(keys.index, columns), default=0) + 1
    width, warned = len(names), False
    body = chain(head[layout.end :], lines)
    for number, cells in _checked_records(body, separator, _spaces_are_padding(head, layout), path, layout.end):
        # In a table of one column, "" is an empty value, and no blank line.
        if not "".join(cells).strip() and not (len(cells) == width == 1):
            continue
        if headings and width > 1 and cells[-1] == headings[-1] and _is_header(cells, headings):
            continue  # as in exports that were joined end to end
        place = f"{path}, line {number}"
        more = len(cells) > width and any(map(str.strip, cells[width:]))
        if len(cells) < needed or (headings and more):
            raise UserError(
                f"{place} has {len(cells)} fields, not {width} ({', '.join(names):.200}); "
                f"separate them with {separator!r}, and put a field that holds one in double quotes"
            )
        cells += [""] * (width - len(cells))
        row = dict(zip(names, cells, strict=False))
        stray = unread and [column for column in unread if row.pop(names[column]).strip()]
        if (more or stray) and not warned:
            warned = True
            log.warning(f"{place} has {len(cells)} fields; with no heading for the rest, only {', '.join(row)} count")
        yield place, row


def _is_header(cells: list[str], headings: list[str]) -> bool:
    """The first cell may still have its file's byte order mark."""
    return [cells[0].strip('\ufeff"'), *cells[1:]] == headings


def _read_head(lines: Iterator[str]) -> list[str]:
    """The first lines, from which the layout is found."""
    head, size = [], 0
    for line in islice(lines, _HEAD_LINES):
        head.append(line)
        size += len(line)
        if size > _HEAD_CHARACTERS:
            break
    return head


def _spaces_are_padding(head: list[str], layout: _Layout) -> bool:
    """Whether a person typed spaces after the separators. In a table that a program wrote, they belong to the cells."""
    if not layout.headings:
        return True
    mark = re.escape(layout.separator)
    quoted_cell = re.compile(rf'(?<![^{mark}\r\n])"(?:[^"]++|"")*+"?')
    header = quoted_cell.sub("", "".join(head[layout.start : layout.end]))
    rows = quoted_cell.sub("", "".join(head[layout.end :]))
    return f"{layout.separator} " in header or bool(re.search(f'{mark} ++"', rows))


def _sample(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """The records that are not blank, each with its last line's number. Lenient, since the separator is a guess."""
    with suppress(csv.Error):
        for _, last, _, cells in _records(iter(lines), separator, strict=separator == "\t"):
            if any(map(str.strip, cells)):
                yield last, cells


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _with_header(head: list[str], separators: str, columns: Sequence[str]) -> _Layout | None:
    """The first record that has all of `columns` under some separator. A line's commonest separator is tried first."""
    for start, line in enumerate(head):
        if not line.strip(f" \r\n{separators}"):
            continue
        for separator in sorted(separators, key=line.count, reverse=True):
            for length, cells in islice(_sample(head[start:], separator), 1):
                if set(columns) <= set(map(column_key, cells)):
                    return _Layout(separator, cells, start, start + length)
    return None


def _missing_column(head: list[str], separators: str, columns: Sequence[str], path: Path) -> UserError:
    """The message quotes the likeliest header, which is the first line as wide as most are."""
    separator = max(separators, key=lambda mark: sum(mark in line for line in head))
    records = list(_sample(head, separator))
    widths = [_filled(cells) for _, cells in records]
    number, cells = next((record for record in records if _filled(record[1]) >= mode(widths)), (1, []))
    found = list(map(column_key, cells))
    missing = next(column for column in columns if column not in found)
    return no_column(f"{path}, line {number}", missing, found)


def _without_header(head: list[str], separators: str, columns: Sequence[str], path: Path) -> _Layout:
    """The layout of a table whose first columns are `columns`."""

    def fit(separator: str) -> tuple[float, int]:
        """The share of records with enough fields. Of equals, the one that comes first: the other is in the text."""
        records = [cells for _, cells in _sample(head, separator)]
        fitting = [cells for cells in records if len(cells) >= len(columns)]
        return len(fitting) / max(len(records), 1), -sum(len(cells[0]) for cells in fitting)

    separator = separators[0]
    if len(columns) > 1 and fit(separator)[0] <= 0.5:
        separator = max(separators, key=fit)
    if fit(separator)[0] <= 0.5:
        raise UserError(f"{path} does not have the columns {', '.join(columns)}; separate them with tabs or commas")
    start = 0
    for number, cells in _sample(head, separator):
        if _filled(cells) < len(columns):
            start = number
            continue
        found = [column_key(cell) for cell in cells if cell.strip()]
        if not set(columns).isdisjoint(found) or _USUAL_HEADINGS.issuperset(found):
            raise UserError(
                f"{path}, line {number} looks like a header, but has {', '.join(found):.200}; "
                f"begin the file with a header that has {' and '.join(columns)}"
            )
        return _Layout(separator, None, start, start)
    return _Layout(separator, None, 0, 0)


def _report_above(lines: list[str], layout: _Layout, path: Path, width: int) -> None:
    if above := [cells for _, cells in _sample(lines, layout.separator)]:
        # A row as full as the table's may be data.
        say = log.warning if not layout.headings or max(map(_filled, above)) >= max(width, 2) else log.info
        say(f"{path}: the table starts at line {layout.start + 1}; what is above it ({above[0][0]!r:.60}) is not read")


def _empty_columns(keys: list[str], lines: list[str], separator: str) -> list[int]:
    """Spreadsheets save the empty columns around a table too."""
    used = {column for _, cells in _sample(lines, separator) for column, cell in enumerate(cells) if cell.strip()}
    return [column for column, key in enumerate(keys) if not key and column not in used]


def _checked_records(
    lines: Iterator[str], separator: str, trim: bool, path: Path, skipped: int
) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line's number and its cells, as they were before any guard against formulas."""
    last, warned = 0, separator != "\t"
    try:
        for first, last, text, cells in _records(lines, separator, trim):
            if last > first and not warned and _are_rows(text, len(cells)):
                warned = True
                log.warning(
                    f"{path}, lines {skipped + first} to {skipped + last} are read as one row, since quotes enclose "
                    "them; if they are separate rows, remove the quote that opens the field"
                )
            if not text.isspace():
                yield skipped + first, list(map(unguarded, cells)) if "'" in text else cells
    except csv.Error as error:
        place = f"{path}, line {skipped + last + 1}"
        if isinstance(error, _RecordTooLarge):
            raise too_large(place, "check that its quotes are closed, or split or remove it") from None
        raise UserError(f"{place}: {error}; check its quotes, and that the file is whole") from None


def _records(
    lines: Iterator[str], separator: str, trim: bool = True, strict: bool = True
) -> Iterator[tuple[int, int, str, list[str]]]:
    """Each record's first and last line numbers, text and cells. In TSV, quotes that are not well-formed are text."""
    taken: list[str] = []  # the text of the record so far
    count = size = 0  # its lines and characters

    def feed(again: list[str]) -> Iterator[str]:
        nonlocal count, size
        for line in chain(again, lines):
            taken.append(line)
            count += 1
            size += len(line)
            if count > 1:
                if size > MAX_RECORD:
                    raise _RecordTooLarge
                if count % 1024 == 0:  # as objects, short lines would take thirty times their size
                    taken[-1024:-1] = ["".join(taken[-1024:-1])]
            yield line

    def parse(source: Iterable[str]) -> Iterator[list[str]]:
        return csv.reader(source, delimiter=separator, strict=strict, skipinitialspace=trim)

    def alone(line: str) -> list[str]:
        with suppress(csv.Error):
            return next(parse([line]))
        return line.rstrip("\r\n").split(separator)

    reader, number = parse(feed([])), 1
    while True:
        try:
            cells = next(reader, None)
        except csv.Error as error:
            if separator != "\t" or (isinstance(error, _RecordTooLarge) and "\t" not in taken[-1]):
                raise
            # Only the line that broke the quoting may begin a quoted field. Reading all again would be quadratic.
            again = [taken.pop()] if count > 1 else []
            for line in chain.from_iterable(map(_lines_of, taken)):
                yield number, number, line, alone(line)
                number += 1
            reader = parse(feed(again))
        else:
            if cells is None:
                return
            yield number, number + count - 1, "".join(taken), cells
            number += count
        taken.clear()
        count = size = 0


def _lines_of(text: str) -> Iterator[str]:
    return io.StringIO(text, newline="")


def _are_rows(text: str, width: int) -> bool:
    """Whether each line of a TSV record would make a row of its own."""
    if width < 2 or '""' in text:
        return False
    return all(line.count("\t") == width - 1 and line[0] != "\t" for line in _lines_of(text))
