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
    """Each collective writes to shared buffers, waits at a barrier, and reads what the other ranks wrote.

    A step's reduce-scatters and all-gathers alternate, so nobody still reads a buffer when its next turn comes.
    """

    def __init__(
        self, ranks: Ranks, memory: mmap.mmap, pipes: list[tuple[int, int]], size: int, seconds: float
    ) -> None:
        """`pipes` has, for each rank, the descriptor that reads from it and the one that writes to it."""
        self.rank, self.world, self.size = ranks.rank, ranks.world, size
        self._pipes, self._seconds = pipes, seconds
        self._part = slice(size * ranks.rank // ranks.world, size * (ranks.rank + 1) // ranks.world)
        floats = np.frombuffer(memory, np.float32)
        self._log_sums = _shaped(floats, self.world, size)
        buffers = floats[self._log_sums.size :].reshape(1 + self.world, -1)  # each [size * width]
        self._gathered, self._partial_sums = buffers[0], list(buffers[1:])
        self._sums = list(np.empty((2, len(self._gathered)), np.float32))  # this rank's own results

    @classmethod
    def open(cls, ranks: Ranks, size: int, width: int, seconds: float) -> Self | None:
        """Connect the ranks, for arrays of at most [size, width]. None where they cannot open each other's files.

        Each rank offers its descriptors under /proc. All then open rank 0's memory, and their own pipe to each rank.
        """
        inboxes = [os.pipe() for _ in range(ranks.world)]
        memory = os.memfd_create("textent")  # has no name to leave behind, and /dev/shm's size does not limit it
        os.ftruncate(memory, 4 * size * (ranks.world + (1 + ranks.world) * width))
        own = [memory, *(write_end for _, write_end in inboxes)]
        offers = ranks.all_gather_object([(f"/proc/{os.getpid()}/fd/{file}", _identify(file)) for file in own])
        memory_offer = offers[0][0]
        pipe_offers = [offer[1 + ranks.rank] for offer in offers]
        # In separate containers, the same path is another file or none.
        reachable = all(_identify(path) == identity for path, identity in [memory_offer, *pipe_offers])
        exchange = None
        if all(ranks.all_gather_object(reachable)):
            with open(memory_offer[0], "r+b") as file:  # noqa: PTH123
                shared = mmap.mmap(file.fileno(), 0)
            outboxes = [os.open(path, os.O_WRONLY) for path, _ in pipe_offers]
            pipes = [(inbox, outbox) for (inbox, _), outbox in zip(inboxes, outboxes, strict=True)]
            exchange = cls(ranks, shared, pipes, size, seconds)
        ranks.all_gather_object(None)  # a barrier: all have opened what they need
        # Each pipe now has one writer, whose end is seen at once.
        for descriptor in own:
            os.close(descriptor)
        return exchange

    def reduce_scatter(self, partial_sums: np.ndarray) -> np.ndarray:
        """From every rank's [size, width], the sum of this rank's part of the rows."""
        part = self._part
        others = [_shaped(buffer, *partial_sums.shape) for buffer in self._partial_sums]
        mine = others.pop(self.rank)
        mine[: part.start] = partial_sums[: part.start]
        mine[part.stop :] = partial_sums[part.stop :]
        self._barrier()
        self._sums.reverse()  # the step keeps the first sum while it takes the second
        summed = _shaped(self._sums[0], *partial_sums[part].shape)
        np.add(partial_sums[part], others[0][part], out=summed)
        for other in others[1:]:
            summed += other[part]
        return summed

    def all_gather(self, part: np.ndarray) -> np.ndarray:
        whole = _shaped(self._gathered, self.size, part.shape[1])
        whole[self._part] = part
        self._barrier()
        return whole

    def merge_log_sums(self, log_sums: np.ndarray) -> np.ndarray:
        self._log_sums[self.rank] = log_sums
        self._barrier()
        with np.errstate(invalid="ignore"):  # the loop reports a loss that is not finite
            return np.logaddexp.reduce(self._log_sums)

    def _barrier(self) -> None:
        """Send a byte to every rank, and wait for one from each."""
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
