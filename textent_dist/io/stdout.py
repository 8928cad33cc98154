"""A command's standard output: always UTF-8, and named in the message when its disk is full."""

import io
import os
import sys
from pathlib import Path
from typing import Any

from textent_dist.io.outputs import explaining_full_disk
from textent_dist.runtime.errors import UserError


class _NamedOutput(io.FileIO):
    """It lies below Python's buffers, so only their flushes pass through it."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError:
            with explaining_full_disk(Path(f"standard output, {os.path.realpath('/dev/stdout')}")):
                raise


def set_up_stdout() -> None:
    stream = sys.stdout
    if stream is not sys.__stdout__ or not isinstance(stream, io.TextIOWrapper):
        return
    if not stream.isatty():
        raw = _NamedOutput(stream.fileno(), "w", closefd=False)
        buffer = raw if stream.write_through else io.BufferedWriter(raw)
        sys.stdout = stream = io.TextIOWrapper(buffer, "utf-8", write_through=stream.write_through)
    # Titles are in any script, whatever the locale, and an argument may hold bytes that are no text.
    stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def flush_stdout() -> None:
    """Flush now, since at exit it would be too late to report a failure."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except (OSError, UserError):
        # Or Python would try again at exit, and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise
