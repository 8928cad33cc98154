"""Initial tables from pretrained vectors.

They are either taken as they are, with uniform noise for the missing rows as in the paper, or blended into
spectral tables.
"""

from collections.abc import Iterator

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.lexicon import match_words
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.tensors import Pieces
from textent_dist.io.word2vec import ENTITY_PREFIX
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.terms import regression

NOISE = 0.05
WORDS_TO_FIT = 50_000


def given_tables(vocabulary: Vocabulary, names: list[str], vectors: np.ndarray, seed: int) -> dict[str, Pieces]:
    """`inputs` and `targets` from named vectors. An entity's gives its input row and, at length 1, its target row."""
    inputs, targets = match(vocabulary, names)
    dim = vectors.shape[1]
    input_chunks = _vectors_or_noise(inputs, vectors, np.random.default_rng([seed, 0]))
    target_chunks = _vectors_or_noise(targets, vectors, np.random.default_rng([seed, 1]))
    return {
        "inputs": Pieces((len(inputs), dim), input_chunks),
        "targets": Pieces((len(targets), dim), map(unit_rows, target_chunks)),
    }


def blend_in(inputs: np.ndarray, sources: np.ndarray, vectors: np.ndarray, weight: float) -> None:
    """Add `vectors[sources[row]]` to each row of `inputs` that has a source, in place.

    The vectors may be of any size: a linear map, fitted on the commonest words, takes them into the space of `inputs`.
    """
    rows = np.flatnonzero(sources >= 0)
    common = rows[:WORDS_TO_FIT]
    given = unit_rows(vectors[sources[common]])
    mean = given.mean(0)
    mapping = regression(given - mean, inputs[common], 0.1)
    for chunk in row_chunks(len(rows)):
        ids = rows[chunk]
        mapped = (unit_rows(vectors[sources[ids]]) - mean) @ mapping  # [ids, dim]
        inputs[ids] = unit_rows(inputs[ids] + weight * unit_rows(mapped))


def match(vocabulary: Vocabulary, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """For each input id and each target, its index in `names` or -1. An exact spelling wins, then the first name."""
    first_entity = len(vocabulary.words)
    inputs = np.full(first_entity + len(vocabulary.contexts), -1)
    targets = np.full(len(vocabulary.targets), -1)
    for index, name in enumerate(names):
        if name.startswith(ENTITY_PREFIX):
            title = name.removeprefix(ENTITY_PREFIX)
            context, target = vocabulary.find_context(title), vocabulary.find_target(title)
            if context is not None and inputs[first_entity + context] < 0:
                inputs[first_entity + context] = index
            if target is not None and targets[target] < 0:
                targets[target] = index
    inputs[:first_entity] = match_words(vocabulary.words, names, ENTITY_PREFIX)
    if names:
        words, contexts = np.split(inputs, [first_entity])
        kinds = {"words": words, "contextual entities": contexts, "targets": targets}
        found = ", ".join(f"{(rows >= 0).sum():,} of {len(rows):,} {kind}" for kind, rows in kinds.items())
        if (inputs < 0).all() and (targets < 0).all():
            raise UserError(f"the pretrained vectors cover {found}; give vectors in the language of the corpus")
        log.info("Initialisation: vectors for %s", found)
    return inputs, targets


def _vectors_or_noise(sources: np.ndarray, vectors: np.ndarray, random: np.random.Generator) -> Iterator[np.ndarray]:
    """`vectors[sources]` in chunks, with noise where a source is -1."""
    for rows in row_chunks(len(sources)):
        chosen = sources[rows]
        chunk = (random.random((len(chosen), vectors.shape[1]), np.float32) * 2 - 1) * NOISE
        chunk[chosen >= 0] = vectors[chosen[chosen >= 0]]
        yield chunk
