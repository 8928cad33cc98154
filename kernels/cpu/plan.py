"""Drawing a batch's dropout and negatives, and grouping its ids by row."""

import numpy as np
from numba.extending import register_jitable

from textent_dist.kernels.cpu.lanes import CACHE_LINE, address, inlined, kernel, lean_kernel, prefetch_line
from textent_dist.kernels.draws import ENTITY_STREAM, NEGATIVE_STREAM, WORD_STREAM, draw, shuffle_square
from textent_dist.kernels.interface import ENTITY_START, KEY, TARGET, WORD_START, Sampling

register_jitable(forceinline=True)(draw)
register_jitable(forceinline=True, error_model="numpy")(shuffle_square)

RADIX_BITS = 10
RADIX = 1 << RADIX_BITS
# Shuffled examples lie all over the window. The processor's own prefetcher takes over in a long span.
EXAMPLES_AHEAD, IDS_AHEAD = 3, 192
IDS_PER_LINE = CACHE_LINE // 4
unsigned = np.uint64
"""An unsigned index spares Numba the check for a negative one."""


@inlined
def _own_row(identifier: int, sampling: Sampling) -> int | np.int64:
    """An id's row in this rank's table, or -1 if it has none here."""
    if sampling.world == 1 or identifier < 0:
        return identifier
    row = np.uint32(identifier) // np.uint32(sampling.world)
    return np.int64(row) if identifier - np.int64(row) * sampling.world == sampling.rank else -1


@inlined
def _prefetch_span(tokens: np.ndarray, start: int, end: int) -> None:
    for position in range(start, min(end, start + IDS_AHEAD) + IDS_PER_LINE - 1, IDS_PER_LINE):
        prefetch_line(address(tokens, position))


@lean_kernel
def draw_bags(
    words: np.ndarray,
    entities: np.ndarray,
    examples: np.ndarray,
    id_weights: np.ndarray,
    sampling: Sampling,
    offsets: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Apply dropout to each example's spans, and fill `offsets`, `rows` and `weights` as the fields of `Bags`.

    Returns how much of `rows` and `weights` it filled. They need room for every id in the spans.
    """
    # First pass: `rows` gets the ids that dropout keeps, whichever rank owns them.
    bag = filled = offsets[0] = 0
    first_stream = WORD_STREAM if sampling.words else ENTITY_STREAM
    end_stream = ENTITY_STREAM + sampling.entities
    for example in range(len(examples)):
        later = min(example + EXAMPLES_AHEAD, len(examples) - 1)
        for stream in range(first_stream, end_stream):
            tokens, column = (words, WORD_START) if stream == WORD_STREAM else (entities, ENTITY_START)
            first_id = 0 if stream == WORD_STREAM else sampling.first_entity
            _prefetch_span(tokens, examples[later, column], examples[later, column + 1])
            key = draw(np.int64(examples[example, KEY]), stream)
            span = tokens[examples[example, column] : examples[example, column + 1]]
            free = rows[filled:]
            for position in range(len(span)):
                kept = (span[position] >= 0) & (draw(key, position) >= sampling.drop_below)
                free[position] = span[position] + first_id if kept else -1
            # Writing always and advancing conditionally avoids a branch that dropout makes unpredictable.
            for position in range(len(span)):
                identifier = free[position]
                rows[unsigned(filled)] = identifier
                filled += identifier >= 0
            bag += 1
            offsets[bag] = filled

    # Looking up the weights in a pass of its own lets the cache misses overlap.
    for entry in range(filled):
        weights[entry] = id_weights[unsigned(rows[entry])]

    # Last pass: scale each bag's weights to a sum of 1, and keep only this rank's ids, as rows.
    start = filled = 0
    for bag in range(len(offsets) - 1):
        end = offsets[bag + 1]
        bag_ids, bag_weights = rows[start:end], weights[start:end]
        summed = np.float32(0)
        for entry in range(len(bag_weights)):
            summed += bag_weights[entry]
        scale = np.float32(1) / summed if summed > 0 else np.float32(0)
        for entry in range(len(bag_ids)):
            row = _own_row(bag_ids[entry], sampling)
            rows[unsigned(filled)] = row
            weights[unsigned(filled)] = bag_weights[entry] * scale
            filled += row >= 0
        offsets[bag + 1] = filled
        start = end
    return filled


@lean_kernel
def draw_candidates(examples: np.ndarray, sampling: Sampling, pool_size: int, side: int, out: np.ndarray) -> None:
    """Fills `out`, which is `Batch.candidates` flattened."""
    size, count = len(examples), sampling.negatives
    for example in range(size):
        target = examples[example, TARGET]
        target_slot = example if sampling.shared else example * (count + 1)
        out[target_slot] = target
        if example < sampling.batch_negatives:
            out[size + count + example] = target
        if sampling.shared and example > 0:
            continue  # the first example's key draws the shared negatives
        key = draw(np.int64(examples[example, KEY]), NEGATIVE_STREAM)
        negatives = out[size if sampling.shared else target_slot + 1 :]
        for slot in range(count):  # apart from the rest, this loop vectorises
            negatives[slot] = shuffle_square(key, slot, side)
        for slot in range(count):
            negative: int | np.int64 = np.int64(negatives[slot])
            while negative >= pool_size:
                negative = shuffle_square(key, negative, side)
            if not sampling.shared:
                # The pool leaves out the example's own target. Padding has no negatives.
                negative = negative + (negative >= target) if target >= 0 else -1
            negatives[slot] = negative
    for slot in range(len(out)):
        out[slot] = _own_row(out[slot], sampling)


@inlined
def _sort_by_digit(pairs: np.ndarray, out: np.ndarray, size: int, shift: int, places: np.ndarray) -> None:
    """One stable pass of a radix sort, by the digit at bit `shift`. `places` [RADIX] is work space."""
    for digit in range(RADIX):
        places[digit] = 0
    for index in range(size):
        places[(pairs[index] >> shift) & (RADIX - 1)] += 1
    # From each digit's count to the place where its pairs begin.
    place = 0
    for digit in range(RADIX):
        count = places[digit]
        places[digit] = place
        place += count
    for index in range(size):
        digit = (pairs[index] >> shift) & (RADIX - 1)
        out[unsigned(places[digit])] = pairs[index]
        places[digit] += 1


@kernel
def group_rows(offsets: np.ndarray, rows: np.ndarray, sort_space: np.ndarray, out: np.ndarray) -> tuple[int, int]:
    """A radix sort of the n entries by row, leaving out row -1. An entry's source is its bag in `offsets`.

    `sort_space` [2, n] and `out` [5, n + 1] are work space; the first four rows of `out` become the fields of `Groups`.
    Returns the numbers of groups and of entries.
    """
    distinct, starts, entries, sources, bag_of = out[0], out[1], out[2], out[3], out[4]
    # A pair has a row in its upper 32 bits, and an entry in its lower ones.
    pairs, spare = sort_space[0], sort_space[1]
    size = largest_row = 0
    for bag in range(len(offsets) - 1):
        for entry in range(offsets[bag], offsets[bag + 1]):
            row = rows[unsigned(entry)]
            bag_of[unsigned(entry)] = bag
            pairs[unsigned(size)] = np.int64(row) << 32 | entry
            size += row >= 0
            largest_row = max(largest_row, row)

    places = np.empty(RADIX, np.int32)
    sorted_bits = 0
    while largest_row >> sorted_bits:
        _sort_by_digit(pairs, spare, size, 32 + sorted_bits, places)
        pairs, spare = spare, pairs
        sorted_bits += RADIX_BITS

    groups, previous_row = 0, -1
    for index in range(size):
        row, entry = pairs[index] >> 32, pairs[index] & 0xFFFFFFFF
        entries[index] = entry
        sources[index] = bag_of[entry]
        # Written for every entry, and kept only where a new row begins.
        distinct[unsigned(groups)] = row
        starts[unsigned(groups)] = index
        groups += row != previous_row
        previous_row = row
    starts[groups] = size
    return groups, size
