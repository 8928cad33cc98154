"""The stages as tasks for a team of threads."""

import math
from collections.abc import Hashable, Iterator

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
from textent_dist.kernels.cpu.score import LOG_SUM, LOSS, ScoreWork, finish_parts, gather_parts, score_parts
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
        self._updates: dict[int, tuple[Job, k.Table]] = {}

    def close(self) -> None:
        self._team.close()
        self._buffers.clear()

    def zeros(self, shape: tuple[int, ...], dtype: type = np.float32) -> np.ndarray:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.zeros(size + CACHE_LINE, np.uint8)  # NumPy asks for huge pages
        start = -memory.ctypes.data % CACHE_LINE
        return memory[start : start + size].view(dtype).reshape(shape)

    def empty_table(self, rows: int, dim: int, optimizer: k.Optimizer) -> k.Table:
        if not optimizer.adadelta:
            return super().empty_table(rows, dim, optimizer)
        # With a row's values and state side by side, an update visits one place in memory and not three.
        records = self.zeros((rows, 3 * dim + 1 + -(3 * dim + 1) % (CACHE_LINE // 4)))
        last_step = records[:, 3 * dim].view(np.int32)
        return k.Table(records[:, :dim], records[:, dim : 3 * dim], last_step, self.zeros((1,), np.int32))

    def upload(self, array: np.ndarray) -> np.ndarray:
        return np.require(array, requirements=("C", "W"))

    def download(self, array: np.ndarray) -> np.ndarray:
        return array

    def plan(
        self, tokens: k.Tokens, examples: np.ndarray, id_weights: np.ndarray, sampling: k.Sampling
    ) -> Iterator[k.Batch]:
        wave = PLANS_PER_THREAD * self._team.threads
        for first in range(0, len(examples), wave):
            self._finish_updates()  # they read the last wave's buffers
            yield from self._plan_wave(tokens, examples[first : first + wave], id_weights, sampling)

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
        return self._multiply("of pooled", gradient, matrix)

    def matrix_gradient(self, pooled: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        return self._multiply("of matrix", gradient.T, pooled)

    def scaled_sum(self, pooled: np.ndarray, scales: np.ndarray) -> np.ndarray:
        out = self._buffer("projected", len(pooled), pooled.shape[1] // 2)
        self._team.run(scaled_sum_parts, len(out), self._parts(len(out)), pooled, scales, out)
        return out

    def scaled_sum_backward(self, scales: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        out = self._buffer("of pooled", len(gradient), 2 * gradient.shape[1])
        self._team.run(scaled_sum_backward_parts, len(out), self._parts(len(out)), scales, gradient, out)
        return out

    def normalize(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        units, inverse_norms = self._buffer("units", *vectors.shape), self._buffer("inverse norms", len(vectors))
        self._team.run(normalize_parts, len(units), self._parts(len(units)), vectors, units, inverse_norms)
        return units, inverse_norms

    def normalize_backward(self, units: np.ndarray, inverse_norms: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        out = self._buffer("of vectors", *units.shape)
        self._team.run(normalize_backward_parts, len(out), self._parts(len(out)), units, inverse_norms, gradient, out)
        return out

    def score(
        self, documents: np.ndarray, values: np.ndarray, batch: k.Batch, scoring: k.Scoring, merge: k.MergeLogSums
    ) -> k.Scored:
        (size, dim), candidates, team = documents.shape, batch.candidates, self._team
        rows = candidates[:size].reshape(size, 1) if scoring.shared else candidates
        slots = rows.size + np.flatnonzero(candidates.ravel()[rows.size :] >= 0)
        shared_rows, shared = candidates.ravel()[slots], self._buffer("shared", len(slots), dim)
        if scoring.shared:
            team.run(gather_parts, len(slots), self._parts(len(slots)), values, shared_rows, scoring.cosine, shared)

        work = self._score_work(values, rows, len(shared), scoring)
        parts = self._bands(size, team.threads) if scoring.shared else self._parts(rows.size)
        team.run(score_parts, size, parts, tuple(work), documents, batch.examples, scoring.cosine, shared, shared_rows)
        count = len(candidates) * scoring.shared
        weights, sources = np.ones(count, np.float32), self._buffer("sources", count, dim)
        log_sums = merge(work.softmax[LOG_SUM])
        team.run(finish_parts, size, self._parts(size), tuple(work), log_sums, documents, weights, sources)
        if not scoring.shared:
            return k.Scored(work.softmax[LOSS], work.gradient, work.scores.ravel(), documents)
        sources[slots] = self._multiply("of shared", work.scores[:, 1:].T, documents)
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
        how = _update_settings(optimizer, cosine)
        job = self._team.start(update_parts, parts, parts, tuple(table), tuple(groups), weights, sources, how)
        self._updates[id(table.values)] = job, table
        if not (self._overlapping and self._team.threads > 1):
            self._finish_update(table.values)

    def train_targets(self, step: Step, documents: np.ndarray, batch: k.Batch) -> k.Scored:
        self._finish_update(step.targets.values)
        if step.scoring.shared or step.sampling.world > 1:
            return super().train_targets(step, documents, batch)
        table, optimizer, cosine, rows = step.targets, step.target_optimizer, step.scoring.cosine, batch.candidates
        alone, out = np.zeros(rows.size, bool), self._buffer("repeated", 4, rows.size + 1, dtype=np.int32)
        repeated = _as_groups(out, *split_groups(tuple(batch.candidate_groups), alone, out))
        work, parts = self._score_work(table.values, rows, 0, step.scoring), self._parts(rows.size)
        how = _update_settings(optimizer, cosine)
        self._team.run(score_and_update_parts, len(rows), parts, tuple(work), documents, tuple(table), alone, how)
        # A copy, since the next step's documents may be written while this runs.
        self.update(table, repeated, work.scores.ravel(), documents.copy(), optimizer, cosine)
        return k.Scored(work.softmax[LOSS], work.gradient, work.scores.ravel(), documents)

    def _finish_update(self, values: np.ndarray) -> None:
        if id(values) in self._updates:
            job, table = self._updates.pop(id(values))
            self._team.join(job)
            table.clock[0] += 1

    def _finish_updates(self) -> None:
        for _, table in list(self._updates.values()):
            self._finish_update(table.values)

    def _score_work(self, values: np.ndarray, rows: np.ndarray, shared: int, scoring: k.Scoring) -> ScoreWork:
        size, width = rows.shape
        scores, inverse_norms = self._buffer("scores", size, width + shared), self._buffer("row norms", size, width)
        softmax, gradient = self._buffer("softmax", 4, size), self._buffer("of documents", size, values.shape[1])
        return ScoreWork(values, rows, scores, inverse_norms, softmax, gradient, float(scoring.inverse_temperature))

    def _plan_wave(
        self, tokens: k.Tokens, examples: np.ndarray, id_weights: np.ndarray, sampling: k.Sampling
    ) -> list[k.Batch]:
        steps, size, _ = examples.shape
        starts, ends = examples[..., [k.WORD_START, k.ENTITY_START]], examples[..., [k.WORD_END, k.ENTITY_END]]
        room, planned = (ends - starts).sum((1, 2)).tolist(), {}
        shape = (
            (size + sampling.negatives + sampling.batch_negatives,)
            if sampling.shared
            else (size, 1 + sampling.negatives)
        )
        candidate_offsets = np.arange(0, math.prod(shape) + 1, math.prod(shape[1:]), dtype=np.int32)

        def plan_inputs(step: int) -> tuple[k.Bags, k.Groups]:
            offsets = self._buffer(("offsets", step), size * sampling.bags + 1, dtype=np.int32)
            rows = self._buffer(("rows", step), room[step], dtype=np.int32)
            weights = self._buffer(("weights", step), room[step])
            filled = draw_bags(*tokens, examples[step], id_weights, sampling, offsets, rows, weights)
            return k.Bags(offsets, rows[:filled], weights[:filled]), self._group(
                ("inputs", step), offsets, rows[:filled]
            )

        def plan_candidates(step: int) -> tuple[np.ndarray, k.Groups]:
            rows = self._buffer(("candidates", step), math.prod(shape), dtype=np.int32)
            draw_candidates(examples[step], sampling, sampling.pool_size, sampling.side, rows)
            return rows.reshape(shape), self._group(("targets", step), candidate_offsets, rows)

        def work(task: int) -> None:
            planned[task] = plan_inputs(task) if task < steps else plan_candidates(task - steps)

        self._team.each(work, 2 * steps)
        return [k.Batch._make((*planned[step], *planned[steps + step], examples[step])) for step in range(steps)]

    def _group(self, name: Hashable, offsets: np.ndarray, rows: np.ndarray) -> k.Groups:
        out = self._buffer((name, "groups"), 5, len(rows) + 1, dtype=np.int32)
        return _as_groups(
            out, *group_rows(offsets, rows, self._buffer((name, "pairs"), 2, len(rows), dtype=np.int64), out)
        )

    def _buffer(self, name: Hashable, *shape: int, dtype: type = np.float32) -> np.ndarray:
        """Work space that is used again at each step: fresh memory would cost page faults."""
        size, memory = math.prod(shape), self._buffers.get(name)
        if memory is None or len(memory) < size:
            memory = self._buffers[name] = self.zeros((size + size // 4,), dtype)
        return memory[:size].reshape(shape)

    def _parts(self, rows_read: int) -> int:
        threads = self._team.threads
        return min(-(-rows_read // (PART_ROWS * threads)) or 1, PARTS_PER_THREAD) * threads if threads > 1 else 1

    def _bands(self, rows: int, multiple: int) -> int:
        """Few, since each copies the right-hand matrix anew."""
        return max(1, min(-(-rows // (MAX_PRODUCT_ROWS * multiple)) * multiple, rows // MIN_PRODUCT_ROWS))

    def _multiply(self, name: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        out, panels = self._buffer(name, len(left), right.shape[1]), -(-right.shape[1] // COLUMNS)
        bands = self._bands(len(left), -(-2 * self._team.threads // panels))
        self._team.run(multiply_parts, 0, bands * panels, left, right, out, bands)
        return out


def _update_settings(optimizer: k.Optimizer, cosine: bool) -> tuple:
    return optimizer.adadelta, *map(float, optimizer[1:]), cosine


def _as_groups(out: np.ndarray, groups: int, entries: int) -> k.Groups:
    return k.Groups(out[0, :groups], out[1, : groups + 1], out[2, :entries], out[3, :entries])
