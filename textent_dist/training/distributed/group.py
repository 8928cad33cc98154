"""The ranks of a job: NCCL or gloo for the step, and gloo for what the hosts must agree on."""

import json
import os
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import timedelta
from pathlib import Path
from typing import Any

import deepspeed
import numpy as np
import torch
from deepspeed import comm

from textent_dist.kernels.interface import Array, Backend, Optimizer
from textent_dist.kernels.step import Exchange, Projection
from textent_dist.runtime.errors import UserError
from textent_dist.training.distributed.collectives import BatchExchange, EngineProjection
from textent_dist.training.distributed.lost import leaving_if_lost
from textent_dist.training.distributed.monitors import DeepSpeedMonitors
from textent_dist.training.distributed.placement import Placement
from textent_dist.training.distributed.rendezvous import meet
from textent_dist.training.distributed.shared_memory import SharedMemoryExchange
from textent_dist.training.ranks import Monitors, Ranks, Result
from textent_dist.training.sections import RunConfig

SECONDS_BETWEEN_HEARTBEATS = 0.25


class DeepSpeedRanks(Ranks):
    """A job of one rank takes the plain step, which a GPU can replay as a graph."""

    def __init__(self, place: Placement, on_gpu: bool, run: RunConfig, settings: Mapping[str, Any]) -> None:
        self.rank, self.world = place.rank, place.world
        self._settings, self._timeout = settings, timedelta(seconds=run.timeout)
        self.shared_memory = run.shared_memory and place.one_host
        deepspeed.ops.__compatible_ops__ = {}  # or it would spend a minute compiling an operator that we do not use
        backend, store = "nccl" if on_gpu else "gloo", meet(place, run.timeout)
        torch.distributed.init_process_group(
            backend, store=store, rank=self.rank, world_size=self.world, timeout=self._timeout
        )
        deepspeed.init_distributed(backend, verbose=False)
        if "comms_logger" in settings:
            comm.configure(**{"prof_all": True} | settings["comms_logger"])
        self._hosts: Any = torch.distributed.new_group(backend="gloo", timeout=self._timeout)
        own_host, own_cores = socket.gethostname(), sorted(os.sched_getaffinity(0))
        hosts_and_cores = self.all_gather_object([own_host, own_cores])
        self.on_this_host = sum(host == own_host for host, _ in hosts_and_cores)
        self._sharing_cores = hosts_and_cores.count([own_host, own_cores])

    @property
    def cores(self) -> int:
        return max(1, super().cores // self._sharing_cores)

    def run_on_all(self, work: Callable[[], Result]) -> Result:
        """While any rank works, all exchange a heartbeat in another thread, so that only silence times out."""
        ended = threading.Event()

        def beat() -> None:
            ranks_working = 1.0
            while ranks_working:
                working = not ended.wait(SECONDS_BETWEEN_HEARTBEATS)
                ranks_working = self.reduce_sum(np.array([working], np.float64))[0]

        beating, failure = threading.Thread(target=beat, daemon=True), None
        beating.start()
        try:
            result = work()
        except (UserError, OSError, MemoryError) as error:
            failure = (f"rank {self.rank}: " if self.rank else "") + (str(error) or "out of memory")
        ended.set()
        beating.join()
        if failure := next(filter(None, self.all_gather_object(failure)), None):
            raise UserError(failure)
        return result

    def all_gather_object(self, value: Any) -> list[Any]:
        text = json.dumps(value).encode()
        longest = int(self._all_gather(torch.tensor([len(text)])).max())
        texts = self._all_gather(torch.frombuffer(bytearray(text.ljust(longest)), dtype=torch.uint8))
        return [json.loads(row.tobytes()) for row in texts]

    def reduce_sum(self, values: np.ndarray) -> np.ndarray:
        return self._all_gather(torch.from_numpy(values)).sum(0)

    def exchange(self, backend: Backend, batch_size: int, width: int) -> Exchange:
        if self.world == 1:
            return super().exchange(backend, batch_size, width)
        if self.shared_memory and backend.name == "numba":
            seconds = self._timeout.total_seconds()
            if exchange := SharedMemoryExchange.open(self, batch_size, width, seconds):
                return exchange
        return BatchExchange(batch_size)

    def projection(self, backend: Backend, matrix: Array, optimizer: Optimizer) -> Projection:
        if self.world == 1:
            return super().projection(backend, matrix, optimizer)
        return EngineProjection(backend, matrix, optimizer, self._timeout)

    def monitors(self, folder: Path, earlier: Path) -> "closing[Monitors]":
        return closing(self.run_on_all(lambda: DeepSpeedMonitors(self._settings, folder, earlier)))

    def close(self) -> None:
        if self._settings.get("comms_logger", {}).get("enabled"):
            comm.log_summary()
        torch.distributed.destroy_process_group()

    def _all_gather(self, part: torch.Tensor) -> np.ndarray:
        """[ranks, *part.shape]. Not through DeepSpeed, whose logger would make a GPU wait for each of these."""
        if self.world == 1:
            return part.numpy()[None]
        parts = [torch.empty_like(part) for _ in range(self.world)]
        with leaving_if_lost(self.rank):
            torch.distributed.all_gather(parts, part, self._hosts)
        return np.stack(parts)
