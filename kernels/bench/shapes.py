"""The shapes to time, and a step and examples for each."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import torch

from textent_dist.kernels import interface as k
from textent_dist.kernels.step import Projection, Step

WORDS_PER_ENTITY = 9
MAX_EXAMPLES = 32_768
RANDOM_ROWS = 4096


class TableRows(NamedTuple):
    words: int
    contexts: int
    targets: int


@dataclass(frozen=True, kw_only=True)
class Shape:
    recipe: Literal["paper", "shared"] = "paper"
    """`paper`: each example's own negatives, dot products, Adadelta. `shared`: shared negatives, cosines, Adagrad."""
    batch: int = 100
    negatives: int = 100
    dim: int = 300
    words: int = 151
    """In each example, before dropout."""
    ids: Literal["zipf", "uniform"] = "zipf"
    tables: Literal["paper", "small"] = "paper"

    @property
    def shared(self) -> bool:
        return self.recipe == "shared"

    def __str__(self) -> str:
        return (
            f"{self.recipe} recipe, batch {self.batch:,}, {self.negatives:,} negatives, d {self.dim}, "
            f"{self.words:,} words, {self.ids} ids, {self.tables} tables"
        )


SWEEP = (
    Shape(),
    Shape(batch=1024),
    Shape(words=16),
    Shape(words=2000),
    Shape(ids="uniform"),
    Shape(tables="small"),
    Shape(dim=64),
    Shape(dim=512),
    *(Shape(recipe="shared", batch=batch) for batch in (100, 1024, 8192)),
)
"""One change at a time from the paper's shape."""


def build_step(backend: k.Backend, shape: Shape, rows: TableRows) -> Step:
    optimizer = k.Optimizer(False, 0.01, 1e-8) if shape.shared else k.Optimizer(True, 1.0, 1e-6, 0.9)
    random = np.random.default_rng(0)

    def table(count: int) -> k.Table:
        # Every page is written, or the first steps would time page faults.
        block = backend.upload(random.uniform(-0.05, 0.05, (RANDOM_ROWS, shape.dim)).astype(np.float32))
        made = backend.empty_table(count, shape.dim, optimizer)
        for first in range(0, count, RANDOM_ROWS):
            made.values[first : first + RANDOM_ROWS] = block[: count - first]
        made.state[:] = 0
        return made

    negatives = min(shape.negatives, rows.targets - 1)
    return Step(
        backend=backend,
        sampling=k.Sampling(
            words=True,
            entities=True,
            first_entity=rows.words,
            targets=rows.targets,
            drop_below=2**31,  # half
            negatives=negatives,
            shared=shape.shared,
            batch_negatives=0,
        ),
        scoring=k.Scoring(shape.shared, cosine=shape.shared, inverse_temperature=10.0 if shape.shared else 1.0),
        id_weights=backend.upload(np.ones(rows.words + rows.contexts, np.float32)),
        inputs=table(rows.words + rows.contexts),
        input_optimizer=optimizer,
        targets=table(rows.targets),
        target_optimizer=optimizer,
        projection=Projection(backend, backend.upload(np.tile(np.eye(shape.dim, dtype=np.float32), 2)), optimizer),
    )


def on_backend(step: Step, backend: k.Backend) -> Step:
    """The same step, on the same tables in the same memory, run by another back end."""
    assert step.projection

    def move(array: k.Array) -> k.Array:
        return torch.as_tensor(array) if backend.name == "reference" else array

    return replace(
        step,
        backend=backend,
        id_weights=move(step.id_weights),
        inputs=k.Table(*map(move, step.inputs)),
        targets=k.Table(*map(move, step.targets)),
        projection=Projection(backend, move(step.projection.table.values), step.projection.optimizer),
    )


def draw_examples(shape: Shape, rows: TableRows, steps: int) -> tuple[k.Tokens, np.ndarray]:
    """Fewer steps where batches are large, as in training."""
    steps = max(1, min(steps, MAX_EXAMPLES // shape.batch))
    random, count = np.random.default_rng(1), steps * shape.batch
    examples = np.empty((count, k.EXAMPLE_COLUMNS), np.int32)
    examples[:, k.TARGET], examples[:, k.KEY] = random.integers(rows.targets, size=count), np.arange(count)

    def ids(column: int, length: int, choices: int, exponent: float) -> np.ndarray:
        """Draw `length` ids for each example, and write its span to `column` and the next."""
        examples[:, column : column + 2] = (np.arange(count)[:, None] + [0, 1]) * length
        chances = np.arange(1, choices + 1) ** -(exponent * (shape.ids == "zipf"))
        return random.choice(choices, count * length, p=chances / chances.sum()).astype(np.int32)

    words = ids(k.WORD_START, shape.words, rows.words, 1.0)
    entities = ids(k.ENTITY_START, -(-shape.words // WORDS_PER_ENTITY), rows.contexts, 0.8)
    return k.Tokens(words, entities), examples.reshape(steps, shape.batch, -1)
