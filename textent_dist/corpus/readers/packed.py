"""Links as arrays. In JSON Lines they are most of the objects, so a compiled scan takes them out before parsing.

`benchmarks.corpus.json_scanner` compares this with plain orjson.
"""

import json
from itertools import chain
from operator import itemgetter
from typing import NamedTuple, Self

import numpy as np
from numba import uint64
from numba.extending import register_jitable

from textent_dist.arrays.ragged import offsets_of
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.document import Document
from textent_dist.kernels.cpu.lanes import lean_kernel

QUOTE, BACKSLASH, NEWLINE, SPACE, COLON, COMMA, ZERO = b'"\\\n :,0'
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
_LINKS, _START, _END, _TARGET = (int.from_bytes(name) for name in (b"links", b"start", b"end", b"target"))
_SHORTEST_LINK = len('{"start":0,"end":0,"target":"A"}')


class PackedLinks(NamedTuple):
    """The links of many documents."""

    offsets: np.ndarray
    """[documents + 1]: where each document's links begin."""
    spans: np.ndarray
    """[links, 2]: start and end in the text."""
    targets: Strings

    @classmethod
    def of(cls, documents: list[Document]) -> Self:
        links = list(chain.from_iterable([document.links for document in documents]))
        starts, ends = (np.fromiter(map(itemgetter(field), links), np.int64, len(links)) for field in (0, 1))
        spans = np.stack([starts, ends], axis=1)
        offsets = offsets_of([len(document.links) for document in documents])
        return cls(offsets, spans, Strings.from_strings(map(itemgetter(2), links)))


def take_links(lines: bytes) -> tuple[bytes, PackedLinks, np.ndarray] | None:
    """Take the lists of links out of JSON Lines that end in a newline. None if any link is unusual.

    Returns the lines with 0 in the place of each list, the links, and [documents, 2]: where each list stood in `lines`.
    """
    data = np.frombuffer(lines, np.uint8)
    # Room for the most that the lines could hold. Only the part that is written takes memory.
    rest, blob = np.empty((2, len(data)), np.uint8)  # the lines without links; the targets, end to end
    links = np.empty((len(data) // _SHORTEST_LINK + 2, 3), np.int64)
    offsets = np.empty(len(data) // 2 + 2, np.int64)
    places = np.zeros((lines.count(b"\n") + 1, 2), np.int64)
    links[0, 2] = offsets[0] = 0
    size, documents = _scan(data, rest, offsets, places, links, blob)
    if size < 0:
        return None
    count = offsets[documents]
    targets = Strings(blob[: links[count, 2]], links[: count + 1, 2].copy())
    # Targets with escapes, control characters or bytes beyond ASCII are left to a real parser to decode and check.
    if (targets.blob.view(np.int8) < SPACE).any() or (targets.blob == BACKSLASH).any():
        try:
            targets = Strings.from_strings(json.loads('["' + '","'.join(targets) + '"]'))
        except ValueError:
            return None
    packed = PackedLinks(offsets[: documents + 1], links[1 : count + 1, :2], targets)
    return rest[:size].tobytes(), packed, places[:documents]


@register_jitable(_nrt=False)
def _skip_spaces(data: np.ndarray, at: int) -> int:
    while data[uint64(at)] == SPACE:
        at += 1
    return at


@register_jitable(_nrt=False)
def _copy_string(data: np.ndarray, at: int, out: np.ndarray, size: int) -> tuple[int, int]:
    """From after the opening quote. Returns where the closing one, or the end of the line, is, and the new size."""
    while data[uint64(at)] != QUOTE and data[uint64(at)] != NEWLINE:
        if data[uint64(at)] == BACKSLASH and data[uint64(at + 1)] != NEWLINE:
            out[uint64(size)] = BACKSLASH
            at, size = at + 1, size + 1
        out[uint64(size)] = data[uint64(at)]
        at, size = at + 1, size + 1
    return at, size


@register_jitable(_nrt=False)
def _read_key(data: np.ndarray, at: int) -> tuple[int, int]:
    """A short key's bytes as a number, or 0 if there is none at `at`, and where its value begins."""
    if data[uint64(at)] != QUOTE:
        return 0, at
    key, end = 0, at + 1
    while data[uint64(end)] > QUOTE and end - at < 8:
        key, end = key << 8 | data[uint64(end)], end + 1
    if data[uint64(end)] != QUOTE or data[uint64(end + 1)] != COLON:
        return 0, at
    return key, _skip_spaces(data, end + 2)


@register_jitable(_nrt=False)
def _read_links(data: np.ndarray, at: int, links: np.ndarray, count: int, blob: np.ndarray) -> tuple[int, int]:
    """From the opening bracket. Returns the end of the list, or -1, and the new count."""
    if data[at + 1] == CLOSE_LIST:
        return at + 2, count
    while True:
        at = _skip_spaces(data, at + 1)
        start = end = size = -1
        for field in range(3):
            if data[uint64(at)] != (COMMA if field else OPEN_OBJECT):
                return -1, count
            key, at = _read_key(data, _skip_spaces(data, at + 1))
            if key == _TARGET and data[uint64(at)] == QUOTE:
                at, size = _copy_string(data, at + 1, blob, links[count, 2])
                at += data[uint64(at)] == QUOTE
            else:
                first, number = at, 0
                while ZERO <= data[uint64(at)] <= ZERO + 9 and at - first < 10:
                    number, at = 10 * number + data[uint64(at)] - ZERO, at + 1
                if at == first or (data[uint64(first)] == ZERO and at - first > 1):
                    return -1, count
                start, end = number if key == _START else start, number if key == _END else end
            at = _skip_spaces(data, at)
        if data[uint64(at)] != CLOSE_OBJECT or not 0 <= start <= end or size <= links[count, 2]:
            return -1, count
        count += 1
        links[count, 0], links[count, 1], links[count, 2] = start, end, size
        at = _skip_spaces(data, at + 1)
        if data[uint64(at)] != COMMA:
            return at + 1 if data[uint64(at)] == CLOSE_LIST else -1, count


@lean_kernel
def _scan(
    data: np.ndarray, rest: np.ndarray, offsets: np.ndarray, places: np.ndarray, links: np.ndarray, blob: np.ndarray
) -> tuple[int, int]:
    """Fill the arrays that `take_links` describes. Returns the size of `rest`, or -1, and the number of documents.

    Row n + 1 of `links` gets link n's start, its end, and where its target ends in `blob`.
    """
    at = size = depth = count = documents = 0
    filled = taken = False
    while at < len(data):
        byte = rest[size] = data[at]
        key, value = _read_key(data, at)
        at, size = at + 1, size + 1
        if key == _LINKS and depth == 1 and data[value] == OPEN_LIST:
            for kept in range(at, value):
                rest[size] = data[kept]
                size += 1
            at, count = _read_links(data, value, links, count, blob)
            if at < 0 or taken:
                return -1, 0
            places[documents, 0], places[documents, 1] = value, at
            rest[size], size, taken = ZERO, size + 1, True
        elif byte == QUOTE:
            at, size = _copy_string(data, at, rest, size)
            if data[at] == QUOTE:
                rest[size], at, size = QUOTE, at + 1, size + 1
        elif byte == NEWLINE:
            documents += filled
            offsets[documents], depth, filled, taken = count, 0, False, False
        else:
            depth += (byte | 32 == OPEN_OBJECT) - (byte | 32 == CLOSE_OBJECT)  # brackets too
        filled |= byte > SPACE
    return size, documents
