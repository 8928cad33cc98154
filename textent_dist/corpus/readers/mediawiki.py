"""MediaWiki XML exports. Each page is parsed alone, so a part may begin anywhere and no DTD can reach a page."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from xml.etree import ElementTree

from textent_dist.corpus.document import Document, Link, Section
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.readers.parts import PART_BYTES, Chunk, Part, chunks
from textent_dist.corpus.readers.preprocessor import MAX_DEPTH, TOO_DEEP
from textent_dist.corpus.readers.site import Site
from textent_dist.corpus.readers.wikitext import render
from textent_dist.io.bzip2 import Bzip2, is_bzip2
from textent_dist.io.files import read_head, read_pieces
from textent_dist.io.limits import MAX_RECORD, too_large
from textent_dist.runtime.errors import UserError

UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PAGE_END = b"</page>"
_REDIRECT = re.compile(r"\s*+#(\w++)\s*+:?\s*+\[\[([^\]|\n]+)")
_HEADING = re.compile(r"\n=={1,5}+([^\n=][^\n]{0,200}?)==++[ \t]*+(?=\n)")
_MARKUP = re.compile(r"[\['&<{=]|\s\s")
_MOST_LOST_HEADINGS = 20
_DISAMBIGUATION = re.compile(
    r"\{\{\s*(?:(?:[\w-]+ ){0,3}disambiguation(?: cleanup)?|disamb\w*|dab|hndis|geodis|numberdis|begriffsklärung"
    r"|homonymie|desambiguaci[oó]n|desambiguação|dp|ujednoznacznienie|förgrening|неоднозначность|многозначность"
    r"|aimai|曖昧さ回避|消歧[义義]|동음이의)\s*[|}]",
    re.I,
)
_EDGE = 3000
_TOO_LARGE = "remove it, or use a dump without the pages' histories"


def mediawiki_parts(path: Path, options: ReadOptions) -> Iterator[Part]:
    head = read_head(path)
    encoding = "utf-16" if head.startswith(UTF16) else "utf-8"
    site = Site.from_header(head.decode(encoding, "replace").partition("<page>")[0], path, options)
    if encoding == "utf-8" and is_bzip2(path):
        # Decompression is most of the work, so each worker does its own.
        file = Bzip2(path)
        step = min(max(file.size // 16, PART_BYTES // 2), 2 * PART_BYTES)
        for start in range(0, file.size, step):
            yield Part(partial(_read_range, file, start, start + step, site), min(step, file.size - start))
        return
    pieces: Iterator[tuple[bytes, int]] = read_pieces(path)
    if encoding != "utf-8":
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        pieces = ((decoder.decode(piece).encode(), position) for piece, position in pieces)
    for chunk in chunks(path, pieces, _PAGE_END):
        yield Part(partial(_read_pages, chunk, site), chunk.size)


def _read_range(file: Bzip2, first_byte: int, end_byte: int, site: Site) -> Iterator[Document]:
    """The pages that follow each </page> that begins in the blocks of this range."""
    data, start, own, searched = bytearray(), 0 if first_byte == 0 else -1, 0, 0
    place = f"{file.path}, after byte {first_byte:,}"
    for segment in chain(file.segments(first_byte), [None]):
        if segment:
            data += file.decode(*segment)
            own = len(data) if segment[0] < 8 * end_byte else own
        if start < 0 and (found := data.find(_PAGE_END, max(searched - len(_PAGE_END), 0))) >= 0:
            if found >= own:
                return
            start = found + len(_PAGE_END)
        if start < 0 and len(data) > own + len(_PAGE_END):
            return
        if (end := data.find(_PAGE_END, max(own, searched - len(_PAGE_END)))) >= 0:
            del data[end + len(_PAGE_END) :]
            break
        if len(data) > MAX_RECORD and len(data) - data.rfind(_PAGE_END) > MAX_RECORD:
            raise too_large(place, _TOO_LARGE)
        searched = len(data)
    if start >= 0:
        yield from _read_pages(Chunk(file.path, bytes(memoryview(data)[start:]), 0, 0, not segment), site, place)


def _read_pages(chunk: Chunk, site: Site, place: str | None = None) -> Iterator[Document]:
    """Without a `place` for them all, each page's is its line."""
    *pages, rest = chunk.data.split(_PAGE_END)
    line = chunk.first_line
    if chunk.last and (b"</mediawiki>" not in rest or b"<page>" in rest):
        where = "" if place else f" at line {line + chunk.data.count(10)}"
        raise UserError(f"{chunk.path} is cut short{where}: it does not end in </mediawiki>; download or copy it again")
    for page in pages:
        if len(page) > MAX_RECORD:
            raise too_large(place or f"{chunk.path}, line {line}", _TOO_LARGE)
        start = max(page.find(b"<page>"), 0)
        yield _read_page(
            page[start:] + _PAGE_END, site, place or f"{chunk.path}, line {line + page.count(10, 0, start)}"
        )
        line += 0 if place else page.count(10)


def _read_page(xml: bytes, site: Site, place: str) -> Document:
    document = Document("", "", place=place, case_sensitive=site.case_sensitive)
    try:
        if not xml.startswith(b"<page>"):
            raise ElementTree.ParseError("no <page> before </page>")
        page = ElementTree.fromstring(xml)
        document.title = (page.findtext("title") or "").strip()
        namespace = int(page.findtext("ns") or site.namespace(document.title))
        if not document.title:
            raise ElementTree.ParseError("no title")
    except (ElementTree.ParseError, ValueError) as error:
        title = re.search(rb"<title>([^<]{1,300})", xml)
        document.title = title[1].decode(errors="replace") if title else "(no title)"
        document.left_out, document.problem = "broken XML", f"corrupt XML ({error} of the page)"
        return document
    revisions = reversed(page.findall("revision"))
    newest = max(revisions, key=lambda revision: revision.findtext("timestamp", ""), default=page)
    wikitext = newest.findtext("text", "")
    if namespace not in site.included:
        document.left_out = "in a namespace that is not included"
    elif newest.findtext("model", "wikitext") != "wikitext":
        document.left_out = "not wikitext"
    elif redirect := _redirect(page, wikitext, site):
        document.redirect = site.entity(redirect)
        document.left_out = None if document.redirect else "a redirect to something that is no article"
    else:
        document.id, document.url = page.findtext("id"), site.url(document.title)
        _fill(document, wikitext, site)
    return document


def _redirect(page: ElementTree.Element, wikitext: str, site: Site) -> str | None:
    mark, written = page.find("redirect"), _REDIRECT.match(wikitext)
    if mark is not None:
        return mark.get("title") or (written[2] if written else None)
    if written and (
        written[1].lower() == "redirect" or (not site.marks_redirects and written[1] == written[1].upper())
    ):
        return written[2]
    return None


def _fill(document: Document, wikitext: str, site: Site) -> None:
    text, spans, targets, lead_end, faults = render(wikitext, site.hidden)
    if faults & TOO_DEEP:
        document.left_out, document.problem = "nested too deeply", f"markup is nested more than {MAX_DEPTH} deep"
        return
    document.text, document.lead_end = text, lead_end
    document.sections = list(_sections(wikitext, text, lead_end, site))
    document.problem = "unbalanced markup" if faults else None
    titles = map(site.entity, targets)
    document.links = [
        Link(start, end, title) for (start, end), title in zip(spans, titles, strict=True) if title and start < end
    ]
    edges = wikitext if len(wikitext) <= 2 * _EDGE else wikitext[:_EDGE] + wikitext[-_EDGE:]
    document.disambiguation = "__DISAMBIG__" in edges or bool(_DISAMBIGUATION.search(edges))


def _sections(wikitext: str, text: str, lead_end: int, site: Site) -> Iterator[Section]:
    """Each heading is a line of the text, unless it stood in a table or a comment."""
    at, lost = lead_end, 0
    for written in _HEADING.findall(wikitext):
        heading = (render(written, site.hidden).text if _MARKUP.search(written) else written).strip()
        if heading and (found := text.find(f"\n{heading}\n", at)) >= 0:
            at = found + 1
            yield Section(at, heading, heading.replace(" ", "_"))
        elif (lost := lost + 1) == _MOST_LOST_HEADINGS:  # each costs a pass over the text
            return
