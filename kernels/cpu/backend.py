"""The Numba back end: it keeps the stages' buffers, and runs each stage's kernel on a team of threads."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from textent_dist.kernels import interface as k
from textent_dist.kernels.cpu.fused import score_and_update_parts, split_groups
from textent_dist.kernels.cpu.lanes import CACHE_LINE
from textent_dist.kernels.cpu.norms import normalize_backward_parts, normalize_parts
from textent_dist.kernels.cpu.panels import COLUMNS
from textent_dist.kernels.cpu.plan import draw_bags, draw_candidates, group_rows
from textent_dist.kernels.cpu.pool import pool_parts
from textent_dist.kernels.cpu.products import multiply_parts
from textent_dist.kernels.cpu.scaled_sum import scaled_sum_backward_parts, scaled_sum_parts
from textent_dist.kernels.cpu.score import LOG_SUM, LOSS, ScoreWork, backward_parts, gather_parts, score_parts
from textent_dist.kernels.cpu.team import Job, Team
from textent_dist.kernels.cpu.update import ROW_COST, update_parts
from textent_dist.kernels.step import Step

# A part reads about this many table rows: few enough to balance the threads, and enough for prefetching to pay.
PART_ROWS = 300
PARTS_PER_THREAD = 16
PLANS_PER_THREAD = 4
MIN_PRODUCT_ROWS, MAX_PRODUCT_ROWS = 24, 512


class NumbaBackend(k.Backend):
    name = "numba"

    def __init__(self, threads: int) -> None:
        self.description = f"Numba on {threads} thread{'s' * (threads > 1)}"
        self._team = Team(threads)
        self._buffers: dict[Hashable, np.ndarray] = {}
        self._overlapping = False
        self._updates: dict[int, tuple[Job, k.Table]] = {}  # those still running, by the `id` of the table's values

    def close(self) -> None:
        self._team.close()
        self._buffers.clear()

    def zeros(self, shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.zeros(size + CACHE_LINE, np.uint8)  # NumPy asks for huge pages
        start = -memory.ctypes.data % CACHE_LINE  # begin on a cache line
        return memory[start : start + size].view(dtype).reshape(shape)

    def empty_table(self, rows: int, dim: int, optimizer: k.Optimizer) -> k.Table:
        if not optimizer.adadelta:
            return super().empty_table(rows, dim, optimizer)
        # With a row's values and state side by side, an update visits one place in memory and not three.
        used = 3 * dim + 1
        padding = -used % (CACHE_LINE // 4)
        records = self.zeros((rows, used + padding))
        return k.Table(
            values=records[:, :dim],
            state=records[:, dim : 3 * dim],
            last_step=records[:, 3 * dim].view(np.int32),
            clock=self.zeros((1,), np.int32),
        )

    def upload(self, array: np.ndarray) -> np.ndarray:
        return np.require(array, requirements=("C", "W"))

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def plan(
        self, tokens: k.Tokens, examples: np.ndarray, id_weights: np.ndarray, sampling: k.Sampling
    ) -> Iterator[k.Batch]:
        steps = PLANS_PER_THREAD * self._team.threads
        for first in range(0, len(examples), steps):
            self._finish_updates()  # they read the buffers that planning overwrites
            yield from self._plan_steps(tokens, examples[first : first + steps], id_weights, sampling)

    def train(self, step: Step, tokens: k.Tokens, examples: np.ndarray) -> np.ndarray:
        """Here an update goes on beside the next stages until its table is read, so that products hide its waits."""
        self._overlapping = step.sampling.world == 1  # ranks overwrite each other's gradients
        try:
            return super().train(step, tokens, examples)
        finally:
            self._overlapping = False
            self._finish_updates()

    def group(self, bags: k.Bags) -> k.Groups:
        return self._group("group", bags.offsets, bags.rows)

    def pool(self, values: np.ndarray, bags: k.Bags) -> np.ndarray:
        self._finish_update(values)
        out = self._buffer("pooled", len(bags.offsets) - 1, values.shape[1])
        self._team.run(pool_parts, len(out), self._parts(len(bags.rows)), values, *bags, out)
        return out

    def project(self, pooled: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        self._finish_update(matrix)
        return self._multiply("projected", pooled, matrix.T)

    def project_backward(self, matrix: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return self._multiply("grad_pooled", gradient, matrix)

    def matrix_gradient(self, pooled: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return self._multiply("grad_matrix", gradient.T, pooled)

    def scaled_sum(self, pooled: np.ndarray, scales: np.ndarray) -> np.ndarray:
        out = self._buffer("projected", len(pooled), pooled.shape[1] // 2)
        self._for_rows(scaled_sum_parts, len(out), pooled, scales, out)
        return out

    def scaled_sum_backward(self, scales: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        out = self._buffer("grad_pooled", len(gradient), 2 * gradient.shape[1])
        self._for_rows(scaled_sum_backward_parts, len(out), scales, gradient, out)
        return out

    def normalize(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units = self._buffer("units", *vectors.shape)
        inverse_norms = self._buffer("inverse_norms", len(vectors))
        self._for_rows(normalize_parts, len(units), vectors, units, inverse_norms)
        return units, inverse_norms

    def normalize_backward(self, units: np.ndarray, inverse_norms: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        out = self._buffer("grad_vectors", *units.shape)
        self._for_rows(normalize_backward_parts, len(out), units, inverse_norms, gradient, out)
        return out

    def score(
        self, documents: np.ndarray, values: np.ndarray, batch: k.Batch, scoring: k.Scoring, merge: k.MergeLogSums
    ) -> k.Scored:
        size, dim = documents.shape
        candidates = batch.candidates.ravel()
        own_rows = candidates[:size].reshape(size, 1) if scoring.shared else batch.candidates  # [batch, own]
        # The shared negatives that this rank holds. Without sharing, all three are empty.
        shared_slots = own_rows.size + np.flatnonzero(candidates[own_rows.size :] >= 0)
        shared_rows = candidates[shared_slots]
        shared = self._buffer("shared", len(shared_rows), dim)
        if scoring.shared:
            self._for_rows(gather_parts, len(shared), values, shared_rows, scoring.cosine, shared)

        work = self._score_work(values, own_rows, len(shared), scoring)
        self._score_forward(work, documents, batch.examples, scoring, shared, shared_rows)
        log_sums = merge(work.softmax[LOG_SUM])

        # With shared negatives each candidate gets a gradient vector. Without, the documents serve as those.
        vectors = len(candidates) if scoring.shared else 0
        weights, sources = np.ones(vectors, np.float32), self._buffer("sources", vectors, dim)
        self._for_rows(backward_parts, size, tuple(work), log_sums, documents, weights, sources)
        if not scoring.shared:
            return k.Scored(work.softmax[LOSS], work.gradient, work.scores.ravel(), documents)
        sources[shared_slots] = self._multiply("grad_shared", work.scores[:, 1:].T, documents)
        return k.Scored(work.softmax[LOSS], work.gradient, weights, sources)

    def update(
        self,
        table: k.Table,
        groups: k.Groups,
        weights: np.ndarray,
        sources: np.ndarray,
        optimizer: k.Optimizer,
        cosine: bool = False,
    ) -> None:
        parts = self._parts(len(groups.entries) + ROW_COST * len(groups.rows))
        settings = _update_settings(optimizer, cosine)
        job = self._team.start(update_parts, parts, parts, tuple(table), tuple(groups), weights, sources, settings)
        self._updates[id(table.values)] = job, table
        if not (self._overlapping and self._team.threads > 1):
            self._finish_update(table.values)

    def train_targets(self, step: Step, documents: np.ndarray, batch: k.Batch) -> k.Scored:
        self._finish_update(step.targets.values)
        if step.scoring.shared or step.sampling.world > 1:
            return super().train_targets(step, documents, batch)
        table, optimizer, cosine = step.targets, step.target_optimizer, step.scoring.cosine
        rows = batch.candidates  # [batch, 1 + negatives]

        # The fused kernel updates the rows that occur once in the batch, and a plain update the repeated ones.
        is_unique = np.zeros(rows.size, bool)
        out = self._buffer("repeated", 4, rows.size + 1, dtype=np.int32)
        repeated = _as_groups(out, *split_groups(tuple(batch.candidate_groups), is_unique, out))
        work = self._score_work(table.values, rows, 0, step.scoring)
        arguments = tuple(work), documents, tuple(table), is_unique, _update_settings(optimizer, cosine)
        self._team.run(score_and_update_parts, len(rows), self._parts(rows.size), *arguments)
        # A copy, since the next step's documents may be written while this runs.
        self.update(table, repeated, work.scores.ravel(), documents.copy(), optimizer, cosine)
        return k.Scored(work.softmax[LOSS], work.gradient, work.scores.ravel(), documents)

    def _finish_update(self, values: np.ndarray) -> None:
        """Wait for the update of the table with these values, if one is running."""
        if id(values) in self._updates:
            job, table = self._updates.pop(id(values))
            self._team.join(job)
            table.clock[0] += 1

    def _finish_updates(self) -> None:
        for _, table in list(self._updates.values()):
            self._finish_update(table.values)

    def _score_work(self, values: np.ndarray, rows: np.ndarray, shared: int, scoring: k.Scoring) -> ScoreWork:
        size, own = rows.shape
        return ScoreWork(
            values=values,
            rows=rows,
            scores=self._buffer("scores", size, own + shared),
            inverse_norms=self._buffer("row_norms", size, own),
            softmax=self._buffer("softmax", 4, size),
            gradient=self._buffer("grad_documents", size, values.shape[1]),
            inverse_temperature=float(scoring.inverse_temperature),
        )

    def _score_forward(
        self,
        work: ScoreWork,
        documents: np.ndarray,
        examples: np.ndarray,
        scoring: k.Scoring,
        shared: np.ndarray,
        shared_rows: np.ndarray,
    ) -> None:
        size = len(documents)
        parts = _product_chunks(size, self._team.threads) if scoring.shared else self._parts(work.rows.size)
        self._team.run(score_parts, size, parts, tuple(work), documents, examples, scoring.cosine, shared, shared_rows)

    def _plan_steps(
        self, tokens: k.Tokens, examples: np.ndarray, id_weights: np.ndarray, sampling: k.Sampling
    ) -> list[k.Batch]:
        """Each step's inputs are one task for the team, and its candidates another."""
        steps, size, _ = examples.shape
        id_counts = k.count_ids(examples, sampling).tolist()
        shape = sampling.candidates_shape(size)
        slots = math.prod(shape)
        # A candidate's gradient comes from its example's document, or if shared, from a vector of its own.
        source_offsets = np.arange(0, slots + 1, slots // shape[0], dtype=np.int32)
        inputs: dict[int, tuple[k.Bags, k.Groups]] = {}
        candidates: dict[int, tuple[np.ndarray, k.Groups]] = {}

        def plan_inputs(step: int) -> None:
            offsets = self._buffer(("offsets", step), size * sampling.bags + 1, dtype=np.int32)
            rows = self._buffer(("rows", step), id_counts[step], dtype=np.int32)
            weights = self._buffer(("weights", step), id_counts[step])
            filled = draw_bags(*tokens, examples[step], id_weights, sampling, offsets, rows, weights)
            bags = k.Bags(offsets, rows[:filled], weights[:filled])
            inputs[step] = bags, self._group(("inputs", step), bags.offsets, bags.rows)

        def plan_candidates(step: int) -> None:
            rows = self._buffer(("candidates", step), slots, dtype=np.int32)
            draw_candidates(examples[step], sampling, sampling.pool_size, sampling.side, rows)
            candidates[step] = rows.reshape(shape), self._group(("targets", step), source_offsets, rows)

        self._team.run_tasks(
            lambda task: plan_inputs(task) if task < steps else plan_candidates(task - steps), 2 * steps
        )
        return [k.Batch(*inputs[step], *candidates[step], examples[step]) for step in range(steps)]

    def _group(self, name: Hashable, offsets: np.ndarray, rows: np.ndarray) -> k.Groups:
        out = self._buffer((name, "groups"), 5, len(rows) + 1, dtype=np.int32)
        sort_space = self._buffer((name, "sort_space"), 2, len(rows), dtype=np.int64)
        return _as_groups(out, *group_rows(offsets, rows, sort_space, out))

    def _buffer(self, name: Hashable, *shape: int, dtype: type = np.float32) -> np.ndarray:
        """Work space that is used again at each step: fresh memory would cost page faults."""
        size, memory = math.prod(shape), self._buffers.get(name)
        if memory is None or len(memory) < size:
            memory = self._buffers[name] = self.zeros((size + size // 4,), dtype)
        return memory[:size].reshape(shape)

    def _parts(self, rows_read: int) -> int:
        """How many parts to cut a job into. Each thread gets the same number."""
        threads = self._team.threads
        if threads == 1:
            return 1
        parts_per_thread = max(1, math.ceil(rows_read / (PART_ROWS * threads)))
        return min(parts_per_thread, PARTS_PER_THREAD) * threads

    def _for_rows(self, kernel: Callable[..., None], rows: int, *arguments: Any) -> None:
        """Run a kernel whose items are single rows."""
        self._team.run(kernel, rows, self._parts(rows), *arguments)

    def _multiply(self, name: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        out = self._buffer(name, len(left), right.shape[1])
        panels = math.ceil(right.shape[1] / COLUMNS)
        # Enough chunks for two parts a thread.
        chunks = _product_chunks(len(left), math.ceil(2 * self._team.threads / panels))
        self._team.run(multiply_parts, 0, chunks * panels, left, right, out, chunks)
        return out


def _product_chunks(rows: int, multiple: int) -> int:
    """How many chunks to cut a product's rows into: few, since each copies the right-hand matrix anew."""
    chunks = math.ceil(rows / (MAX_PRODUCT_ROWS * multiple)) * multiple
    return max(1, min(chunks, rows // MIN_PRODUCT_ROWS))


def _update_settings(optimizer: k.Optimizer, cosine: bool) -> tuple:
    """With one type for each field, so that a rate given as an integer does not compile the kernels again."""
    return optimizer.adadelta, float(optimizer.rate), float(optimizer.epsilon), float(optimizer.rho), cosine


def _as_groups(out: np.ndarray, groups: int, entries: int) -> k.Groups:
    return k.Groups(out[0, :groups], out[1, : groups + 1], out[2, :entries], out[3, :entries])
