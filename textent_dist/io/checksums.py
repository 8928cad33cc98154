"""The manifest that every stored folder keeps of its files: the size and the CRC-32 of each."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from io import FileIO
from pathlib import Path
from typing import Any

from textent_dist.io.storage import crc32
from textent_dist.runtime.errors import UserError

READ_BYTES = 1 << 18
"""Few enough to be still in the processor's cache when they are summed."""

Entry = Mapping[str, Any]
"""A file's `size` and `crc32`. Release 0.2.0 wrote `bytes` and `sha256`, except for data sets and checkpoints."""


def describe_file(path: Path) -> dict[str, int]:
    with FileIO(path) as file:
        return {"size": path.stat().st_size, "crc32": _crc32(read_chunks(file))}


def describe_files(folder: Path, names: Iterable[str]) -> dict[str, dict[str, int]]:
    return {name: describe_file(folder / name) for name in names}


def find_damage(path: Path, expected: Entry) -> str | None:
    """Say how a file differs from its entry in a manifest, if it does."""
    if not path.is_file():
        return "it is missing"
    with FileIO(path) as file:
        return find_difference(path.stat().st_size, read_chunks(file), expected)


def find_difference(size: int, chunks: Iterable[memoryview], expected: Entry) -> str | None:
    """`find_damage` for content that is open already. It is read only if its size is right."""
    expected_size = expected["size" if "size" in expected else "bytes"]
    if size != expected_size:
        cause = ", so it was cut short" if size < expected_size else ""
        return f"it has {size:,} bytes and should have {expected_size:,}{cause}"
    intact = _sha256(chunks) == expected["sha256"] if "sha256" in expected else _crc32(chunks) == expected["crc32"]
    return None if intact else "its checksum is wrong"


def check_files(folder: Path, files: Mapping[str, Entry]) -> None:
    for name, expected in files.items():
        if damage := find_damage(folder / name, expected):
            raise damaged(folder / name, damage)


def damaged(path: Path, reason: str) -> UserError:
    return UserError(f"{path} is damaged: {reason}; copy or make it again")


def file_sha256(path: Path) -> str:
    with FileIO(path) as file:
        return _sha256(read_chunks(file))


def read_chunks(file: FileIO) -> Iterator[memoryview]:
    """The rest of a file. Each chunk overwrites the one before."""
    buffer = memoryview(bytearray(READ_BYTES))
    while count := file.readinto(buffer):
        yield buffer[:count]


def _crc32(chunks: Iterable[memoryview]) -> int:
    crc = 0
    for chunk in chunks:
        crc = crc32(chunk, crc)
    return crc


def _sha256(chunks: Iterable[memoryview]) -> str:
    digest = hashlib.sha256()
    for chunk in chunks:
        digest.update(chunk)
    return digest.hexdigest()
