"""Tokens: a word's number, above two bits that say how it lies among its neighbours.

The tokenizer gives an identifier's parts and then the whole: `max`, `size`, `max_size`. A phrase may use either.
"""

import numpy as np

from textent_dist.corpus.tokenizer import Tokenizer, Words
from textent_dist.kernels.cpu.lanes import lean_kernel

SPLITTER = Tokenizer(flexible=True)
"""A tokenizer's language does not change where it splits."""
FLAG_BITS = 2
COMPOUND, PART = 1, 2
"""The word spans the one before it, or lies within a later one. It may do both."""


def as_tokens(words: Words, numbers: np.ndarray) -> np.ndarray:
    """`numbers` are int32, one for each word. An unknown word's -1 stays -1 when the flags are shifted out."""
    tokens = numbers << FLAG_BITS
    _add_flags(words.offsets, words.spans, tokens)
    return tokens


@lean_kernel
def _add_flags(offsets: np.ndarray, spans: np.ndarray, tokens: np.ndarray) -> None:
    for text in range(len(offsets) - 1):
        later_start = 1 << 31  # the earliest start among the words after this one
        for word in range(offsets[text + 1] - 1, offsets[text] - 1, -1):
            start = spans[word, 0]
            is_compound = word > offsets[text] and start <= spans[word - 1, 0]
            tokens[word] |= COMPOUND * is_compound | PART * (later_start <= start)
            later_start = min(later_start, start)
