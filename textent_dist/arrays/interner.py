"""Numbering strings as they come."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import int64, types, uint64
from numba.extending import intrinsic, register_jitable

from textent_dist.arrays.strings import GOLDEN, Index, Strings, StringTable
from textent_dist.kernels.cpu.lanes import lean_kernel, prefetch_line

_AHEAD = 32
"""How many strings ahead their entries are fetched."""


class Interner:
    """A growing set of strings, numbered in order of first appearance.

    Every word of a corpus passes through one, so its table holds short strings in place: one fetch finds them.
    """

    def __init__(self, expected: int = 1 << 12) -> None:
        self._count = 0
        self._blob, self._offsets = np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._grow(2 << expected.bit_length())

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
        while (done := done + self._insert(strings, chosen[done:], numbers[done:])) < len(chosen):
            self._grow(len(self._entries) * (4 if self._count < 1 << 20 else 2))
        return numbers

    @property
    def table(self) -> StringTable:
        """The strings so far, without a copy."""
        return StringTable(self._blob[: self._offsets[self._count]], self._offsets[: self._count + 1])

    def _insert(self, strings: Strings, chosen: np.ndarray, numbers: np.ndarray) -> int:
        own, ring = (self._blob, self._offsets, self._entries), np.empty(_AHEAD, np.uint64)
        done, self._count = _intern(own, self._count, strings.blob, strings.offsets, chosen, numbers, ring)
        return done

    def _grow(self, slots: int) -> None:
        old = self.table
        self._offsets = _enlarged(old.offsets, slots * 5 // 8 + 1)
        self._entries, self._count = np.zeros((slots, 2), np.uint64), 0
        self._insert(old, np.arange(len(old)), np.empty(len(old), np.int32))


def _enlarged(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger


@intrinsic
def _load_eight(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], context.get_value_type(types.uint64).as_pointer()), align=1)

    return types.uint64(types.intp), generate


@register_jitable(_nrt=False, forceinline=True)
def _seven(blob: np.ndarray, start: int, end: int) -> int:
    """Up to seven bytes as one number."""
    if start + 8 <= len(blob):
        return _load_eight(int64(blob.ctypes.data) + start) & uint64((1 << 8 * min(end - start, 7)) - 1)
    packed = uint64(0)
    for at in range(min(end - start, 7)):
        packed |= uint64(blob[start + at]) << uint64(8 * at)
    return packed


@lean_kernel
def _intern(
    own: Index,
    count: int,
    keys: np.ndarray,
    bounds: np.ndarray,
    chosen: np.ndarray,
    numbers: np.ndarray,
    ring: np.ndarray,
) -> tuple[int, int]:
    """Number the chosen keys until the table is full. Returns how many are done, and the new count.

    An entry is a code and a number. The code of up to seven bytes is those bytes and their length; of more, a hash.
    """
    blob, offsets, entries = own
    mask = uint64(len(entries) - 1)
    for ahead in range(len(numbers) + _AHEAD):
        code, i = ring[ahead & _AHEAD - 1], ahead - _AHEAD
        if ahead < len(numbers):
            start, end = bounds[uint64(chosen[ahead])], bounds[uint64(chosen[ahead] + 1)]
            coming = _seven(keys, start, end)
            for at in range(start + 7, end, 7):
                coming = (coming ^ coming >> uint64(29)) * uint64(GOLDEN) + _seven(keys, at, end)
            coming = ring[ahead & _AHEAD - 1] = coming << uint64(4) | uint64(min(end - start, 8) + 1)
            prefetch_line(int64(entries.ctypes.data) + 16 * int64(_scatter(coming) & mask))
        if i < 0:
            continue
        start, end = bounds[uint64(chosen[i])], bounds[uint64(chosen[i] + 1)]
        slot = _scatter(code) & mask
        while entries[slot, 0]:
            if entries[slot, 0] == code:
                if end - start <= 7:
                    break
                first, last = offsets[entries[slot, 1]], offsets[entries[slot, 1] + uint64(1)]
                same = last - first == end - start
                for at in range(0, (end - start) * same, 7):
                    same &= _seven(blob, first + at, last) == _seven(keys, start + at, end)
                if same:
                    break
            slot = (slot + uint64(1)) & mask
        if not entries[slot, 0]:
            if count == len(offsets) - 1:
                return i, count
            first = offsets[count]
            for at in range(end - start):
                blob[uint64(first + at)] = keys[uint64(start + at)]
            entries[slot, 0], entries[slot, 1], offsets[count + 1] = code, count, first + end - start
            count += 1
        numbers[i] = entries[slot, 1]
    return len(numbers), count


@register_jitable(forceinline=True)
def _scatter(code: int) -> int:
    return (code ^ code >> uint64(32)) * uint64(GOLDEN) >> uint64(32)
