"""Ragged arrays: values end to end, with offsets that say where each run begins."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np


def offsets_of(lengths: Iterable[int] | np.ndarray, dtype: type = np.int64) -> np.ndarray:
    if not isinstance(lengths, np.ndarray):
        lengths = np.fromiter(lengths, np.int64)
    offsets: np.ndarray = np.zeros(len(lengths) + 1, dtype)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def owners(offsets: np.ndarray) -> np.ndarray:
    """The run that each value belongs to."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def read_only(array: np.ndarray) -> np.ndarray:
    """Numba compiles once for read-only arrays and again for writable ones, so stored arrays are always the former."""
    view = array.view()
    view.flags.writeable = False
    return view


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The indices of several runs, end to end."""
    offsets = offsets_of(lengths)
    return np.repeat(starts - offsets[:-1], lengths) + np.arange(offsets[-1])


def equal_runs(values: Sequence[int] | np.ndarray) -> Iterator[tuple[int, int]]:
    """Where each run of equal values starts and ends. No value may be -1."""
    return pairwise(np.flatnonzero(np.diff(values, prepend=-1, append=-1)).tolist())
