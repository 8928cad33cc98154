"""Dropout and negatives for many steps at once, from the same source as every other back end."""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from textent_dist.kernels import draws
from textent_dist.kernels import interface as k
from textent_dist.kernels.gpu.tiles import EXAMPLE_COLUMNS, KEY, TARGET, kernel

WORD_START, ENTITY_START = tl.constexpr(k.WORD_START), tl.constexpr(k.ENTITY_START)
WORD_STREAM, ENTITY_STREAM = tl.constexpr(draws.WORD_STREAM), tl.constexpr(draws.ENTITY_STREAM)
NEGATIVE_STREAM = tl.constexpr(draws.NEGATIVE_STREAM)
BLOCK = tl.constexpr(128)


def _on_device(function: Callable[..., Any], **names: Any) -> Any:
    """Triton compiles a plain function if the global names that it uses are Triton's own kind."""
    names |= {"__name__": __name__, "tl": tl, "Any": tl.tensor}
    return triton.jit(FunctionType(function.__code__, names))


draw = _on_device(draws.draw)
shuffle_square = _on_device(draws.shuffle_square, draw=draw, FEISTEL_ROUNDS=tl.constexpr(draws.FEISTEL_ROUNDS))


def draw_bags(
    tokens: k.Tokens, examples: Tensor, id_weights: Tensor, sampling: k.Sampling, out: k.Bags, sources: Tensor
) -> None:
    """Apply dropout, and fill `out` and `sources` (each entry's bag). Their first axis is the step.

    The rows after a step's last bag are -1.
    """
    steps, bags = len(examples), examples.shape[1] * sampling.bags
    totals = id_weights.new_empty(steps, bags + 1)
    counts = torch.zeros_like(out.offsets)
    settings = (
        int(sampling.words),
        sampling.bags,
        sampling.first_entity,
        sampling.drop_below,
        sampling.rank,
        sampling.world,
    )
    arguments = *tokens, examples, id_weights, *settings, counts, totals, *out, sources, out.rows.shape[1]
    _draw_bags[(bags, steps)](*arguments, WRITE=False, num_warps=1)
    torch.cumsum(counts, 1, dtype=torch.int32, out=out.offsets)
    out.rows.fill_(-1)
    _draw_bags[(bags, steps)](*arguments, WRITE=True, num_warps=1)


def draw_candidates(examples: Tensor, sampling: k.Sampling, out: Tensor) -> None:
    """Fills `out` with each step's `Batch.candidates`, flattened."""
    (steps, width), size = out.shape, examples.shape[1]
    settings = sampling.negatives, sampling.pool_size, sampling.side, sampling.rank, sampling.world
    _draw_candidates[(triton.cdiv(width, BLOCK.value), steps)](examples, out, size, width, *settings, sampling.shared)


@triton.jit
def _own_rows(ids: tl.tensor, rank: tl.tensor, world: tl.tensor) -> tl.tensor:
    return tl.where((ids >= 0) & (ids % world == rank), ids // world, -1)


@kernel()
def _draw_bags(
    words: tl.tensor,
    entities: tl.tensor,
    examples: tl.tensor,
    id_weights: tl.tensor,
    word_bags: tl.int32,
    bags: tl.int32,
    first_entity: tl.int32,
    drop_below: tl.int64,
    rank: tl.int32,
    world: tl.int32,
    counts: tl.tensor,
    totals: tl.tensor,
    offsets: tl.tensor,
    rows: tl.tensor,
    weights: tl.tensor,
    sources: tl.tensor,
    width: tl.int32,
    WRITE: tl.constexpr,
) -> None:
    """One program for each bag. A first pass finds its size and total weight; the second draws again and writes."""
    bag, step = tl.program_id(0), tl.program_id(1)
    example = examples + (step * tl.num_programs(0) + bag) // bags * EXAMPLE_COLUMNS
    slot = step * (tl.num_programs(0) + 1) + bag  # in `counts`, `totals` and `offsets`, which are [steps, bags + 1]
    is_words = bag % bags < word_bags
    span = example + tl.where(is_words, WORD_START, ENTITY_START)
    start, length = tl.load(span), tl.load(span + 1) - tl.load(span)
    stream = tl.where(is_words, WORD_STREAM, ENTITY_STREAM).to(tl.int64)
    key = draw(tl.load(example + KEY).to(tl.int64), stream)
    tokens = tl.where(is_words, words, entities) + start

    first, filled, total = length * 0, length * 0, tl.full([], 0.0, tl.float32)
    if WRITE:
        filled, total = step * width + tl.load(offsets + slot), tl.load(totals + slot)
    while first < length:
        positions = first + tl.arange(0, BLOCK)
        ids = tl.load(tokens + positions, positions < length, -1)
        kept = (ids >= 0) & (draw(key, positions.to(tl.int64)) >= drop_below)
        ids = tl.where(kept, ids + tl.where(is_words, 0, first_entity), -1)
        weight, own = tl.load(id_weights + ids, kept, 0.0), _own_rows(ids, rank, world)
        if WRITE:
            places = filled + tl.cumsum((own >= 0).to(tl.int32), 0) - 1
            tl.store(rows + places, own, own >= 0)
            tl.store(weights + places, tl.where(total > 0, weight / total, 0.0), own >= 0)
            tl.store(sources + places, bag, own >= 0)
        else:
            total += tl.sum(weight, 0)
        filled += tl.sum((own >= 0).to(tl.int32), 0)
        first += BLOCK
    if not WRITE:
        tl.store(counts + slot + 1, filled)
        tl.store(totals + slot, total)


@kernel()
def _draw_candidates(
    examples: tl.tensor,
    out: tl.tensor,
    size: tl.int32,
    width: tl.int32,
    negatives: tl.int32,
    pool_size: tl.int32,
    side: tl.int32,
    rank: tl.int32,
    world: tl.int32,
    SHARED: tl.constexpr,
) -> None:
    """Each of a step's `width` slots gets either an example's target or a negative."""
    step, slots = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = slots < width
    # `index` says which negative a slot holds, and `numbers` which example gives its target or its key.
    if SHARED:
        index = slots - size
        numbers = tl.where(index < 0, slots, tl.maximum(index - negatives, 0))
    else:
        index = slots % (negatives + 1) - 1
        numbers = slots // (negatives + 1)
    example = examples + (step * size + numbers) * EXAMPLE_COLUMNS
    target = tl.load(example + TARGET, inside, -1)
    key = draw(tl.load(example + KEY, inside, 0).to(tl.int64), tl.full([], NEGATIVE_STREAM, tl.int64))

    is_negative = inside & (index >= 0) & (index < negatives)
    drawn, pending = tl.where(is_negative, index, 0).to(tl.int64), is_negative
    while tl.sum(pending.to(tl.int32), 0) > 0:
        drawn = tl.where(pending, shuffle_square(key, drawn, side.to(tl.int64)), drawn)
        pending &= drawn >= pool_size
    ids = drawn.to(tl.int32)
    if not SHARED:
        ids = tl.where(target >= 0, ids + (ids >= target).to(tl.int32), -1)
    tl.store(out + step * width + slots, _own_rows(tl.where(is_negative, ids, target), rank, world), inside)
