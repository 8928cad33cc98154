"""Records that wait on disk, for formats whose files refer to each other."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

_HELD_BYTES = 128 << 20


class Spill:
    """Bytes in numbered buckets, in one file without a name, which a killed run does not leave behind."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, 0
        self._held: dict[int, bytearray] = defaultdict(bytearray)
        self._written: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, bucket: int, data: bytes) -> None:
        self._held[bucket] += data
        self._size += len(data)
        if self._size >= _HELD_BYTES:
            for number, held in self._held.items():
                self._written[number].append((self._file.tell(), self._file.write(held)))
            self._held.clear()
            self._size = 0

    def take(self, bucket: int) -> bytes:
        """Remove a bucket and return its bytes. Call it only after the last `add`."""
        pieces = []
        for start, size in self._written.pop(bucket, ()):
            self._file.seek(start)
            pieces.append(self._file.read(size))
        return b"".join([*pieces, self._held.pop(bucket, b"")])


@contextmanager
def open_spill() -> Iterator[Spill]:
    with tempfile.TemporaryFile(prefix="textent-") as file:
        yield Spill(file)
