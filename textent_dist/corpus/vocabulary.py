"""The words, contextual entities and target entities that ids stand for."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from textent_dist.arrays.strings import StringTable
from textent_dist.corpus.entities import Entities, Entity
from textent_dist.corpus.titles import spellings, title_key
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import open_tensors, write_tensors

VOCABULARY = StoredFormat("vocabulary", 2, "vocabulary.json")
TENSORS = "vocabulary.safetensors"
_ARRAYS = ("word_counts", "word_documents", "context_counts", "context_documents", "target_digests")
HASHED = "(hashed "
"""How a contextual entity's alias begins if it stands for a name that must not be published."""


def hashed_alias(name: str) -> str:
    return f"{HASHED}{title_key(name):016x})"


@dataclass(frozen=True)
class Vocabulary:
    """Counts are int64 and describe the shards: occurrences, and documents with at least one."""

    tokenizer: Tokenizer
    words: StringTable
    """With the flexible tokenizer a `Lexicon`, which finds a word's row by any of its forms."""
    context_entities: Entities
    target_entities: Entities
    word_counts: np.ndarray
    word_documents: np.ndarray
    context_counts: np.ndarray
    context_documents: np.ndarray
    target_digests: np.ndarray
    """`Document.digest()` of each target's page as it was read."""

    @classmethod
    def from_lists(
        cls,
        words: Iterable[str],
        contexts: Iterable[Entity | str],
        targets: Iterable[Entity | str],
        tokenizer: Tokenizer = Tokenizer(),  # noqa: B008
        case_sensitive: bool = False,
        **counts: Sequence[int] | np.ndarray,
    ) -> Self:
        """`counts` are named as the fields. Those left out are all ones."""
        table = StringTable.of(words)
        entities = [Entities.from_list(listed, case_sensitive) for listed in (contexts, targets)]
        sizes = {"word": len(table), "context": len(entities[0]), "target": len(entities[1])}
        ones = {name: np.ones(sizes[name.partition("_")[0]]) for name in _ARRAYS}
        arrays = {name: np.asarray(values, np.int64) for name, values in (ones | counts).items()}
        return cls(tokenizer, table, entities[0], entities[1], **arrays)

    @classmethod
    def load(cls, folder: Path) -> Self:
        with VOCABULARY.opening(folder) as header:
            return cls.from_stored(header, open_tensors(folder / TENSORS))

    @classmethod
    def from_stored(cls, header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> Self:
        """From the contents of the two files that `save` writes."""
        tokenizer = Tokenizer.from_json(header["tokenizer"])
        return cls(
            tokenizer,
            tokenizer.load_words(tensors, "words"),
            Entities.from_tensors(tensors, "contexts"),
            Entities.from_tensors(tensors, "targets"),
            *(tensors[name] for name in _ARRAYS),
        )

    def save(self, folder: Path) -> None:
        tensors = self.words.tensors("words") | {name: getattr(self, name) for name in _ARRAYS}
        tensors |= self.context_entities.tensors("contexts") | self.target_entities.tensors("targets")
        write_tensors(folder / TENSORS, tensors)
        # A data set's fingerprint covers this file, and the checkpoints of earlier releases hold that fingerprint.
        stored = VOCABULARY if self.tokenizer.flexible else replace(VOCABULARY, version=1)
        stored.write(folder, {"tokenizer": self.tokenizer.to_json()})

    @property
    def contexts(self) -> StringTable:
        return self.context_entities.titles

    @property
    def targets(self) -> StringTable:
        return self.target_entities.titles

    def entity(self, target: int) -> Entity:
        return self.target_entities[target]

    def find_target(self, name: str) -> int | None:
        return self.target_entities.find(name)

    def find_context(self, name: str) -> int | None:
        if (context := self.contexts.find(name)) >= 0:
            return context
        target = self.find_target(name)
        # A link to the year 1984 does not mean the page whose id is 1984.
        if target is None or (name.isdigit() and self.target_entities.ids[target] == name):
            found = self.context_entities.find(name)
            return self._find_hashed(name) if found is None else found
        context = self.contexts.find(self.targets[target])
        return context if context >= 0 else self._find_hashed(self.targets[target], name)

    def _find_hashed(self, *names: str) -> int | None:
        if not self._has_hashed_aliases:
            return None
        entities = self.context_entities
        for name in names:
            for spelling in (name, *spellings(name, bool(entities.case_sensitive[0]))):
                if (context := entities.find(hashed_alias(spelling))) is not None:
                    return context
        return None

    @cached_property
    def _has_hashed_aliases(self) -> bool:
        return HASHED.encode() in self.context_entities.aliases.blob.tobytes()
