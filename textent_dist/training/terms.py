"""Documents as rows of a sparse TF-IDF matrix, and the algebra that initialisation and post-processing share."""

import numpy as np
from scipy import sparse

from textent_dist.arrays.ragged import owners
from textent_dist.corpus.block import Block
from textent_dist.corpus.shards import Dataset
from textent_dist.kernels.cpu.pool import pool
from textent_dist.kernels.interface import Bags

# One partition of the corpus stands in memory at once.
PARTITION_WORDS = 12_000_000
# A document's dense rows take as much room as this many words.
DOCUMENT_COST = 100
# The extra weight of a document's opening has halved after this many words.
OPENING_WORDS = 10


def block_partitions(data: Dataset) -> list[range]:
    """Partition the block numbers. They are dealt in turn, so that each partition is a fair sample of the corpus."""
    size = sum(entry.words + entry.links + DOCUMENT_COST * entry.documents for entry in data.blocks)
    count = min(-(-size // PARTITION_WORDS), len(data.blocks))
    return [range(first, len(data.blocks), count) for first in range(count)]


def term_matrix(
    block: Block, first_entity: int, id_weights: np.ndarray, variant: str, opening: float = 0.0, title: float = 0.0
) -> sparse.csr_array:
    """[documents, input ids], in rows of length 1: the square root of each id's count, times its weight.

    A document's first word counts `1 + opening` times, and later ones less and less. A title's words count as early
    words of the text do, and `title` times more.
    """
    shape = len(block.targets), len(id_weights)
    # Adding sparse matrices merges their repeated ids, without the sort that `sum_duplicates` needs.
    counts = sparse.csr_array(shape, dtype=np.float32)

    def add(ids: np.ndarray, offsets: np.ndarray, positions: np.ndarray, extra: float = 0.0) -> sparse.csr_array:
        weights = 1 + extra + np.float32(opening * OPENING_WORDS) / (positions.astype(np.float32) + OPENING_WORDS)
        return counts + sparse.csr_array((weights, ids, offsets), shape)

    if variant != "entity":
        offsets = block.word_offsets
        positions = np.arange(len(block.words), dtype=np.int32) - offsets[owners(offsets)]
        counts = add(block.words, offsets, positions)
        counts = add(block.title_words, block.title_offsets, np.full(len(block.title_words), OPENING_WORDS), title)
    if variant != "word":
        known = np.flatnonzero(block.link_contexts >= 0)
        offsets = np.searchsorted(known, block.link_offsets).astype(np.int32)
        counts = add(first_entity + block.link_contexts[known], offsets, block.link_positions[known])
    values = np.sqrt(counts.data) * id_weights[counts.indices]  # [stored values]
    rows = owners(counts.indptr)  # [stored values]
    row_lengths = np.maximum(np.sqrt(np.bincount(rows, values * values)), 1e-12).astype(np.float32)
    counts.data = values / row_lengths[rows]
    return counts


def product(matrix: sparse.csr_array, dense: np.ndarray) -> np.ndarray:
    """matrix · dense by the kernel that pools bags of rows, which is several times faster than SciPy."""
    offsets, rows = (np.asarray(indices, np.int32) for indices in (matrix.indptr, matrix.indices))
    return pool(np.ascontiguousarray(dense, np.float32), Bags(offsets, rows, matrix.data))


def gram(vectors: np.ndarray) -> np.ndarray:
    """vectorsᵀ · vectors, in float64."""
    wide = vectors.astype(np.float64)
    return wide.T @ wide


def regression(given: np.ndarray, wanted: np.ndarray, ridge: float) -> np.ndarray:
    """The least-squares matrix from `given` to `wanted`. `ridge` is a fraction of a coordinate's mean square."""
    squares = gram(given)
    squares += np.eye(len(squares)) * max(ridge * squares.diagonal().mean(), 1e-12)
    return np.linalg.solve(squares, given.T.astype(np.float64) @ wanted).astype(np.float32)
