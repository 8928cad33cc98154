"""The first pass over a corpus: its entities, and how often each spelling names each of them."""

import pickle
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.ragged import offsets_of
from textent_dist.arrays.strings import Strings
from textent_dist.arrays.tally import Tally, distinct
from textent_dist.corpus.document import Document
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.titles import TitleResolver
from textent_dist.linking.phrases import spellings_of, without_qualifier

LINK, TITLE, ALIAS, HINT = range(4)
"""Why a spelling names an entity. A title is a page's or a redirect's; an alias is the user's own. A hint comes from
a disambiguation page, or is the title of an entity that has no page."""

_MAX_SPELLING = 200
_NAME_SHIFT, _SPELLING_SHIFT = 2, 33
_RUN = 1 << 16


def held_out_split(title: str, percent: int) -> str | None:
    """`dev` or `test` for an article that a linker built with this holdout never reads."""
    half, place = divmod(zlib.crc32(title.encode()) % 200, 100)
    return ("dev", "test")[half] if place < percent else None


class Naming(NamedTuple):
    """Columns: this spelling names this entity, for this reason, so many times."""

    spellings: np.ndarray
    entities: np.ndarray
    reasons: np.ndarray
    counts: np.ndarray


class Summary(NamedTuple):
    """What a worker makes of a partition. Its numbers count within its own `names` and `spellings`."""

    names: Strings
    spellings: Strings
    naming: np.ndarray
    """[4, n], as the columns of `Naming`, with names for entities."""
    pages: np.ndarray
    """[2, n]: the title, and whether the page only disambiguates."""
    ids: Strings
    urls: Strings
    pointers: np.ndarray
    edges: np.ndarray
    """[2, n]: a link's target, and the text that holds it."""
    texts: list[str]
    case_sensitive: bool


def summarise(documents: Iterable[Document], holdout: int = 0) -> Summary:
    names: dict[str, int] = {}
    written: Counter[tuple[str, int, int]] = Counter()
    texts: list[str] = []
    pages, ids, urls, pointers, edges, case_sensitive = [], [], [], [], [], False

    def number(name: str) -> int:
        return names.setdefault(name, len(names))

    for document in documents:
        title, text = number(document.title), document.text
        case_sensitive |= document.case_sensitive
        written[document.title, title, TITLE] += _times(document.title)
        if document.redirect is not None:
            pointers.append((title, number(document.redirect)))
            continue
        pages.append((title, document.disambiguation))
        ids.append(document.id or "")
        urls.append(document.url or "")
        pointers += [(number(alias), title) for alias in document.aliases]
        written.update({(alias, title, ALIAS): _times(alias) for alias in document.aliases})
        if held_out_split(document.title, holdout):
            continue
        links = [(text[start:end], number(target), LINK) for start, end, target in document.links]
        written.update(links)
        if document.disambiguation:
            written.update({(document.title, target, HINT) for _, target, _ in links})
        edges += [(target, len(texts)) for _, target, _ in links]
        texts.append(text)

    spellings, naming = _spell_out(written.items())
    return Summary(
        names=Strings.from_strings(names),
        spellings=spellings,
        naming=naming,
        pages=_columns(pages, 2),
        ids=Strings.from_strings(ids),
        urls=Strings.from_strings(urls),
        pointers=_columns(pointers, 2),
        edges=_columns(edges, 2),
        texts=texts,
        case_sensitive=case_sensitive,
    )


def _times(title: str) -> int:
    """The title "Mercury" says more of what that word means than "Mercury (planet)" does."""
    return 4 if title == without_qualifier(title) else 1


def _spell_out(written: Iterable[tuple[tuple[str, int, int], int]]) -> tuple[Strings, np.ndarray]:
    spellings: dict[str, int] = {}
    rows = [
        (spellings.setdefault(spelling, len(spellings)), name, reason, count)
        for (text, name, reason), count in written
        if len(text) <= _MAX_SPELLING
        for spelling in spellings_of(text)
    ]
    return Strings.from_strings(spellings), _columns(rows, 4)


def _columns(rows: list[Any], width: int) -> np.ndarray:
    return np.array(rows, np.int32).reshape(-1, width).T


class Spool:
    """A list in a scratch file of our own, for what grows with the corpus."""

    def __init__(self, path: Path) -> None:
        self._path, self._length = path, 0
        path.touch()

    def append(self, item: Any) -> None:
        with self._path.open("ab") as file:
            pickle.dump(item, file)
        self._length += 1

    def __iter__(self) -> Iterator[Any]:
        with self._path.open("rb") as file:
            yield from (pickle.load(file) for _ in range(self._length))


class Collection:
    """Joins the summaries of all partitions: `add` each, then `resolve`."""

    def __init__(self, scratch: Path) -> None:
        self.spellings = Interner()
        self.texts = Spool(scratch / "texts")
        self.text_count = self.link_count = 0
        self._edges = Spool(scratch / "edges")
        self._resolver, self._tally = TitleResolver(), Tally()
        self._pages: list[np.ndarray] = []
        self._pointers: list[np.ndarray] = []
        self._ids, self._urls = [Strings.from_strings([""])], [Strings.from_strings([""])]

    def add(self, summary: Summary) -> None:
        names = self._resolver.names.add(summary.names)
        self._count(summary.spellings, summary.naming, names)
        self._pages.append(np.stack([names[summary.pages[0]], summary.pages[1]]))
        self._pointers.append(names[summary.pointers[0]])
        self._ids.append(summary.ids)
        self._urls.append(summary.urls)
        self._resolver.add_pages(self._pages[-1][0])
        self._resolver.add_pointers(*names[summary.pointers])
        self._resolver.case_sensitive |= summary.case_sensitive
        self._edges.append((names[summary.edges[0]], summary.edges[1] + np.int32(self.text_count)))
        self.texts.append(summary.texts)
        self.text_count += len(summary.texts)
        self.link_count += summary.edges.shape[1]

    def resolve(self) -> Entities:
        """Every page and every link target, with a page or without, except those that only disambiguate."""
        titles = self._resolver.resolve()
        pages, disambiguates = np.concatenate(self._pages, axis=1)
        is_title = titles == np.arange(len(titles))
        is_title[pages[disambiguates > 0]] = False
        self._titles = np.flatnonzero(is_title)
        numbers = np.append(np.where(is_title, np.cumsum(is_title) - 1, -1), -1)
        self._entity_of = numbers[titles].astype(np.int32)

        page_of = np.zeros(len(titles), np.int64)
        page_of[pages[::-1]] = np.arange(len(pages), 0, -1)
        page_of = page_of[self._titles]
        aliases = distinct(np.concatenate(self._pointers))
        aliases = aliases[(self._entity_of[aliases] >= 0) & ~is_title[aliases]]
        aliases = aliases[np.argsort(self._entity_of[aliases], kind="stable")]
        names = self._resolver.names.table
        for first in range(0, len(self._titles), _RUN):
            pageless = self._titles[first : first + _RUN][page_of[first : first + _RUN] == 0]
            self._name(names.take(pageless), pageless, HINT)
        return Entities.from_columns(
            names.take(self._titles),
            Strings.join(self._ids).take(page_of),
            Strings.join(self._urls).take(page_of),
            names.take(aliases),
            offsets_of(np.bincount(self._entity_of[aliases], minlength=len(self._titles))),
            self._resolver.case_sensitive,
        )

    def add_aliases(self, aliases: list[str], entities: list[int]) -> None:
        self._name(aliases, self._titles[entities], ALIAS)

    def naming(self) -> Naming:
        keys, counts = self._tally.totals()
        entities = self._entity_of[(keys & ((1 << _SPELLING_SHIFT) - 1)) >> _NAME_SHIFT]
        columns = (keys >> _SPELLING_SHIFT).astype(np.int32), entities, (keys & 3).astype(np.int8), counts
        return Naming(*(column[entities >= 0] for column in columns))

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for names, texts in self._edges:
            pairs = distinct(self._entity_of[names].astype(np.int64) << 32 | texts)
            pairs = pairs[pairs >= 0]
            yield (pairs >> 32).astype(np.int32), pairs.astype(np.int32)

    def _name(self, texts: Iterable[str], names: np.ndarray, reason: int) -> None:
        self._count(*_spell_out(((text, i, reason), _times(text)) for i, text in enumerate(texts)), names)

    def _count(self, spellings: Strings, naming: np.ndarray, names: np.ndarray) -> None:
        numbers = self.spellings.add(spellings).astype(np.int64)
        keys = numbers[naming[0]] << _SPELLING_SHIFT | names[naming[1]].astype(np.int64) << _NAME_SHIFT | naming[2]
        self._tally.add(keys, naming[3])
