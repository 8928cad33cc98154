"""Many strings as a few flat arrays: compact, memory-mapped, and usable in Numba."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import Any, Self

import numpy as np
from numba import njit, uint64

from textent_dist.arrays.ragged import offsets_of, read_only
from textent_dist.kernels.cpu.lanes import address, lean_kernel, prefetch_line

Index = tuple[np.ndarray, np.ndarray, np.ndarray]
"""UTF-8 bytes, offsets into them, and the slots of an open-addressed hash table (a string's number, or -1)."""

_STRINGS_AT_ONCE = 1 << 16
_LOOK_UPS_AT_ONCE = 64
_GOLDEN = 0x9E3779B97F4A7C15


class Strings:
    """A list of strings. String i is the UTF-8 of `blob[offsets[i]:offsets[i + 1]]`."""

    def __init__(self, blob: np.ndarray, offsets: np.ndarray) -> None:
        self.blob, self.offsets = read_only(blob), read_only(offsets)

    @classmethod
    def from_strings(cls, strings: Iterable[str]) -> Self:
        blob, lengths, strings = bytearray(), [np.zeros(0, np.int64)], iter(strings)
        while chunk := list(map(str.encode, islice(strings, _STRINGS_AT_ONCE))):
            blob += b"".join(chunk)
            lengths.append(np.fromiter(map(len, chunk), np.int64, len(chunk)))
        return cls(np.frombuffer(blob, np.uint8), offsets_of(np.concatenate(lengths)))

    @classmethod
    def join(cls, lists: Sequence["Strings"]) -> Self:
        lengths = np.concatenate([np.diff(strings.offsets) for strings in lists])
        return cls(np.concatenate([strings.blob for strings in lists]), offsets_of(lengths))

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], prefix: str) -> Self:
        return cls(tensors[f"{prefix}.blob"], tensors[f"{prefix}.offsets"])

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        return {f"{prefix}.blob": self.blob, f"{prefix}.offsets": self.offsets}

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, number: int) -> str:
        if number < 0:
            number = range(len(self))[number]
        return str(self.blob.data[self.offsets.item(number) : self.offsets.item(number + 1)], "utf-8")

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _STRINGS_AT_ONCE):
            bounds = self.offsets[first : first + _STRINGS_AT_ONCE + 1]
            chunk = self.blob[bounds[0] : bounds[-1]].tobytes()
            yield from [chunk[start:end].decode() for start, end in pairwise((bounds - bounds[0]).tolist())]

    def take(self, numbers: np.ndarray) -> "Strings":
        numbers = np.array(numbers, np.int64)
        offsets = offsets_of(self.offsets[numbers + 1] - self.offsets[numbers])
        blob = np.empty(offsets[-1], np.uint8)
        _gather(self.blob, self.offsets, numbers, blob)
        return Strings(blob, offsets)

    def hashes(self) -> np.ndarray:
        """A uint64 for each string, which depends on nothing but its bytes."""
        hashes = np.empty(len(self), np.uint64)
        _hash_each(self.blob, self.offsets, hashes)
        return hashes


class StringTable(Strings):
    """A list of strings that also finds a string's number. Of equal strings, the first is found."""

    def __init__(self, blob: np.ndarray, offsets: np.ndarray, slots: np.ndarray | None = None) -> None:
        super().__init__(blob, offsets)
        self._slots = slots

    @cached_property
    def index(self) -> Index:
        """What `find_each` takes in compiled code."""
        if self._slots is None:
            slots = empty_slots(len(self))
            fill_slots((self.blob, self.offsets, slots))
            self._slots = slots
        return self.blob, self.offsets, read_only(self._slots)

    @classmethod
    def of(cls, strings: Strings | Iterable[str]) -> "StringTable":
        if isinstance(strings, StringTable):
            return strings
        return cls(strings.blob, strings.offsets) if isinstance(strings, Strings) else cls.from_strings(strings)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, np.ndarray], prefix: str) -> Self:
        return cls(tensors[f"{prefix}.blob"], tensors[f"{prefix}.offsets"], tensors[f"{prefix}.slots"])

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        return super().tensors(prefix) | {f"{prefix}.slots": self.index[2]}

    def find(self, string: str) -> int:
        """The string's number, or -1."""
        key = np.frombuffer(string.encode(errors="surrogatepass"), np.uint8)
        return _find_bytes(self.index, key, 0, len(key))

    def find_all(self, strings: Strings) -> np.ndarray:
        numbers = np.empty(len(strings), np.int32)
        find_each(self.index, strings.blob, strings.offsets, numbers)
        return numbers

    def __contains__(self, string: str) -> bool:
        return self.find(string) >= 0


def empty_slots(strings: int) -> np.ndarray:
    """A power of two of slots, which this many strings fill by half at most."""
    return np.full(2 << max(strings - 1, 0).bit_length(), -1, np.int32)


def columns_to_tensors(columns: Mapping[str, Strings | np.ndarray], prefix: str = "") -> dict[str, np.ndarray]:
    tensors: dict[str, np.ndarray] = {}
    for name, column in columns.items():
        tensors |= column.tensors(prefix + name) if isinstance(column, Strings) else {prefix + name: column}
    return tensors


def columns_from_tensors(
    tensors: Mapping[str, np.ndarray], names: Iterable[str], kind: type[Strings], prefix: str = ""
) -> dict[str, Any]:
    keys = {name: prefix + name for name in names}
    return {name: tensors[key] if key in tensors else kind.from_tensors(tensors, key) for name, key in keys.items()}


# Unsigned indices spare Numba's check for negative ones. The hash is part of every stored format.
@njit(inline="always")
def _hash(key: np.ndarray, start: int, end: int) -> int:
    code = uint64(end - start)
    for at in range(start, end):
        code = (code ^ uint64(key[uint64(at)])) * uint64(_GOLDEN)
    return code


@njit(inline="always")
def _home(slots: np.ndarray, key: np.ndarray, start: int, end: int) -> int:
    return (_hash(key, start, end) >> uint64(32)) & uint64(len(slots) - 1)


@lean_kernel
def _hash_each(blob: np.ndarray, offsets: np.ndarray, hashes: np.ndarray) -> None:
    for number in range(len(hashes)):
        hashes[number] = _hash(blob, offsets[number], offsets[number + 1])


@njit(inline="always")
def _slot_of(index: Index, slot: int, key: np.ndarray, start: int, end: int) -> int:
    """From its home `slot` on: the slot that holds `key[start:end]`, or the free one where it belongs."""
    blob, offsets, slots = index
    mask = uint64(len(slots) - 1)
    while slots[slot] >= 0:
        number = uint64(slots[slot])
        first = offsets[number]
        if offsets[number + uint64(1)] - first == end - start:
            same = 0
            while same < end - start and blob[uint64(first + same)] == key[uint64(start + same)]:
                same += 1
            if same == end - start:
                break
        slot = (slot + uint64(1)) & mask
    return slot


@lean_kernel
def _find_bytes(index: Index, key: np.ndarray, start: int, end: int) -> int:
    """The number of the string whose UTF-8 is `key[start:end]`, or -1."""
    return index[2][_slot_of(index, _home(index[2], key, start, end), key, start, end)]


@lean_kernel
def find_each(index: Index, blob: np.ndarray, offsets: np.ndarray, numbers: np.ndarray) -> None:
    """A look-up waits for a slot, an offset and the bytes in turn. Many at once wait together."""
    slots = index[2]
    for first in range(0, len(numbers), _LOOK_UPS_AT_ONCE):
        end = min(first + _LOOK_UPS_AT_ONCE, len(numbers))
        for i in range(first, end):
            numbers[i] = _home(slots, blob, offsets[i], offsets[i + 1])
            prefetch_line(address(slots, np.int64(numbers[i])))
        _prefetch_strings(index, numbers[first:end])
        for i in range(first, end):
            numbers[i] = slots[_slot_of(index, uint64(numbers[i]), blob, offsets[i], offsets[i + 1])]


@lean_kernel
def add_each(
    index: Index, count: int, blob: np.ndarray, offsets: np.ndarray, chosen: np.ndarray, numbers: np.ndarray
) -> tuple[int, int]:
    """Number the `chosen` strings, and append the new ones to the `count` in the index, until its offsets are full.

    Returns how many are done, and the new count.
    """
    known, bounds, slots = index
    for first in range(0, len(numbers), _LOOK_UPS_AT_ONCE):
        last = min(first + _LOOK_UPS_AT_ONCE, len(numbers))
        for i in range(first, last):
            numbers[i] = _home(slots, blob, offsets[uint64(chosen[i])], offsets[uint64(chosen[i] + 1)])
            prefetch_line(address(slots, np.int64(numbers[i])))
        _prefetch_strings(index, numbers[first:last])
        for i in range(first, last):
            start, end = offsets[uint64(chosen[i])], offsets[uint64(chosen[i] + 1)]
            slot = _slot_of(index, uint64(numbers[i]), blob, start, end)
            if slots[slot] < 0:
                if count == len(bounds) - 1:
                    return i, count
                size = bounds[count]
                for at in range(end - start):
                    known[uint64(size + at)] = blob[uint64(start + at)]
                slots[slot], bounds[count + 1] = count, size + end - start
                count += 1
            numbers[i] = slots[slot]
    return len(numbers), count


@njit(inline="always")
def _prefetch_strings(index: Index, homes: np.ndarray) -> None:
    known, bounds, slots = index
    for i in range(len(homes)):
        prefetch_line(np.int64(known.ctypes.data) + bounds[max(slots[homes[i]], 0)])


@lean_kernel
def fill_slots(index: Index) -> None:
    """Enter every string of the index in its slots, which must be empty."""
    blob, offsets, slots = index
    for number in range(len(offsets) - 1):
        start, end = offsets[number], offsets[number + 1]
        slot = _slot_of(index, _home(slots, blob, start, end), blob, start, end)
        if slots[slot] < 0:
            slots[slot] = number


@lean_kernel
def _gather(blob: np.ndarray, offsets: np.ndarray, numbers: np.ndarray, out: np.ndarray) -> None:
    size = 0
    for number in numbers:
        for at in range(offsets[number], offsets[number + 1]):
            out[uint64(size)] = blob[uint64(at)]
            size += 1
