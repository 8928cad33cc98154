"""The inner loops of a matrix product, written as LLVM instructions and sized to this processor's registers.

A panel is a copy of up to DEPTH rows and COLUMNS columns of the right-hand matrix. A tile is up to ROWS rows of the
left-hand matrix's product with a panel, summed in registers. Strides are in bytes.

Python's loops here run at compile time, and so are unrolled. Only `cgutils.for_range` makes a loop in the kernel.
"""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from textent_dist.kernels.cpu.lanes import CACHE_LINE
from textent_dist.kernels.cpu.vectors import AVX512, FLOAT, Vectors, emit_prefetch

# WIDTH floats fill a register. A tile's sums take 24 of AVX-512's 32 registers, or 12 of AVX2's 16.
WIDTH, COLUMNS = (16, 64) if AVX512 else (8, 16)
ROWS, DEPTH = 6, 320
_VECTOR_BYTES, _PANEL_ROW_BYTES = 4 * WIDTH, 4 * COLUMNS
_VECTORS, _INT64 = Vectors(WIDTH), ir.IntType(64)


class _View(NamedTuple):
    address: Any
    row_stride: Any
    column_stride: Any


class _Sizes(NamedTuple):
    rows: Any
    depth: Any
    columns: Any


def _pointer(builder: Any, address: Any, *offsets: tuple[Any, Any]) -> Any:
    """A pointer to the vector at address + Σ index · stride, over the `offsets` (index, stride)."""
    for offset in offsets:
        index, stride = (_INT64(n) if isinstance(n, int) else n for n in offset)
        address = builder.add(address, builder.mul(index, stride))
    return _VECTORS.pointer(builder, address)


def _clamped(builder: Any, size: int, count: Any) -> list[Any]:
    """min(n, count - 1) for n in range(size). At a matrix's edge, repeating the last row saves a special case."""
    last = builder.sub(count, _INT64(1))
    return [builder.select(builder.icmp_signed("<", _INT64(n), last), _INT64(n), last) for n in range(size)]


def _transpose(builder: Any, square: list[Any]) -> list[Any]:
    """Interleaving the first half's rows with the second half's, log2(WIDTH) times over, transposes a square."""
    half = WIDTH // 2
    # Of two rows a and b, the first shuffle gives a[0], b[0], a[1], b[1]..., and the second goes on from a[half].
    shuffles = [_VECTORS.indices(first + n // 2 + n % 2 * WIDTH for n in range(WIDTH)) for first in (0, half)]
    for _ in range(half.bit_length()):
        pairs = zip(square[:half], square[half:], strict=True)
        square = [builder.shuffle_vector(a, b, shuffle) for a, b in pairs for shuffle in shuffles]
    return square


@intrinsic
def new_panel(_: Any) -> Any:
    """The address of a panel on the caller's stack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with builder.goto_entry_block():
            memory = builder.alloca(ir.ArrayType(FLOAT, DEPTH * COLUMNS))
        memory.align = CACHE_LINE
        return builder.ptrtoint(memory, _INT64)

    return types.intp(), generate


@intrinsic
def copy_square(_: Any, out: Any, source: Any, stride: Any, lines: Any, length: Any, transposed: Any) -> Any:
    """Fill WIDTH x WIDTH values of a panel from up to that many `lines` of `length` adjacent values."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        out, source, stride, lines, length, transposed = arguments
        pointers = [_pointer(builder, source, (line, stride)) for line in _clamped(builder, WIDTH, lines)]
        square = [_VECTORS.masked_load(builder, pointer, length) for pointer in pointers]

        def write(rows: list[Any]) -> None:
            for row, values in enumerate(rows):
                builder.store(values, _pointer(builder, out, (row, _PANEL_ROW_BYTES)))

        with builder.if_else(transposed) as (if_transposed, otherwise):
            with if_transposed:
                write(_transpose(builder, square))
            with otherwise:
                write(square)

    return types.void(*[types.intp] * 5, types.boolean), generate


@intrinsic
def multiply_tile(_: Any, left: Any, panel: Any, out: Any, sizes: Any, accumulate: Any) -> Any:
    """out = left · panel, or with `accumulate`, out += that. The tuples have the fields of `_View` and `_Sizes`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        left, panel, out, sizes, accumulate = arguments
        left = _View(*cgutils.unpack_tuple(builder, left))
        out = _View(*cgutils.unpack_tuple(builder, out))
        sizes = _Sizes(*cgutils.unpack_tuple(builder, sizes))
        # There is a copy of the loop for each number of vectors that a tile's row can take.
        needed = builder.udiv(builder.add(sizes.columns, _INT64(WIDTH - 1)), _INT64(WIDTH))
        for vectors in range(1, COLUMNS // WIDTH + 1):
            with builder.if_then(builder.icmp_signed("==", needed, _INT64(vectors))):
                _emit_tile(builder, vectors, left, panel, out, sizes, accumulate)

    triple = types.UniTuple(types.intp, 3)
    return types.void(triple, types.intp, triple, triple, types.boolean), generate


def _emit_tile(builder: Any, vectors: int, left: _View, panel: Any, out: _View, sizes: _Sizes, accumulate: Any) -> None:
    """A tile of ROWS x `vectors` cells, each of which is summed in one register."""
    rows = _clamped(builder, ROWS, sizes.rows)
    # Only a row's last vector can be cut short.
    counts = [None] * (vectors - 1) + [builder.sub(sizes.columns, _INT64((vectors - 1) * WIDTH))]
    cells = [(row, vector) for row in range(ROWS) for vector in range(vectors)]
    outputs = {
        (row, vector): _pointer(builder, out.address, (rows[row], out.row_stride), (vector, _VECTOR_BYTES))
        for row, vector in cells
    }
    sums = {cell: cgutils.alloca_once_value(builder, _VECTORS.type(None)) for cell in cells}
    for pointer in outputs.values():
        emit_prefetch(builder, pointer, for_write=True)

    with cgutils.for_range(builder, sizes.depth) as loop:
        panel_row, left_column = (loop.index, _PANEL_ROW_BYTES), (loop.index, left.column_stride)
        rights = [builder.load(_pointer(builder, panel, panel_row, (n, _VECTOR_BYTES))) for n in range(vectors)]
        # A transposed left-hand matrix has a new cache line at each depth. This is the one that later tiles need.
        emit_prefetch(builder, _pointer(builder, left.address, (CACHE_LINE // 4, left.row_stride), left_column))
        for row in range(ROWS):
            pointer = _pointer(builder, left.address, (rows[row], left.row_stride), left_column)
            factor = _VECTORS.repeat(builder, builder.load(builder.bitcast(pointer, FLOAT.as_pointer())))
            for vector, right in enumerate(rights):
                cell_sum = sums[row, vector]
                builder.store(_VECTORS.apply(builder, "fmuladd", factor, right, builder.load(cell_sum)), cell_sum)

    # All loads come before all stores, since a repeated last row would otherwise be added twice.
    with builder.if_then(accumulate):
        for row, vector in cells:
            before = _VECTORS.load(builder, outputs[row, vector], counts[vector])
            builder.store(builder.fadd(builder.load(sums[row, vector]), before), sums[row, vector])
    for row, vector in cells:
        _VECTORS.store(builder, builder.load(sums[row, vector]), outputs[row, vector], counts[vector])
