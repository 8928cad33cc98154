"""Prefetching the scattered table rows that a loop will read soon.

Rows are prefetched in blocks of STREAMS, a cache line of each row in turn. On Zen 3 that moves up to half as much again
as prefetching one row after another.

While a kernel works through one block of its list of rows, it prefetches the next. Each row of the present block is
responsible for one slice of the next block's lines: the first row for the first eighth of each, and so on. The kernel
spreads that slice over its loop through the row's columns, so that memory and arithmetic are busy together:

    ahead = plan_prefetch(table, rows, position, row_bytes, 1)
    for column in range(0, dim, LANES):
        prefetch_ahead(ahead, column, False)
        ...  # work on table[rows[position], column:column + LANES]
"""

from typing import Any

import numpy as np

from textent_dist.kernels.cpu.lanes import CACHE_LINE, LANES, address, inlined, prefetch_line, prefetch_line_for_write

STREAMS = 8


@inlined
def plan_prefetch(table: np.ndarray, rows: Any, position: int, row_bytes: int, rows_at_once: int) -> tuple:
    """The slice of the next block that falls to `rows_at_once` (1 or 2) of the `rows`, from `position` on.

    Returns the address where the slice begins in each of the STREAMS rows, and its length in cache lines. Only the
    first `row_bytes` of a row are prefetched.
    """
    lines = row_bytes // CACHE_LINE + 1
    # The position within its block, rounded down to a multiple of `rows_at_once`. Both are powers of 2.
    turn = position & (STREAMS - rows_at_once)
    first_line = turn * lines // STREAMS
    end_line = (turn + rows_at_once) * lines // STREAMS
    next_block = (position | (STREAMS - 1)) + 1
    last_position = len(rows) - 1

    def start(stream: int) -> int:
        row = rows[min(next_block + stream, last_position)]
        return address(table, row) + first_line * CACHE_LINE

    # Written out, because Numba cannot build a tuple in a loop.
    starts = start(0), start(1), start(2), start(3), start(4), start(5), start(6), start(7)
    return starts, end_line - first_line


@inlined
def prefetch_ahead(ahead: tuple, column: int, for_write: bool) -> None:
    """Prefetch one line of each row in `ahead`, which is from `plan_prefetch`: the nth line at the loop's nth pass."""
    starts, lines = ahead
    line = column // LANES
    if line < lines:
        for stream in range(STREAMS):
            line_address = starts[stream] + line * CACHE_LINE
            if for_write:
                prefetch_line_for_write(line_address)
            else:
                prefetch_line(line_address)
