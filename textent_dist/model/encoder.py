"""Text to vectors: the tokenizer, the pool stage and W.

W is linear, so W [v_Dw, v_De] is the weighted mean of the words' projected rows plus the projection of v_De. Words
are projected once, when the model is saved, and plain text then needs no matrix product at all.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numba import typeof

from textent_dist.arrays.ragged import offsets_of, read_only
from textent_dist.corpus.characters import code_points
from textent_dist.corpus.config import NO_LIMIT
from textent_dist.corpus.lexicon import Lexicon
from textent_dist.corpus.tokenizer import Lookup, keep_known, lookup_of, word_ids
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.unicode import normalize
from textent_dist.kernels.cpu.lanes import address, kernel
from textent_dist.kernels.cpu.pool import add_rows
from textent_dist.runtime.threads import map_ranges

CHARACTERS_A_THREAD = 1 << 16
CHARACTERS_AT_ONCE = 1 << 17
"""Few enough for the tokenizer's arrays to stay in the processor's cache."""


class Encoder:
    def __init__(self, vocabulary: Vocabulary, tables: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> None:
        self.vocabulary, self._tables = vocabulary, tables
        self.variant, self.dim = config["model"]["variant"], tables["inputs"].shape[1]
        self.max_words = 0 if self.variant == "entity" else _limit(config["corpus"], "max_words")
        self.max_entities = 0 if self.variant == "word" else _limit(config["corpus"], "max_entities")
        self._words = len(vocabulary.words)
        self._id_weights = read_only(tables["id_weights"])
        self._find_context = lru_cache(1 << 16)(vocabulary.find_context)

    @cached_property
    def word_vectors(self) -> np.ndarray:
        """Each word's vector as a text of its own."""
        return read_only(self.project(self._tables["inputs"][: self._words], bag=0))

    def project(self, rows: np.ndarray, bag: int) -> np.ndarray:
        """Apply the half of W that belongs to words (bag 0) or to entities (bag 1)."""
        if self.variant != "full":
            return rows
        return rows @ self._tables["projection"][:, bag * self.dim : (bag + 1) * self.dim].T

    @property
    def settings(self) -> dict[str, Any]:
        limits = {"max_words": self.max_words, "max_entities": self.max_entities}
        return {"variant": self.variant, **limits, **self.vocabulary.tokenizer.to_json()}

    def fingerprint(self) -> str:
        """A hash of all that decides a text's vector. Entities' names are no part of it, so they can be renamed."""
        sha = hashlib.sha256(json.dumps(self.settings).encode())
        tables = [self._tables[name] for name in ("inputs", "id_weights", "projection") if name in self._tables]
        words = self.vocabulary.words
        if isinstance(words, Lexicon):
            tables += [words.forms.blob, words.forms.offsets, words.form_rows, words.stems.blob, words.stems.offsets]
        for array in (words.blob, words.offsets, *tables):
            sha.update(array.reshape(-1).data)
        return sha.hexdigest()[:16]

    def encode(self, texts: Sequence[str], entities: Sequence[Iterable[str]] | None = None) -> np.ndarray:
        vectors = np.zeros((len(texts), self.dim), np.float32)
        words, characters = self.word_vectors, sum(map(len, texts))
        texts_at_once = 1 + CHARACTERS_AT_ONCE * len(texts) // (characters + 1)

        def add_words(start: int, stop: int) -> None:
            for first in range(start, stop, texts_at_once):
                part = slice(first, min(first + texts_at_once, stop))
                _add_means(vectors[part], words, self._id_weights, *self._word_ids(texts[part]), self.max_words)

        map_ranges(add_words, len(texts), threads=characters // CHARACTERS_A_THREAD)
        if entities is not None and self.max_entities:
            vectors += self._entity_part(entities)
        return vectors

    def encode_one(self, text: str) -> np.ndarray:
        """The same as `encode`, in one compiled call: for a short text the calls cost more than the work."""
        vector, codes = np.zeros(self.dim, np.float32), code_points(normalize("NFC", text))
        entry_point, arguments = self._compiled
        return vector if entry_point(vector, codes, *arguments) else self.encode([text])[0]

    @cached_property
    def _compiled(self) -> tuple[Callable[..., bool], tuple[Any, ...]]:
        """`_add_text` for exactly these arguments, without the microseconds that Numba takes to look at their types."""
        characters, lookup = self.vocabulary.tokenizer.characters, lookup_of(self.vocabulary.words)
        fixed = characters, lookup, self.word_vectors, self._id_weights, self.max_words
        return _add_text.compile(tuple(map(typeof, (np.zeros(1, np.float32), code_points(" "), *fixed)))), fixed

    def word_weights(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """The distinct words that make a text's vector, and their weights up to a common factor."""
        ids = self._word_ids([text])[1]
        rows, counts = np.unique(ids[: self.max_words], return_counts=True)
        return rows, counts * self._id_weights[rows]

    def _word_ids(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """A known identifier counts without its parts, which would outweigh it, and which its vector has learned."""
        return self.vocabulary.tokenizer.ids(texts, self.vocabulary.words, parts=False)

    def _entity_part(self, entities: Sequence[Iterable[str]]) -> np.ndarray:
        bags = [[row for row in map(self._find_context, names) if row is not None] for names in entities]
        offsets = offsets_of(map(len, bags), np.int32)
        rows = np.array([row for bag in bags for row in bag], np.int32) + np.int32(self._words)
        means = np.zeros((len(bags), self.dim), np.float32)
        _add_means(means, read_only(self._tables["inputs"]), self._id_weights, offsets, rows, self.max_entities)
        # A stack of single rows, so that rounding does not depend on the size of the batch.
        return self.project(means[:, None], bag=1)[:, 0]


def _limit(corpus: Mapping[str, Any], key: str) -> int:
    """A model reads as much of a text as it read of a page. Releases up to 0.2.0 always truncated."""
    return corpus[key] if corpus.get("truncate", True) or not corpus[key] else NO_LIMIT


@kernel
def _add_text(
    out: np.ndarray,
    codes: np.ndarray,
    characters: np.ndarray,
    lookup: Lookup,
    values: np.ndarray,
    id_weights: np.ndarray,
    limit: int,
) -> bool:
    """False at a character that the tokenizer has yet to list, and at a form that needs the stemmer."""
    bounds = np.zeros(2, np.int64)
    bounds[1] = len(codes)
    found, unseen = word_ids(codes, bounds, characters, lookup)
    if found.offsets[1] < 0 or len(unseen):
        return False
    keep_known(found, False)
    _add_means(out.reshape(1, len(out)), values, id_weights, found.offsets, found.ids[: found.offsets[1]], limit)
    return True


@kernel
def _add_means(
    out: np.ndarray, values: np.ndarray, id_weights: np.ndarray, offsets: np.ndarray, ids: np.ndarray, limit: int
) -> None:
    """out[b] += the weighted mean of the rows of bag b's first `limit` ids."""
    weights = np.empty(len(ids), np.float32)
    for bag in range(len(out)):
        start, end = offsets[bag], min(offsets[bag + 1], offsets[bag] + limit)
        total = 0.0
        for j in range(start, end):
            total += id_weights[ids[j]]
        if total > 0:
            for j in range(start, end):
                weights[j] = id_weights[ids[j]] / total
            add_rows(address(out, bag), values, ids, weights, start, end)
