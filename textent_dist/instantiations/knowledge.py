"""World knowledge from the user's corpus, in place of Google's counts and Freebase's types."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.arrays.strings import Strings, StringTable
from textent_dist.corpus.readers import ReadOptions, partitions, read_partition
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import open_tensors, write_tensors
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress, log

_TENSORS = "knowledge.safetensors"
KNOWLEDGE = StoredFormat("knowledge-index", 2, "knowledge.json", (_TENSORS,))
_DEFINITION = re.compile(
    r"\b(?:is|was|are|were) (?:an?|the|one of the) ([\w ,-]{1,120}?)"
    r"(?= (?:of|in|on|at|for|from|by|with|that|which|who|whose|best|known|located|based|born|used)\b|[^\w ,-]|$)"
)
_OPENING_CHARACTERS = 500
_WORDS_AFTER_OTHER = 3
"""The head of Y in "and other Y" is looked for among so many words."""
_Counts = tuple[Counter[str], Counter[str], dict[str, str]]
"""How often each word and each pattern occurs, and the words that define each title."""


class Knowledge:
    """A saved knowledge index. It is a private copy, since its file may be written over."""

    def __init__(self, folder: Path) -> None:
        with KNOWLEDGE.opening(folder):
            tensors = open_tensors(folder / _TENSORS, in_memory=True)
            self._patterns, self._titles = (StringTable.from_tensors(tensors, name) for name in ("patterns", "titles"))
            self._counts, self._types = np.append(tensors["counts"], 0), Strings.from_tensors(tensors, "types")

    def pmi(self, items: Sequence[str], sets: Sequence[str]) -> np.ndarray:
        """hits("X and other Y") / (hits("X") hits("and other Y")), for lower-case head words."""
        others = [f"and other {word}" for word in sets]
        both = [f"{item} {other}" for item, other in zip(items, others, strict=True)]
        return self._hits(both) / np.maximum(self._hits(items) * self._hits(others), 1)

    def types(self, title: str) -> list[str]:
        """The words that define the entity: `footballer` among them if its page opens "... is a footballer"."""
        number = self._titles.find(title)
        return self._types[number].split() if number >= 0 else []

    def _hits(self, patterns: Sequence[str]) -> np.ndarray:
        return self._counts[self._patterns.find_all(Strings.from_strings(patterns))].astype(float)


def build_knowledge(
    inputs: Sequence[str | Path], out: Path, options: ReadOptions, workers: Workers, overwrite: bool = False
) -> None:
    """Count patterns and read definitions in a corpus, and save them as the folder `out`."""
    with KNOWLEDGE.claim(out, overwrite, inputs):
        _write_index(out, *_count_corpus(inputs, options, workers))


def _count_corpus(inputs: Sequence[str | Path], options: ReadOptions, workers: Workers) -> _Counts:
    words: Counter[str] = Counter()
    patterns: Counter[str] = Counter()
    types: dict[str, str] = {}
    with Progress("Counting", None, "words") as progress:
        for part_words, part_patterns, part_types in map_partitions(
            _count, partitions(inputs, options), workers=workers
        ):
            words.update(part_words)
            patterns.update(part_patterns)
            types |= part_types
            progress.advance(part_words.total())
    return words, patterns, types


def _write_index(out: Path, words: Counter[str], patterns: Counter[str], types: dict[str, str]) -> None:
    pairs = [pattern.split(" and other ") for pattern in patterns if " and other " in pattern]
    counts = {**patterns, **{item: words[item] for item, _ in pairs}}
    tensors = StringTable.of(counts).tensors("patterns") | {"counts": np.array(list(counts.values()), np.int64)}
    tensors |= StringTable.of(types).tensors("titles") | Strings.from_strings(types.values()).tensors("types")
    with KNOWLEDGE.writing(out) as folder:
        write_tensors(folder / _TENSORS, tensors)
        KNOWLEDGE.write(folder, {"words": words.total(), "pairs": len(pairs), "typed_entities": len(types)})
    log.info(f'{out}: types of {len(types):,} entities, and {len(pairs):,} pairs of words in "X and other Y"')


def _count(_: None, part: Any) -> _Counts:
    tokenizer, words, patterns, types = Tokenizer(), Counter[str](), Counter[str](), {}
    for document in read_partition(part):
        tokens = tokenizer.words(document.text)
        words.update(tokens)
        others = [at for at, token in enumerate(tokens) if token == "other" and at > 1 and tokens[at - 1] == "and"]
        for at in others:
            for word in tokens[at + 1 : at + 1 + _WORDS_AFTER_OTHER]:
                patterns.update([f"and other {word}", f"{tokens[at - 2]} and other {word}"])
        if definition := _DEFINITION.search(" ".join(document.text[:_OPENING_CHARACTERS].split())):
            types[document.title] = " ".join(tokenizer.words(definition[1]))
    return words, patterns, types
