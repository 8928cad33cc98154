"""Whether this machine can run the back end and hold the tables, asked before the long stages."""

from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import psutil

from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.kernels.backends import open_backend
from textent_dist.kernels.interface import Backend
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.config import Config
from textent_dist.training.ranks import Ranks
from textent_dist.training.sections import RunConfig
from textent_dist.training.state import table_bytes


class Device(NamedTuple):
    description: str
    is_gpu: bool


def find_device(run: RunConfig, ranks: Ranks) -> Device:
    """Try the back end, and say what it runs on. One that cannot run is refused."""
    with closing(start_backend(run, ranks)) as backend:
        device = getattr(backend, "device", None)
        return Device(backend.description, is_gpu=getattr(device, "type", "") == "cuda")


def start_backend(run: RunConfig, ranks: Ranks) -> Backend:
    try:
        return open_backend(run.backend, run.threads or ranks.cores)
    except (ImportError, OSError) as error:
        raise UserError(f"run.backend={run.backend} cannot run here: {error} (--set run.backend=numba)") from None


def check_room(device: Device, vocabulary: Vocabulary, config: Config, ranks: Ranks) -> None:
    """Report the memory that the tables need, and refuse them if they cannot fit."""
    rows = min(len(vocabulary.targets), len(vocabulary.words) + len(vocabulary.contexts))
    if rows < ranks.world:
        raise UserError(f"a table has {rows} rows, too few for {ranks.world} ranks; start fewer ranks")
    need = table_bytes(vocabulary, config.model, config.train) / ranks.world
    if device.is_gpu:
        import torch

        free = torch.cuda.mem_get_info()[0]
    else:
        free = _free_memory() // ranks.on_this_host
    several, each = (f", {ranks.world} ranks", " a rank") if ranks.world > 1 else ("", "")
    if need > free:
        other = ", set train.optimizer=adagrad" if config.train.optimizer == "adadelta" else ""
        raise UserError(
            f"the tables and optimizer state need {need / 1e9:,.2f} GB{each}, and {free / 1e9:,.2f} GB is free; lower "
            f"model.dim, raise corpus.min_word_count or corpus.min_inlinks{other}, or use more GPUs or hosts"
        )
    log.info(
        "Back end: %s%s. Memory for tables and optimizer state: %.2f GB%s",
        device.description,
        several,
        need / 1e9,
        each,
    )


def _free_memory() -> int:
    """Free bytes, within the limit of a container or a Slurm job, which this control group or one above it sets."""
    free, own_groups = psutil.virtual_memory().available, Path("/proc/self/cgroup")
    if not own_groups.exists():
        return free
    group = Path("/sys/fs/cgroup" + own_groups.read_text().rpartition("::")[2].strip())
    for file in (folder / "memory.max" for folder in (group, *group.parents)):
        if file.exists() and (limit := file.read_text().strip()).isdigit():
            free = min(free, int(limit))
    return free
