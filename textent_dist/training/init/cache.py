"""Initial tables are kept with a checksum: they can take hours to make, and damaged ones would train without a sign."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from textent_dist.io.atomic import atomic_path
from textent_dist.io.checksums import describe_file, find_damage
from textent_dist.io.outputs import claim, scratch_folder
from textent_dist.io.tensors import Pieces, write_tensors
from textent_dist.runtime.progress import log


def cached_init(cache: Path, key: str, make: Callable[[Path], Mapping[str, np.ndarray | Pieces]]) -> Path:
    """The file of the initial tables that `key` stands for. If it is not there, `make(scratch folder)` gives them."""
    path = cache / f"start-{key}.safetensors"
    checksum = path.with_suffix(".checksum")
    with claim(path):
        if path.exists():
            if not (damage := _find_damage(path, checksum)):
                log.info("Initialisation: reusing %s", path)
                return path
            log.warning("Initialising again, since %s is damaged: %s", path, damage)
        with scratch_folder(path) as scratch, atomic_path(path) as partial:
            write_tensors(partial, make(scratch))
            with atomic_path(checksum) as partial_checksum:
                partial_checksum.write_text(json.dumps(describe_file(partial)))
    return path


def _find_damage(path: Path, checksum: Path) -> str | None:
    try:
        return find_damage(path, json.loads(checksum.read_bytes()))
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return "its checksum cannot be read"
