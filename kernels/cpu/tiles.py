"""Integer dot products of 32 rows at a time, in explicit SIMD.

A tile holds its rows' 8-bit numbers column pair by column pair: [pairs, 32, 2]. A query is 16-bit numbers, a pair to
an int32. Each step is then one multiply-and-add of neighbours (x86's pmaddwd), and no sum runs across a register.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from textent_dist.kernels.cpu.vectors import emit_prefetch

TILE_ROWS = 32
_PREFETCH_PAIRS = 32


def as_tiles(codes: np.ndarray) -> np.ndarray:
    """[rows, d] to [tiles, pairs, TILE_ROWS, 2], filled up with zeros."""
    padded = np.pad(codes, ((0, -len(codes) % TILE_ROWS), (0, codes.shape[1] % 2)))
    return padded.reshape(-1, TILE_ROWS, padded.shape[1] // 2, 2).transpose(0, 2, 1, 3)


def as_pairs(queries: np.ndarray) -> np.ndarray:
    """[queries, d] to int32 [queries, pairs]."""
    pairs = np.zeros((len(queries), (queries.shape[1] + 1) // 2), np.int32)
    pairs.view(np.int16)[:, : queries.shape[1]] = queries
    return pairs


@intrinsic(prefer_literal=True)
def multiply(_: Any, tiles: Any, tile: Any, queries: Any, first: Any, count: Any, out: Any) -> Any:
    """out[q, r] = row r of `tiles[tile]` · `queries[q]`, for `count` (a constant) values of q from `first` on."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def array(argument: int) -> Any:
            return context.make_array(signature.args[argument])(context, builder, arguments[argument])

        _, tile, _, first, _, _ = arguments
        _emit_products(builder, array(0), tile, array(2), first, count.literal_value, array(5))

    return types.void(tiles, types.intp, queries, types.intp, count, out), generate


def _vector(bits: int, length: int) -> Any:
    return ir.VectorType(ir.IntType(bits), length)


def _emit_products(builder: Any, tiles: Any, tile: Any, queries: Any, first: Any, count: int, out: Any) -> None:
    """The instructions of `multiply`: one loop over the column pairs, with a vector of sums for each query."""
    sums_type = _vector(32, TILE_ROWS)
    terms_type = _vector(32, 2 * TILE_ROWS)

    def pick(values: Any, lanes: Any) -> Any:
        return builder.shuffle_vector(values, values, sums_type(list(lanes)))

    pairs = builder.extract_value(queries.shape, 1)
    columns = builder.bitcast(tiles.data, _vector(8, 2 * TILE_ROWS).as_pointer())  # one column pair each
    query_numbers = [builder.add(first, pairs.type(q)) for q in range(count)]
    query_sums = [cgutils.alloca_once_value(builder, sums_type(None)) for _ in range(count)]
    with cgutils.for_range(builder, pairs) as loop:
        column = builder.gep(columns, [builder.add(builder.mul(tile, pairs), loop.index)])
        emit_prefetch(builder, builder.gep(column, [pairs.type(_PREFETCH_PAIRS)]))
        codes = builder.sext(builder.load(column, align=1), terms_type)
        for query, sums in zip(query_numbers, query_sums, strict=True):
            position = builder.add(builder.mul(query, pairs), loop.index)
            pair = builder.load(builder.gep(queries.data, [position]))
            repeated = pick(builder.insert_element(sums_type(ir.Undefined), pair, pair.type(0)), [0] * TILE_ROWS)
            factors = builder.sext(builder.bitcast(repeated, _vector(16, 2 * TILE_ROWS)), terms_type)
            # LLVM turns this product and the sum of its even and odd lanes into one pmaddwd.
            terms = builder.mul(codes, factors)
            even, odd = (pick(terms, range(start, 2 * TILE_ROWS, 2)) for start in (0, 1))
            builder.store(builder.add(builder.load(sums), builder.add(even, odd)), sums)
    out_rows = builder.bitcast(out.data, sums_type.as_pointer())
    for query, sums in zip(query_numbers, query_sums, strict=True):
        builder.store(builder.load(sums), builder.gep(out_rows, [query]), align=4)
