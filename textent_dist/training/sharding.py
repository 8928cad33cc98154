"""A step's arrays in one file for each rank, and back into any number of ranks, a run of rows at a time.

Of n files, file f has the ids with `id % n == f`. A start is the case of one file without optimizer state.
"""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from textent_dist.io.tensors import Pieces, open_tensors, write_tensors
from textent_dist.kernels.interface import Array
from textent_dist.kernels.step import Step

RUN_BYTES = 16 << 20
SHARDED = {f"{table}{part}" for table in ("inputs", "targets") for part in ("", ".state", ".last_step")}
"""The other arrays are the same on every rank, and stand in the first file alone."""


def shard_paths(folder: Path, world: int) -> list[Path]:
    return [folder / f"rank-{rank:05}.safetensors" for rank in range(world)]


def named_arrays(step: Step, with_state: bool) -> dict[str, Array]:
    tables = {"inputs": step.inputs, "targets": step.targets}
    if step.projection:
        tables["projection"] = step.projection.table
    arrays = {"id_weights": step.id_weights} | {name: table.values for name, table in tables.items()}
    for name, table in tables.items() if with_state else ():
        arrays |= {f"{name}.state": table.state, f"{name}.last_step": table.last_step, f"{name}.clock": table.clock}
    return arrays


def write_shard(step: Step, folder: Path, with_state: bool) -> Path:
    rank, world, download = step.sampling.rank, step.sampling.world, step.backend.download

    def pieces(array: Array) -> Pieces:
        run = _rows_a_run(array.shape)
        runs = (download(array[first : first + run]) for first in range(0, len(array), run))
        return Pieces(tuple(array.shape), runs, download(array[:0]).dtype)

    path, arrays = shard_paths(folder, world)[rank], named_arrays(step, with_state)
    write_tensors(path, {name: pieces(array) for name, array in arrays.items() if name in SHARDED or rank == 0})
    if with_state:
        with path.open("r+b") as file:
            os.fsync(file.fileno())  # on this host: rank 0 cannot flush another's cache
    return path


def load_shards(step: Step, files: Sequence[Path]) -> None:
    """Fill those of the step's arrays that the files have."""
    stored = set(open_tensors(files[0]))
    for name, array in named_arrays(step, with_state=True).items():
        if name in stored:
            filled = 0
            for run in _read_rows(files, name, step.sampling.rank, step.sampling.world).runs:
                array[filled : filled + len(run)] = step.backend.upload(run)
                filled += len(run)


def join_shards(files: Sequence[Path], whole: Path) -> None:
    write_tensors(whole, {name: _read_rows(files, name, 0, 1) for name in open_tensors(files[0])})


def _read_rows(files: Sequence[Path], name: str, rank: int, world: int) -> Pieces:
    if name not in SHARDED:
        files, rank, world = files[:1], 0, 1
    sample = open_tensors(files[0])[name]
    row_shape, dtype = sample.shape[1:], sample.dtype
    ids = range(rank, sum(len(open_tensors(file)[name]) for file in files), world)
    # The wanted ids visit the files in a cycle, so each file's share of a run is one slice.
    cycle = len(files) // math.gcd(len(files), world)
    stride = world * cycle // len(files)
    length = max(1, _rows_a_run(sample.shape) // stride)

    def runs() -> Iterator[np.ndarray]:
        for first in range(0, len(ids), length):
            wanted = ids[first : first + length]
            run = np.empty((len(wanted), *row_shape), dtype)
            for place, identifier in enumerate(wanted[:cycle]):
                row, file = divmod(identifier, len(files))
                # Mapped anew for each run, so that the file's pages do not pile up in this process.
                run[place::cycle] = open_tensors(files[file])[name][row::stride][: len(wanted[place::cycle])]
            yield run

    return Pieces((len(ids), *row_shape), runs(), dtype)


def _rows_a_run(shape: Sequence[int]) -> int:
    return max(1, RUN_BYTES // (4 * math.prod(shape[1:])))
