"""The step's collectives for CPU ranks of one host, through shared memory. gloo can cost all that a rank gains.

DeepSpeed's own operator for this needs a compiler, offers only an all-reduce, and waits for a lost rank for ever.
"""

import math
import mmap
import os
import select
from typing import Self

import numpy as np

from textent_dist.kernels.step import Exchange
from textent_dist.training.distributed.lost import leaving_if_lost
from textent_dist.training.ranks import Ranks


class SharedMemoryExchange(Exchange):
    """A step's sums and joins alternate, so nobody still reads a buffer when its next turn comes."""

    def __init__(
        self, ranks: Ranks, memory: mmap.mmap, pipes: list[tuple[int, int]], size: int, seconds: float
    ) -> None:
        self.rank, self.world, self.size, self._pipes, self._seconds = ranks.rank, ranks.world, size, pipes, seconds
        self._part = slice(size * ranks.rank // ranks.world, size * (ranks.rank + 1) // ranks.world)
        floats = np.frombuffer(memory, np.float32)
        self._log_sums = _shaped(floats, self.world, size)
        self._joined, *self._shares = floats[self._log_sums.size :].reshape(1 + self.world, -1)
        self._sums = list(np.empty((2, len(self._joined)), np.float32))

    @classmethod
    def open(cls, ranks: Ranks, size: int, width: int, seconds: float) -> Self | None:
        """None where the ranks cannot open each other's files, as in separate containers."""
        inboxes = [os.pipe() for _ in range(ranks.world)]
        memory = os.memfd_create("textent")  # has no name to leave behind, and /dev/shm's size does not limit it
        os.ftruncate(memory, 4 * size * (ranks.world + (1 + ranks.world) * width))
        own = [memory, *(end for _, end in inboxes)]
        offers = ranks.gather([(f"/proc/{os.getpid()}/fd/{file}", _identify(file)) for file in own])
        wanted = [offers[0][0], *(offer[1 + ranks.rank] for offer in offers)]
        exchange = None
        if all(ranks.gather(all(_identify(path) == identity for path, identity in wanted))):
            with open(wanted[0][0], "r+b") as file:  # noqa: PTH123
                shared = mmap.mmap(file.fileno(), 0)
            outboxes = [os.open(path, os.O_WRONLY) for path, _ in wanted[1:]]
            pipes = [(inbox, outbox) for (inbox, _), outbox in zip(inboxes, outboxes, strict=True)]
            exchange = cls(ranks, shared, pipes, size, seconds)
        ranks.gather(None)
        # Each pipe now has one writer, whose end is seen at once.
        for descriptor in own:
            os.close(descriptor)
        return exchange

    def reduce_scatter(self, shares: np.ndarray) -> np.ndarray:
        part, everyone = self._part, [_shaped(buffer, *shares.shape) for buffer in self._shares]
        mine = everyone.pop(self.rank)
        mine[: part.start], mine[part.stop :] = shares[: part.start], shares[part.stop :]
        self._meet()
        self._sums.reverse()  # the step keeps the first sum while it takes the second
        summed = np.add(shares[part], everyone[0][part], _shaped(self._sums[0], *shares[part].shape))
        for other in everyone[1:]:
            summed += other[part]
        return summed

    def all_gather(self, part: np.ndarray) -> np.ndarray:
        whole = _shaped(self._joined, self.size, part.shape[1])
        whole[self._part] = part
        self._meet()
        return whole

    def merge_log_sums(self, log_sums: np.ndarray) -> np.ndarray:
        self._log_sums[self.rank] = log_sums
        self._meet()
        with np.errstate(invalid="ignore"):  # the loop reports a loss that is not finite
            return np.logaddexp.reduce(self._log_sums)

    def _meet(self) -> None:
        with leaving_if_lost(self.rank):
            for _, outbox in self._pipes:
                os.write(outbox, b".")
            for rank, (inbox, _) in enumerate(self._pipes):
                waiting = select.poll()
                waiting.register(inbox, select.POLLIN)
                if not (waiting.poll(1000 * self._seconds) and os.read(inbox, 1)):
                    raise ConnectionError(f"no word from rank {rank}")


def _shaped(buffer: np.ndarray, *shape: int) -> np.ndarray:
    return buffer[: math.prod(shape)].reshape(shape)


def _identify(file: int | str) -> list[int] | None:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError:
        return None
    return [status.st_dev, status.st_ino]
