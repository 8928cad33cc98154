"""LLVM's instructions for vectors of float32, from which the intrinsics of `lanes` and `panels` are built."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.registry import cpu_target

AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
FLOAT, INT = ir.FloatType(), ir.IntType(32)


def call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def emit_prefetch(builder: Any, pointer: Any, for_write: bool = False) -> None:
    """A line that is fetched `for_write` is also taken from the other cores, which a store would have to wait for."""
    pointer = builder.bitcast(pointer, FLOAT.as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT(int(for_write)), INT(3), INT(1))


class Vectors:
    """Vectors of one width. Loads and stores touch only the first `count` values, or all where there is no count."""

    def __init__(self, width: int) -> None:
        self.width, self.type = width, ir.VectorType(FLOAT, width)

    def pointer(self, builder: Any, address: Any) -> Any:
        return builder.inttoptr(address, self.type.as_pointer())

    def apply(self, builder: Any, function: str, *arguments: Any) -> Any:
        return call(builder, f"llvm.{function}.v{self.width}f32", self.type, *arguments)

    def repeat(self, builder: Any, value: Any) -> Any:
        single = builder.insert_element(ir.VectorType(value.type, self.width)(ir.Undefined), value, INT(0))
        return builder.shuffle_vector(single, single, self.indices([0] * self.width))

    def indices(self, values: Any) -> Any:
        return ir.VectorType(INT, self.width)(list(values))

    def masked_load(self, builder: Any, pointer: Any, count: Any) -> Any:
        masked = pointer, INT(4), self._mask(builder, count), self.type(None)
        return call(builder, f"llvm.masked.load.v{self.width}f32.p0", self.type, *masked)

    def load(self, builder: Any, pointer: Any, count: Any = None) -> Any:
        if count is None:
            return builder.load(pointer, align=4)
        result = cgutils.alloca_once(builder, self.type)
        with self._whole_or_part(builder, count) as (whole, part):
            with whole:
                builder.store(self.load(builder, pointer), result)
            with part:
                builder.store(self.masked_load(builder, pointer, count), result)
        return builder.load(result)

    def store(self, builder: Any, value: Any, pointer: Any, count: Any = None) -> None:
        if count is None:
            builder.store(value, pointer, align=4)
            return
        with self._whole_or_part(builder, count) as (whole, part):
            with whole:
                self.store(builder, value, pointer)
            with part:
                self._store_part(builder, value, pointer, count)

    def _store_part(self, builder: Any, value: Any, pointer: Any, count: Any) -> None:
        """Without AVX-512 a masked store is slow, so only the last three values or fewer get one."""
        if AVX512 or self.width == 4:
            with builder.if_then(builder.icmp_signed(">", count, count.type(0))):
                masked = value, pointer, INT(4), self._mask(builder, count)
                call(builder, f"llvm.masked.store.v{self.width}f32.p0", ir.VoidType(), *masked)
            return
        size = self.width // 2
        half = Vectors(size)
        low = builder.shuffle_vector(value, value, half.indices(range(size)))
        high = builder.shuffle_vector(value, value, half.indices(range(size, self.width)))
        pointer = builder.bitcast(pointer, half.type.as_pointer())
        with half._whole_or_part(builder, count) as (whole, part):
            with whole:
                half.store(builder, low, pointer)
                half._store_part(builder, high, builder.gep(pointer, [INT(1)]), builder.sub(count, count.type(size)))
            with part:
                half._store_part(builder, low, pointer, count)

    def _whole_or_part(self, builder: Any, count: Any) -> Any:
        """Branch on whether `count` fills a vector, since masks are slow on processors without AVX-512."""
        return builder.if_else(builder.icmp_signed(">=", count, count.type(self.width)))

    def _mask(self, builder: Any, count: Any) -> Any:
        limit = self.repeat(builder, builder.trunc(count, INT))
        return builder.icmp_signed("<", self.indices(range(self.width)), limit)
