"""DBpedia's NIF. A page's text, links and redirects lie in separate files in any order, so they are joined on disk."""

import re
import zlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import orjson

from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers.parts import Chunk, Part, chunks, map_inputs
from textent_dist.corpus.readers.site import Site
from textent_dist.corpus.readers.spill import open_spill
from textent_dist.corpus.readers.turtle import read_prefixes, read_triples, value_of
from textent_dist.io.files import read_head, read_pieces
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import Progress

_PREDICATE = re.compile(
    r".*[#/:](isString|sourceUrl|firstSection|beginIndex|endIndex|anchorOf|taIdentRef|wikiPageRedirects"
    r"|wikiPageDisambiguates)>?"
)
_SUBJECT = re.compile(r"(.*?)((?:\?dbpv=|\?nif=|/abstract#|#).*)?", re.S)
_STRUCTURE = re.compile(r"nif=(?:section|paragraph|title)")
_OFFSETS = re.compile(r"(\d{1,12})[,_](\d{1,12})$")
_ASTRAL = re.compile("[\U00010000-\U0010ffff]")
_INPUT_BYTES_PER_BUCKET = 2 << 20
_MALFORMED = "malformed"

Facts = dict[str, list]
"""Of one subject: by predicate, the object and where it stands."""


def nif_parts(paths: list[Path], workers: Workers) -> Iterator[Part]:
    total = sum(path.stat().st_size for path in paths)
    buckets = total // _INPUT_BYTES_PER_BUCKET + 1
    with open_spill() as spill:
        with Progress("sorting NIF", total, "bytes") as progress:
            for sorted_out, size in map_inputs(_sort, _chunks(paths), total, workers, shared=buckets):
                for bucket, records in sorted_out.items():
                    spill.add(bucket, records)
                progress.advance(size)
        for bucket in range(buckets):
            yield Part(partial(_read_bucket, spill.take(bucket)), (total + bucket) // buckets)


def _chunks(paths: list[Path]) -> Iterator[tuple[Chunk, dict[str, str]]]:
    for path in paths:
        head = read_head(path)
        prefixes = read_prefixes(head)
        for chunk in chunks(path, read_pieces(path), b" .\r\n" if b" .\r\n" in head else b" .\n"):
            prefixes = prefixes and prefixes | read_prefixes(chunk.data)  # Turtle may declare more anywhere
            yield chunk, prefixes


def _sort(buckets: int, task: tuple[Chunk, dict[str, str]]) -> tuple[dict[int, bytes], int]:
    """What the chunk says of each page, as one line in the page's bucket."""
    chunk, prefixes = task
    subjects: dict[str, Facts] = defaultdict(dict)
    predicates: dict[str, str | None] = {}
    for line, terms in read_triples(chunk):
        if len(terms) not in (3, 4):
            subjects[terms[0]][_MALFORMED] = ["", line]
            continue
        if terms[1] not in predicates:
            predicates[terms[1]] = (known := _PREDICATE.fullmatch(terms[1])) and known[1]
        # Several sections of a page claim to be its first.
        predicate = predicates[terms[1]]
        if predicate and (predicate != "firstSection" or "char=0," in terms[2]):
            subjects[terms[0]][predicate] = [value_of(terms[2], prefixes), line]
    pages: dict[str, dict[str, Facts]] = defaultdict(dict)
    for subject, facts in subjects.items():
        page, fragment = _SUBJECT.fullmatch(value_of(subject, prefixes)).groups("")  # type: ignore[union-attr]
        if not _STRUCTURE.search(fragment):
            pages[page][fragment] = facts
    lines = defaultdict(list)
    for page, fragments in pages.items():
        bucket = zlib.crc32(_title(page).encode()) % buckets
        lines[bucket].append(orjson.dumps([page, str(chunk.path), fragments]) + b"\n")
    return {bucket: b"".join(records) for bucket, records in lines.items()}, chunk.size


def _title(iri: str) -> str:
    name = iri.partition("/resource/")[2] or iri.partition("/wiki/")[2] or iri.rpartition("/")[2] or iri
    return unquote(name).replace("_", " ")


def _read_bucket(records: bytes) -> Iterator[Document]:
    pages: dict[str, dict[str, Facts]] = defaultdict(lambda: defaultdict(dict))
    for page, path, fragments in map(orjson.loads, records.splitlines()):
        for fragment, facts in fragments.items():
            pages[page][fragment] |= {name: [value, f"{path}, line {line}"] for name, (value, line) in facts.items()}
    site = Site.unknown()
    for page in sorted(pages):
        yield _document(page, pages[page], site)


def _document(page: str, fragments: dict[str, Facts], site: Site) -> Document:
    document, own = Document(_title(page), ""), fragments.get("", {})
    for facts in fragments.values():
        if _MALFORMED in facts:
            document.place, document.problem = facts[_MALFORMED][1], "a malformed statement"
    texts = [(len(facts["isString"][0]), fragment) for fragment, facts in fragments.items() if "isString" in facts]
    if not texts:
        if "wikiPageRedirects" in own:
            document.redirect = _title(own["wikiPageRedirects"][0])
        else:
            places = (place for facts in fragments.values() for _, place in facts.values())
            document.place = document.place or next(places)
            document.left_out = "no text in any NIF file"
        return document
    fragment = max(texts)[1]  # the whole article, where its abstract is given too
    context = fragments[fragment]
    document.text = _text_as_counted(context, fragments)
    document.place = document.place or context["isString"][1]
    document.id, document.disambiguation = page, "wikiPageDisambiguates" in own
    document.url = context["sourceUrl"][0].partition("?oldid=")[0] if "sourceUrl" in context else None
    if "dbpv=2016-04" in fragment or "abstract" in fragment:
        document.lead_end = len(document.text)
    elif "firstSection" in context and (section := _OFFSETS.search(context["firstSection"][0])):
        document.lead_end = min(int(section[2]), len(document.text))
    _add_links(document, fragments, site)
    return document


def _text_as_counted(context: Facts, fragments: dict[str, Facts]) -> str:
    """The page's text. Saving a file with Windows line ends also changes a literal's, but not the links' offsets."""
    saved = context["isString"][0]
    if "\r\n" not in saved:
        return saved

    def fit(text: str) -> tuple[int, bool]:
        wide = _wide_characters(text)
        spans = [_span(text, fragment, facts, wide) for fragment, facts in fragments.items() if "anchorOf" in facts]
        return sum(map(bool, spans)), context.get("endIndex", [""])[0] == str(len(text) + len(wide))

    return max(saved.replace("\r\n", "\n"), saved, key=fit)


def _wide_characters(text: str) -> list[int]:
    """Where each character beyond U+FFFF stands in Java's count, which takes it for two."""
    return [found.start() + number for number, found in enumerate(_ASTRAL.finditer(text))]


def _add_links(document: Document, fragments: dict[str, Facts], site: Site) -> None:
    wide = _wide_characters(document.text)
    for fragment, facts in fragments.items():
        if "taIdentRef" not in facts:
            continue
        iri, place = facts["taIdentRef"]
        target = site.entity(_title(iri)) if "/resource/" in iri or "wikipedia.org/wiki/" in iri else None
        if target and (span := _span(document.text, fragment, facts, wide)):
            document.links.append(Link(*span, target))
        elif target:
            document.place = place
            document.problem = f"the span of the link to {target} is not at its anchor in the text"
    document.links.sort()


def _span(text: str, fragment: str, facts: Facts, wide: list[int]) -> tuple[int, int] | None:
    """Where a link is in the text, whether its offsets count as Java does or code points. None if at neither."""
    named = _OFFSETS.search(fragment)
    written = [facts[name][0] for name in ("beginIndex", "endIndex") if name in facts]
    try:
        start, end = map(int, written if len(written) == 2 or not named else named.groups())
    except ValueError:
        return None
    anchor = facts["anchorOf"][0] if "anchorOf" in facts else None
    in_code_points = start - bisect_left(wide, start), end - bisect_left(wide, end)
    for first, last in (in_code_points, (start, end)):
        if not 0 <= first < last <= len(text):
            continue
        if anchor is None or text[first:last] in (anchor, anchor.replace("\r\n", "\n")):
            return first, last
    return None
