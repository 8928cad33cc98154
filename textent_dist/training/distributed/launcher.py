"""Set up a process that a launcher started: its device, DeepSpeed, and the connection to the other ranks."""

import logging
import os
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from textent_dist.kernels.backends import has_gpu
from textent_dist.runtime.progress import log
from textent_dist.training.config import Config
from textent_dist.training.distributed.placement import Placement
from textent_dist.training.distributed.settings import read_settings

if TYPE_CHECKING:
    from textent_dist.training.distributed.group import DeepSpeedRanks


def join_ranks(place: Placement, deepspeed_config: Path | None, config: Config) -> "DeepSpeedRanks":
    if place.rank:
        log.setLevel(logging.ERROR)
    settings = read_settings(deepspeed_config, config.train.batch_size)
    _stop_with_launcher()
    os.environ.setdefault("TORCH_CPP_LOG_LEVEL", "ERROR")  # before `has_gpu` imports torch
    on_gpu = config.run.backend in ("auto", "triton") and os.environ.get("TRITON_INTERPRET") != "1" and has_gpu()
    # DeepSpeed reads these on import, and the engine on each start.
    os.environ.update(RANK=str(place.rank), WORLD_SIZE=str(place.world), LOCAL_RANK=str(place.local_rank))
    os.environ["DS_ACCELERATOR"] = "cuda" if on_gpu else "cpu"
    warnings.filterwarnings("ignore", "`torch.distributed.*is deprecated")  # of the names that DeepSpeed calls
    import torch

    if on_gpu:
        if place.local_rank >= torch.cuda.device_count():
            # No UserError, which only a host's first rank reports: that one has a GPU.
            sys.exit(
                f"error: rank {place.rank} has no GPU of its own among the {torch.cuda.device_count()} that it sees; "
                "start one rank for each GPU, and let each see all of its host's (in Slurm, --gpus-per-node)"
            )
        torch.cuda.set_device(place.local_rank)
    torch.set_num_threads(1)  # its pool would compete with the kernels'
    from textent_dist.training.distributed.group import DeepSpeedRanks

    return DeepSpeedRanks(place, on_gpu, config.run, settings)


def _stop_with_launcher() -> None:
    """`deepspeed` does not pass SIGTERM on: it would end and leave the ranks running."""

    def watch(ancestor: psutil.Process, child: psutil.Process) -> None:
        with suppress(psutil.NoSuchProcess):
            while child.ppid() == ancestor.pid:
                time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    parent = psutil.Process(os.getppid()) if os.getppid() else None
    if parent and "deepspeed.launcher.launch" in parent.cmdline() and (runner := parent.parent()):
        threading.Thread(target=watch, args=(runner, parent), daemon=True).start()
