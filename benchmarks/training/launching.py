"""Ranks on this host without a launcher, so that the caller has each one's process."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
TRAIN = ROOT / "launch" / "train.py"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def start_ranks(
    world: int, arguments: Iterable[object], as_srun: bool = False, **options: Any
) -> list[subprocess.Popen]:
    """Python with these arguments, in the environment that torchrun or srun would give it."""
    command, port = [sys.executable, *map(str, arguments)], free_port()

    def environment(rank: int) -> dict[str, str]:
        if as_srun:
            own = {"SLURM_PROCID": rank, "SLURM_LOCALID": rank, "SLURM_STEP_NUM_TASKS": world}
            own["SLURM_STEP_NUM_NODES"] = 1
        else:
            own = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world, "LOCAL_WORLD_SIZE": world}
        return os.environ | {name: str(value) for name, value in own.items()} | {"MASTER_PORT": str(port)}

    return [subprocess.Popen(command, env=environment(rank), cwd=ROOT, **options) for rank in range(world)]
