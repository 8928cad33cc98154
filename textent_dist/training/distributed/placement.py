"""This process's place in the job, from the environment of `deepspeed`, `torchrun` or `srun`."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from textent_dist.runtime.errors import UserError

LOOPBACK = "127.0.0.1"


class Placement(NamedTuple):
    rank: int
    world: int
    local_rank: int
    one_host: bool
    address: str
    port: int
    """Where the ranks meet."""


def find_placement(environment: Mapping[str, str] = os.environ) -> Placement:
    def setting(*names: str) -> str:
        return next((environment[name] for name in names if environment.get(name)), "")

    # A launcher's own variables come first: srun may have started the launcher.
    if "RANK" in environment:
        rank, world, local_rank = (int(setting(name) or 0) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        one_host = setting("LOCAL_SIZE", "LOCAL_WORLD_SIZE") == str(world)
    else:
        rank, local_rank = int(setting("SLURM_PROCID") or 0), int(setting("SLURM_LOCALID") or 0)
        # Only srun sets these. A batch script has the job's own, such as SLURM_NTASKS, and is still one process.
        world, one_host = int(setting("SLURM_STEP_NUM_TASKS") or 1), setting("SLURM_STEP_NUM_NODES") == "1"
    if not 0 <= rank < world:
        raise UserError(f"this is rank {rank} of {world}; check RANK and WORLD_SIZE")
    address = setting("MASTER_ADDR") or _first_host(setting("SLURM_STEP_NODELIST"))
    one_host = one_host or world == 1 or address in (LOOPBACK, "localhost")
    if not (one_host or address):
        raise UserError("MASTER_ADDR is not set; set it to the host of rank 0")
    # Jobs that share a host must not share a port.
    port = int(setting("MASTER_PORT") or 20000 + int(setting("SLURM_JOB_ID") or 9500) % 10000)
    return Placement(rank, world, local_rank, one_host, LOOPBACK if one_host else address, port)


def _first_host(hosts: str) -> str:
    """The first in a Slurm host list: gpu03 of `gpu[03-05,09],big1`."""
    return re.sub(r"\[(\d+)[^]]*]", r"\1", hosts).split(",")[0]
