"""Cutting pages into passages: whole sentences of one section, about 350 characters in all."""

import numpy as np
from numba import uint64

from textent_dist.arrays.ragged import read_only
from textent_dist.kernels.cpu.lanes import inlined, lean_kernel
from textent_dist.search.pages import Pages

# A passage of this many characters ends at the next sentence, at the next space, or anywhere.
AT_SENTENCE, AT_SPACE, ANYWHERE = 280, 600, 1000
_SHORTEST_TAIL = 80
_SPACE, _NEWLINE, _STOP, _EXCLAMATION, _QUESTION = b" \n.!?"
_WIDE_STOP, _WIDE_EXCLAMATION, _WIDE_QUESTION, _DANDA = (int.from_bytes(sign.encode()) for sign in "。！？।")


def cut_passages(pages: Pages, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns offsets by page, and [passages, 3]: where each begins in all the bytes and in its page, and its section.

    The passages of a page hold all of its text, and there is at least one. Before the first heading the section is -1.
    """
    bounds, sections = pages.texts.offsets[start : stop + 1], pages.section_offsets[start : stop + 1]
    most = (bounds[-1] - bounds[0]) // AT_SENTENCE + sections[-1] - sections[0] + stop - start
    offsets, passages = np.zeros(len(bounds), np.int64), np.empty((most, 3), np.int64)
    _cut(pages.texts.blob, bounds, read_only(sections), read_only(pages.section_starts), offsets, passages)
    return offsets, passages[: offsets[-1]]


@lean_kernel
def _cut(
    text: np.ndarray,
    bounds: np.ndarray,
    section_offsets: np.ndarray,
    section_starts: np.ndarray,
    offsets: np.ndarray,
    passages: np.ndarray,
) -> None:
    count = 0
    for page in range(len(bounds) - 1):
        at, end, position = bounds[page], bounds[page + 1], 0
        upcoming, last_section = section_offsets[page], section_offsets[page + 1]
        while True:
            while upcoming < last_section and section_starts[upcoming] <= position:
                upcoming += 1
            passages[count, 0], passages[count, 1] = at, position
            passages[count, 2] = upcoming - 1 if upcoming > section_offsets[page] else -1
            count += 1
            room = section_starts[upcoming] - position if upcoming < last_section else ANYWHERE
            at, length = _passage_end(text, at, end, min(room, ANYWHERE))
            position += length
            if at == end:
                break
        offsets[page + 1] = count


@inlined
def _passage_end(text: np.ndarray, at: int, end: int, room: int) -> tuple[int, int]:
    """The end in bytes and the length in characters of the passage that begins `at`."""
    length = 0
    while at < end:
        if text[uint64(at)] & 0xC0 != 0x80:  # the first byte of a character
            if length == room:
                break
            may_end = length >= AT_SENTENCE and text[uint64(at)] > _SPACE and end - at >= _SHORTEST_TAIL
            if may_end and (_after_sentence(text, at) or (length >= AT_SPACE and text[at - 1] == _SPACE)):
                break
            length += 1
        at += 1
    return at, length


@inlined
def _after_sentence(text: np.ndarray, at: int) -> bool:
    if text[at - 1] == _SPACE:
        at -= 1
        if text[at - 1] in (_STOP, _EXCLAMATION, _QUESTION):
            return True
    last_three = np.int64(text[at - 3]) << 16 | np.int64(text[at - 2]) << 8 | text[at - 1]
    return text[at - 1] == _NEWLINE or last_three in (_WIDE_STOP, _WIDE_EXCLAMATION, _WIDE_QUESTION, _DANDA)
