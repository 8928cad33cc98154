"""Tiny, awkward training problems, and running them on any back end and any number of ranks."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pytest

from textent_dist.kernels import interface as k
from textent_dist.kernels.step import Exchange, Projection, Step, simplify_projection

ADADELTA = k.Optimizer(True, 1.0, 1e-6, 0.9)
ADAGRAD = k.Optimizer(False, 0.05, 1e-3)


@dataclass(frozen=True)
class Case:
    dim: int = 6
    variant: str = "full"
    optimizer: k.Optimizer = ADADELTA
    shared: bool = False
    cosine: bool = False
    weighted: bool = False
    temperature: float = 1.0
    dropout: float = 0.5
    negatives: int = 3
    batch_negatives: int = 0
    steps: int = 3
    batch: int = 6
    longest: int = 12
    """Words in the first example. The others have at most 12."""
    words: int = 30
    entities: int = 11
    targets: int = 23
    seed: int = 0
    scales: tuple[float, float] | None = None
    """With (a, b), W begins as [a·I, b·I]."""
    fixed_projection: bool = False
    simplified: bool = True

    def but(self, **changes):
        return replace(self, **changes)

    def sampling(self, rank=0, world=1):
        bags = (self.variant != "entity", self.variant != "word")
        negatives = (self.negatives, self.shared, self.batch_negatives)
        return k.Sampling(*bags, self.words, self.targets, int(self.dropout * 2**32), *negatives, rank, world)

    def start(self):
        """The tables, each with one row of zeros, and the ids' weights."""
        rng = np.random.default_rng(self.seed)
        shapes = {"inputs": (self.words + self.entities, self.dim), "targets": (self.targets, self.dim)}
        if self.variant == "full":
            shapes["projection"] = (self.dim, 2 * self.dim)
        tables = {name: (rng.normal(size=shape) / self.dim**0.5).astype(np.float32) for name, shape in shapes.items()}
        if self.scales:
            tables["projection"] = np.kron([self.scales], np.eye(self.dim)).astype(np.float32)
        tables["inputs"][5] = tables["targets"][-1] = 0
        id_weights = rng.uniform(0.2, 3, len(tables["inputs"])) if self.weighted else np.ones(len(tables["inputs"]))
        id_weights[2] = not self.weighted
        return tables, id_weights.astype(np.float32)

    def examples(self):
        """Zipf ids, so that rows repeat; empty bags; links to nothing; one target twice; padding at the end."""
        rng = np.random.default_rng(self.seed + 1)
        count = self.steps * self.batch
        word_lengths, entity_lengths = rng.integers(1, 13, count), rng.integers(0, 6, count)
        word_lengths[0] = self.longest
        word_lengths[1::7] = entity_lengths[1::14] = 0
        examples = np.empty((count, k.EXAMPLE_COLUMNS), np.int32)
        examples[:, k.TARGET] = rng.integers(0, self.targets, count)
        examples[2:3, k.TARGET] = examples[0, k.TARGET]
        examples[:, k.KEY] = rng.integers(0, 2**31, count)
        examples[0, k.KEY] = 2**31 - 1
        for column, lengths in ((k.WORD_START, word_lengths), (k.ENTITY_START, entity_lengths)):
            examples[:, column], examples[:, column + 1] = lengths.cumsum() - lengths, lengths.cumsum()
        examples[count - self.batch // 3 :] = [-1, 0, 0, 0, 0, 0]
        words = (rng.zipf(1.3, word_lengths.sum()) - 1) % self.words
        entities = rng.integers(-1, self.entities, entity_lengths.sum())
        return k.Tokens(words.astype(np.int32), entities.astype(np.int32)), examples.reshape(self.steps, self.batch, -1)


PAPER = Case()
DEFAULT = Case(optimizer=ADAGRAD, shared=True, cosine=True, weighted=True, temperature=0.2, negatives=7)
both_recipes = pytest.mark.parametrize("case", [PAPER, DEFAULT], ids=["paper", "default"])
SMALL = {"steps": 2, "batch": 3}
SCALED_SUM = {"fixed_projection": True, "scales": (0.75, -2.5)}
CASES = {
    "paper": PAPER,
    "paper-d1": PAPER.but(dim=1, **SMALL),
    "paper-word-d300": PAPER.but(variant="word", dim=300, **SMALL),
    "paper-entity-d513": PAPER.but(variant="entity", dim=513, **SMALL),
    "paper-d35": PAPER.but(dim=35, **SMALL),
    "paper-2000-words": PAPER.but(longest=2000, **SMALL),
    "paper-every-negative": PAPER.but(targets=40, negatives=39, dropout=0.0, **SMALL),
    "paper-cosine-adagrad": DEFAULT.but(shared=False, **SMALL),
    "default": DEFAULT,
    "default-d1": DEFAULT.but(dim=1, cosine=False, **SMALL),  # a cosine has no gradient in one dimension
    "default-word-d300": DEFAULT.but(variant="word", dim=300, **SMALL),
    "default-entity-d513": DEFAULT.but(variant="entity", dim=513, **SMALL),
    "default-2000-words": DEFAULT.but(longest=2000, dropout=0.0, **SMALL),
    "default-batch-negatives": DEFAULT.but(batch_negatives=6, steps=2),
    "default-dot-adadelta": PAPER.but(shared=True, **SMALL),
}


WIDE_CASES = {"paper-d513": PAPER.but(dim=513, **SMALL), "default-d300": DEFAULT.but(dim=300, **SMALL)}
"""Slow in the interpreter, for the rows of W."""


def build_step(backend, case, rank=0, world=1, meeting=None, dtype=np.float32):
    start, id_weights = case.start()

    def own(name):
        values = backend.upload(start[name][rank::world].astype(dtype))
        if dtype is not np.float32:
            return backend.table(values, case.optimizer)
        table = backend.empty_table(*values.shape, case.optimizer)
        table.values[:] = values
        return table

    exchange = MeetingExchange(backend, meeting, rank) if meeting else Exchange()
    projection = None
    if "projection" in start:
        matrix = backend.upload(start["projection"].astype(dtype))
        optimizer = case.optimizer._replace(rate=0.0) if case.fixed_projection else case.optimizer
        projection = (SummedProjection if meeting else Projection)(backend, matrix, optimizer)
        projection.exchange = exchange
        if case.simplified:
            projection = simplify_projection(projection)
    return Step(
        backend=backend,
        sampling=case.sampling(rank, world),
        scoring=k.Scoring(case.shared, case.cosine, 1 / case.temperature),
        id_weights=backend.upload(id_weights.astype(dtype)),
        inputs=own("inputs"),
        input_optimizer=case.optimizer,
        targets=own("targets"),
        target_optimizer=case.optimizer,
        projection=projection,
        exchange=exchange,
    )


def upload_tokens(backend, case):
    tokens, examples = case.examples()
    return k.Tokens(*map(backend.upload, tokens)), examples


def snapshot(step):
    """Copies of every table and of its optimizer's state."""
    tables = {"inputs": step.inputs, "targets": step.targets}
    if step.projection:
        tables["projection"] = step.projection.table
    return {name: k.Table(*(step.backend.download(part).copy() for part in table)) for name, table in tables.items()}


def train(backend, case, **options):
    """Each step's loss, and the tables afterwards."""
    step = build_step(backend, case, **options)
    losses = backend.train(step, *upload_tokens(backend, case))
    return backend.download(losses).copy(), snapshot(step)


def assert_near(actual, expected, name=""):
    """To float32's rounding, measured against the array's largest value."""
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=2e-5 * scale + 1e-11, equal_nan=False, err_msg=name)


def assert_same_training(actual, expected):
    assert_near(actual[0], expected[0], "losses")
    for name, table in expected[1].items():
        is_adagrad = table.state.shape[1] == 1
        for part in ("values", "state", "clock") if is_adagrad else k.Table._fields:
            assert_near(getattr(actual[1][name], part), getattr(table, part), f"{name}.{part}")


class Meeting:
    """Ranks as threads. Only one runs at a time, since Triton's interpreter has global state."""

    def __init__(self, world):
        self.turn, self.barrier, self.slots = threading.Lock(), threading.Barrier(world), [None] * world

    def gather(self, rank, array):
        self.slots[rank] = array
        self.turn.release()
        try:
            self.barrier.wait()
            gathered = np.stack(self.slots)
            self.barrier.wait()
        finally:
            self.turn.acquire()
        return gathered


class MeetingExchange(Exchange):
    def __init__(self, backend, meeting, rank):
        self.backend, self.meeting, self.rank = backend, meeting, rank

    def across(self, array, combine):
        return self.backend.upload(combine(self.meeting.gather(self.rank, self.backend.download(array))))

    def reduce_scatter(self, shares):
        return self.across(shares, lambda parts: np.split(parts.sum(0), len(parts))[self.rank])

    def all_gather(self, part):
        return self.across(part, np.concatenate)

    def merge_log_sums(self, log_sums):
        return self.across(log_sums, np.logaddexp.reduce)


class SummedProjection(Projection):
    def update(self, matrix_gradient):
        super().update(self.exchange.across(matrix_gradient, lambda parts: parts.sum(0)))


def train_on_ranks(backends, case):
    """As `train`, with the tables sharded over one rank for each back end and then put together again."""
    world = len(backends)
    meeting = Meeting(world)

    def run(rank):
        with meeting.turn:
            try:
                return train(backends[rank], case, rank=rank, world=world, meeting=meeting)
            except BaseException:
                meeting.barrier.abort()
                raise

    with ThreadPoolExecutor(world) as pool:
        runs = [pool.submit(run, rank) for rank in range(world)]
    runs_by_cause = sorted(runs, key=lambda run: isinstance(run.exception(), threading.BrokenBarrierError))
    losses, shards = zip(*(run.result() for run in runs_by_cause), strict=True)
    tables = shards[0]
    for name in ("inputs", "targets"):
        order = np.concatenate([np.arange(len(shard[name].values)) * world + r for r, shard in enumerate(shards)])
        parts = [np.concatenate([shard[name][part] for shard in shards])[order.argsort()] for part in range(3)]
        tables[name] = k.Table(*parts, tables[name].clock)
    return sum(losses), tables
