"""Joining chunks of arrays on disk, for results that may not fit in memory."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from io import FileIO
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from textent_dist.io.contents import map_file


def spool(chunks: Iterable[Mapping[str, np.ndarray]], folder: Path) -> dict[str, np.ndarray]:
    """Each name's arrays end to end, mapped from nameless files in `folder`.

    An array whose name ends in "offsets" starts at 0 in each chunk, and is shifted to go on from the one before.
    """
    files: dict[str, IO[bytes]] = {}
    last: dict[str, np.ndarray] = {}
    with ExitStack() as stack:
        for chunk in chunks:
            for name, array in chunk.items():
                if name not in files:
                    files[name] = stack.enter_context(TemporaryFile(dir=folder))
                elif name.endswith("offsets"):
                    array = array + last[name][-1]
                    last[name], array = array, array[1:]
                last.setdefault(name, array)
                files[name].write(np.ascontiguousarray(array).reshape(-1).data)
        return {name: _mapped(file, last[name]) for name, file in files.items()}


def _mapped(file: IO[bytes], like: np.ndarray) -> np.ndarray:
    file.flush()
    if not file.tell():  # an empty file cannot be mapped
        return like[:0]
    with FileIO(file.fileno(), closefd=False) as raw:
        return map_file(raw).view(like.dtype).reshape(-1, *like.shape[1:])
