"""From a corpus's documents to a page for each entity."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from textent_dist.arrays.ragged import offsets_of
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.document import Document, Section
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.readers import Part, read_partition
from textent_dist.corpus.readers.packed import PackedLinks
from textent_dist.search.pages import Pages

# After a blank line: a heading as Markdown or wikitext marks it, or a short line alone before a paragraph.
_HEADING = re.compile(
    r"\n\n(?:#{1,6} +([^\n]{1,200})\n|={2,6} *([^\n=]{1,200})=+\n|([^\W\d_][^\n.:;,!?。、]{1,59})(?=\n\n[^\n]{80}))"
)


def pages_of(documents: list[Document], links: PackedLinks | None = None) -> Pages:
    links = links or PackedLinks.of(documents)
    by_page = [document.sections or _guess_sections(document.text) for document in documents]
    sections = [section for own in by_page for section in own]
    return Pages(
        Strings.from_strings(document.text for document in documents),
        links.offsets,
        links.spans.astype(np.int32),
        links.targets,
        offsets_of(map(len, by_page)),
        np.array([section[0] for section in sections], np.int32),
        Strings.from_strings(section[1] for section in sections),
        Strings.from_strings(section[2] for section in sections),
    )


def read_pages(parts: Iterable[Part], entities: Entities, scratch: Path) -> tuple[Pages, np.ndarray]:
    """A corpus's articles, and for each entity the number of its own among them, or -1."""
    rows = []

    def chunks() -> Iterator[Pages]:
        for part in parts:
            packed = part.read_packed and part.read_packed()
            documents = packed[0] if packed else read_partition(part)
            articles = [document for document in documents if document.redirect is None]
            rows.append(_rows_of(articles, entities))
            yield pages_of(articles, packed[1] if packed else None)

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
    blank = pages_of([Document("", "")]), np.zeros(len(numbers), np.int64)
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


def _guess_sections(text: str) -> list[Section]:
    """For plain text, whose reader knew of none. They have no anchors."""
    if "\n\n" not in text:
        return []
    return [Section(found.start() + 2, found[found.lastindex or 0].strip()) for found in _HEADING.finditer(text)]
