"""Matrix products that kernels can call, on slices and transposes.

BLAS's rounding changes with its number of threads, and those threads compete with the team's. Here each value is
summed in one order, however the work is cut. `benchmarks/training/by_hand.py` compares the two.
"""

from typing import Any

import numpy as np
from numba import njit, types

from textent_dist.kernels.cpu.lanes import address, inlined
from textent_dist.kernels.cpu.panels import COLUMNS, DEPTH, ROWS, WIDTH, copy_square, multiply_tile, new_panel
from textent_dist.kernels.cpu.team import PART, take

_MATRIX = types.float32[:, :]
_OPTIONS: dict[str, Any] = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False}


@inlined
def _view_from(matrix: np.ndarray, row: int, column: int) -> tuple[int, int, int]:
    """matrix[row:, column:] as its address, its row stride and its column stride."""
    return address(matrix, row) + column * matrix.strides[1], matrix.strides[0], matrix.strides[1]


@inlined
def _fill_panel(panel: int, right: np.ndarray, first_row: int, first_column: int, rows: int, columns: int) -> None:
    """Copy that many rows and columns of `right`, in squares of WIDTH."""
    transposed = right.strides[1] != 4
    for row in range(0, rows, WIDTH):
        for column in range(0, columns, WIDTH):
            square = panel + 4 * (row * COLUMNS + column)
            source, row_stride, column_stride = _view_from(right, first_row + row, first_column + column)
            # A line is a run of values that are adjacent in memory.
            stride = column_stride if transposed else row_stride
            lines = columns - column if transposed else rows - row
            length = rows - row if transposed else columns - column
            copy_square(square, source, stride, lines, length, transposed)


@njit(types.void(_MATRIX, _MATRIX, _MATRIX), **_OPTIONS)
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out [rows, columns] = left [rows, depth] · right [depth, columns]

    Values must be adjacent in `out`'s rows, and in `right`'s rows or columns.
    """
    rows, columns = out.shape
    depth = left.shape[1]
    panel = new_panel()
    # The depth is cut into equal blocks that fit a panel. The first block writes `out`, and the others add to it.
    blocks = max(1, -(-depth // DEPTH))
    for block in range(blocks):
        first = depth * block // blocks
        panel_depth = depth * (block + 1) // blocks - first
        for column in range(0, columns, COLUMNS):
            panel_columns = min(COLUMNS, columns - column)
            _fill_panel(panel, right, first, column, panel_depth, panel_columns)
            for row in range(0, rows, ROWS):
                sizes = rows - row, panel_depth, panel_columns
                multiply_tile(_view_from(left, row, first), panel, _view_from(out, row, column), sizes, block > 0)


@njit(types.void(types.int64[::1], _MATRIX, _MATRIX, _MATRIX, types.intp), **_OPTIONS)
def multiply_parts(worker_state: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray, chunks: int) -> None:
    """`multiply` on a team. A part is one panel's columns of `out`, in one of `chunks` chunks of its rows."""
    while take(worker_state):
        panel, chunk = divmod(worker_state[PART], chunks)
        rows = slice(len(out) * chunk // chunks, len(out) * (chunk + 1) // chunks)
        columns = slice(panel * COLUMNS, (panel + 1) * COLUMNS)
        multiply(left[rows], right[:, columns], out[rows, columns])
