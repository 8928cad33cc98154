"""Milne-Witten relatedness: 1 - (ln max(|A|, |B|) - ln |A ∩ B|) / (ln W - ln min(|A|, |B|)), for in-links A and B.

Each entity's in-links are a half-full hash set of scrambled page numbers, kept in rising order. So one vector
comparison tests a member without a branch, and a set's first slots are a random sample of it. Only that sample of the
smaller set is tested: a pair costs no more with 100,000 in-links than with 200, and is exact up to that.
"""

import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types, uint32, uint64
from numba.core.cgutils import alloca_once
from numba.extending import intrinsic

from textent_dist.arrays.ragged import offsets_of
from textent_dist.kernels.cpu.lanes import CACHE_LINE, address, lean_kernel, prefetch_line
from textent_dist.linking.spool import zeros_on_disk

# The weakest relation that a sample can show depends on its size times the ratio of the two sets. Against a much
# larger set, where each test misses the processor's cache, a small sample therefore does as well.
_MOST_SLOTS, _FEWEST_SLOTS, _CACHED_MEMBERS = 416, 64, 1024
# A member lies this many slots or more past its own, and is missed, about twice in a billion times.
_REACH = 16
_CACHE_BITS = 15

Edges = Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]
"""Yields chunks of (entities, the numbers of the pages that link to them), int32, with no pair twice."""


class InLinks(NamedTuple):
    sets: np.ndarray
    """int64 [entities + 1, 2]: each entity's first slot, and its number of in-links."""
    slots: np.ndarray
    """uint32; 0 is free."""
    pages: int
    min_shared: int
    """Entities with fewer in-links in common are unrelated."""


def make_sets(edges: Edges, entities: int, scratch: Path) -> tuple[np.ndarray, np.ndarray]:
    """`sets` and `slots`. The slots grow with the corpus, so they live on disk, in the folder `scratch`."""
    counts = np.zeros(entities + 1, np.int64)
    for targets, _ in edges():
        np.add.at(counts, targets, 1)
    capacities = 2 * counts + np.clip(counts - 1, 0, _REACH - 1)  # half full, and room to overflow at the end
    sets = np.stack([offsets_of(capacities)[:-1], counts], axis=1)
    slots = zeros_on_disk(int(sets[-1, 0]) + _REACH, np.uint32, scratch)
    for targets, pages in edges():
        _insert(sets, slots, targets, pages)
    return sets, slots


def make_cache() -> np.ndarray:
    """Recent pairs and their relatedness, for one thread and one `InLinks`."""
    return np.zeros(1 << _CACHE_BITS, [("pair", np.uint64), ("value", np.float64)])


@njit(inline="always")
def _home(member: int, count: int) -> int:
    """The first slot that `member` may take, in a set of `count` members."""
    return uint64(member) * uint64(count) >> uint64(31)


@lean_kernel
def _insert(sets: np.ndarray, slots: np.ndarray, targets: np.ndarray, pages: np.ndarray) -> None:
    for i in range(len(targets)):
        # MurmurHash3's finaliser: one to one, and 0 only for 0.
        member = uint32(pages[i] + 1)
        member = uint32((member ^ (member >> 16)) * 0x85EBCA6B)
        member = uint32((member ^ (member >> 13)) * 0xC2B2AE35)
        member = uint32(member ^ (member >> 16))
        first, count = sets[targets[i], 0], sets[targets[i], 1]
        for slot in range(first + np.int64(_home(member, count)), sets[targets[i] + 1, 0]):
            if slots[slot] == 0 or slots[slot] > member:
                slots[slot], member = member, slots[slot]
                if member == 0:
                    break


@intrinsic
def _position(_: Any, slots: Any, first: Any, member: Any) -> Any:
    """Where `member` is in slots[first:first + _REACH], or _REACH."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        vector = ir.VectorType(word, _REACH)
        address = builder.gep(context.make_array(slots)(context, builder, arguments[0]).data, [arguments[1]])
        stored = builder.load(builder.bitcast(address, vector.as_pointer()), align=4)
        single = builder.insert_element(vector(ir.Undefined), arguments[2], word(0))
        equal = builder.icmp_unsigned("==", stored, builder.shuffle_vector(single, single, vector([0] * _REACH)))
        first_equal = builder.cttz(builder.bitcast(equal, ir.IntType(_REACH)), ir.IntType(1)(0))
        return builder.zext(first_equal, ir.IntType(64))

    return types.int64(slots, types.int64, types.uint32), generate


@intrinsic
def _room_for_a_sample(_: Any) -> Any:
    """A pointer to _MOST_SLOTS uint32 on the caller's stack."""
    return types.CPointer(types.uint32)(), lambda _, builder, *__: alloca_once(builder, ir.IntType(32), _MOST_SLOTS)


@njit(inline="always")
def prefetch_sample(graph: InLinks, entity: int) -> None:
    first = graph.sets[entity, 0]
    for slot in range(first, first + _FEWEST_SLOTS + 1, CACHE_LINE // 4):
        prefetch_line(address(graph.slots, slot))


@lean_kernel
def relatedness(graph: InLinks, a: int, b: int, exact: bool) -> float:
    """From 0 to 1. Unless `exact`, the shared in-links are estimated from a sample of the smaller set."""
    if a == b:
        return 1.0
    sets, slots = graph.sets, graph.slots
    if (sets[a, 1], a) > (sets[b, 1], b):
        a, b = b, a
    fewer, more = sets[a, 1], sets[b, 1]
    if fewer < graph.min_shared or fewer >= graph.pages:
        return 0.0
    first, end = sets[b, 0], sets[b + 1, 0]
    sample = max(_FEWEST_SLOTS, _MOST_SLOTS * min(max(2 * fewer, _CACHED_MEMBERS), more) // more)
    stop = sets[a + 1, 0] if exact else min(sets[a + 1, 0], sets[a, 0] + sample)
    members, sampled, shared = _room_for_a_sample(), 0, 0
    for start in range(sets[a, 0], stop, _MOST_SLOTS):
        count = 0
        for slot in range(start, min(start + _MOST_SLOTS, stop)):
            members[count] = slots[uint64(slot)]
            count += members[count] != 0
        # Tests that miss the processor's cache overlap far better when all are announced first.
        for i in range(count):
            home = first + np.int64(_home(members[i], more))
            prefetch_line(address(slots, home))
            prefetch_line(address(slots, home + _REACH - 1))
        for i in range(count):
            home = first + np.int64(_home(members[i], more))
            shared += _position(slots, home, members[i]) < min(_REACH, end - home)
        sampled += count
    if shared < graph.min_shared:
        return 0.0
    distance = math.log(more * sampled / (shared * fewer)) / math.log(graph.pages / fewer)
    return max(0.0, 1 - distance)


@njit(inline="always")
def cached_relatedness(graph: InLinks, cache: np.ndarray, a: int, b: int) -> float:
    pair = uint64(min(a, b)) << uint64(32) | uint64(max(a, b) + 1)
    entry = cache[pair * uint64(0x9E3779B97F4A7C15) >> uint64(64 - _CACHE_BITS)]
    if entry.pair != pair:
        entry.pair, entry.value = pair, relatedness(graph, np.int64(a), np.int64(b), np.bool_(False))
    return entry.value
