"""The pairs of noun phrases that might be a set and its member or subset, and their gold labels."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.ragged import ranges
from textent_dist.instantiations.entities import group_entities
from textent_dist.instantiations.parse import Parse, find_names, parse_texts
from textent_dist.instantiations.phrases import Phrase, find_phrases
from textent_dist.instantiations.words import AMOUNTS
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import batched
from textent_dist.runtime.settings import require

KINDS = ("member", "subset")
"""Indexed by whether the item is plural."""
UNKNOWN = -1
MOST_PAIRS = 3_000_000
_BATCH_CHARACTERS = 125_000
Span = tuple[int, int]
GROUPINGS = {
    "phrase": lambda phrase: phrase,
    "entity": lambda phrase: phrase.entity,
    "lemma": lambda phrase: (phrase.lemma, phrase.plural),
    "list": lambda phrase: phrase.conjunct,
    "kind": lambda phrase: (phrase.entity.name_type or phrase.lemma, phrase.plural),
}
"""Ways in which the phrases of a text belong together."""


@dataclass(frozen=True)
class Window:
    """How many sentences apart the two phrases of a pair may be."""

    nearest: int = 1
    farthest: int = 1

    def __post_init__(self) -> None:
        require(self.farthest >= self.nearest >= 0, "--distance", self.farthest, "1 or more, or 0 with --same-sentence")

    @classmethod
    def of(cls, distance: int, same_sentence: bool) -> "Window":
        return cls(0 if same_sentence else 1, distance)

    def __or__(self, other: "Window") -> "Window":
        return Window(min(self.nearest, other.nearest), max(self.farthest, other.farthest))

    def holds(self, distance: Any) -> Any:
        return (self.nearest <= distance) & (distance <= self.farthest)


@dataclass
class Text:
    title: str
    text: str
    parse: Parse | None = None
    links: list[tuple[Span, Span]] = field(default_factory=list)
    """Gold pairs: the set, then the member or subset."""
    rejected: list[tuple[Span, Span]] | None = None
    """Pairs known to be no instantiation. None means all that are not in `links`."""
    clusters: list[list[Span]] | None = None
    """Gold coreference, if the corpus has it: the mentions of each entity."""
    other_labels: list["Text"] = field(default_factory=list)
    """The `links` and `rejected` of further copies of this text, with offsets into this one."""


class Gold(NamedTuple):
    """A gold pair, and the phrases found for its two ends."""

    set: Phrase | None
    item: Phrase | None
    distance: int

    @property
    def outcome(self) -> str:
        """`covered` if the pair is a candidate, and else the reason why it is not."""
        if not self.set or not self.item:
            return "no phrase found"
        if not self.set.plural:
            return "set is not plural"
        if not (self.set.is_mention and self.item.is_mention):
            return "apposition or predicate"
        return "covered" if self.set is not self.item else "no phrase found"


def batches(texts: Iterable[Text]) -> Iterator[list[Text]]:
    """Groups of texts. Each is a few seconds of parsing, which is what a worker takes to start."""
    return batched(texts, lambda text: len(text.text), _BATCH_CHARACTERS)


def ensure_parsed(texts: Sequence[Text]) -> None:
    """Parse the texts that have no parse, and find the names in those that came with one."""
    for text in texts:
        if text.parse and text.parse.words and not text.parse.names:
            text.parse.names = find_names(text.parse)
    if unparsed := [text for text in texts if text.parse is None]:
        for text, parse in zip(unparsed, parse_texts([text.text for text in unparsed]), strict=True):
            text.parse = parse


class Pairs:
    """The candidates of several texts. `sets` and `items` index `phrases`."""

    def __init__(self, texts: Sequence[Text], window: Window, singular_sets: bool = False) -> None:
        ensure_parsed(texts)
        self.texts = texts
        self.phrases: list[Phrase] = []
        self._by_text: list[list[Phrase]] = []
        text_ids, sets, items = [], [np.empty(0, int)], [np.empty(0, int)]
        for number, text in enumerate(texts):
            assert text.parse is not None
            found = find_phrases(text.parse)
            group_entities(found)
            self._by_text.append(found)
            mentions = [phrase for phrase in found if phrase.is_mention]
            set_at, item_at = _pair_up(mentions, window, singular_sets, text.title)
            sets.append(set_at + len(self.phrases))
            items.append(item_at + len(self.phrases))
            self.phrases += mentions
            text_ids += [number] * len(mentions)
        self.text_ids = np.array(text_ids, int)
        """The text of each phrase."""
        self.sets, self.items = np.concatenate(sets), np.concatenate(items)
        self.distance = abs(self.difference(lambda phrase: phrase.sentence)).astype(int)
        self.kinds = self.each(lambda phrase: phrase.plural).astype(int)[self.items]

    def __len__(self) -> int:
        return len(self.sets)

    def each(self, value: Callable[[Phrase], Any]) -> np.ndarray:
        """A number for each phrase."""
        return np.fromiter(map(value, self.phrases), np.float64, len(self.phrases))

    def difference(self, value: Callable[[Phrase], Any]) -> np.ndarray:
        """The item's value less the set's."""
        values = self.each(value)
        return values[self.items] - values[self.sets]

    def groups(self, key: Callable[[Phrase], Hashable]) -> np.ndarray:
        """For each phrase, the first one of its text that has the same key."""
        first: dict[Hashable, int] = {}
        keys = zip(self.text_ids.tolist(), map(key, self.phrases), strict=True)
        return np.fromiter(map(first.setdefault, keys, range(len(self.phrases))), int, len(self.phrases))

    def same(self, key: Callable[[Phrase], Hashable]) -> np.ndarray:
        """For each pair, whether its two phrases have the same key."""
        groups = self.groups(key)
        return groups[self.sets] == groups[self.items]

    def per_pair(self, values: Iterable[Any], side: np.ndarray) -> list[Any]:
        """Objects, one a phrase, repeated for each pair; `side` is `sets` or `items`."""
        return np.fromiter(values, object, len(self.phrases))[side].tolist()

    def overlap(self, of_set: Iterable[Set], of_item: Iterable[Set]) -> np.ndarray:
        """How many elements each pair shares, given a collection for each phrase in either part."""
        shared = map(and_, self.per_pair(of_set, self.sets), self.per_pair(of_item, self.items))
        return np.fromiter(map(len, shared), np.float32, len(self))

    def gold(self, number: int, links: Iterable[tuple[Span, Span]]) -> list[Gold]:
        """Match spans to phrases by their heads, since corpora differ on where a phrase ends."""
        parse, phrases = self.texts[number].parse, self._by_text[number]
        assert parse is not None
        heads = [parse.starts[phrase.head] for phrase in phrases]

        def match(span: Span) -> Phrase | None:
            inside = phrases[bisect_left(heads, span[0]) : bisect_left(heads, span[1])]
            exact = (phrase for phrase in inside if (phrase.start, phrase.end) == span)
            # "A number of aspects" stands for the aspects.
            full = [p for p in inside if p.plural or p.word not in AMOUNTS or p is inside[-1]]
            return next(exact, None) or next((phrase for phrase in full if phrase.parent not in full), None)

        def sentence(span: Span) -> int:
            return parse.sentences[max(bisect_left(parse.starts, span[1]) - 1, 0)]

        return [Gold(match(whole), match(item), abs(sentence(whole) - sentence(item))) for whole, item in links]

    def labels(self) -> np.ndarray:
        """1, 0 or UNKNOWN for each pair. A pair on which two copies of its text disagree is UNKNOWN."""
        some_yes, some_no = np.zeros(len(self), bool), np.zeros(len(self), bool)
        for number, text in enumerate(self.texts):
            rows = self._rows_of(number)
            for copy in (text, *text.other_labels):
                yes = self._among(rows, self.gold(number, copy.links))
                no = ~yes
                if copy.rejected is not None:
                    no &= self._among(rows, self.gold(number, copy.rejected))
                some_yes[rows] |= yes
                some_no[rows] |= no
        return np.where(some_yes == some_no, UNKNOWN, some_yes).astype(np.int8)

    def coverage(self, window: Window) -> Counter[str]:
        """How many gold pairs are candidates, under `covered`, and how many are not for each reason."""
        counts = Counter[str]()
        labels = self.labels() if any(text.other_labels for text in self.texts) else None
        for number, text in enumerate(self.texts):
            golds = self.gold(number, text.links)
            disputed = set()
            if labels is not None and text.other_labels:
                more = self.gold(number, [link for copy in text.other_labels for link in copy.links])
                known = set(golds)
                golds += [gold for gold in dict.fromkeys(more) if gold not in known]
                rows = self._rows_of(number)
                unknown = rows[labels[rows] == UNKNOWN]
                disputed = {(self.phrases[self.sets[row]], self.phrases[self.items[row]]) for row in unknown}
            for gold in golds:
                if not window.holds(gold.distance):
                    counts["outside the window"] += 1
                elif (gold.set, gold.item) in disputed:
                    counts["the files disagree"] += 1
                else:
                    counts[gold.outcome] += 1
        return counts

    @cached_property
    def places(self) -> dict[Phrase, int]:
        """Where each phrase is in `phrases`."""
        return {phrase: at for at, phrase in enumerate(self.phrases)}

    def _rows_of(self, number: int) -> np.ndarray:
        """The pairs of one text."""
        phrases = np.searchsorted(self.text_ids, [number, number + 1])
        return np.arange(*np.searchsorted(self.sets, phrases))

    def _among(self, rows: np.ndarray, golds: list[Gold]) -> np.ndarray:
        """Whether each of these pairs is one of `golds`."""
        places, size = self.places, len(self.phrases)
        codes = [
            places[gold.set] * size + places[gold.item] for gold in golds if gold.set in places and gold.item in places
        ]
        return np.isin(self.sets[rows] * size + self.items[rows], codes)


def _pair_up(mentions: list[Phrase], window: Window, singular_sets: bool, title: str) -> tuple[np.ndarray, np.ndarray]:
    """The set and the item of each pair, as places in `mentions`, which are in text order."""
    sentences = np.array([mention.sentence for mention in mentions], int)
    wholes = np.flatnonzero([mention.plural or singular_sets for mention in mentions])
    # Each set meets `counts` consecutive mentions, from `first` on.
    first = np.searchsorted(sentences, sentences[wholes] - window.farthest)
    counts = np.searchsorted(sentences, sentences[wholes] + window.farthest, "right") - first
    if counts.sum() > MOST_PAIRS:
        raise UserError(
            f"{title} has {counts.sum():,} pairs of phrases, and the limit is {MOST_PAIRS:,} a text; split the text"
        )
    sets = np.repeat(wholes, counts)
    items = ranges(first, counts)
    keep = (sets != items) & window.holds(abs(sentences[sets] - sentences[items]))
    return sets[keep], items[keep]
