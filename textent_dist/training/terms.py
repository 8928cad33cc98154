"""Documents as rows of a sparse TF-IDF matrix over the input ids, and the algebra that the start and finish share."""

import numpy as np
from scipy import sparse

from textent_dist.arrays.ragged import owners
from textent_dist.corpus.block import Block
from textent_dist.corpus.shards import Dataset
from textent_dist.kernels.cpu.pool import pool
from textent_dist.kernels.interface import Bags

# A share of the corpus stands in memory at once. A document's dense rows take as much room as this many words.
SHARE_WORDS, DOCUMENT_COST = 12_000_000, 100
# The extra weight of a document's opening has halved after this many words.
OPENING_WORDS = 10


def shares(data: Dataset) -> list[range]:
    """The blocks, dealt out in turn, so that each share is a fair sample of the corpus."""
    size = sum(entry.words + entry.links + DOCUMENT_COST * entry.documents for entry in data.blocks)
    count = min(-(-size // SHARE_WORDS), len(data.blocks))
    return [range(first, len(data.blocks), count) for first in range(count)]


def term_matrix(
    block: Block, first_entity: int, id_weights: np.ndarray, variant: str, opening: float = 0.0
) -> sparse.csr_array:
    """Rows of length 1: the root of each id's count, times its weight. A title counts as text.

    A word at the very start counts `1 + opening` times."""
    shape = len(block.targets), len(id_weights)
    # Adding sparse matrices merges their repeated ids, without the sort that `sum_duplicates` needs.
    counts = sparse.csr_array(shape, dtype=np.float32)

    def add(ids: np.ndarray, offsets: np.ndarray, positions: np.ndarray) -> sparse.csr_array:
        weights = 1 + np.float32(opening * OPENING_WORDS) / (positions.astype(np.float32) + OPENING_WORDS)
        return counts + sparse.csr_array((weights, ids, offsets), shape)

    if variant != "entity":
        offsets = block.word_offsets
        counts = add(block.words, offsets, np.arange(len(block.words), dtype=np.int32) - offsets[owners(offsets)])
        counts = add(block.title_words, block.title_offsets, np.full(len(block.title_words), OPENING_WORDS))
    if variant != "word":
        known = np.flatnonzero(block.link_contexts >= 0)
        offsets = np.searchsorted(known, block.link_offsets).astype(np.int32)
        counts = add(first_entity + block.link_contexts[known], offsets, block.link_positions[known])
    values, rows = np.sqrt(counts.data) * id_weights[counts.indices], owners(counts.indptr)
    counts.data = values / np.maximum(np.sqrt(np.bincount(rows, values * values)), 1e-12).astype(np.float32)[rows]
    return counts


def product(matrix: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """matrix · dense by the pool stage, which is several times faster than SciPy."""
    offsets, rows = (np.asarray(indices, np.int32) for indices in (matrix.indptr, matrix.indices))
    return pool(np.ascontiguousarray(dense, np.float32), Bags(offsets, rows, matrix.data))


def gram(vectors: np.ndarray) -> np.ndarray:
    wide = vectors.astype(np.float64)
    return wide.T @ wide


def regression(given: np.ndarray, wanted: np.ndarray, ridge: float) -> np.ndarray:
    """The least-squares matrix from `given` to `wanted`. `ridge` is a share of a coordinate's mean square."""
    squares = gram(given)
    squares += np.eye(len(squares)) * max(ridge * squares.diagonal().mean(), 1e-12)
    return np.linalg.solve(squares, given.T.astype(np.float64) @ wanted).astype(np.float32)
