"""The processes that train one model. This is the plain case of one; `distributed` has that of many."""

from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from textent_dist.kernels.interface import Array, Backend, Optimizer
from textent_dist.kernels.step import Exchange, Projection
from textent_dist.runtime.cores import count_cores

Result = TypeVar("Result")


class Ranks:
    """All ranks call the same methods in the same order."""

    rank, world = 0, 1
    on_this_host = 1

    @property
    def cores(self) -> int:
        """How many of its host's cores are this rank's."""
        return count_cores()

    def run_on_all(self, work: Callable[[], Result]) -> Result:
        """Run `work`, and wait for all ranks to end theirs, however long that takes. An error on one is one on all."""
        return work()

    def run_on_rank0(self, work: Callable[[], Result]) -> Result:
        """Run `work` on rank 0 alone. All get its result, as JSON carries it, or its error."""
        return self.all_gather_object(self.run_on_all(lambda: None if self.rank else work()))[0]

    def all_gather_object(self, value: Any) -> list[Any]:
        """Every rank's value, as JSON carries it."""
        return [value]

    def reduce_sum(self, values: np.ndarray) -> np.ndarray:
        """The sum over ranks of a small array on the host. It does not wait for a GPU."""
        return values

    def exchange(self, backend: Backend, batch_size: int, width: int) -> Exchange:
        """The collectives of a step, for arrays of at most [batch_size, width]."""
        return Exchange()

    def projection(self, backend: Backend, matrix: Array, optimizer: Optimizer) -> Projection:
        """The matrix W, kept equal on all ranks."""
        return Projection(backend, matrix, optimizer)

    def monitors(self, folder: Path, earlier: Path) -> "closing[Monitors]":
        """Monitors that write to `folder`, beginning with the records in the metrics file `earlier`."""
        return closing(Monitors())


class Monitors:
    """Where records go besides metrics.jsonl."""

    def write(self, record: Mapping[str, Any]) -> None:
        pass

    def close(self) -> None:
        pass


ONE_RANK = Ranks()
