"""Temporary storage on disk for what grows with the corpus. The files have no name, so a killed run leaves none."""

import os
import pickle
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np


class Spool:
    """A list in an open temporary file. Append everything first, and then read it, one pass at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._length = file, 0

    def append(self, item: Any) -> None:
        pickle.dump(item, self._file)
        self._length += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._length))


def zeros_on_disk(length: int, dtype: type, folder: Path | None) -> np.ndarray:
    """A memory-mapped array, on the disk of `folder` or else in the system's temporary folder."""
    with TemporaryFile(dir=folder) as file:
        # Reserving the space makes a full disk an error now, and not a SIGBUS later.
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, length * np.dtype(dtype).itemsize)
        return np.asarray(np.memmap(file, dtype, "w+", shape=length))
