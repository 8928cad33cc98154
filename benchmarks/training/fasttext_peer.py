"""fastText's supervised mode on the synthetic workload: a label for each target, and 100 negatives."""

import math
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import numpy as np
import psutil

from textent_dist.corpus.shards import Dataset
from textent_dist.io.atomic import atomic_path

TRAIN = """import fasttext, sys
fasttext.train_supervised(sys.argv[1], dim=300, loss="ns", neg=100, epoch=int(sys.argv[3]), thread=int(sys.argv[2]))"""
PROGRESS = re.compile(r"Progress:\s*([\d.]+)%")
WARM_UP_SECONDS = 1
MOST_DOCUMENTS_A_THREAD = 15_000
"""A second. It is above any rate seen, so that fastText does not end before the timings do."""


def write_text(data: Dataset, cache: Path) -> Path:
    """Half of each document's ids, which is what dropout leaves us."""
    path = cache / f"fasttext-{data.fingerprint}.txt"
    if path.exists():
        return path
    with atomic_path(path) as partial, partial.open("w") as lines:
        for block in map(data.read_block, range(len(data.blocks))):
            words = np.split(block.words, block.word_offsets[1:-1])
            links = np.split(block.link_contexts + len(data.vocabulary.words), block.link_offsets[1:-1])
            for target, *bags in zip(block.targets, words, links, strict=True):
                print(f"__label__{target}", " ".join(map(str, np.concatenate(bags)[::2].tolist())), file=lines)
    return path


@contextmanager
def timer(text: Path, documents: int, threads: int, total_seconds: float) -> Iterator[Callable[[float], float]]:
    """Gives documents/s over some seconds. One fastText serves all timings, and is suspended between them.

    The rate is read from its progress, so that reading the dictionary and filling the tables do not count.
    """
    # Its progress has steps of 0.1%, so the run is no longer than it must be.
    epochs = math.ceil(total_seconds * MOST_DOCUMENTS_A_THREAD * threads / documents)
    command = [sys.executable, "-c", TRAIN, str(text), str(threads), str(epochs)]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        printed = (float(match[1]) for match in map(PROGRESS.search, process.stderr) if match)
        readings = ((time.perf_counter(), percent) for percent, _ in groupby(printed))

        def reading_after(seconds: float) -> tuple[float, float]:
            end = time.perf_counter() + seconds
            return next(reading for reading in readings if reading[0] > end)

        def documents_per_second(seconds: float) -> float:
            process.resume()
            (began, before), (ended, after) = reading_after(WARM_UP_SECONDS), reading_after(seconds)
            process.suspend()
            return (after - before) / 100 * epochs * documents / (ended - began)

        try:
            next(readings)
            documents_per_second(WARM_UP_SECONDS)
            yield documents_per_second
        finally:
            process.kill()
