"""The processes that train one model. This is the plain case of one; `distributed` has that of many."""

import errno
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from textent_dist.kernels.interface import Array, Backend, Optimizer
from textent_dist.kernels.step import Exchange, Projection
from textent_dist.runtime.parallel import Workers

Result = TypeVar("Result")


class Ranks:
    """All ranks call the same methods in the same order."""

    rank, world = 0, 1
    on_this_host = 1

    @property
    def cores(self) -> int:
        """This rank's share of its host's."""
        return Workers().processes

    def run_on_all(self, work: Callable[[], Result]) -> Result:
        """Run `work`, and wait for all ranks to end theirs, however long that takes. An error on one is one on all."""
        return work()

    def run_on_rank0(self, work: Callable[[], Result]) -> Result:
        """Run `work` on rank 0 alone. All get its result, as JSON carries it, or its error."""
        return self.gather(self.run_on_all(lambda: None if self.rank else work()))[0]

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, as JSON carries it."""
        return [value]

    def reduce_sum(self, values: np.ndarray) -> np.ndarray:
        """The sum over ranks of a small array on the host. It does not wait for a GPU."""
        return values

    def exchange(self, backend: Backend, batch_size: int, width: int) -> Exchange:
        """For arrays of at most this many rows and columns."""
        return Exchange()

    def projection(self, backend: Backend, matrix: Array, optimizer: Optimizer) -> Projection:
        return Projection(backend, matrix, optimizer)

    def monitors(self, folder: Path, earlier: Path) -> "closing[Monitors]":
        """Those that write to `folder` begin with the records in the file `earlier`."""
        return closing(Monitors())


class Monitors:
    """Where records go besides metrics.jsonl."""

    def write(self, record: Mapping[str, Any]) -> None:
        pass

    def close(self) -> None:
        pass


ONE_RANK = Ranks()


def explain(failure: Exception) -> str:
    if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({failure.strerror}); free some space, and the same command goes on"
    return str(failure) or "out of memory"
