"""Splitting one large call among the cores. Threads last for that call only, so forking afterwards is safe."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar

from textent_dist.runtime.cores import count_cores

Result = TypeVar("Result")


def map_threads(function: Callable[[Any], Result], items: Iterable[Any], threads: int = 0) -> list[Result]:
    """`function(item)` for each item, in order. With 0 `threads`, there is one for each core."""
    with ThreadPoolExecutor(threads or count_cores()) as pool:
        return list(pool.map(function, items))


def map_ranges(function: Callable[[int, int], Result], total: int, threads: int) -> list[Result]:
    """`function(start, stop)` for equal parts of range(total), on at most `threads` threads and one a core."""
    threads = min(threads, total, _cores()) if threads > 1 else 1
    if threads <= 1:
        return [function(0, total)]
    parts = pairwise(total * part // threads for part in range(threads + 1))
    return map_threads(lambda part: function(*part), parts, threads)


def _cores() -> int:
    """`count_cores`, lowered by OMP_NUM_THREADS as NumPy's threads are. joblib and Ray set that in their workers."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(count_cores(), int(limit)) if limit.isdecimal() else count_cores()
