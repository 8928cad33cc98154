"""Finding strings that are a few edits from a key, or that begin with it.

Keys are sorted by length and carry a 64-bit set of their letter pairs, so a look-up compares a few machine words for
each key of a near length, and spells out only the keys that pass.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from textent_dist.arrays.ragged import offsets_of, read_only
from textent_dist.arrays.strings import Strings
from textent_dist.kernels.cpu.lanes import kernel

MAX_KEY = 255


def index_keys(keys: Strings, targets: np.ndarray, prefix: str) -> dict[str, np.ndarray]:
    """The arrays of a `NearKeys`. Each key stands for its target, and several may have the same one."""
    lengths = np.diff(offsets_of((keys.blob & 0xC0) != 0x80)[keys.offsets])  # in code points
    order = np.argsort(np.minimum(lengths, MAX_KEY + 1).astype(np.uint16), kind="stable")
    order = order[(lengths[order] > 0) & (lengths[order] <= MAX_KEY)]
    letters = _letters(str(keys.take(order).blob.data, "utf-8"))
    offsets = offsets_of(lengths[order])
    return {
        f"{prefix}_letters": letters,
        f"{prefix}_offsets": offsets,
        f"{prefix}_pairs": _letter_pairs(letters, read_only(offsets)),
        f"{prefix}_lengths": np.searchsorted(lengths[order], np.arange(MAX_KEY + 2)),
        f"{prefix}_targets": targets[order].astype(np.int32),
    }


class NearKeys:
    def __init__(self, index: Mapping[str, np.ndarray], prefix: str) -> None:
        names = ("letters", "offsets", "pairs", "lengths")
        self._arrays: Any = [read_only(index[f"{prefix}_{name}"]) for name in names]
        self._targets = index[f"{prefix}_targets"]

    def within(self, key: str, edits: int) -> tuple[list[int], list[int]]:
        """The targets with a key at most `edits` from `key`, nearest first, and their distances."""
        if not 0 < len(key) <= MAX_KEY:
            return [], []
        found: dict[int, int] = {}
        for distance, row in sorted(_within(*self._arrays, *_spelled(key), edits)):
            found.setdefault(int(self._targets[row]), distance)
        return list(found), list(found.values())

    def starting(self, key: str, k: int) -> list[int]:
        """The targets with a key that begins with `key`, shortest first."""
        if not 0 < len(key) <= MAX_KEY:
            return []
        # Several keys may be one target's.
        return list(dict.fromkeys(self._targets[_starting(*self._arrays, *_spelled(key), 8 * k)].tolist()))[:k]


def _spelled(key: str) -> tuple[np.ndarray, int]:
    letters = _letters(key)
    return letters, _letter_pairs(letters, read_only(np.array([0, len(key)]))).item()


def _letters(key: str) -> np.ndarray:
    """Code points in 16 bits. The few beyond them fall onto others, which costs a rare false match at worst."""
    return read_only(np.frombuffer(key.encode("utf-32-le"), np.uint32).astype(np.uint16))


@kernel
def _letter_pairs(letters: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Pairs are unordered, so that any one edit, a swap included, removes at most two and adds at most two."""
    sets = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(sets)):
        before = 0
        for j in range(offsets[row], offsets[row + 1]):
            letter = int(letters[j])
            sets[row] |= 1 << (((min(before, letter) * 65599 + max(before, letter)) * 0x9E3779B1 >> 26) & 63)
            before = letter
    return sets


@kernel
def _within(
    letters: np.ndarray,
    offsets: np.ndarray,
    pairs: np.ndarray,
    lengths: np.ndarray,
    key: np.ndarray,
    own: int,
    edits: int,
) -> list[tuple[int, int]]:
    found = []
    for row in range(lengths[max(len(key) - edits, 0)], lengths[min(len(key) + edits, MAX_KEY) + 1]):
        lost, gained = own & ~pairs[row], pairs[row] & ~own
        for _ in range(2 * edits):
            lost, gained = lost & (lost - 1), gained & (gained - 1)
        if lost | gained == 0:
            distance = _distance(key, letters[offsets[row] : offsets[row + 1]])
            if distance <= edits:
                found.append((distance, row))
    return found


@kernel
def _starting(
    letters: np.ndarray, offsets: np.ndarray, pairs: np.ndarray, lengths: np.ndarray, key: np.ndarray, own: int, k: int
) -> list[int]:
    found = []
    for row in range(lengths[len(key)], len(pairs)):
        if own & ~pairs[row] == 0:
            same = 0
            while same < len(key) and letters[offsets[row] + same] == key[same]:
                same += 1
            if same == len(key):
                found.append(row)
                if len(found) == k:
                    break
    return found


@kernel
def _is_exact(letter: int) -> bool:
    """A digit, + or # is never a typo: Apollo 12 is not Apollo 11, and Visual C# is not Visual C."""
    return 48 <= letter <= 57 or letter in (35, 43)


@kernel
def _distance(left: np.ndarray, right: np.ndarray) -> int:
    """Insertions, deletions, changes and swaps of neighbours."""
    costs = np.zeros((len(left) + 1, len(right) + 1), np.int64)
    for i in range(len(left) + 1):
        for j in range(len(right) + 1):
            delete = MAX_KEY if i and _is_exact(left[i - 1]) else 1
            insert = MAX_KEY if j and _is_exact(right[j - 1]) else 1
            if i and j:
                change = max(delete, insert)
                cost = costs[i - 1, j - 1] + (0 if left[i - 1] == right[j - 1] else change)
                if i > 1 and j > 1 and left[i - 1] == right[j - 2] and left[i - 2] == right[j - 1]:
                    cost = min(cost, costs[i - 2, j - 2] + change)
                costs[i, j] = min(cost, costs[i - 1, j] + delete, costs[i, j - 1] + insert)
            elif i or j:
                costs[i, j] = costs[i - 1, 0] + delete if i else costs[0, j - 1] + insert
    return costs[-1, -1]
