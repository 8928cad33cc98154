"""Finding each page's best passage, by a compiled scan of its tokens."""

import numpy as np
from numba import uint64

from textent_dist.kernels.cpu.lanes import inlined, kernel
from textent_dist.search.index import Tokens
from textent_dist.search.tokens import FLAG_BITS

K1, B, USUAL_TOKENS = 0.6, 0.4, 60
"""BM25 within a passage, where a second occurrence says little."""
PAIR_WEIGHT, PAIR_DISTANCE, PAIR_DECAY = 0.25, 3, 0.5
"""For two of the query's terms that come in its order, at most so many tokens apart. Nearer is better."""
HEADING_TOKENS = 8
"""A term counts twice among so many tokens at the start of a section."""
_SLOTS = 4096


@kernel
def best_passages(text: Tokens, rows: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> tuple:
    """Each page's best passage, and [3, pages]: its score, the weight of its terms, and that of the page's pairs."""
    slots = np.full(_SLOTS, -1, np.int16)  # a hash table of the terms' numbers in the query
    for number in range(len(terms)):
        slots[_slot(slots, terms, terms[number])] = number
    counts, met = np.zeros(len(terms), np.int32), np.empty(len(terms), np.int32)
    # The last passage in which each term came right after the one before it.
    paired = np.full(len(terms), -1, np.int64)
    best, found = np.empty(len(rows), np.int64), np.zeros((3, len(rows)))
    scores, coverage, pairs = found[0], found[1], found[2]
    for place in range(len(rows)):
        first, stop = text.page_passage_offsets[rows[place]], text.page_passage_offsets[rows[place] + 1]
        best[place] = first
        for passage in range(first, stop):
            start, end = text.passage_token_offsets[passage], text.passage_token_offsets[passage + 1]
            section = text.passage_sections[passage]
            opens_section = passage > first and section != text.passage_sections[passage - 1]
            score, covered, distinct, last, last_at = 0.0, 0.0, 0, -2, start
            for at in range(start, end):
                number = slots[_slot(slots, terms, text.tokens[uint64(at)] >> FLAG_BITS)]
                if number < 0:
                    continue
                if counts[number] == 0:
                    met[distinct] = number
                    distinct += 1
                counts[number] += 1 + (opens_section and at - start < HEADING_TOKENS)
                if number == last + 1 and at - last_at <= PAIR_DISTANCE and paired[number] != passage:
                    weight = min(weights[last], weights[number]) / (at - last_at) ** PAIR_DECAY
                    score += PAIR_WEIGHT * weight
                    pairs[place] += weight * (not first <= paired[number] < stop)
                    paired[number] = passage
                last, last_at = number, at
            saturation = K1 * (1 - B + B * (end - start) / USUAL_TOKENS)
            for seen in range(distinct):
                number = met[seen]
                score += weights[number] * counts[number] / (counts[number] + saturation)
                covered += weights[number]
                counts[number] = 0
            if score > scores[place]:
                best[place], scores[place], coverage[place] = passage, score, covered
    return best, found


@inlined
def _slot(slots: np.ndarray, terms: np.ndarray, term: int) -> int:
    """The slot that holds the term, or the free one where it belongs."""
    slot = uint64(term & (_SLOTS - 1))
    while slots[slot] >= 0 and terms[uint64(slots[slot])] != term:
        slot = (slot + uint64(1)) & uint64(_SLOTS - 1)
    return slot
