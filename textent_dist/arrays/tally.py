"""Counting integer keys by sorting."""

import numpy as np

_SMALLEST_MERGE = 1 << 22


def distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hash table is many times slower than a sort on large arrays."""
    ordered = np.sort(keys)
    return ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]


class Tally:
    """Sums counts by int64 key, in memory that follows the number of distinct keys."""

    def __init__(self) -> None:
        self._runs = [(np.zeros(0, np.int64), np.zeros(0, np.int32))]
        self._waiting = 0

    def add(self, keys: np.ndarray, counts: np.ndarray) -> None:
        self._runs.append((keys, counts))
        self._waiting += len(keys)
        if self._waiting > max(len(self._runs[0][0]) // 2, _SMALLEST_MERGE):
            self.totals()

    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys in rising order, and their int32 sums."""
        keys, counts = map(np.concatenate, zip(*self._runs, strict=True))
        self._runs.clear()
        order = np.argsort(keys, kind="stable")
        keys, counts = keys[order], counts[order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        self._runs, self._waiting = [(keys[firsts], np.add.reduceat(counts, firsts, dtype=np.int32))], 0
        return self._runs[0]
