"""The pages' text, links and sections as columns. All the rest of a text index is derived from these."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from textent_dist.arrays.ragged import offsets_of, ranges
from textent_dist.arrays.spool import spool
from textent_dist.arrays.strings import Strings, columns_from_tensors, columns_to_tensors
from textent_dist.corpus.document import Document, Section
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.readers import Part, read_partition
from textent_dist.corpus.readers.packed import PackedLinks

_BYTES_TO_COPY = 1 << 24
# After a blank line: a heading as Markdown or wikitext marks it, or a short line alone before a paragraph.
_HEADING = re.compile(
    r"\n\n(?:#{1,6} +([^\n]{1,200})\n|={2,6} *([^\n=]{1,200})=+\n|([^\W\d_][^\n.:;,!?。、]{1,59})(?=\n\n[^\n]{80}))"
)


@dataclass(frozen=True)
class Pages:
    """Positions are in code points, within a page's own text."""

    texts: Strings
    link_offsets: np.ndarray
    link_spans: np.ndarray
    """int32 [links, 2]"""
    link_names: Strings
    """As the page wrote them, so that a link finds a page that comes later."""
    section_offsets: np.ndarray
    section_starts: np.ndarray
    headings: Strings
    anchors: Strings

    @classmethod
    def of(cls, documents: list[Document], links: PackedLinks | None = None) -> Self:
        links = links or PackedLinks.of(documents)
        by_page = [document.sections or _guess_sections(document.text) for document in documents]
        sections = [section for own in by_page for section in own]
        return cls(
            Strings.from_strings(document.text for document in documents),
            links.offsets,
            links.spans.astype(np.int32),
            links.targets,
            offsets_of(map(len, by_page)),
            np.array([section[0] for section in sections], np.int32),
            Strings.from_strings(section[1] for section in sections),
            Strings.from_strings(section[2] for section in sections),
        )

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray]) -> Self:
        return cls(**columns_from_tensors(tensors, cls.__dataclass_fields__, Strings))

    @classmethod
    def join(cls, chunks: Iterable["Pages"], scratch: Path) -> Self:
        """The result is on disk, in nameless files in `scratch`."""
        return cls.from_tensors(spool((chunk.tensors() for chunk in chunks), scratch))

    def tensors(self) -> dict[str, np.ndarray]:
        return columns_to_tensors(vars(self))

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: np.ndarray) -> "Pages":
        links, link_offsets = _items_of(self.link_offsets, rows)
        sections, section_offsets = _items_of(self.section_offsets, rows)
        return Pages(
            self.texts.take(rows),
            link_offsets,
            self.link_spans[links],
            self.link_names.take(links),
            section_offsets,
            self.section_starts[sections],
            self.headings.take(sections),
            self.anchors.take(sections),
        )

    def chunks(self, rows: np.ndarray) -> Iterator["Pages"]:
        """Copies of these rows, some megabytes at a time."""
        sizes = offsets_of(np.diff(self.texts.offsets)[rows])
        return (self.take(rows[start:stop]) for start, stop in by_size(sizes, _BYTES_TO_COPY))


def by_size(offsets: np.ndarray, size: int) -> Iterator[tuple[int, int]]:
    """Consecutive ranges of items, each of about `size` or of one larger item. There is at least one."""
    cuts = np.flatnonzero(np.diff(offsets[:-1] // size)) + 1
    return pairwise([0, *cuts.tolist(), len(offsets) - 1])


def read_pages(parts: Iterable[Part], entities: Entities, scratch: Path) -> tuple[Pages, np.ndarray]:
    """A corpus's articles, and for each entity the number of its own among them, or -1."""
    rows = []

    def chunks() -> Iterator[Pages]:
        for part in parts:
            packed = part.read_packed and part.read_packed()
            documents = packed[0] if packed else read_partition(part)
            articles = [document for document in documents if document.redirect is None]
            rows.append(_rows_of(articles, entities))
            yield Pages.of(articles, packed[1] if packed else None)

    pages = Pages.join(chunks(), scratch)
    numbers = np.full(len(entities) + 1, -1)  # the last is for articles that are no entity
    numbers[np.concatenate(rows)[::-1]] = np.arange(len(pages))[::-1]
    return pages, numbers[:-1]


def arrange(sources: Sequence[tuple[Pages, np.ndarray]], scratch: Path) -> Pages:
    """A page for each entity, from the first source that has one, or else blank.

    A source is some pages, and each entity's number among them, or -1.
    """
    pages, numbers = sources[0]
    if np.array_equal(numbers, np.arange(len(pages))):
        return pages
    blank = Pages.of([Document("", "")]), np.zeros(len(numbers), np.int64)
    places, chosen = np.full(len(numbers), -1), []
    for pages, numbers in (*sources, blank):
        rows = np.flatnonzero((places < 0) & (numbers >= 0))
        places[rows] = np.count_nonzero(places >= 0) + np.arange(len(rows))
        chosen.append(pages.chunks(numbers[rows]))
    by_source = Pages.join((chunk for chunks in chosen for chunk in chunks), scratch)
    if np.array_equal(places, np.arange(len(places))):
        return by_source
    return Pages.join(by_source.chunks(places), scratch)


def _rows_of(articles: list[Document], entities: Entities) -> np.ndarray:
    """Each article's entity, or -1. The later of two pages with one title is named "Title (id)"."""
    rows = entities.titles.find_all(Strings.from_strings(article.title for article in articles))
    if len(entities.ids.blob):
        for number, article in enumerate(articles):
            if article.id and (rows[number] < 0 or entities.ids[rows.item(number)] != article.id):
                renamed = f"{article.title} ({article.id})"
                for row in (entities.titles.find(renamed), entities.ids.find(article.id)):
                    if row >= 0 and entities.titles[row].rstrip("*") == renamed:
                        rows[number] = row
    return rows


def _items_of(offsets: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of these rows' items, and the offsets that they then have."""
    counts = offsets[rows + 1] - offsets[rows]
    return ranges(offsets[rows], counts), offsets_of(counts)


def _guess_sections(text: str) -> list[Section]:
    """For plain text, whose reader knew of none. They have no anchors."""
    if "\n\n" not in text:
        return []
    return [Section(found.start() + 2, found[found.lastindex or 0].strip()) for found in _HEADING.finditer(text)]
