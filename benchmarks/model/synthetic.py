"""A model of any size without training one: random names, and vectors that are clustered as trained ones are.

Entities and words belong to 4,000 topics of Zipf sizes, which belong to 60 fields. A vector is its field, its topic
and as much noise as both together, with the variance of a dimension falling as 1/rank^0.5.
"""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from textent_dist.arrays.chunks import row_chunks
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.atomic import atomic_path
from textent_dist.io.tensors import Pieces
from textent_dist.model.store import write_model
from textent_dist.pipeline.workload import Workload
from textent_dist.training.config import load_config

WORDS, CONTEXTS, TARGETS, DIM = Workload.words, Workload.contexts, Workload.targets, 300
FIELDS, TOPICS = 60, 4000


def zipf(random: np.random.Generator, values: int, size: int, exponent: float = 1.0) -> np.ndarray:
    shares = np.cumsum(np.arange(1, values + 1) ** -exponent)
    return np.searchsorted(shares, random.random(size) * shares[-1])


def synthetic_model(folder: Path | None, targets: int = TARGETS) -> Path:
    """Made once, and kept in `folder` or else in the user's cache."""
    folder = folder or user_cache_path("textent") / f"synthetic-model-{targets}"
    if folder.exists():
        return folder
    random = np.random.default_rng(0)
    words = _words(random, min(WORDS, targets))
    contexts = min(CONTEXTS, targets)
    spread = (np.arange(1, DIM + 1) ** -0.25).astype(np.float32)
    centres = random.standard_normal((TOPICS, DIM), np.float32)
    centres += random.standard_normal((FIELDS, DIM), np.float32)[random.integers(FIELDS, size=TOPICS)]
    word_topics, entity_topics = (zipf(random, TOPICS, size, 0.5) for size in (len(words), targets))
    titles = _titles(random, words, word_topics, entity_topics)

    def vectors(topics: np.ndarray) -> Pieces:
        def chunks() -> Iterator[np.ndarray]:
            for chunk in row_chunks(len(topics)):
                noise = random.standard_normal((chunk.stop - chunk.start, DIM), np.float32)
                yield (centres[topics[chunk]] + 2**0.5 * noise) * spread

        return Pieces((len(topics), DIM), chunks())

    tables = {
        "inputs": vectors(np.concatenate([word_topics, entity_topics[:contexts]])),
        "id_weights": np.log(np.arange(2, len(words) + contexts + 2, dtype=np.float32)),
        "targets": vectors(entity_topics),
        "projection": np.tile(np.eye(DIM, dtype=np.float32), 2),
    }
    config = asdict(load_config("default", {"model.dim": DIM}))
    with atomic_path(folder) as partial:
        partial.mkdir()
        write_model(partial, Vocabulary.from_lists(words, titles[:contexts], titles), tables, config, {})
    return folder


def _words(random: np.random.Generator, count: int) -> list[str]:
    """Frequent words are short, as in English: about five letters a word in running text."""
    letters = "".join(random.choice(list("eeeettaaooiinnsshrrdlcumwfgypbvk"), 30 * count))
    words: dict[str, None] = {}
    start = 0
    while len(words) < count:
        length = 2 + int(np.log10(len(words) + 1) * 1.3) + start % 2
        words[letters[start : start + length]] = None
        start += length
    return list(words)


def _titles(random: np.random.Generator, words: list[str], word_topics: np.ndarray, topics: np.ndarray) -> list[str]:
    """A word of the entity's topic, and one or two of any."""
    by_topic = np.argsort(word_topics, kind="stable")
    starts = np.searchsorted(word_topics[by_topic], np.arange(TOPICS + 1))
    own = (starts[topics] + random.random(len(topics)) * np.diff(starts)[topics]).astype(int)
    picks = zip(
        by_topic[np.minimum(own, len(words) - 1)].tolist(),
        random.integers(len(words), size=len(topics)).tolist(),
        zipf(random, len(words), len(topics)).tolist(),
        strict=True,
    )
    titles: dict[str, None] = {}
    for number, chosen in enumerate(picks):
        title = " ".join(words[word] for word in chosen[: 2 + number % 2]).title()
        titles[f"{title} {number}" if title in titles else title] = None
    return list(titles)
