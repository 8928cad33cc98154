"""The collectives between a step's stages, and the projection W in DeepSpeed's engine.

Messages grow with the batch, and never with the tables.
"""

from datetime import timedelta
from typing import Any

import deepspeed
import torch
from deepspeed import comm
from torch import Tensor

from textent_dist.kernels.interface import Array, Backend, Optimizer
from textent_dist.kernels.step import Exchange, Projection
from textent_dist.training.distributed.lost import leaving_if_lost
from textent_dist.training.distributed.settings import ENGINE


class BatchExchange(Exchange):
    """Each rank has an equal part of the batch, which is padded with zero rows where it does not divide."""

    def __init__(self, batch_size: int) -> None:
        self.size, self.world = batch_size, comm.get_world_size()
        self.part = -(-batch_size // self.world)

    def reduce_scatter(self, partial_sums: Array) -> Array:
        padded = torch.as_tensor(partial_sums)
        if missing := self.part * self.world - self.size:
            padded = torch.nn.functional.pad(padded, (0, 0, 0, missing))
        part = padded.new_empty(self.part, padded.shape[1])
        with leaving_if_lost(comm.get_rank()):
            comm.reduce_scatter_tensor(part, padded)
        return _like(partial_sums, part)

    def all_gather(self, part: Array) -> Array:
        return _like(part, self._all_gather(torch.as_tensor(part))[: self.size])

    def merge_log_sums(self, log_sums: Array) -> Array:
        return _like(log_sums, self._all_gather(torch.as_tensor(log_sums)[None]).logsumexp(0))

    def _all_gather(self, part: Tensor) -> Tensor:
        whole = part.new_empty(self.world * len(part), part.shape[1])
        with leaving_if_lost(comm.get_rank()):
            comm.all_gather_into_tensor(whole, part)
        return whole


class EngineProjection(Projection):
    """W is the engine's one parameter. The engine sums its gradient over the ranks and steps the client optimizer."""

    def __init__(self, backend: Backend, matrix: Array, optimizer: Optimizer, timeout: timedelta) -> None:
        super().__init__(backend, matrix, optimizer)
        layer = torch.nn.Module()
        layer.weight = self._weight = torch.nn.Parameter(torch.as_tensor(matrix))  # the table's own memory
        client = _ClientOptimizer(self._weight, self)
        with leaving_if_lost(comm.get_rank()):
            self.engine = deepspeed.initialize(model=layer, optimizer=client, config=dict(ENGINE))[0]
        self.engine.seq_data_parallel_group.set_timeout(timeout)

    def update(self, matrix_gradient: Array) -> None:
        self._weight.grad = torch.as_tensor(matrix_gradient)
        with leaving_if_lost(comm.get_rank()):
            self.engine.allreduce_gradients()
        self.engine.step()


class _ClientOptimizer(torch.optim.Optimizer):
    """Lets the engine apply the same update to W that a single rank applies directly."""

    def __init__(self, weight: Tensor, projection: Projection) -> None:
        super().__init__([weight], {"lr": projection.optimizer.rate})
        self._weight, self._projection = weight, projection

    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        Projection.update(self._projection, _like(self._projection.table.values, self._weight.grad))


def _like(array: Array, tensor: Any) -> Array:
    """`tensor` as the same kind of array as `array`: torch's or NumPy's."""
    return tensor if isinstance(array, Tensor) else tensor.numpy()
