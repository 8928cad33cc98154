"""Who is who in the whole corpus: every article, every name's entity, and which articles are kept."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np

from textent_dist.arrays.ragged import offsets_of, owners
from textent_dist.arrays.strings import Strings, StringTable
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.titles import TitleResolver
from textent_dist.corpus.tokenized import TokenizedPart
from textent_dist.io.files import read_list
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log


class Census:
    """Arrays by article, and by name. What goes by word or by link stays on disk, in the tokenized parts."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths: list[Path] = []
        self._places: dict[int, Strings] = {}
        self.renamed: list[tuple[str, str, str]] = []
        """The new title, the place and the old title of each article whose title was taken."""
        resolver = TitleResolver()
        columns = [self._enter(path, resolver) for path in paths]
        titles, pointers, ambiguous, ids, urls = zip(*columns, strict=True)
        self.firsts = offsets_of(map(len, titles))
        self.titles, self.disambiguation = np.concatenate(titles), np.concatenate(ambiguous)
        self.ids, self.urls = Strings.join(ids), Strings.join(urls)
        pointer_parts = owners(offsets_of(map(len, pointers)))
        pointer = np.concatenate(pointers)  # [n, 4], as in `TokenizedPart`
        del columns, titles, pointers, ids, urls
        self._check_ids()
        self._tell_titles_apart(resolver)
        # An article's own aliases follow it to its new title.
        own = pointer[:, 3] >= 0
        pointer[own, 1] = self.titles[self.firsts[pointer_parts[own]] + pointer[own, 3]]
        resolver.add_pages(self.titles)
        resolver.add_pointers(pointer[:, 0], pointer[:, 1])
        self.entity_of = resolver.resolve()
        """For each name, the name that is its entity's title, or -1."""
        self.names, self.case_sensitive = resolver.names.table, resolver.case_sensitive
        self.aliases = pointer[pointer[:, 2] == 1, :2]

    def _enter(self, path: Path, resolver: TitleResolver) -> tuple:
        part = TokenizedPart.load(path)
        self.paths.append(path)
        names = resolver.names.add(part.names)
        np.save(path.with_suffix(".names.npy"), names)
        resolver.case_sensitive |= bool(part.case_sensitive[0])
        pointers = np.column_stack([names[part.pointers[:, :2]], part.pointers[:, 2:]])
        # Copies, so that the file does not stay open.
        ids, urls = Strings.join([part.ids]), Strings.join([part.urls])
        return names[part.titles], pointers, part.disambiguation.copy(), ids, urls

    def parts(self) -> Iterator[tuple[TokenizedPart, slice, np.ndarray]]:
        """Each tokenized part, with the numbers of its articles and the entities of its names."""
        for path, first, end in zip(self.paths, self.firsts, self.firsts[1:], strict=False):
            yield TokenizedPart.load(path), slice(first, end), self.entity_of[np.load(path.with_suffix(".names.npy"))]

    def place(self, article: int) -> str:
        """Where the article is in the input. Callers go through articles in order, so the last part is kept open."""
        part = int(np.searchsorted(self.firsts, article, "right")) - 1
        if part not in self._places:
            self._places = {part: TokenizedPart.load(self.paths[part]).places}
        return self._places[part][article - self.firsts[part]]

    def select(self, config: CorpusConfig) -> np.ndarray:
        """Whether each article is kept."""
        kept = ~self.disambiguation & (not config.min_inlinks or self.inlinks >= config.min_inlinks)
        return kept | np.isin(self.titles, self._whitelist(Path(config.whitelist))) if config.whitelist else kept

    def entities(self, titles: np.ndarray, articles: np.ndarray | None = None) -> Entities:
        """The entities with these names. With the `articles` that describe them, they have ids and URLs."""
        numbers = self.numbering(titles)[self.entity_of[self.aliases[:, 1]]]
        order = np.flatnonzero(numbers >= 0)
        order = order[np.argsort(numbers[order], kind="stable")]
        blank = Strings(np.zeros(0, np.uint8), np.zeros(len(titles) + 1, np.int64))
        return Entities.from_columns(
            self.names.take(titles),
            blank if articles is None else self.ids.take(articles),
            blank if articles is None else self.urls.take(articles),
            self.names.take(self.aliases[order, 0]),
            offsets_of(np.bincount(numbers[order], minlength=len(titles))),
            self.case_sensitive,
        )

    def numbering(self, titles: np.ndarray) -> np.ndarray:
        """For each name its position in `titles`, or -1. The name -1 may be looked up too."""
        numbers = np.full(len(self.names) + 1, -1, np.int32)
        numbers[titles] = np.arange(len(titles))
        return numbers

    def _check_ids(self) -> None:
        if not len(self.ids.blob):
            return
        firsts = StringTable.of(self.ids).find_all(self.ids)
        for article in np.flatnonzero((firsts != np.arange(len(firsts))) & (np.diff(self.ids.offsets) > 0)).tolist():
            first = int(firsts[article])
            wikis = {urlsplit(url).netloc for url in (self.urls[first], self.urls[article]) if "/wiki" in url}
            if len(wikis) < 2:  # each wiki numbers its own pages
                raise UserError(
                    f"{self.place(article)}: the id {self.ids[article]!r} is repeated; it was first used in "
                    f"{self.place(first)}; remove one of the two, or give each its own id"
                )

    def _tell_titles_apart(self, resolver: TitleResolver) -> None:
        """Two pages never merge: the later one's title takes its id."""
        firsts = np.empty(len(resolver.names), np.int64)
        firsts[self.titles[::-1]] = np.arange(len(self.titles))[::-1]
        for article in np.flatnonzero(firsts[self.titles] != np.arange(len(self.titles))).tolist():
            title, place = resolver.names.table[self.titles[article]], self.place(article)
            if not self.ids[article]:
                raise UserError(
                    f"{place}: the title {title!r} is repeated; it was first used in "
                    f"{self.place(firsts[self.titles[article]])}; remove one of the two, or give each its own id"
                )
            self.titles[article] = resolver.add_renamed(title, self.ids[article])
            self.renamed.append((resolver.names.table[self.titles[article]], place, title))

    @cached_property
    def inlinks(self) -> np.ndarray:
        counts = np.zeros(len(self.names) + 1, np.int32)
        for part, articles, entities in self.parts():
            linked = entities[part.link_names]
            np.add.at(counts, linked[linked != self.titles[articles][owners(part.link_offsets)]], np.int32(1))
        return counts[self.titles]

    def find_articles(self, names: Iterable[str]) -> dict[str, int | None]:
        """The article with each title, alias, id or URL."""
        everyone = self.entities(self.titles, np.arange(len(self.titles)))
        return {name: everyone.find(name) for name in names}

    def _whitelist(self, path: Path) -> np.ndarray:
        numbers = self.find_articles(read_list(path, "title"))
        found = [number for number in numbers.values() if number is not None]
        missing = next((f"; {name!r:.80} is not" for name, number in numbers.items() if number is None), "")
        log.info(f"{path}: {len(found):,} of {len(numbers):,} whitelisted titles are in the corpus{missing}")
        return self.titles[found]
