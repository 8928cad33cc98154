"""Write a step's arrays to one file for each rank, and read them back into any number of ranks, in chunks of rows.

Of n files, file f has the ids with `id % n == f`, so id i is row `i // n` of file `i % n`. Ranks divide the ids in the
same way. The initial tables are the case of one file without optimizer state.
"""

import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from textent_dist.io.outputs import explaining_full_disk
from textent_dist.io.tensors import Pieces, open_tensors, write_tensors
from textent_dist.kernels.interface import Array
from textent_dist.kernels.step import Step

CHUNK_BYTES = 16 << 20
SHARDED = {f"{table}{part}" for table in ("inputs", "targets") for part in ("", ".state", ".last_step")}
"""The other arrays are the same on every rank, and stand in the first file alone."""


def shard_paths(folder: Path, world: int) -> list[Path]:
    return [folder / f"rank-{rank:05}.safetensors" for rank in range(world)]


def named_arrays(step: Step, with_state: bool) -> dict[str, Array]:
    """This rank's arrays under their names in the files. `with_state` adds the optimizers'."""
    tables = {"inputs": step.inputs, "targets": step.targets}
    if step.projection:
        tables["projection"] = step.projection.table
    arrays = {"id_weights": step.id_weights} | {name: table.values for name, table in tables.items()}
    if with_state:
        for name, table in tables.items():
            arrays[f"{name}.state"] = table.state
            arrays[f"{name}.last_step"] = table.last_step
            arrays[f"{name}.clock"] = table.clock
    return arrays


def write_shard(step: Step, folder: Path, with_state: bool) -> Path:
    """Write this rank's file in `folder`, and return its path."""
    rank, download = step.sampling.rank, step.backend.download

    def in_chunks(array: Array) -> Pieces:
        rows = _rows_per_chunk(array.shape)
        chunks = (download(array[first : first + rows]) for first in range(0, len(array), rows))
        return Pieces(tuple(array.shape), chunks, download(array[:0]).dtype)

    path = shard_paths(folder, step.sampling.world)[rank]
    arrays = named_arrays(step, with_state)
    with explaining_full_disk(path):
        write_tensors(path, {name: in_chunks(array) for name, array in arrays.items() if name in SHARDED or rank == 0})
        if with_state:
            with path.open("r+b") as file:
                os.fsync(file.fileno())  # on this host: rank 0 cannot flush another's cache
    return path


def load_shards(step: Step, files: Sequence[Path]) -> None:
    """Fill those of the step's arrays that the files have."""
    stored = set(open_tensors(files[0]))
    for name, array in named_arrays(step, with_state=True).items():
        if name not in stored:
            continue
        filled = 0
        for chunk in _read_rows(files, name, step.sampling.rank, step.sampling.world).chunks:
            array[filled : filled + len(chunk)] = step.backend.upload(chunk)
            filled += len(chunk)


def join_shards(files: Sequence[Path], whole: Path) -> None:
    """Write the file that a single rank would have written."""
    with explaining_full_disk(whole):
        write_tensors(whole, {name: _read_rows(files, name, rank=0, world=1) for name in open_tensors(files[0])})


def _read_rows(files: Sequence[Path], name: str, rank: int, world: int) -> Pieces:
    """The rows of the array `name` that belong to `rank` of `world`, in the order of their ids.

    Those ids are `world` apart, so they visit the files in a cycle, and what one file gives is a strided slice. With 4
    files, rank 1 of 6 wants the ids 1, 7, 13, 19...: rows 0, 3, 6... of file 1, in turn with rows 1, 4, 7... of file 3.
    """
    if name not in SHARDED:
        files, rank, world = files[:1], 0, 1
    sample = open_tensors(files[0])[name]
    row_shape, dtype = sample.shape[1:], sample.dtype
    total_rows = sum(len(open_tensors(file)[name]) for file in files)
    own_ids = range(rank, total_rows, world)

    cycle = len(files) // math.gcd(len(files), world)  # after this many own ids, the same file comes again
    stride = world * cycle // len(files)  # and this many of its rows have passed
    ids_per_chunk = max(1, _rows_per_chunk(sample.shape) // stride)  # the rows in between are paged in too

    def chunks() -> Iterator[np.ndarray]:
        for first in range(0, len(own_ids), ids_per_chunk):
            ids = own_ids[first : first + ids_per_chunk]
            chunk = np.empty((len(ids), *row_shape), dtype)
            for place, first_id in enumerate(ids[:cycle]):
                first_row, file = divmod(first_id, len(files))
                # Mapped anew for each chunk, so that the file's pages do not pile up in this process.
                stored = open_tensors(files[file])[name]  # [that file's rows, *row_shape]
                wanted = len(ids[place::cycle])
                chunk[place::cycle] = stored[first_row::stride][:wanted]
            yield chunk

    return Pieces((len(own_ids), *row_shape), chunks(), dtype)


def _rows_per_chunk(shape: Sequence[int]) -> int:
    row_bytes = 4 * math.prod(shape[1:])
    return max(1, CHUNK_BYTES // row_bytes)
