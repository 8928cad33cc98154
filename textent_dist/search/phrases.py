"""Finding the pages that have some words in a row."""

from typing import NamedTuple

import numpy as np
from numba import uint64

from textent_dist.kernels.cpu.lanes import inlined, lean_kernel
from textent_dist.search.index import TextIndex, Tokens
from textent_dist.search.postings import FIELDS
from textent_dist.search.tokens import COMPOUND, FLAG_BITS, PART, SPLITTER, as_tokens


class Phrase(NamedTuple):
    terms: np.ndarray
    passages: np.ndarray
    """[pages]: the first passage that has the phrase, or -1."""


def find_phrase(index: TextIndex, text: str) -> Phrase | None:
    """None if the text has no word. A page may spell an identifier in one piece, but must not take it apart."""
    words = SPLITTER.split([text])
    if not len(terms := index.terms.find_all(words.strings)):
        return None
    tokens, passages = as_tokens(words, terms), np.full(len(index), -1)
    by_parts, whole = terms[tokens & COMPOUND == 0], terms[tokens & PART == 0]
    for sequence in [whole] if np.array_equal(by_parts, whole) else [by_parts, whole]:
        if (needed := np.union1d(sequence, whole))[0] >= 0:
            rows = _rows_with_all(index, needed)
            _find_sequence(index.text, rows[passages[rows] < 0], sequence, passages)
    return Phrase(terms, passages)


def _rows_with_all(index: TextIndex, terms: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(index), np.int32)
    for start, end in index.lists[FIELDS.index("text"), terms].tolist():
        counts[index.postings[start:end] >> index.bits] += 1
    return np.flatnonzero(counts == len(terms))


@lean_kernel
def _find_sequence(text: Tokens, rows: np.ndarray, sequence: np.ndarray, passages: np.ndarray) -> None:
    """Set `passages` for those of `rows` that have the terms in a row."""
    for row in rows:
        passage, stop = text.page_passage_offsets[row], text.page_passage_offsets[row + 1]
        end = text.passage_token_offsets[stop]
        for start in range(text.passage_token_offsets[passage], end):
            if text.tokens[uint64(start)] >> FLAG_BITS == sequence[0] and _goes_on(text.tokens, start, end, sequence):
                while text.passage_token_offsets[passage + 1] <= start:
                    passage += 1
                passages[row] = passage
                break


@inlined
def _goes_on(tokens: np.ndarray, start: int, end: int, sequence: np.ndarray) -> bool:
    """Whether the rest of the sequence follows `start`. An identifier may match by all its parts, or whole."""
    matched, passed_a_part = 1, False
    for at in range(start + 1, end):
        if matched == len(sequence):
            break
        token = tokens[at]
        if token >> FLAG_BITS == sequence[matched] and (token & COMPOUND or not passed_a_part):
            matched, passed_a_part = matched + 1, False
        elif token & PART:
            passed_a_part |= not token & COMPOUND
        elif passed_a_part or not token & COMPOUND:
            return False
    return matched == len(sequence)
