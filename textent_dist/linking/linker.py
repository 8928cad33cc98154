"""TAGME: spot the anchors in a text, let them vote on each other's senses, and rate the winners."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from textent_dist.corpus.entities import Entity
from textent_dist.linking import voting
from textent_dist.linking.index import Index
from textent_dist.linking.phrases import ANY_CASE, END, START, key_phrases, spellings_of, split_words
from textent_dist.linking.relatedness import InLinks, make_cache, relatedness
from textent_dist.linking.results import Annotation, Candidate, Spot
from textent_dist.linking.settings import ENTITY_MIN_RHO, MIN_RHO, LinkSettings
from textent_dist.linking.spotting import ANCHOR, CASE, find_anchors, find_matches, has_one_case, keep_spots
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.settings import require

Span = tuple[int, int]


class Linker:
    """Links text to the entities of a corpus. Safe to use from several threads."""

    def __init__(
        self,
        index: Index,
        settings: LinkSettings = LinkSettings(),  # noqa: B008
        ignore: Iterable[str] = (),
        model: Any = None,
        path: Path | None = None,
    ) -> None:
        self._index, self.settings, self.path = index, settings, path
        self.ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        self.model = self._similarity = None
        if model is not None:
            from textent_dist.linking.similarity import Similarity

            self._similarity = Similarity(model, index.entities)
            self.model = self._similarity.model
        self._graph = InLinks(index.inlink_sets, index.inlink_slots, index.about["texts"], settings.min_shared)
        ignored = [spelling for name in (*index.about["ignore"], *self.ignore) for spelling in spellings_of(name)]
        self._ignored = np.sort(self._find(ignored)[0]) if ignored else np.zeros(0, np.int32)
        self._local = threading.local()
        self._entity = lru_cache(1 << 16)(self._read_entity)

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        ignore: Iterable[str] = (),
        model: Any = None,
        in_memory: bool = False,
        **settings: Any,
    ) -> Self:
        """Open a linker. Phrases in `ignore` are never spotted. `settings` are those of `LinkSettings`.

        `model`, a `TextEnt` or its path, also weighs each sense by its likeness to the words around the mention.
        A large linker is memory-mapped, and calls fail once it has been written over. With `in_memory` it is a private
        copy, which nothing that happens to the folder affects.
        """
        if in_memory and isinstance(model, str | Path):
            from textent_dist.model import TextEnt

            model = TextEnt.load(model, in_memory=True)
        return cls(Index.load(Path(path), in_memory), LinkSettings(**settings), ignore, model, Path(path).resolve())

    @property
    def index(self) -> Index:
        """Every call begins here, since a mapped file that was written over gives wrong answers, or SIGBUS."""
        if self._index.files:
            self._index.files.check_often()
        return self._index

    def __reduce__(self) -> tuple[Any, ...]:
        """A stored linker travels as its path, so that workers share its pages."""
        source = self.path or (self.index.about, self.index.tensors())
        return _restore, (source, self.settings, self.ignore, self.model)

    def spot(self, text: str) -> list[Spot]:
        """The phrases that may be mentions."""
        spots, _ = self._spots(text, self.settings)
        columns = spots[:, START].tolist(), spots[:, END].tolist(), self._lp(spots).tolist()
        return [tuple.__new__(Spot, (start, end, text[start:end], lp)) for start, end, lp in zip(*columns, strict=True)]

    def annotate(self, text: str, min_rho: float | None = None, **settings: Any) -> list[Annotation]:
        """Every mention whose rho reaches `min_rho`, in text order. `settings` hold for this call only."""
        if "min_shared" in settings:
            raise TypeError("min_shared decides cached values, so give it to Linker.load")
        changed = replace(self.settings, **settings) if settings else None
        return self._annotations(text, *self._link(text, min_rho, changed))

    def entities(self, texts: Iterable[str], min_rho: float = ENTITY_MIN_RHO) -> list[list[str]]:
        """The titles in each text, in order and with repeats: the bag that TextEnt reads."""
        if isinstance(texts, str):
            raise TypeError("entities takes a list of texts; for one text, pass [text]")
        links = (self._link(text, min_rho) for text in texts)
        return [[self._entity(entity).title for entity in entities.tolist()] for _, entities, _ in links]

    def link_spans(self, text: str, spans: Sequence[Span]) -> list[Annotation | None]:
        """Link mentions that another tagger found. A span that names nothing known gives None."""
        spots, places, candidates = self._vote_on_spans(text, spans)
        entities, rho = self._decide(spots, candidates, self.settings)
        known = places[places >= 0]
        found = iter(self._annotations(text, spots[known], entities[known], rho[known]))
        return [next(found) if place >= 0 else None for place in places.tolist()]

    def span_candidates(self, text: str, spans: Sequence[Span], k: int = 10) -> list[list[Candidate]]:
        """The `k` best entities for each span. The first is the one that `link_spans` gives."""
        require(k >= 1, "k", k, "1 or more")
        _, places, candidates = self._vote_on_spans(text, spans)
        winners = voting.choose(candidates, self.settings.epsilon)

        def ranked(spot: int) -> list[Candidate]:
            listed = slice(*candidates.offsets[spot : spot + 2])
            entities = candidates.entities[listed]
            priors, scores = candidates.priors[listed], candidates.scores[listed]
            shares = scores / scores.sum() if scores.any() else priors / priors.sum()
            lost = np.arange(listed.start, listed.stop) != winners[spot]
            best = np.lexsort((-priors, -shares, lost))[:k]  # the last key sorts first
            return [Candidate(*self._entity(entities.item(c)), priors.item(c), shares.item(c)) for c in best.tolist()]

        return [ranked(place) if place >= 0 else [] for place in places.tolist()]

    def candidates(self, mention: str, context: str = "", k: int = 10) -> list[Candidate]:
        """The `k` best entities for a mention, where it first stands in `context`, or else as if it came before it."""
        text = context if mention in context else f"{mention}\n\n{context}"
        start = text.index(mention)
        return self.span_candidates(text, [(start, start + len(mention))], k)[0]

    def commonest_senses(self, mentions: Sequence[str]) -> list[str | None]:
        """The title that each mention is most often linked to, whatever its case and context."""
        anchors, _ = self._find([spellings_of(mention)[0] for mention in mentions])
        entities = self.index.sense_entities[self.index.sense_offsets[anchors[anchors >= 0]]]
        titles = (self._entity(entity).title for entity in entities.tolist())
        return [next(titles) if anchor >= 0 else None for anchor in anchors]

    def relatedness(self, first: str | int, second: str | int) -> float:
        """Milne-Witten relatedness from all in-links, of entities given by name or by their number in the index."""
        a, b = (self._number(entity) if isinstance(entity, str) else entity for entity in (first, second))
        entities = range(len(self.index.entities))
        return relatedness(self._graph, entities[a], entities[b], True)

    def alias_table(self) -> Iterator[dict[str, Any]]:
        """One row for each sense of each anchor, from the most used anchor and its commonest sense down."""
        for anchor, alias in enumerate(self.index.anchor_names):
            index = self.index
            lp = round(index.lp.item(anchor, ANY_CASE), 6)
            for sense in range(index.sense_offsets.item(anchor), index.sense_offsets.item(anchor + 1)):
                title, key, url, _ = self._entity(index.sense_entities.item(sense))
                prior = round(index.priors.item(sense, ANY_CASE), 6)
                yield {"alias": alias, "title": title, "id": key, "url": url, "prior": prior, "lp": lp}

    def _number(self, name: str) -> int:
        if (number := self.index.entities.find(name)) is None:
            raise KeyError(f"the linker knows no entity {name!r}")
        return number

    def _read_entity(self, number: int) -> Entity:
        title, key, url, aliases = self.index.entities[number]
        return Entity(title, key, url, tuple(aliases))

    @property
    def _cache(self) -> np.ndarray:
        if not hasattr(self._local, "cache"):
            self._local.cache = make_cache()
        return self._local.cache

    def _find(self, phrases: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """The anchor of each phrase, or -1, and the case in which it is written."""
        keyed = key_phrases(phrases)
        return find_anchors(self.index.table, keyed.keys), keyed.cases

    def _lp(self, spots: np.ndarray) -> np.ndarray:
        return self.index.lp[spots[:, ANCHOR], spots[:, CASE]]

    def _spots(self, text: str, settings: LinkSettings) -> tuple[np.ndarray, bool]:
        """The spots, and whether the text is all in one case, so that its capitals say nothing."""
        if not isinstance(text, str):
            raise UserError(f'a text is {text!r:.40}, not a string; give "" for a missing text')
        words = split_words(text)
        matches = find_matches(self.index.table, words)
        if one_case := has_one_case(words.places):
            matches[:, CASE] = ANY_CASE
        spots = keep_spots(matches, self.index.lp, self._ignored, float(settings.min_lp), settings.overlap)
        return spots, one_case

    def _vote(self, text: str, spots: np.ndarray, given: np.ndarray, settings: LinkSettings) -> voting.Candidates:
        candidates = voting.list_candidates(self.index, spots, given, settings)
        if settings.score == "product":
            voting.favour_exact_titles(text, spots, self.index.entities.titles, candidates)
        if self._similarity:
            self._similarity.weigh(text, spots, candidates)
        voting.vote(self._graph, self._cache, spots, given, candidates, settings)
        return candidates

    def _decide(
        self, spots: np.ndarray, candidates: voting.Candidates, settings: LinkSettings
    ) -> tuple[np.ndarray, np.ndarray]:
        """The winning entity and the rho of each spot."""
        entities = candidates.entities[voting.choose(candidates, settings.epsilon)]
        coherence = voting.coherence(self._graph, self._cache, spots, candidates, entities, settings.window)
        return entities, (self._lp(spots) + coherence) / 2

    def _link(
        self, text: str, min_rho: float | None, settings: LinkSettings | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The spots that reach `min_rho`, their entities and their rho."""
        min_rho = MIN_RHO if min_rho is None else min_rho
        settings = settings or self.settings
        require(0 <= min_rho <= 1, "min_rho", min_rho, "a value from 0 to 1")
        spots, _ = self._spots(text, settings)
        candidates = self._vote(text, spots, np.zeros(len(spots), bool), settings)
        entities, rho = self._decide(spots, candidates, settings)
        kept = rho >= min_rho
        return spots[kept], entities[kept], rho[kept]

    def _vote_on_spans(self, text: str, spans: Sequence[Span]) -> tuple[np.ndarray, np.ndarray, voting.Candidates]:
        """Vote on the given spans, together with the spots that the linker finds between them.

        Returns all those spots in text order, each span's position among them (-1 if it names nothing), and the votes.
        """
        for start, end in spans:
            if not 0 <= start <= end <= len(text):
                raise UserError(f"the span {start}-{end} is not within its text of {len(text)} characters; check it")
        found, one_case = self._spots(text, self.settings)
        anchors, cases = self._find([spellings_of(text[start:end])[0] for start, end in spans])
        bounds = np.array(spans, np.int32).reshape(-1, 2)
        given = np.column_stack([bounds, anchors, np.where(one_case, ANY_CASE, cases)])[anchors >= 0]
        covered = np.zeros(len(text) + 1, bool)
        for start, end in given[:, :2].tolist():
            covered[start + 1 : end + 1] = True
        covered_before = np.cumsum(covered)
        apart = covered_before[found[:, START]] == covered_before[found[:, END]]
        spots = np.concatenate([given, found[apart]]).astype(np.int32)
        order = np.lexsort((spots[:, END], spots[:, START]))
        places = np.full(len(spans), -1)
        places[anchors >= 0] = np.argsort(order)[: len(given)]
        return spots[order], places, self._vote(text, spots[order], order < len(given), self.settings)

    def _annotations(self, text: str, spots: np.ndarray, entities: np.ndarray, rho: np.ndarray) -> list[Annotation]:
        columns = spots[:, START].tolist(), spots[:, END].tolist(), self._lp(spots).tolist(), rho.tolist()
        # tuple.__new__ skips the named tuple's own constructor, which is Python and would double the time here.
        return [
            tuple.__new__(Annotation, (start, end, text[start:end], lp, confidence, *entity))
            for start, end, lp, confidence, entity in zip(*columns, map(self._entity, entities.tolist()), strict=True)
        ]


def _restore(source: Any, settings: LinkSettings, ignore: list[str], model: Any) -> Linker:
    if isinstance(source, Path):
        return Linker(Index.load(source), settings, ignore, model, source)
    return Linker(Index.from_tensors(*source), settings, ignore, model)
