"""The first pass over a corpus: its entities, and how often each spelling names each of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.ragged import offsets_of
from textent_dist.arrays.strings import Strings
from textent_dist.arrays.tally import Tally, distinct
from textent_dist.corpus.document import Document
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.hiding import rows_named
from textent_dist.corpus.readers.drafts import draft_names
from textent_dist.corpus.titles import TitleResolver
from textent_dist.linking.phrases import spellings_of, without_qualifier
from textent_dist.linking.seen import held_out_split
from textent_dist.linking.spool import Spool
from textent_dist.runtime.errors import UserError

LINK, TITLE, ALIAS, HINT = range(4)
"""Why a spelling names an entity. A title is a page's or a redirect's; an alias is the user's own. A hint comes from
a disambiguation page, or is the title of an entity that has no page."""

_MAX_SPELLING = 200
# A tally's key packs a spelling's number, a name's number and the reason, from the high bits down.
_NAME_SHIFT, _SPELLING_SHIFT = 2, 33
_CHUNK = 1 << 16


class Naming(NamedTuple):
    """Columns: this spelling names this entity, for this reason, so many times."""

    spellings: np.ndarray
    entities: np.ndarray
    reasons: np.ndarray
    counts: np.ndarray


class Summary(NamedTuple):
    """What a worker makes of a partition. Its numbers count within its own `names` and `spellings`."""

    names: Strings
    """Each page's title has an entry to itself, so that two pages of one title can be told apart."""
    spellings: Strings
    naming: np.ndarray
    """[4, n], as the columns of `Naming`, with names for entities."""
    pages: np.ndarray
    """[2, n]: the title, and whether the page only disambiguates."""
    ids: Strings
    urls: Strings
    places: Strings
    pointers: np.ndarray
    """[2, n]: a redirect or an alias, and the name that it leads to."""
    edges: np.ndarray
    """[2, n]: a link's target, and the text that holds it."""
    texts: list[str]
    case_sensitive: bool
    draft_names: list[str]
    """Every name by which a link could mean one of the drafts that were left out."""


def summarise(documents: Iterable[Document], holdout: int = 0) -> Summary:
    """Articles among the `holdout` percent give their names, but not their texts and links."""
    names: list[str] = []
    numbers: dict[str, int] = {}
    written: Counter[tuple[str, int, int]] = Counter()  # by text, name and reason
    texts: list[str] = []
    drafts: list[str] = []
    pages, ids, urls, places, pointers, edges = [], [], [], [], [], []
    case_sensitive = False

    def number(name: str) -> int:
        if (known := numbers.get(name)) is None:
            known = numbers[name] = len(names)
            names.append(name)
        return known

    for document in documents:
        if document.left_out:
            drafts += draft_names(document)
            continue
        title, text = len(names), document.text
        names.append(document.title)
        case_sensitive |= document.case_sensitive
        written[document.title, title, TITLE] += _times(document.title)
        if document.redirect is not None:
            pointers.append((title, number(document.redirect)))
            continue
        pages.append((title, document.disambiguation))
        ids.append(document.id or "")
        urls.append(document.url or "")
        places.append(document.place)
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
        places=Strings.from_strings(places),
        pointers=_columns(pointers, 2),
        edges=_columns(edges, 2),
        texts=texts,
        case_sensitive=case_sensitive,
        draft_names=drafts,
    )


def _times(title: str) -> int:
    """How often a title counts. "Mercury" says more of what that word means than "Mercury (planet)" does."""
    return 4 if title == without_qualifier(title) else 1


def _spell_out(written: Iterable[tuple[tuple[str, int, int], int]]) -> tuple[Strings, np.ndarray]:
    """The distinct spellings of the counted texts, and the columns of `Naming` for them."""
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


class Collection:
    """Joins the summaries of all partitions: `add` each, then `resolve`."""

    def __init__(self, texts: Spool, edges: Spool) -> None:
        self.spellings = Interner()
        self.texts, self._edges = texts, edges
        self.text_count = self.link_count = 0
        self._resolver, self._tally = TitleResolver(), Tally()
        self._pages: list[np.ndarray] = []
        self._pointers: list[np.ndarray] = []
        # Pages count from 1 here, so that 0 can stand for no page.
        self._ids, self._urls = [Strings.from_strings([""])], [Strings.from_strings([""])]
        self._page_count = 0
        self._draft_names: list[str] = []
        self._first_page = np.zeros(0, np.int32)
        """By name: the first page with that title."""
        self._repeats: list[tuple[int, int, str]] = []
        """The page, the title and the place of each page whose title was taken."""

    def add(self, summary: Summary) -> None:
        names = self._resolver.names.add(summary.names)
        self._set_repeats_apart(summary, names)
        self._count(summary.spellings, summary.naming, names)
        self._pages.append(np.stack([names[summary.pages[0]], summary.pages[1]]))
        self._pointers.append(names[summary.pointers[0]])
        self._ids.append(summary.ids)
        self._urls.append(summary.urls)
        self._resolver.add_pointers(*names[summary.pointers])
        self._resolver.case_sensitive |= summary.case_sensitive
        self._edges.append((names[summary.edges[0]], summary.edges[1] + np.int32(self.text_count)))
        self._draft_names += summary.draft_names
        self.texts.append(summary.texts)
        self.text_count += len(summary.texts)
        self.link_count += summary.edges.shape[1]

    def resolve(self, excluded_names: Iterable[str]) -> Entities:
        """Every page and every link target, except those that only disambiguate, drafts, and excluded pages."""
        page_titles, disambiguates = np.concatenate(self._pages, axis=1)
        ids, urls = Strings.join(self._ids), Strings.join(self._urls)
        self._rename_repeats(page_titles, ids)
        self._resolver.add_pages(page_titles)
        title_of = self._resolver.resolve()  # [names]
        names = self._resolver.names.table

        is_title = title_of == np.arange(len(title_of))
        if hidden := [*self._draft_names, *excluded_names]:
            pageless = np.setdiff1d(np.flatnonzero(is_title), page_titles)
            is_title[pageless[rows_named(names.take(pageless), hidden)]] = False
        is_title[page_titles[disambiguates > 0]] = False
        self._titles = np.flatnonzero(is_title)  # [entities]
        numbers = np.where(is_title, np.cumsum(is_title) - 1, -1)
        self._entity_of = np.append(numbers, -1)[title_of].astype(np.int32)  # [names], -1 for none

        page_of_name = np.zeros(len(title_of), np.int64)
        page_of_name[page_titles] = np.arange(1, len(page_titles) + 1)
        page_of = page_of_name[self._titles]  # [entities]
        for first in range(0, len(self._titles), _CHUNK):
            chunk = slice(first, first + _CHUNK)
            pageless = self._titles[chunk][page_of[chunk] == 0]
            self._name(names.take(pageless), pageless, HINT)

        aliases = distinct(np.concatenate(self._pointers))
        aliases = aliases[(self._entity_of[aliases] >= 0) & ~is_title[aliases]]
        aliases = aliases[np.argsort(self._entity_of[aliases], kind="stable")]
        alias_offsets = offsets_of(np.bincount(self._entity_of[aliases], minlength=len(self._titles)))
        columns = names.take(self._titles), ids.take(page_of), urls.take(page_of), names.take(aliases)
        return Entities.from_columns(*columns, alias_offsets, self._resolver.case_sensitive)

    def add_aliases(self, aliases: list[str], entities: list[int]) -> None:
        self._name(aliases, self._titles[entities], ALIAS)

    def naming(self) -> Naming:
        keys, counts = self._tally.totals()
        spellings = (keys >> _SPELLING_SHIFT).astype(np.int32)
        entities = self._entity_of[(keys & ((1 << _SPELLING_SHIFT) - 1)) >> _NAME_SHIFT]
        reasons = (keys & ((1 << _NAME_SHIFT) - 1)).astype(np.int8)
        columns = spellings, entities, reasons, counts
        return Naming(*(column[entities >= 0] for column in columns))

    def edges(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Chunks of (entities, the texts that link to them), with no pair twice."""
        for names, texts in self._edges:
            pairs = distinct(self._entity_of[names].astype(np.int64) << 32 | texts)
            pairs = pairs[pairs >= 0]
            yield (pairs >> 32).astype(np.int32), pairs.astype(np.int32)

    def _set_repeats_apart(self, summary: Summary, names: np.ndarray) -> None:
        """Give each page whose title is taken a stand-in in `names`. Its new title depends on the whole corpus."""
        entries = summary.pages[0]
        titles = names[entries]
        pages = self._page_count + np.arange(1, len(entries) + 1)
        self._page_count += len(entries)
        if len(self._resolver.names) > len(self._first_page):
            self._first_page = np.pad(self._first_page, (0, len(self._resolver.names)))
        new = self._first_page[titles] == 0
        self._first_page[titles[new][::-1]] = pages[new][::-1]  # NumPy keeps the last of repeated assignments
        repeats = np.flatnonzero(self._first_page[titles] != pages)
        self._repeats += zip(
            pages[repeats].tolist(), titles[repeats].tolist(), summary.places.take(repeats), strict=True
        )
        names[entries[repeats]] = self._resolver.names.add([f"\0{page}" for page in pages[repeats].tolist()])

    def _rename_repeats(self, page_titles: np.ndarray, ids: Strings) -> None:
        """Two pages never merge: the later one's title takes its id."""
        names, changed = self._resolver.names, [page - 1 for page, _, _ in self._repeats]
        stand_ins = page_titles[changed]
        for page, number, place in self._repeats:
            title = names.table[number]
            if ids[page] in ("", ids[self._first_page.item(number)]):
                raise UserError(
                    f"{place}: the title {title!r} is repeated; remove one of the two pages, or give each its own id"
                )
            page_titles[page - 1] = self._resolver.add_renamed(title, ids[page])
        self._resolver.add_pointers(stand_ins, page_titles[changed])

    def _name(self, texts: Iterable[str], names: np.ndarray, reason: int) -> None:
        """Count each text as a way to write the name at its position."""
        written = (((text, position, reason), _times(text)) for position, text in enumerate(texts))
        self._count(*_spell_out(written), names)

    def _count(self, spellings: Strings, naming: np.ndarray, names: np.ndarray) -> None:
        local_spellings, local_names, reasons, counts = naming
        spelling_numbers = self.spellings.add(spellings).astype(np.int64)[local_spellings]
        name_numbers = names[local_names].astype(np.int64)
        self._tally.add(spelling_numbers << _SPELLING_SHIFT | name_numbers << _NAME_SHIFT | reasons, counts)
