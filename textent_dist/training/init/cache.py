"""A start is kept with its checksum, since it can take hours to make and a damaged one would train without a sign."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from filelock import FileLock

from textent_dist.io.atomic import atomic_path
from textent_dist.io.checksums import describe_file
from textent_dist.io.tensors import Pieces, write_tensors
from textent_dist.runtime.progress import log


def cached_start(cache: Path, key: str, make: Callable[[Path], Mapping[str, np.ndarray | Pieces]]) -> Path:
    """The file of the start that `key` stands for. If need be, `make` gives its tables, and gets a scratch folder."""
    path = cache / f"start-{key}.safetensors"
    checksum = path.with_suffix(".checksum")
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            if checksum.exists() and checksum.read_bytes() == _checksum(path):
                log.info("Start: reusing %s", path)
                return path
            log.warning("Making the start again: %s does not match its checksum", path)
        with TemporaryDirectory(prefix=".partial-", dir=cache) as scratch, atomic_path(path) as partial:
            write_tensors(partial, make(Path(scratch)))
            with atomic_path(checksum) as partial_checksum:
                partial_checksum.write_bytes(_checksum(partial))
    return path


def _checksum(path: Path) -> bytes:
    return json.dumps(describe_file(path)).encode()
