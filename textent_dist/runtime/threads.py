"""Splitting one large call among the cores. Threads last for that call only, so forking afterwards is safe."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

from textent_dist.runtime.parallel import Workers

Result = TypeVar("Result")


def map_threads(function: Callable[[Any], Result], items: Iterable[Any], threads: int = 0) -> list[Result]:
    """With 0 `threads`, there is one for each core."""
    with ThreadPoolExecutor(Workers(threads).processes) as pool:
        return list(pool.map(function, items))


def map_ranges(function: Callable[[int, int], Result], total: int, threads: int) -> list[Result]:
    """`function(start, stop)` for equal parts of range(total), on at most `threads` threads and one a core."""
    threads = min(threads, total, _cores()) if threads > 1 else 1
    if threads <= 1:
        return [function(0, total)]
    parts = pairwise(total * part // threads for part in range(threads + 1))
    return map_threads(lambda part: function(*part), parts, threads)


def _cores() -> int:
    """OMP_NUM_THREADS lowers it, as for NumPy. joblib and Ray set that in their workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(limit)) if limit.isdecimal() else cores
