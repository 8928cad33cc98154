"""The bytes of stored files, either mapped or in a private copy.

A memory map is shared by all processes and costs no memory of its own, but it shows whatever is later written over its
file, and reading past a new end kills the process with SIGBUS. A private copy has neither danger. Replacing a file by
renaming another onto it, as textent does, harms neither.
"""

import mmap
import os
import time
import weakref
from collections.abc import Iterable, Mapping
from io import FileIO
from pathlib import Path

import numpy as np

from textent_dist.io.checksums import Entry, damaged, find_difference, read_chunks
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.threads import map_ranges

ALIGNMENT = 64
"""Content begins at a cache line, as a map does."""
SMALL_FILE = 64 << 20
"""A file of up to this many bytes is always copied: that costs at most some milliseconds."""
SECONDS_BETWEEN_CHECKS = 0.001
_maps: list[weakref.ref[mmap.mmap]] = []


def map_file(file: FileIO) -> np.ndarray:
    """Read-only uint8 [size], which stays valid once the file is closed."""
    pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    _maps.append(weakref.ref(pages, _maps.remove))
    return np.frombuffer(pages, np.uint8)


def copy_file(file: FileIO) -> np.ndarray:
    """Read-only uint8 [size] in this process's own memory."""
    size = os.fstat(file.fileno()).st_size
    padded = np.empty(size + ALIGNMENT, np.uint8)
    content = padded[-padded.ctypes.data % ALIGNMENT :][:size]
    filled = 0
    while count := file.readinto(content[filled:].data):  # one call reads at most 2 GiB
        filled += count
    content.flags.writeable = False
    return content[:filled]


def release_pages() -> None:
    """Stop counting what was read from mapped files as this process's memory. The arrays stay valid."""
    for reference in list(_maps):
        if (pages := reference()) is not None and hasattr(mmap, "MADV_DONTNEED"):
            pages.madvise(mmap.MADV_DONTNEED)


def file_version(status: os.stat_result) -> tuple[int, int, int]:
    """A value that changes when a file is written to, or when another takes its name."""
    return status.st_ino, status.st_size, status.st_mtime_ns


class VerifiedFiles:
    """The contents of the files in a manifest. Each is opened once, so the bytes that were checked are those in use."""

    def __init__(
        self, folder: Path, manifest: Mapping[str, Entry], in_memory: bool = False, checked: bool = False
    ) -> None:
        """Files that are `checked` by the caller, as in `StoredFormat.opening`, need only empty entries."""
        self.folder, self.manifest, self.in_memory = folder, manifest, in_memory
        self._checked = checked
        self.contents: dict[str, np.ndarray] = {}
        self._mapped: list[tuple[str, int, tuple[int, int, int]]] = []
        """The name of each mapped file, an open descriptor, and its version from before it was checked."""
        self._next_check = 0.0
        waiting = iter(manifest)  # shared by the threads, so that none idles while a file is left

        def open_waiting(*_: int) -> None:
            for name in waiting:
                self._open(name)

        map_ranges(open_waiting, len(manifest), threads=len(manifest))
        self.check_unchanged()

    def check_unchanged(self) -> None:
        """Refuse to go on if a mapped file has been written over. Call it before saving what was made of one."""
        for name, descriptor, version in self._mapped:
            if file_version(os.fstat(descriptor)) != version:
                raise UserError(
                    f"{self.folder / name} was written over while it was in use; open it again. "
                    "To replace a folder that is in use, rename a new one into its place"
                )

    def check_often(self) -> None:
        """`check_unchanged`, at most once a millisecond, for calls that take microseconds."""
        if self._mapped and (now := time.monotonic()) >= self._next_check:
            self.check_unchanged()
            self._next_check = now + SECONDS_BETWEEN_CHECKS

    def _open(self, name: str) -> None:
        path, expected = self.folder / name, self.manifest[name]
        if not path.is_file():
            raise damaged(path, "it is missing")
        with FileIO(path) as file:
            status = os.fstat(file.fileno())
            if self.in_memory or status.st_size <= SMALL_FILE:
                content = copy_file(file)
                chunks: Iterable[memoryview] = [content.data]
            else:
                content = map_file(file)
                # Not through the map, whose pages would then all count as this process's memory.
                chunks = read_chunks(file)
                descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, descriptor)
                self._mapped.append((name, descriptor, file_version(status)))
            if not self._checked and (damage := find_difference(len(content), chunks, expected)):
                raise damaged(path, damage)
        self.contents[name] = content
