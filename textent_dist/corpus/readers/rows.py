"""Documents from rows: the native JSON Lines, a JSON array, and CSV, TSV and Parquet.

A part has a plain way to be read, which explains every fault, and a quick one that makes no object for a link. The
quick one returns None where anything is odd or wrong, and the plain one then takes over.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from textent_dist.arrays.ragged import offsets_of, owners
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.document import Document, Link, Section
from textent_dist.corpus.readers.drafts import as_draft, is_draft_row
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.readers.packed import PackedLinks, take_links
from textent_dist.corpus.readers.parts import PART_BYTES, Chunk, Part, chunks
from textent_dist.io.columns import column_key
from textent_dist.io.files import Row, json_rows, read_pieces, read_rows
from textent_dist.io.json_lines import as_json_lines
from textent_dist.runtime.errors import UserError

Packed = tuple[list[Document], PackedLinks, bytes]
"""What `Part.read_packed` gives."""

_LINK_FIELDS = itemgetter("start", "end", "target")
_ABSENT = (None, "")
_NOT_AVAILABLE = frozenset(("nan", "NaN", "<NA>"))
_TRUTH = dict.fromkeys(("true", "yes", "y", "x", "1", "1.0"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "", "0", "0.0", "none"), False)


def json_chunks(path: Path) -> Iterator[Chunk]:
    """JSON Lines or a JSON array, with one value on each line of a chunk."""
    pieces, unit = as_json_lines(read_pieces(path), path)
    return chunks(path, pieces, b"\n", unit)


def chunk_rows(chunk: Chunk, columns: list[str]) -> Iterator[tuple[str, Row]]:
    return json_rows(chunk.data.split(b"\n"), str(chunk.path), columns, chunk.first_line, chunk.unit)


def jsonl_parts(path: Path, options: ReadOptions) -> Iterator[Part]:
    for chunk in json_chunks(path):
        yield Part(partial(read_jsonl, chunk, options), chunk.size, partial(_pack_jsonl, chunk, options))


def _pack_jsonl(chunk: Chunk, options: ReadOptions) -> Packed | None:
    if "links" in _columns(options):
        return None
    return _read_packed(chunk, options) or _pack_rows(_json_rows(chunk, options), options)


def _read_packed(chunk: Chunk, options: ReadOptions = ReadOptions()) -> Packed | None:  # noqa: B008
    """The quickest way: the compiled scanner takes the links out, and orjson parses the rest."""
    lines = chunk.data if chunk.data.endswith(b"\n") else chunk.data + b"\n"
    if not (taken := take_links(lines)):
        return None
    rest, links, list_spans = taken
    try:
        documents = list(read_jsonl(chunk._replace(data=rest), options))
    except UserError:
        return None
    if any(document.links for document in documents) or len(documents) != len(links.offsets) - 1:
        return None
    # Otherwise the lines are in the native format already.
    if _columns(options) != _columns(ReadOptions()) or chunk.unit != "line":
        lists = [orjson.Fragment(lines[start:end] or b"[]") for start, end in list_spans.tolist()]
        lines = _native(documents, lists)
    return _if_ordinary(documents, links, lines)


def _pack_rows(rows: Iterable[tuple[str, Row]], options: ReadOptions) -> Packed | None:
    """The quick way for tables, and for links with further keys: they are parsed, and then checked all at once."""
    lists: list[list] = []

    def without_links() -> Iterator[tuple[str, Row]]:
        for place, row in rows:
            records = row.get("links") or []
            lists.append(orjson.loads(records) if type(records) is str else records)
            yield place, row | {"links": None}

    try:
        documents = list(_documents(without_links(), options))
        records = list(chain.from_iterable(lists))
        starts, ends, targets = (list(map(itemgetter(key), records)) for key in Link._fields)
        if set(map(type, lists)) != {list} or {*map(type, starts + ends)} - {int} or "" in targets:
            return None
        spans = np.array([starts, ends], np.int64).T
        links = PackedLinks(offsets_of(map(len, lists)), spans, Strings.from_strings(targets))
        lines = _native(documents, lists)
    except (UserError, KeyError, TypeError, ValueError, OverflowError):
        return None
    return _if_ordinary(documents, links, lines)


def _native(documents: list[Document], lists: list) -> bytes:
    """The documents as JSON Lines, each with its list of links."""
    records = (document.to_json() | {"links": links} for document, links in zip(documents, lists, strict=True))
    return b"".join([orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records])


def _if_ordinary(documents: list[Document], links: PackedLinks, lines: bytes) -> Packed | None:
    """None if a page is left out, or a link is outside its text. The offsets that are returned pass over redirects."""
    if any(document.left_out for document in documents):
        return None
    lengths = np.array([len(document.text) if document.redirect is None else -1 for document in documents])
    starts, ends = links.spans.T
    if ((starts < 0) | (starts > ends) | (ends > lengths[owners(links.offsets)])).any():
        return None
    article_offsets = links.offsets[np.append(lengths >= 0, True)]  # [articles + 1]
    return documents, links._replace(offsets=article_offsets), lines


def read_jsonl(chunk: Chunk, options: ReadOptions) -> Iterator[Document]:
    return _documents(_json_rows(chunk, options), options)


def _json_rows(chunk: Chunk, options: ReadOptions) -> Iterator[tuple[str, Row]]:
    return chunk_rows(chunk, _columns(options)[:1])


def table_parts(path: Path, options: ReadOptions, format: str) -> Iterator[Part]:
    def part(size: int) -> Part:
        return Part(partial(_documents, rows, options), size, partial(_pack_rows, rows, options))

    rows: list[tuple[str, Row]] = []
    held, unreported = 0, path.stat().st_size
    for place, row in read_rows(path, _columns(options)[:2], format=format):
        if format != "parquet" and not _NOT_AVAILABLE.isdisjoint(row.values()):
            row = _without_nan_cells(row, options)
        rows.append((place, row))
        held += 100 + sum(len(value) for value in row.values() if isinstance(value, str | list))
        if held >= PART_BYTES:
            yield part(min(held, unreported))
            rows, held, unreported = [], 0, max(unreported - held, 0)
    yield part(unreported)


def _without_nan_cells(row: Row, options: ReadOptions) -> Row:
    """Empty the cells of CSV or TSV in which pandas spelled out a missing value. "NaN" is also a name, and may stay."""
    title_column, text_column, id_column = _columns(options)
    names = {title_column, "aliases"}
    if not row[text_column] or row[text_column] in _NOT_AVAILABLE:
        names.add("redirect")
    if row[title_column].lower() == "nan":
        names.add(id_column)
    missing = [key for key, cell in row.items() if cell == "<NA>" or (cell in _NOT_AVAILABLE and key not in names)]
    return row | dict.fromkeys(missing, "")


def _columns(options: ReadOptions) -> list[str]:
    return [column_key(column) for column in (options.title_column, options.text_column, options.id_column)]


def _documents(rows: Iterable[tuple[str, Row]], options: ReadOptions) -> Iterator[Document]:
    title_column, text_column, id_column = _columns(options)
    for place, row in rows:
        title, text = cell_text(row[title_column], title_column, place).strip(), row.get(text_column)
        if not title:
            raise UserError(f"{place}: the {title_column} is empty; give every document one")
        if type(text) is not str:
            if text_column not in row and "redirect" not in row:
                raise UserError(f"{place} has no {text_column!r}, only {', '.join(row)}; name it with --text-column")
            text = cell_text(text, text_column, place)
        links = row.get("links")
        document = Document(title, text, _links(links, len(text), place) if links else [], place=place)
        if len(row) > 1 + (text_column in row) + ("links" in row):
            _add_details(document, row, id_column)
            if not options.drafts and is_draft_row(row):
                document = as_draft(document)
        if id_column != "id" and id_column not in row:
            raise UserError(f"{place} has no {id_column!r}, only {', '.join(row)}; check --id-column")
        yield document


def _add_details(document: Document, row: Row, id_column: str) -> None:
    """Add the fields other than the title, the text and the links."""
    place = document.place
    for field, column in (("id", id_column), ("url", "url"), ("redirect", "redirect")):
        if (value := row.get(column)) not in _ABSENT and type(value) is not bool:
            setattr(document, field, cell_text(value, column, place).strip() or None)
    if aliases := row.get("aliases"):
        is_barred = type(aliases) is str and not aliases.lstrip().startswith("[")
        listed = aliases.split("|") if is_barred else _list(aliases, "aliases", place)
        document.aliases = [name for alias in listed if (name := cell_text(alias, "aliases", place).strip())]
    if (lead_end := row.get("lead_end")) not in _ABSENT:
        document.lead_end = _offset(lead_end)
        if not 0 <= document.lead_end <= len(document.text):
            raise UserError(f"{place}: lead_end is {lead_end!r}; it must be from 0 to {len(document.text)}")
    if type(sections := row.get("sections")) is list:
        document.sections = _sections(sections, len(document.text))
    document.disambiguation = "disambiguation" in row and _flag(row, "disambiguation", place)
    document.case_sensitive = "case_sensitive" in row and _flag(row, "case_sensitive", place)
    # Some exports say only whether a page is a redirect. In a cell that is text, and would read as a title.
    if document.redirect and document.redirect.lower() in ("true", "false") and document.text:
        document.redirect = None


def _sections(records: list, length: int) -> list[Section]:
    """Other exports have a field of this name too. One of another shape is ignored, as any unknown field is."""
    try:
        sections = [Section(record["start"], record["heading"], record.get("anchor") or "") for record in records]
    except (KeyError, TypeError):
        return []
    valid = all(tuple(map(type, section)) == (int, str, str) and 0 <= section.start <= length for section in sections)
    return sorted(sections, key=itemgetter(0)) if valid else []


def _flag(row: Row, column: str, place: str) -> bool:
    if (truth := _TRUTH.get(str(row[column]).strip().lower())) is None:
        raise UserError(f"{place}: {column} is {row[column]!r:.40}; write true or false")
    return truth


def cell_text(value: Any, column: str, place: str) -> str:
    """A missing value is empty."""
    if type(value) in (str, int, float):  # the title 1984 is often saved as a number
        return str(value)
    if value is not None:
        raise UserError(f"{place}: {column} is {repr(value)[:60]}; it must be text")
    return ""


def _list(value: Any, column: str, place: str) -> list:
    """A cell of a table holds a list as JSON."""
    try:
        listed = orjson.loads(value) if type(value) is str else value
    except ValueError:
        listed = None
    if type(listed) is not list:
        raise UserError(f"{place}: {column} is {repr(value)[:60]}; it must be a JSON list")
    return listed


def _offset(value: Any) -> int:
    """-1 if it is no whole number."""
    try:
        return int(float(value)) if float(value).is_integer() else -1
    except (TypeError, ValueError):
        return -1


def _links(value: Any, length: int, place: str) -> list[Link]:
    records = value if type(value) is list else _list(value, "links", place)
    with suppress(KeyError, TypeError):
        links = list(map(Link._make, map(_LINK_FIELDS, records)))
        for start, end, target in links:
            if not (type(start) is type(end) is int and 0 <= start <= end <= length and type(target) is str and target):
                break
        else:
            return links
    return [_checked_link(record, length, f"{place}, link {number}") for number, record in enumerate(records, 1)]


def _checked_link(record: Any, length: int, place: str) -> Link:
    fields = {key.lower(): value for key, value in record.items()} if type(record) is dict else {}
    if any(fields.get(key) in _ABSENT for key in Link._fields):
        raise UserError(f'{place} is {repr(record)[:80]}; write a link as {{"start": 0, "end": 5, "target": "Title"}}')
    link = Link(_offset(fields["start"]), _offset(fields["end"]), cell_text(fields["target"], "target", place))
    if not 0 <= link.start <= link.end <= length:
        raise UserError(
            f"{place}: the span {fields['start']!r} to {fields['end']!r} is not within the text's {length} characters; "
            "count offsets in code points, with the end exclusive"
        )
    return link
