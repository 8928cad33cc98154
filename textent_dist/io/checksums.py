"""The manifest that every stored folder keeps of its files: the size and the CRC-32 of each."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from textent_dist.io.storage import crc32
from textent_dist.runtime.errors import UserError

READ_BYTES = 1 << 18
"""Few enough to be still in the processor's cache when they are summed."""

Entry = Mapping[str, Any]


def describe_file(path: Path) -> dict[str, int]:
    size, crc, buffer = 0, 0, memoryview(bytearray(READ_BYTES))
    with path.open("rb", buffering=0) as file:
        while count := file.readinto(buffer):
            size, crc = size + count, crc32(buffer[:count], crc)
    return {"size": size, "crc32": crc}


def describe_files(folder: Path, names: Iterable[str]) -> dict[str, dict[str, int]]:
    return {name: describe_file(folder / name) for name in names}


def find_damage(path: Path, expected: Entry) -> str | None:
    """Say how a file differs from its entry in a manifest, if it does."""
    if not path.is_file():
        return "it is missing"
    # Folders of release 0.2.0 and before, but for data sets and checkpoints, have `bytes` and `sha256`.
    size, expected_size = path.stat().st_size, expected["size" if "size" in expected else "bytes"]
    if size != expected_size:
        cause = ", so it was cut short" if size < expected_size else ""
        return f"it has {size:,} bytes and should have {expected_size:,}{cause}"
    intact = file_sha256(path) == expected["sha256"] if "sha256" in expected else describe_file(path) == expected
    return None if intact else "its checksum is wrong"


def check_files(folder: Path, files: Mapping[str, Entry]) -> None:
    for name, expected in files.items():
        if damage := find_damage(folder / name, expected):
            raise UserError(f"{folder / name} is damaged: {damage}; copy or make it again")


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
