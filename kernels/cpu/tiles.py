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
        def vector(bits: int, length: int) -> Any:
            return ir.VectorType(ir.IntType(bits), length)

        def pick(values: Any, places: Any) -> Any:
            return builder.shuffle_vector(values, values, vector(32, TILE_ROWS)(list(places)))

        codes, words, products = (
            context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 2, 5)
        )
        pairs, sums, wide = builder.extract_value(words.shape, 1), vector(32, TILE_ROWS), vector(32, 2 * TILE_ROWS)
        columns = builder.bitcast(codes.data, vector(8, 2 * TILE_ROWS).as_pointer())
        totals = [cgutils.alloca_once_value(builder, sums(None)) for _ in range(count.literal_value)]
        numbers = [builder.add(arguments[3], pairs.type(q)) for q in range(len(totals))]
        with cgutils.for_range(builder, pairs) as loop:
            column = builder.gep(columns, [builder.add(builder.mul(arguments[1], pairs), loop.index)])
            ahead = builder.gep(column, [pairs.type(_PREFETCH_PAIRS)])
            hints = [ir.IntType(32)(hint) for hint in (0, 3, 1)]
            prefetch = ir.FunctionType(ir.VoidType(), [ahead.type, *(hint.type for hint in hints)])
            builder.call(cgutils.get_or_insert_function(builder.module, prefetch, "llvm.prefetch.p0"), [ahead, *hints])
            left = builder.sext(builder.load(column, align=1), wide)
            for q, total in enumerate(totals):
                place = builder.add(builder.mul(numbers[q], pairs), loop.index)
                pair = builder.load(builder.gep(words.data, [place]))
                repeated = pick(builder.insert_element(sums(ir.Undefined), pair, pair.type(0)), [0] * TILE_ROWS)
                terms = builder.mul(left, builder.sext(builder.bitcast(repeated, vector(16, 2 * TILE_ROWS)), wide))
                both = builder.add(*(pick(terms, range(half, 2 * TILE_ROWS, 2)) for half in (0, 1)))
                builder.store(builder.add(builder.load(total), both), total)
        for q, total in enumerate(totals):
            row = builder.gep(builder.bitcast(products.data, sums.as_pointer()), [numbers[q]])
            builder.store(builder.load(total), row, align=4)

    return types.void(tiles, types.intp, queries, types.intp, count, out), generate
