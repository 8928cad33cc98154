"""The default initialisation, from the TF-IDF matrix X of documents by words and contextual entities.

Targets C are the documents' coordinates in X's leading singular directions, spread evenly over the sphere. An input
row is the direction of Xᵀ C: the sum of the targets whose documents hold it. A rare word then points straight at its
few documents, where a plain SVD would all but drop it.
"""

import os
from collections.abc import Iterator
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.ragged import offsets_of
from textent_dist.arrays.strings import Strings
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.shards import Dataset
from textent_dist.runtime.progress import Progress
from textent_dist.runtime.threads import map_threads
from textent_dist.training.recipe import SpectralConfig
from textent_dist.training.sections import ModelConfig
from textent_dist.training.terms import block_partitions, gram, product, term_matrix

PARTITIONS_IN_MEMORY = 16
LARGEST_TABLE_IN_MEMORY = 1 << 30
"""In bytes. A larger table is mapped from a scratch file."""
ROWS_PER_TASK = 4096
GRAM_TASKS = 16
"""A fixed number, so that the sum rounds alike on any number of cores."""
ROW_COST = 64
"""In a sparse product, a row costs as much as this many stored values."""
STEM_LETTERS = 6
# Directions this much weaker than the strongest, in variance, are rounding: the corpus has fewer documents than d.
WEAKEST = 1e-10


class _Partition(NamedTuple):
    """The rows of X for the documents of `targets`."""

    targets: np.ndarray
    matrix: sparse.csr_array
    transposed: sparse.csr_array


def spectral_tables(
    data: Dataset, model: ModelConfig, config: SpectralConfig, id_weights: np.ndarray, seed: int, scratch: Path
) -> dict[str, np.ndarray]:
    """`inputs` and `targets`, in rows of length 1.

    The SVD is by subspace iteration: inputs = Xᵀ targets and targets = X inputs, in turn.
    """
    vocabulary, random = data.vocabulary, np.random.default_rng(seed)
    inputs = _zeros(scratch / "inputs", len(id_weights), model.dim)
    targets = _zeros(scratch / "targets", len(vocabulary.targets), model.dim)
    random.standard_normal(dtype=np.float32, out=targets)

    # Our own threads share out the rows. BLAS's would spin between small products, ten times slower on a busy core.
    with threadpool_limits(1), Progress("Spectral initialisation", config.iterations + 2, "passes") as progress:
        matrix = _Matrix(data, model.variant, id_weights)
        progress.advance(1)
        for _ in range(config.iterations):
            matrix.sum_targets(targets, out=inputs)
            matrix.sum_inputs(inputs, out=targets)
            _whiten(targets, centre=False)
            progress.advance(1)
        # Whitening and scaling to length 1 undo each other a little, so they take turns.
        _scale_to_unit(targets)
        for _ in range(config.spreading):
            _whiten(targets, centre=len(targets) > model.dim)
            _scale_to_unit(targets)
        matrix.sum_targets(targets, out=inputs)
        _normalize(inputs, vocabulary.words, config.stem_weight)
        progress.advance(1)
    return {"inputs": inputs, "targets": targets}


class _Matrix:
    """X, one partition of the corpus at a time. Those beyond the first few are read again for each product."""

    def __init__(self, data: Dataset, variant: str, id_weights: np.ndarray) -> None:
        self.data, self.variant, self.id_weights = data, variant, id_weights
        self.first_entity, self.partitions = len(data.vocabulary.words), block_partitions(data)
        self.kept = [self._read(blocks) for blocks in self.partitions[:PARTITIONS_IN_MEMORY]]

    def sum_targets(self, targets: np.ndarray, out: np.ndarray) -> None:
        """out = Xᵀ targets"""
        out[:] = 0
        for partition in self._all():
            _add_product(out, partition.transposed, targets[partition.targets])

    def sum_inputs(self, inputs: np.ndarray, out: np.ndarray) -> None:
        """out = X inputs"""
        for partition in self._all():
            sums = np.zeros((len(partition.targets), out.shape[1]), np.float32)
            _add_product(sums, partition.matrix, inputs)
            out[partition.targets] = sums

    def _all(self) -> Iterator[_Partition]:
        return chain(self.kept, map(self._read, self.partitions[len(self.kept) :]))

    def _read(self, blocks: range) -> _Partition:
        def rows(number: int) -> tuple[np.ndarray, sparse.csr_array]:
            block = self.data.read_block(number)
            return block.targets, term_matrix(block, self.first_entity, self.id_weights, self.variant)

        targets, parts = zip(*map_threads(rows, blocks), strict=True)
        matrix = sparse.vstack(parts, format="csr")
        return _Partition(np.concatenate(targets), matrix, matrix.T.tocsr())


def _whiten(table: np.ndarray, centre: bool) -> None:
    """ZCA whitening, in place. Unlike PCA whitening, it does not depend on how the eigenvectors happen to be signed."""
    mean = (centre * table.mean(0, np.float64)).astype(np.float32)
    chunks = list(row_chunks(len(table)))

    def part_of_covariance(task: int) -> np.ndarray:
        return reduce(np.add, (gram(table[chunk] - mean) for chunk in chunks[task::GRAM_TASKS]))

    covariance = np.sum(map_threads(part_of_covariance, range(min(GRAM_TASKS, len(chunks)))), 0)  # [dim, dim]
    variances, axes = np.linalg.eigh(covariance)
    kept = variances > max(variances[-1] * WEAKEST, 1e-30)
    whitening = ((axes[:, kept] / np.sqrt(variances[kept])) @ axes[:, kept].T).astype(np.float32)

    def whiten(chunk: slice) -> None:
        table[chunk] = (table[chunk] - mean) @ whitening

    map_threads(whiten, chunks)


def _scale_to_unit(table: np.ndarray) -> None:
    for chunk in row_chunks(len(table)):
        table[chunk] = unit_rows(table[chunk])


def _normalize(inputs: np.ndarray, words: Strings, stem_weight: float) -> None:
    """Scale rows to length 1. Words that begin alike borrow from each other: a stemmer for any language."""
    stems: dict[str, int] = {}
    stem_of = np.array([stems.setdefault(word[:STEM_LETTERS], len(stems)) for word in words], np.int64)
    stem_of = np.concatenate([stem_of, len(stems) + np.arange(len(inputs) - len(words))])
    order = np.argsort(stem_of, kind="stable").astype(np.int32)
    sizes = np.bincount(stem_of)
    # [stems, ids], with a 1 where the id has the stem. Each contextual entity is a stem of its own.
    families = sparse.csr_array((np.ones(len(order), np.float32), order, offsets_of(sizes)))

    def normalize(first: int) -> None:
        some = families[first : first + ROWS_PER_TASK]
        stem_vectors = unit_rows(product(some, inputs))  # [these stems, dim]
        borrowed = np.repeat(stem_weight * stem_vectors, np.diff(some.indptr), 0)  # [their ids, dim]
        inputs[some.indices] = unit_rows(unit_rows(inputs[some.indices]) + borrowed)

    map_threads(normalize, range(0, len(sizes), ROWS_PER_TASK))


def _add_product(out: np.ndarray, matrix: sparse.csr_array, dense: np.ndarray) -> None:
    """out += matrix · dense, on all cores."""
    # Frequent terms come first, so tasks are cut by their cost and not by their number of rows.
    cost_before_row = matrix.indptr + ROW_COST * np.arange(len(out) + 1)
    task_costs = range(0, cost_before_row[-1], ROW_COST * ROWS_PER_TASK)
    edges = np.unique([*np.searchsorted(cost_before_row, task_costs), len(out)])

    def add(rows: slice) -> None:
        out[rows] += product(matrix[rows], dense)

    map_threads(add, map(slice, edges, edges[1:]))


def _zeros(path: Path, rows: int, dim: int) -> np.ndarray:
    if 4 * rows * dim <= LARGEST_TABLE_IN_MEMORY:
        return np.zeros((rows, dim), np.float32)
    table = np.memmap(path, np.float32, "w+", shape=(rows, dim))
    if hasattr(os, "posix_fallocate"):  # or a full disk would show only later, as SIGBUS
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, table.nbytes)
    return table
