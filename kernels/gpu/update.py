"""Each touched row's gradient and its optimizer step in one pass, without atomics, so that results repeat.

A row such as "the" has thousands of entries. So the sorted entries are cut into pieces of equal length, and a first
kernel sums, in parallel, the part of each piece that continues a row from the piece before. A row's own program then
adds at most one piece of entries, and those sums.
"""

import math

import triton
import triton.language as tl
from torch import Tensor

from textent_dist.kernels import interface as k
from textent_dist.kernels.gpu.groups import NumberedGroups
from textent_dist.kernels.gpu.tiles import inverse_norm, kernel, load_row, store_row, through_norm, tile, weighted_sum

# Only the device knows how many rows were touched, so a fixed number of programs take turns at them.
MAX_PROGRAMS = 16384
MIN_PIECE = 16


def update(
    table: k.Table, groups: k.Groups, weights: Tensor, sources: Tensor, optimizer: k.Optimizer, cosine: bool
) -> None:
    dim = table.values.shape[1]
    # A hot row has a few entries for each source. The square root balances a piece against the number of pieces.
    piece = max(MIN_PIECE, triton.next_power_of_2(math.isqrt(len(sources))))
    gradient = groups.starts, groups.entries, groups.sources, weights, sources
    if isinstance(groups, NumberedGroups):
        sums = sources.new_empty(triton.cdiv(len(groups.entries), piece), dim)
        _sum_pieces[(len(sums),)](*gradient, sums, piece, groups.numbers, table.clock, **tile(dim, MIN_PIECE, 64))
    else:
        sums = None
        table.clock.add_(1)
    log2_rho = math.log2(optimizer.rho) if optimizer.adadelta else 0.0
    settings = float(optimizer.rate), float(optimizer.epsilon), float(optimizer.rho), log2_rho
    _update_rows[(min(len(groups.rows), MAX_PROGRAMS),)](
        *gradient,
        sums,
        piece,
        groups.rows,
        len(groups.rows),
        *table,
        *settings,
        ADADELTA=optimizer.adadelta,
        COSINE=cosine,
        **tile(dim, 4, 64),
    )


@kernel("vectors", "sums")
def _sum_pieces(
    starts: tl.tensor,
    entries: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    vectors: tl.tensor,
    sums: tl.tensor,
    piece: tl.int32,
    numbers: tl.tensor,
    clock: tl.tensor,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Sum the entries at the start of a piece that continue a row from the piece before.

    The first piece continues no row, so its program advances the clock, which saves a launch.
    """
    index = tl.program_id(0)
    first = index * piece
    group = tl.load(numbers + first)
    if index == 0:
        tl.store(clock, tl.load(clock) + 1)
    elif (group >= 0) & (group == tl.load(numbers + first - 1)):
        end = tl.minimum(tl.load(starts + group + 1), first + piece)
        total = weighted_sum(vectors, sources, weights, entries, first, end, DIM, COLUMNS, ROWS)
        store_row(sums, index, total, DIM, COLUMNS)


@kernel("vectors", "sums", "values", "state")
def _update_rows(
    starts: tl.tensor,
    entries: tl.tensor,
    sources: tl.tensor,
    weights: tl.tensor,
    vectors: tl.tensor,
    sums: tl.tensor,
    piece: tl.int32,
    rows: tl.tensor,
    room: tl.int32,
    values: tl.tensor,
    state: tl.tensor,
    last_step: tl.tensor,
    clock: tl.tensor,
    rate: tl.float32,
    epsilon: tl.float32,
    rho: tl.float32,
    log2_rho: tl.float32,
    ADADELTA: tl.constexpr,
    COSINE: tl.constexpr,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Of n programs, each updates every nth of the `room` groups' rows. The clock has already advanced."""
    group, now = tl.program_id(0), tl.load(clock)
    row = tl.load(rows + group)
    while row >= 0:
        # The row comes from main memory and its gradient from the cache, so the row is asked for first.
        value = load_row(values, row, DIM, COLUMNS)
        if ADADELTA:
            squared_gradients = load_row(state, 2 * row, DIM, COLUMNS)
            squared_changes = load_row(state, 2 * row + 1, DIM, COLUMNS)
            updated = tl.load(last_step + row)
        else:
            accumulated = tl.load(state + row)
        start, end = tl.load(starts + group), tl.load(starts + group + 1)
        group += tl.num_programs(0)
        next_row = tl.load(rows + group, group < room, -1)

        cut = end if sums is None else tl.minimum(end, (start // piece + 1) * piece)
        gradient = weighted_sum(vectors, sources, weights, entries, start, cut, DIM, COLUMNS, ROWS)
        if sums is not None:  # noqa: SIM102 (decided at compile time)
            if cut < end:
                gradient += weighted_sum(sums, None, None, None, cut // piece, tl.cdiv(end, piece), DIM, COLUMNS, ROWS)
        if COSINE:
            inverse = inverse_norm(tl.sum(value * value, 0))
            gradient = through_norm(value * inverse, inverse, gradient)

        tl.debug_barrier()  # every thread has read the row's scalars before one thread overwrites them
        if ADADELTA:
            decay = tl.exp2((now - updated).to(tl.float32) * log2_rho)
            squared_gradients = decay * squared_gradients + (1 - rho) * gradient * gradient
            squared_changes *= tl.exp2((now - updated - 1).to(tl.float32) * log2_rho)
            change = gradient * tl.sqrt((squared_changes + epsilon) / (squared_gradients + epsilon))
            store_row(state, 2 * row, squared_gradients, DIM, COLUMNS)
            store_row(state, 2 * row + 1, rho * squared_changes + (1 - rho) * change * change, DIM, COLUMNS)
            tl.store(last_step + row, now)
        else:
            accumulated += tl.sum(gradient * gradient, 0) / DIM
            change = gradient * tl.rsqrt(accumulated + epsilon)
            tl.store(state + row, accumulated)
        store_row(values, row, value - rate * change, DIM, COLUMNS)
        row = next_row
