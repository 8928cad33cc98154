"""Any bzip2 file, decompressed in parallel.

Its blocks are independent, and each begins with a 48-bit marker at an arbitrary bit. A block that is shifted to a byte
boundary and given a header and a footer is a stream of its own, so no index is needed.
"""

import bz2
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers

# A file is one or more streams. A stream is a header, its blocks, an end marker, a checksum, and padding to a byte.
# A block is its marker, its checksum and its data.
_BLOCK, _END = 0x314159265359, 0x177245385090
_MARKER_BITS, _CRC_BITS, _HEADER_BITS = 48, 32, 32
_MARKER_MASK = (1 << _MARKER_BITS) - 1
_MARKER_BYTES = 7
"""How many bytes a marker may touch."""
_FOOTER_BYTES = 11
"""The same for an end marker with its checksum."""
_MAX_BLOCK_BYTES = 2 << 20
_WINDOW_BYTES = 1 << 18


def _pairs_in_markers() -> np.ndarray:
    """[65536] bool: whether two bytes, as a little-endian number, can be bytes 1-2 or 2-3 of those of a marker.

    Whatever its shift, a marker fills both pairs, and one of them is at an even offset. So one look-up for every two
    bytes of a file finds each marker, and few other places.
    """
    table = np.zeros(1 << 16, bool)
    for marker in (_BLOCK, _END):
        for shift in range(1, 9):
            touched = (marker << shift).to_bytes(_MARKER_BYTES)
            for first in (1, 2):
                table[int.from_bytes(touched[first : first + 2], "little")] = True
    return table


_IN_MARKER = _pairs_in_markers()


def is_bzip2(path: Path) -> bool:
    """Whether a regular file begins with a bzip2 header and a block."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(10)
    return head[:3] == b"BZh" and int.from_bytes(head[4:]) == _BLOCK


class Bzip2:
    """A file whose blocks can be decompressed in any order. Positions are in bits, unless their names say bytes."""

    def __init__(self, path: Path) -> None:
        """Refuses a cut download at once."""
        self.path, self.size = path, path.stat().st_size
        if not self._ends_with_footer():
            raise UserError(f"{path} is cut short at byte {self.size:,}; download or copy it again")

    def segments(self, first_byte: int = 0) -> Iterator[tuple[int, int]]:
        """The start and end of each stretch from one marker to the next: a block, or the gap between two streams."""
        return pairwise(self._markers(first_byte, self.size))

    def decode(self, start: int, end: int) -> bytes:
        """The content of a segment."""
        with suppress(OSError, ValueError):
            return self._decode(start, end)
        # A marker's bits also occur by chance, in one of some hundreds of the largest dumps, and split a block in two.
        # The first half then gives the whole block, and the second gives nothing.
        near = list(self._markers(max(start // 8 - _MAX_BLOCK_BYTES, 0), end // 8 + _MAX_BLOCK_BYTES))
        with suppress(OSError, ValueError, IndexError):
            next_end = near[near.index(end) + 1]
            return self._decode(start, next_end)
        with suppress(OSError, ValueError):
            previous_start = near[max(near.index(start) - 1, 0)]
            if self._decode(previous_start, end):
                return b""
        raise UserError(f"{self.path} is corrupt near byte {start // 8:,}; download or copy it again")

    def decode_all(self) -> Iterator[tuple[bytes, int]]:
        """The content, on all cores, each piece with the byte of the file where it ends."""
        threads = Workers().processes
        pending: deque[tuple[Future[bytes], int]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for done, (start, end) in enumerate(self.segments()):
                pending.append((pool.submit(self.decode, start, end), end // 8))
                # The look-ahead grows from nothing, since some callers want only the first lines.
                look_ahead = min(done // 2, 2 * threads)
                while len(pending) > look_ahead:
                    future, position = pending.popleft()
                    yield future.result(), position
            yield from ((future.result(), position) for future, position in pending)

    def _ends_with_footer(self) -> bool:
        markers = list(self._markers(max(self.size - _FOOTER_BYTES, 0), self.size))
        if not markers or self._bits(markers[-1], _MARKER_BITS) != _END:
            return False
        return _stream_end(markers[-1]) == 8 * self.size

    def _decode(self, start: int, end: int) -> bytes:
        if self._bits(start, _MARKER_BITS) == _END:
            if end != _stream_end(start) + _HEADER_BITS:
                raise ValueError("no stream follows")
            return b""
        if end - start > 8 * _MAX_BLOCK_BYTES:
            raise ValueError("too long for a block")
        decompressor = bz2.BZ2Decompressor()
        content = decompressor.decompress(self._as_stream(start, end))
        if not decompressor.eof or decompressor.unused_data:
            raise ValueError("not one whole block")
        return content

    def _as_stream(self, start: int, end: int) -> bytes:
        """A block as a file of its own. Its bits are held in one Python integer, which can be shifted as a whole."""
        block = self._bits(start, end - start)
        checksum = self._bits(start + _MARKER_BITS, _CRC_BITS)  # a stream with one block has that block's
        footer = (_END << _CRC_BITS) | checksum
        footer_bits = _MARKER_BITS + _CRC_BITS
        length = end - start + footer_bits
        padding = -length % 8
        stream = ((block << footer_bits) | footer) << padding
        return b"BZh9" + stream.to_bytes((length + padding) // 8)

    def _read(self, first_byte: int, count: int) -> bytes:
        """Zeros follow the end of the file."""
        with self.path.open("rb") as file:
            file.seek(first_byte)
            return file.read(count).ljust(count, b"\0")

    def _bits(self, start: int, count: int) -> int:
        """`count` bits of the file as a number, the first of them the highest."""
        bits_before, bits_after = start % 8, -(start + count) % 8
        data = self._read(start // 8, (bits_before + count + bits_after) // 8)
        mask = (1 << count) - 1
        return (int.from_bytes(data) >> bits_after) & mask

    def _markers(self, first_byte: int, end_byte: int) -> Iterator[int]:
        """The position of every marker that begins within these bytes, in order."""
        for base in range(first_byte, end_byte, _WINDOW_BYTES):
            size = min(_WINDOW_BYTES, end_byte - base)
            # An even number of bytes, with room for a marker that begins in the last.
            window = self._read(base, size + size % 2 + 10)
            pairs = np.frombuffer(window, "<u2")  # [len(window) / 2]
            for pair in np.flatnonzero(_IN_MARKER.take(pairs)).tolist():
                # The marker would begin one or two bytes before the pair.
                for byte in range(max(2 * pair - 2, 0), min(2 * pair, size)):
                    for shift in _marker_shifts(window[byte : byte + _MARKER_BYTES]):
                        yield 8 * (base + byte) + shift


def _marker_shifts(touched: bytes) -> list[int]:
    """At which bits of the first of seven bytes a marker begins."""
    bits = int.from_bytes(touched)
    return [shift for shift in range(8) if (bits >> (8 - shift)) & _MARKER_MASK in (_BLOCK, _END)]


def _stream_end(end_marker: int) -> int:
    """The first bit after a stream's padding."""
    return (end_marker + _MARKER_BITS + _CRC_BITS + 7) // 8 * 8
