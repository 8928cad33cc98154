"""WikiExtractor's output: <doc> elements or JSON lines, with links as <a> tags that may be escaped."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers.parts import Chunk, Part, chunks
from textent_dist.corpus.readers.rows import chunk_rows, json_chunks
from textent_dist.corpus.readers.site import Site
from textent_dist.corpus.titles import unescaped
from textent_dist.io.files import JSON_START, read_head, read_pieces
from textent_dist.runtime.errors import UserError

_END = "\n</doc>"
_HEADER = re.compile(r'\s*<doc id="([^"]*)"(?>[^\n]*? url="([^"]*)" title=")([^\n]*)">[ \t\r]*(?:\n|$)')
_ANCHOR = re.compile(r'(?:<|&lt;)a href="([^"\n]{0,2000})"(?:>|&gt;)([^\n]{0,1000}?)(?:<|&lt;)/a(?:>|&gt;)')
# A heading is a short line that ends in a full stop.
_HEADING = re.compile(r"\n(?:\S+ ){0,4}\S+\.\n")


def wikiextractor_parts(path: Path) -> Iterator[Part]:
    if JSON_START.match(read_head(path)):
        return (Part(partial(_read_json, chunk), chunk.size) for chunk in json_chunks(path))
    element_chunks = chunks(path, read_pieces(path), _END.encode())
    return (Part(partial(_read_elements, chunk), chunk.size) for chunk in element_chunks)


def _read_json(chunk: Chunk) -> Iterator[Document]:
    site = Site.unknown()
    for place, row in chunk_rows(chunk, ["title", "text"]):
        page_id, url = (str(row[key]) if row.get(key) else None for key in ("id", "url"))
        title, text = ("" if row[key] is None else str(row[key]) for key in ("title", "text"))
        yield _filled(Document(title, "", id=page_id, url=url, place=place), text, site)


def _read_elements(chunk: Chunk) -> Iterator[Document]:
    *elements, rest = chunk.text().split(_END)
    line, site = chunk.first_line, Site.unknown()
    for element in elements:
        place = f"{chunk.path}, line {line + element[:1].isspace()}"
        header = _HEADER.match(element)
        if not header or '\n<doc id="' in element[header.end() :]:
            raise UserError(f"{place}: a <doc> element is corrupt here; run WikiExtractor again")
        text = element[header.end() :].replace("\r\n", "\n").partition("\n")[2]  # the first line is the title
        yield _filled(Document(header[3], "", id=header[1], url=header[2], place=place), text, site)
        line += element.count("\n") + 1
    if rest.strip():
        raise UserError(f"{chunk.path} is cut short after line {line}: a <doc> is not closed; copy or extract it again")


def _filled(document: Document, marked: str, site: Site) -> Document:
    """Give `document` the text and the links of `marked`, a text with <a> tags."""
    # Threes of plain text, a link's target and its anchor, and then the last text.
    pieces, size = _ANCHOR.split(marked.strip()), 0
    for number in range(0, len(pieces), 3):
        pieces[number] = unescaped(pieces[number])
        size += len(pieces[number])
        if number + 1 < len(pieces):
            target, anchor = site.entity(unquote(pieces[number + 1])), unescaped(pieces[number + 2])
            if target and anchor:
                document.links.append(Link(size, size + len(anchor), target))
            pieces[number + 1 : number + 3] = "", anchor
            size += len(anchor)
    document.title, document.text = unescaped(document.title).strip(), "".join(pieces)
    if not document.title:
        raise UserError(f"{document.place}: the title is empty; give every document one")
    heading = _HEADING.search(document.text)
    document.lead_end = heading.start() if heading else size
    document.left_out = None if size else "no text, as WikiExtractor writes a redirect"
    return document
