"""Numbering strings as they come."""

from collections.abc import Iterable

import numpy as np

from textent_dist.arrays.strings import Strings, StringTable, add_each, empty_slots, fill_slots


class Interner:
    """A `StringTable` that grows. Strings are numbered in order of first appearance."""

    def __init__(self, expected: int = 1 << 12) -> None:
        self._count = 0
        self._blob, self._offsets = np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._grow(expected)

    def __len__(self) -> int:
        return self._count

    def add(self, strings: Strings | Iterable[str], chosen: np.ndarray | None = None) -> np.ndarray:
        """The number of each string, or of each at the `chosen` indices, as int32."""
        if not isinstance(strings, Strings):
            strings = Strings.from_strings(strings)
        used = self._offsets[self._count]
        if used + len(strings.blob) > len(self._blob):
            self._blob = _enlarged(self._blob[:used], 2 * (used + len(strings.blob)))
        chosen = np.arange(len(strings)) if chosen is None else chosen
        numbers, done = np.empty(len(chosen), np.int32), 0
        while True:
            index = self._blob, self._offsets, self._slots
            added, self._count = add_each(
                index, self._count, strings.blob, strings.offsets, chosen[done:], numbers[done:]
            )
            done += added
            if done == len(chosen):
                return numbers
            self._grow(self._count * (4 if self._count < 1 << 20 else 2))

    @property
    def table(self) -> StringTable:
        """The strings so far, without a copy."""
        return StringTable(self._blob[: self._offsets[self._count]], self._offsets[: self._count + 1])

    def _grow(self, capacity: int) -> None:
        self._slots = empty_slots(capacity)
        self._offsets = _enlarged(self._offsets[: self._count + 1], len(self._slots) // 2 + 1)
        table = self.table
        fill_slots((table.blob, table.offsets, self._slots))


def _enlarged(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger
