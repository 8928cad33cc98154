"""Explicit SIMD for Numba: `LANES` float32 values at a time, with the end of a row masked.

Numba's own vectoriser finishes a row of 300 with narrow and scalar loops, and cannot mix prefetches into a loop.
Rows are passed as addresses, which costs no reference counting. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from numba import njit, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from textent_dist.kernels.cpu.vectors import FLOAT, Vectors, call, emit_prefetch

LANES = 32
CACHE_LINE = 64
_VECTORS = Vectors(LANES)

kernel = njit(cache=True, nogil=True, error_model="numpy")
lean_kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
"""For kernels that allocate nothing: no reference counting, which is an atomic operation for every slice."""
inlined = njit(forceinline=True, error_model="numpy")
"""For the helpers of kernels, which are compiled into their callers."""


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTORS.type)


def _pointer_and_count(builder: Any, row: Any, column: Any, width: Any) -> tuple[Any, Any]:
    """A pointer to the column, and how many values the row has from there on."""
    pointer = builder.gep(builder.inttoptr(row, FLOAT.as_pointer()), [column])
    return builder.bitcast(pointer, _VECTORS.type.as_pointer()), builder.sub(width, column)


@intrinsic
def address(_: Any, matrix: Any, row: Any) -> Any:
    """Where a row of a matrix of 4-byte numbers begins. The matrix must outlive the address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(matrix)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
        return builder.add(builder.ptrtoint(array.data, offset.type), offset)

    return (types.intp(matrix, types.intp), generate) if matrix.dtype.bitwidth == 32 else None


@intrinsic
def stack_row(_: Any, width: Any) -> Any:
    """The address of work space on the thread's own stack, until the kernel returns. Not for use in a loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory = builder.alloca(FLOAT, arguments[0])
        memory.align = CACHE_LINE
        return builder.ptrtoint(memory, arguments[0].type)

    return types.intp(types.intp), generate


@intrinsic
def load(_: Any, row: Any, column: Any, width: Any) -> Any:
    """row[column:column + LANES], with zeros from `width` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _VECTORS.load(builder, *_pointer_and_count(builder, *arguments))

    return _lanes(types.intp, types.intp, types.intp), generate


@intrinsic
def store(_: Any, row: Any, column: Any, width: Any, value: Any) -> Any:
    """row[column:column + LANES] = value, but nothing from `width` on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row, column, width, value = arguments
        _VECTORS.store(builder, value, *_pointer_and_count(builder, row, column, width))

    return types.void(types.intp, types.intp, types.intp, _lanes), generate


def _prefetcher(for_write: bool) -> Any:
    """An intrinsic that prefetches the cache line at an address. Any address is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        emit_prefetch(builder, _VECTORS.pointer(builder, arguments[0]), for_write)

    return intrinsic(lambda _, place: (types.void(types.intp), generate))


prefetch_line = _prefetcher(for_write=False)
prefetch_line_for_write = _prefetcher(for_write=True)


@inlined
def prefetch(row: int, column: int) -> None:
    """Start fetching what `load` will read."""
    for offset in range(0, 4 * LANES, CACHE_LINE):
        prefetch_line(row + 4 * column + offset)


@intrinsic
def broadcast(_: Any, value: Any) -> Any:
    """One number in every lane."""
    return _lanes(types.float32), lambda context, builder, signature, arguments: _VECTORS.repeat(builder, *arguments)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return _lanes(_lanes), lambda context, builder, signature, arguments: _VECTORS.apply(builder, "sqrt", *arguments)


@intrinsic
def reduce_sum(_: Any, value: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return call(builder, name, FLOAT, FLOAT(-0.0), *arguments, fastmath=("reassoc",))

    return types.float32(_lanes), generate


def _define(operation: Callable[..., Any], instruction: str) -> None:
    """Make a Python operator work lane by lane. LLVM may fuse a product and a sum into one instruction."""

    @type_callable(operation)
    def _(context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments, flags=("contract",))


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
