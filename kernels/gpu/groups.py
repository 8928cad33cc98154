"""Grouping many steps' entries by row with one sort, into buffers whose size does not depend on the ids."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from textent_dist.kernels.gpu.tiles import kernel
from textent_dist.kernels.interface import Groups

MAX_KEY = 2**31 - 1
BLOCK = tl.constexpr(512)


class NumberedGroups(Groups):
    numbers: Tensor
    """The group of each sorted entry, and -1 for padding."""


class Grouping:
    """Room for `steps` steps of `width` entries. Rows are below `MAX_KEY // steps - 1`."""

    def __init__(self, steps: int, width: int, device: torch.device) -> None:
        # Row -1 becomes a step's highest key, so each step's padding sorts to that step's end.
        self._span = MAX_KEY // steps
        self._first_keys = torch.arange(steps, dtype=torch.int32, device=device)[:, None] * self._span
        self._out = torch.zeros(5, steps, width + 1, dtype=torch.int32, device=device)

    def __getitem__(self, step: int) -> NumberedGroups:
        rows, starts, entries, sources, numbers = self._out[:, step]
        groups = NumberedGroups(rows[:-1], starts, entries[:-1], sources[:-1])
        groups.numbers = numbers[:-1]
        return groups

    def fill(self, rows: Tensor, sources: Tensor) -> None:
        """Both are [steps, width], for any number of the first steps. Entries of row -1 are left out."""
        steps, width = rows.shape
        unsorted_keys = (rows % self._span).add_(self._first_keys[:steps])  # step · span + row
        keys, order = unsorted_keys.flatten().sort(stable=True)
        is_first = torch.ones_like(keys)
        torch.ne(keys[1:], keys[:-1], out=is_first[1:])
        counts = is_first.cumsum(0, dtype=torch.int32)
        _write_groups[(triton.cdiv(width, BLOCK.value), steps)](
            keys, order, counts, sources, *self._out, width, self._span
        )


@kernel()
def _write_groups(
    keys: tl.tensor,
    order: tl.tensor,
    counts: tl.tensor,
    unsorted_sources: tl.tensor,
    rows: tl.tensor,
    starts: tl.tensor,
    entries: tl.tensor,
    sources: tl.tensor,
    numbers: tl.tensor,
    width: tl.int32,
    span: tl.int32,
) -> None:
    """From the sorted keys to each step's `NumberedGroups`.

    `counts` is how many distinct keys there are up to each one. A step's padding counts as its last group.
    """
    step = tl.program_id(1)
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = places < width
    read, write = step * width, step * (width + 1)  # where this step begins in the inputs, and in the outputs

    key = tl.load(keys + read + places, inside, 0)
    row = key - step * span
    is_real = row < span - 1  # and not padding
    is_first = inside & (key != tl.load(keys + read + places - 1, inside & (places > 0), -1))
    first_count = tl.load(counts + read)
    number = tl.load(counts + read + places, inside, 0) - first_count
    last_number = tl.load(counts + read + width - 1) - first_count
    tl.store(rows + write + number, tl.where(is_real, row, -1), is_first)
    tl.store(rows + write + places, -1, inside & (places > last_number))
    tl.store(starts + write + number, places, is_first)
    tl.store(starts + write + number + 1, width, places == width - 1)

    entry = tl.load(order + read + places, inside, 0).to(tl.int32)
    tl.store(entries + write + places, entry - read, inside)
    tl.store(sources + write + places, tl.load(unsorted_sources + entry, inside & is_real, 0), inside)
    tl.store(numbers + write + places, tl.where(is_real, number, -1), inside)
