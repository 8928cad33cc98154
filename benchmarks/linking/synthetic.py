"""A linker of English Wikipedia's size, and texts for it, from a seed."""

import tempfile
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np

from textent_dist.arrays.ragged import offsets_of, owners
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.entities import Entities
from textent_dist.io.atomic import atomic_path
from textent_dist.linking.index import Index
from textent_dist.linking.phrases import CASES, key_phrases
from textent_dist.linking.relatedness import make_sets
from textent_dist.linking.spotting import make_table

ENTITIES, ANCHORS = 6_000_000, 12_000_000
MOST_INLINKS = 2_000_000
"""Of the first entity before the cap; the r-th has this over r^0.8, so 42 have 100,000 or more."""
INLINK_CAP = 400_000
TOPICS = 64
MENTION_SHARE = 0.12
"""Of a text's phrases. Anchors have 1 to 3 words, so this is a spot in every 10 words."""
_RUN = 1 << 17


def popular(random: np.random.Generator, count: int, size: int) -> np.ndarray:
    """Ranks under `count`, by Zipf's law."""
    return (count ** random.random(size)).astype(np.int64) - 1


def anchor_name(number: int) -> str:
    return (f"N{number:x}", f"G{number % 9973:x} N{number:x}", f"G{number % 997:x} of N{number:x}")[number % 3]


def build(folder: Path, scale: float = 1.0) -> None:
    random, entities, anchors = np.random.default_rng(0), int(ENTITIES * scale), int(ANCHORS * scale)
    inlinks = np.minimum(
        MOST_INLINKS * scale**0.8 / np.arange(1, entities + 1) ** 0.8, entities * INLINK_CAP / ENTITIES
    )
    offsets = offsets_of(np.maximum(inlinks.astype(np.int64), 1))

    def edges() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """An entity's pages step through all pages, or, unless it is very popular, through those of its topic."""
        cuts = np.unique(np.searchsorted(offsets, [*range(0, offsets[-1], 1 << 22), offsets[-1]]))
        for first, end in pairwise(cuts):
            targets = owners(offsets[first : end + 1]) + first
            steps = np.arange(offsets[first], offsets[end]) - offsets[targets]
            room = np.where(inlinks[targets] > entities / TOPICS / 4, entities, entities // TOPICS)
            stride = room // (offsets[targets + 1] - offsets[targets])
            pages = steps * stride + (targets * 2654435761 + steps * steps * 40503) % 1000003 % stride
            pages = (pages + targets % TOPICS * (entities // TOPICS)) % entities
            yield targets.astype(np.int32), pages.astype(np.int32)

    # The most used anchors have the most senses. An anchor's first sense is about as popular as the anchor.
    sense_offsets = offsets_of(1 + random.poisson(12 / np.arange(1, anchors + 1) ** 0.22))
    of_sense = owners(sense_offsets)
    ranks = np.arange(len(of_sense)) - sense_offsets[of_sense]
    senses = np.where(
        ranks == 0, of_sense % entities, (of_sense + 1 + popular(random, entities, len(ranks))) % entities
    )
    weights = 1 / (ranks + 1.0) ** 2
    priors = (weights / np.bincount(of_sense, weights)[of_sense]).astype(np.float32)
    names = Strings.from_strings(map(anchor_name, range(anchors)))
    runs = [np.arange(first, min(first + _RUN, anchors)) for first in range(0, anchors, _RUN)]
    titles = Strings.from_strings(f"Entity {number}" for number in range(entities))
    blank, none = Strings(np.zeros(0, np.uint8), np.zeros(entities + 1, np.int64)), Strings.from_strings([])
    with atomic_path(folder) as partial, tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        partial.mkdir()
        Index(
            {"texts": entities, "links": int(offsets[-1]), "sparse": False, "holdout": 0, "ignore": []},
            Entities.from_columns(titles, blank, blank, none, blank.offsets, False),
            names,
            make_table([(run, key_phrases(list(names.take(run)))) for run in runs]),
            np.repeat(random.uniform(0.1, 0.9, (anchors, 1)).astype(np.float32), CASES, axis=1),
            sense_offsets,
            senses.astype(np.int32),
            np.repeat(priors[:, None], CASES, axis=1),
            *make_sets(edges, entities, Path(scratch)),
        ).save(partial)


def texts(anchors: int, count: int, phrases: int = 300) -> list[str]:
    """Half of a text's mentions are of its own topic."""
    random = np.random.default_rng(1)

    def text() -> str:
        names, words = popular(random, anchors - TOPICS, phrases), popular(random, 100_000, phrases)
        names = np.where(random.random(phrases) < 0.5, names - names % TOPICS + random.integers(TOPICS), names)
        chosen = zip(random.random(phrases) < MENTION_SHARE, names.tolist(), words.tolist(), strict=True)
        return " ".join(anchor_name(name) if mention else f"wo{word:x}" for mention, name, word in chosen)

    return [text() for _ in range(count)]
