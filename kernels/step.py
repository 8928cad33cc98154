"""One training step from its four stages: pool, project, score, update. One rank is the plain case of many."""

from dataclasses import dataclass, field

import numpy as np

from textent_dist.kernels.interface import Array, Backend, Batch, Groups, Optimizer, Sampling, Scoring, Table


class Exchange:
    """The collectives between stages. With one rank they change nothing."""

    def reduce_scatter(self, shares: Array) -> Array:
        """Sum all ranks' shares, and keep this rank's part of the batch."""
        return shares

    def all_gather(self, part: Array) -> Array:
        """Put all ranks' parts of the batch together."""
        return part

    def merge_log_sums(self, log_sums: Array) -> Array:
        """From each example's log-sum-exp over this rank's candidates to that over all ranks'."""
        return log_sums


class Projection:
    """W, [d, 2d]. It is updated as a table whose rows are all touched."""

    def __init__(self, backend: Backend, matrix: Array, optimizer: Optimizer) -> None:
        self.backend, self.optimizer = backend, optimizer
        self.table = backend.table(matrix, optimizer)
        starts = backend.upload(np.arange(len(matrix) + 1, dtype=np.int32))
        every_row = starts[:-1]
        self._all_rows = Groups(rows=every_row, starts=starts, entries=every_row, sources=every_row)
        self._ones = backend.upload(np.ones(len(matrix), np.float32))

    def forward(self, pooled: Array) -> Array:
        return self.backend.project(pooled, self.table.values)

    def backward(self, gradient: Array) -> Array:
        return self.backend.project_backward(self.table.values, gradient)

    def learn(self, pooled: Array, gradient: Array) -> None:
        """Update W from the input of `forward` and the gradient of its output."""
        self.update(self.backend.matrix_gradient(pooled, gradient))

    def update(self, matrix_gradient: Array) -> None:
        self.backend.update(self.table, self._all_rows, self._ones, matrix_gradient, self.optimizer)


class FixedProjection(Projection):
    """A W that is not trained. It takes over a projection's table, which is saved and checkpointed as before."""

    def __init__(self, projection: Projection) -> None:
        self.backend, self.optimizer, self.table = projection.backend, projection.optimizer, projection.table

    def learn(self, pooled: Array, gradient: Array) -> None:
        pass


class ScaledSum(FixedProjection):
    """A fixed W of the form [a·I, b·I]: a document is a times its words' mean plus b times its entities' mean."""

    def __init__(self, projection: Projection, scales: np.ndarray) -> None:
        super().__init__(projection)
        self.scales = self.backend.upload(scales)

    def forward(self, pooled: Array) -> Array:
        return self.backend.scaled_sum(pooled, self.scales)

    def backward(self, gradient: Array) -> Array:
        return self.backend.scaled_sum_backward(self.scales, gradient)


def simplify_projection(projection: Projection) -> Projection:
    """The projection that gives the same training with the least work. Call this after W's values are loaded."""
    if projection.optimizer.rate != 0:
        return projection
    matrix = projection.backend.download(projection.table.values)  # [d, 2d]
    dim = len(matrix)
    scales = matrix[0, [0, dim]]
    if np.array_equal(matrix, np.kron(scales, np.eye(dim))):
        return ScaledSum(projection, scales)
    return FixedProjection(projection)


@dataclass(kw_only=True)
class Step:
    """This rank's tables and the settings of training. Calling it takes one step."""

    backend: Backend
    sampling: Sampling
    scoring: Scoring
    id_weights: Array
    """Every input id's weight in a mean. Each rank has them all."""
    inputs: Table
    """Words, then contextual entities."""
    input_optimizer: Optimizer
    targets: Table
    target_optimizer: Optimizer
    projection: Projection | None
    """None where an example has one bag."""
    exchange: Exchange = field(default_factory=Exchange)

    def __call__(self, batch: Batch) -> Array:
        """Train on one batch, and return `Scored.losses`."""
        backend, exchange, cosine = self.backend, self.exchange, self.scoring.cosine
        dim = self.inputs.values.shape[1]

        # A rank pools and scores its own rows for the whole batch, and projects its own part of the batch.
        shares = backend.pool(self.inputs.values, batch.inputs).reshape(-1, self.sampling.bags * dim)
        pooled = exchange.reduce_scatter(shares)  # [part, bags · d]
        documents = self.projection.forward(pooled) if self.projection else pooled  # [part, d]
        if cosine:
            documents, inverse_norms = backend.normalize(documents)
        scored = backend.train_targets(self, exchange.all_gather(documents), batch)

        gradient = exchange.reduce_scatter(scored.gradient)  # [part, d]
        if cosine:
            gradient = backend.normalize_backward(documents, inverse_norms, gradient)
        grad_pooled = self.projection.backward(gradient) if self.projection else gradient
        grad_bags = exchange.all_gather(grad_pooled).reshape(-1, dim)  # [batch · bags, d]
        backend.update(self.inputs, batch.input_groups, batch.inputs.weights, grad_bags, self.input_optimizer)
        # Last, so that a back end can multiply while the inputs' update waits for memory.
        if self.projection:
            self.projection.learn(pooled, gradient)
        return scored.losses
