"""Ending this process, with a message, when another rank has died or stalled."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from textent_dist.runtime.progress import log


@contextmanager
def leaving_if_lost(rank: int) -> Iterator[None]:
    """End this process if a collective fails. It may be in any thread, and an orderly exit would wait for the ranks."""
    try:
        yield
    except (RuntimeError, ConnectionError) as error:
        # gloo writes "[file:line] What happened. Advice", and then a stack trace.
        first_line = str(error).partition("\n")[0]
        cause = first_line.split("] ", 1)[-1].split(". ")[0]
        log.error(
            "error: rank %d lost another rank, which has ended or been silent for run.timeout seconds (%s); "
            "the same command goes on from the last checkpoint",
            rank,
            cause,
        )
        os._exit(1)
