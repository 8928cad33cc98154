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

_BLOCK, _END = 0x314159265359, 0x177245385090
_MARKER_BITS, _CRC_BITS, _HEADER_BITS = 48, 32, 32
_MAX_BLOCK_BYTES = 2 << 20
_WINDOW = 1 << 18

# Whatever its shift, a marker fills the second and third, and the third and fourth, of the seven bytes it touches.
_SHIFTED = [(marker << shift).to_bytes(7) for marker in (_BLOCK, _END) for shift in range(1, 9)]
_IN_MARKER = np.zeros(1 << 16, bool)
_IN_MARKER[[int.from_bytes(shifted[at : at + 2], "little") for shifted in _SHIFTED for at in (1, 2)]] = True


def is_bzip2(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(10)
    return head[:3] == b"BZh" and int.from_bytes(head[4:]) == _BLOCK


class Bzip2:
    """Positions are in bits. Opening finds a cut download at once."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, path.stat().st_size
        tail = list(self._markers(max(self.size - 11, 0), self.size))
        if not tail or self._bits(tail[-1], _MARKER_BITS) != _END or _stream_end(tail[-1]) != 8 * self.size:
            raise UserError(f"{path} is cut short at byte {self.size:,}; download or copy it again")

    def segments(self, first_byte: int = 0) -> Iterator[tuple[int, int]]:
        """From each marker to the next."""
        return pairwise(self._markers(first_byte, self.size))

    def decode(self, start: int, end: int) -> bytes:
        with suppress(OSError, ValueError):
            return self._decode(start, end)
        # A marker's bits also occur by chance, in one of some hundreds of the largest dumps, and split a block in two.
        near = list(self._markers(max(start // 8 - _MAX_BLOCK_BYTES, 0), end // 8 + _MAX_BLOCK_BYTES))
        with suppress(OSError, ValueError, IndexError):
            return self._decode(start, near[near.index(end) + 1])
        with suppress(OSError, ValueError):
            if self._decode(near[max(near.index(start) - 1, 0)], end):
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
                while len(pending) > min(done // 2, 2 * threads):
                    future, position = pending.popleft()
                    yield future.result(), position
            yield from ((future.result(), position) for future, position in pending)

    def _decode(self, start: int, end: int) -> bytes:
        if self._bits(start, _MARKER_BITS) == _END:
            if end != _stream_end(start) + _HEADER_BITS:
                raise ValueError("no stream follows")
            return b""
        if end - start > 8 * _MAX_BLOCK_BYTES:
            raise ValueError("too long for a block")
        # The checksum of a stream with one block is that block's.
        footer = _END << _CRC_BITS | self._bits(start + _MARKER_BITS, _CRC_BITS)
        length = end - start + _MARKER_BITS + _CRC_BITS
        stream = (self._bits(start, end - start) << _MARKER_BITS + _CRC_BITS | footer) << -length % 8
        decompressor = bz2.BZ2Decompressor()
        content = decompressor.decompress(b"BZh9" + stream.to_bytes((length + 7) // 8))
        if not decompressor.eof or decompressor.unused_data:
            raise ValueError("not one whole block")
        return content

    def _read(self, first: int, count: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(first)
            return file.read(count).ljust(count, b"\0")

    def _bits(self, start: int, count: int) -> int:
        data = self._read(start // 8, (start % 8 + count + 7) // 8)
        return int.from_bytes(data) >> -(start + count) % 8 & (1 << count) - 1

    def _markers(self, first_byte: int, end_byte: int) -> Iterator[int]:
        for base in range(first_byte, end_byte, _WINDOW):
            size = min(_WINDOW, end_byte - base)
            data = self._read(base, size + size % 2 + 10)
            for pair in np.flatnonzero(_IN_MARKER.take(np.frombuffer(data, "<u2"))).tolist():
                for at in range(max(2 * pair - 2, 0), min(2 * pair, size)):
                    bits = int.from_bytes(data[at : at + 7])
                    for shift in range(8):
                        if bits >> 8 - shift & (1 << _MARKER_BITS) - 1 in (_BLOCK, _END):
                            yield 8 * (base + at) + shift


def _stream_end(end_marker: int) -> int:
    return (end_marker + _MARKER_BITS + _CRC_BITS + 7) // 8 * 8
