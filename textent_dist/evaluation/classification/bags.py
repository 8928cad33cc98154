"""Texts as weighted bags of words and entities, over a data set's own vocabulary."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Self

import numpy as np

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.ragged import offsets_of, owners, ranges
from textent_dist.arrays.strings import Strings, StringTable
from textent_dist.corpus.lexicon import Families
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.evaluation.classification.labelled import Labelled
from textent_dist.kernels.interface import Bags

MIN_COUNT = 2
SMALL_SET = 2000
"""A set of fewer texts has too few words to drop any, or to learn each form of a word apart."""
BAGS_A_TEXT = 2
"""Bag 2i holds text i's words, and bag 2i + 1 its entities and word pairs."""
_TEXTS_AT_ONCE = 1024
_COUNT_POWER = 0.35
_OPENING_BONUS, _OPENING_WORDS = 2.0, 60.0
_PAIRED_WORDS = 30
"""Only so many words at the head of a text form pairs. Later pairs cost time, and lower the accuracy on news."""


@dataclass(frozen=True)
class Bagger:
    """Ids number the words, then the entities, and then the word pairs."""

    tokenizer: Tokenizer
    words: StringTable
    entities: StringTable
    pairs: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """Sorted keys of pairs of neighbouring words: the first word's id << 32 | the second's."""

    @classmethod
    def count(cls, texts: Labelled, tokenizer: Tokenizer, variant: str, min_count: int = 0) -> Self:
        """The texts' own vocabulary. Without `min_count`, a small set keeps every word, with one id for its forms."""
        small = not min_count and len(texts) < SMALL_SET
        min_count = min_count or (1 if small else MIN_COUNT)
        chunks = (tokenizer.split(chunk).strings for chunk in _chunks(texts.texts if variant != "entity" else []))
        words, counts = _frequent(chunks, min_count)
        if small and tokenizer.flexible:
            families = Families.of(words, counts, tokenizer.stemming)
            words = families.lexicon(np.arange(len(families.stems)))
        linked = Strings.from_strings(chain.from_iterable(texts.entities if variant != "word" else []))
        entities, _ = _frequent([linked], min_count)
        return cls(tokenizer, words, entities)

    @classmethod
    def of(cls, vocabulary: Vocabulary, variant: str) -> Self:
        none = StringTable.of([])
        words, entities = vocabulary.words, vocabulary.contexts
        return cls(
            vocabulary.tokenizer, none if variant == "entity" else words, none if variant == "word" else entities
        )

    def __len__(self) -> int:
        return len(self.words) + len(self.entities) + len(self.pairs)

    def tokens(self, texts: Sequence[str], entities: Sequence[Sequence[str]]) -> Bags:
        """Every known occurrence, in text order, with the weight 1."""
        chunks = [self.tokenizer.ids(chunk, self.words) for chunk in _chunks(texts)]
        word_owners = owners(offsets_of(np.concatenate([np.diff(offsets) for offsets, _ in chunks])))
        linked = self.entities.find_all(Strings.from_strings(chain.from_iterable(entities)))
        entity_owners = owners(offsets_of(map(len, entities)))[linked >= 0]
        bag = np.concatenate([BAGS_A_TEXT * word_owners, BAGS_A_TEXT * entity_owners + 1])
        ids = np.concatenate([*(ids for _, ids in chunks), linked[linked >= 0] + len(self.words)])
        ids = ids[np.argsort(bag, kind="stable")]
        return self.with_pairs(_bags(bag, BAGS_A_TEXT * len(texts), ids, np.ones(len(ids))))

    def with_pairs(self, tokens: Bags) -> Bags:
        """Add each text's known word pairs after its entities."""
        if not len(self.pairs):
            return tokens
        texts, keys = _opening_pairs(tokens)
        places = np.searchsorted(self.pairs, keys).clip(max=len(self.pairs) - 1)
        known = self.pairs[places] == keys
        bag = BAGS_A_TEXT * texts[known] + 1
        ids = np.insert(tokens.rows, tokens.offsets[bag + 1], len(self.words) + len(self.entities) + places[known])
        added = offsets_of(np.bincount(bag, minlength=len(tokens.offsets) - 1), np.int32)
        return Bags(tokens.offsets + added, ids, np.ones(len(ids), np.float32))


def frequent_pairs(tokens: Bags, min_count: int) -> np.ndarray:
    """The `Bagger.pairs` that occur at least `min_count` times in the texts' openings."""
    keys, counts = np.unique(_opening_pairs(tokens)[1], return_counts=True)
    return keys[counts >= min_count]


def _opening_pairs(tokens: Bags) -> tuple[np.ndarray, np.ndarray]:
    """The text and the key of each pair of neighbours among a text's first known words."""
    starts, word_counts = tokens.offsets[:-1:BAGS_A_TEXT], np.diff(tokens.offsets)[::BAGS_A_TEXT]
    pair_counts = word_counts.clip(1, _PAIRED_WORDS) - 1
    firsts = ranges(starts, pair_counts)
    return owners(offsets_of(pair_counts)), tokens.rows[firsts].astype(np.int64) << 32 | tokens.rows[firsts + 1]


def _chunks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    return (texts[first : first + _TEXTS_AT_ONCE] for first in range(0, len(texts), _TEXTS_AT_ONCE))


def _frequent(chunks: Iterable[Strings], min_count: int) -> tuple[StringTable, np.ndarray]:
    """The strings that occur at least `min_count` times, and their counts."""
    seen = Interner()
    counts = np.bincount(np.concatenate([np.zeros(0, np.int32), *map(seen.add, chunks)]))
    kept = np.flatnonzero(counts >= min_count)
    return StringTable.of(seen.table.take(kept)), counts[kept]


def _bags(bag: np.ndarray, count: int, ids: np.ndarray, weights: np.ndarray) -> Bags:
    offsets = offsets_of(np.bincount(bag, minlength=count), np.int32)
    return Bags(offsets, ids.astype(np.int32, copy=False), weights.astype(np.float32, copy=False))


def dampened(tokens: Bags) -> Bags:
    """One entry for each id of a bag. Repeats add less and less, and an id weighs more the earlier it first comes."""
    bag = owners(tokens.offsets)
    bag_and_id = bag.astype(np.int64) << 32 | tokens.rows
    _, first, counts = np.unique(bag_and_id, return_index=True, return_counts=True)
    bag = bag[first]
    position, is_word = first - tokens.offsets[bag], bag % BAGS_A_TEXT == 0
    bonus = _OPENING_BONUS * is_word * np.exp(-position / _OPENING_WORDS)
    return _bags(bag, len(tokens.offsets) - 1, tokens.rows[first], counts**_COUNT_POWER * (1 + bonus))


def take_texts(bags: Bags, texts: np.ndarray) -> Bags:
    chosen = (BAGS_A_TEXT * texts[:, None] + np.arange(BAGS_A_TEXT)).ravel()
    lengths = np.diff(bags.offsets)[chosen]
    entries = ranges(bags.offsets[chosen], lengths)
    return Bags(offsets_of(lengths, np.int32), bags.rows[entries], bags.weights[entries])


def normalised(bags: Bags, id_weights: np.ndarray, unit_length: bool, kept: np.ndarray | slice = slice(None)) -> Bags:
    """The `kept` entries, times their ids' weights: each bag as a mean, or each text at length 1."""
    bag, ids = owners(bags.offsets)[kept], bags.rows[kept]
    weights = bags.weights[kept] * id_weights[ids]
    if unit_length:
        totals = np.sqrt(np.bincount(bag // BAGS_A_TEXT, weights * weights))[bag // BAGS_A_TEXT]
    else:
        totals = np.bincount(bag, weights)[bag]
    return _bags(bag, len(bags.offsets) - 1, ids, weights / totals)
