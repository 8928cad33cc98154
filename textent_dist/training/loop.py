"""The training loop. It hands each window's batches to the back end in stretches: some dozens of steps at a time."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TextIO

import numpy as np

from textent_dist.corpus.shards import Dataset
from textent_dist.kernels.interface import Backend, Tokens
from textent_dist.kernels.step import Step
from textent_dist.runtime.progress import Progress
from textent_dist.training.identity import has_steps_left
from textent_dist.training.order import Window, window_makers
from textent_dist.training.ranks import ONE_RANK, Monitors, Ranks
from textent_dist.training.recipe import ExamplesConfig
from textent_dist.training.records import Position, Recorder, Stretch, Summary
from textent_dist.training.schedule import Schedule
from textent_dist.training.sections import TrainConfig

# The back end takes this many steps at a time, or fewer where that is too many examples. The loop acts in between.
STRETCH_STEPS, STRETCH_EXAMPLES = 32, 32_768
MAX_WINDOWS_AHEAD = 6

Monitor = Callable[[Step], dict[str, float]]
"""Called after each epoch. What it returns is shown and recorded."""


def fit(
    step: Step,
    data: Dataset,
    train: TrainConfig,
    examples: ExamplesConfig,
    metrics: TextIO,
    monitor: Monitor | None = None,
    *,
    ranks: Ranks = ONE_RANK,
    position: Position | None = None,
    schedule: Schedule | None = None,
    monitors: Monitors | None = None,
) -> Summary:
    """Train from `position` to the end of the run. `position` is updated in place, for checkpoints to save."""
    backend, at = step.backend, position or Position()
    stretch_steps = max(1, min(STRETCH_STEPS, STRETCH_EXAMPLES // train.batch_size))
    last_step = train.max_steps or np.inf
    if not has_steps_left(at, train):
        return at.summary
    makers = window_makers(data, train, examples, train.epochs, (at.epoch, at.window))
    with Progress("Training", None, "documents", at.summary.documents + at.tally.documents) as bar:
        recorder = Recorder(backend, ranks, at, metrics, monitors or Monitors(), bar)
        for window in _prefetched(backend, ranks, makers):
            steps = len(window.examples)
            if bar.total is None:
                capped = bar.done + (last_step - at.steps) * window.documents / steps
                bar.total = int(min(train.epochs * data.documents, capped))
            for first in range(at.batch, steps, stretch_steps):
                end = int(min(first + stretch_steps, steps, first + last_step - at.steps))
                losses = backend.train(step, window.tokens, window.examples[first:end])
                _advance(at, window, end)
                examples_done, documents_done = _count_trained(window, first, end)
                recorder.add(Stretch(losses, examples_done, documents_done, window.epoch, at.steps))
                finished = not has_steps_left(at, train)
                if finished or at.epoch > window.epoch:
                    recorder.catch_up()
                    recorder.record(monitor(step) if monitor else {})
                if finished:
                    bar.total = bar.done  # with max_steps it was an estimate
                    return at.summary
                if schedule and schedule.is_due(at):
                    recorder.catch_up()
                    schedule.pause(step, at)
    raise AssertionError("the windows ended before the run")


def _count_trained(window: Window, first: int, end: int) -> tuple[int, int]:
    """The examples in the window's batches from `first` to `end`, and their share of its documents."""
    batch_size = window.examples.shape[1]
    before, after = min(first * batch_size, window.size), min(end * batch_size, window.size)
    documents = window.documents * after // window.size - window.documents * before // window.size
    return after - before, documents


def _advance(position: Position, window: Window, batch: int) -> None:
    """Move `position` on to the window's `batch`, or to the next window if this one has no more."""
    position.steps += batch - position.batch
    position.batch = batch % len(window.examples)
    if position.batch == 0:
        following = (window.epoch + 1, 0) if window.ends_epoch else (window.epoch, window.number + 1)
        position.epoch, position.window = following


def _prefetched(backend: Backend, ranks: Ranks, makers: Iterator[Callable[[], Window]]) -> Iterator[Window]:
    """Read, shuffle and upload the next windows while this one trains. One thread cannot keep up with a GPU."""
    ahead = max(1, min(ranks.cores - 1, MAX_WINDOWS_AHEAD)) if backend.name == "triton" else 1

    def fetch(make: Callable[[], Window]) -> Window:
        window = make()
        return window._replace(tokens=Tokens(*map(backend.upload, window.tokens)))

    readers = ThreadPoolExecutor(ahead, "textent-prefetch")
    try:
        submitted = (readers.submit(fetch, make) for make in makers)
        coming = deque(islice(submitted, ahead))
        while coming:
            window = ranks.run_on_all(coming.popleft().result)
            coming.extend(islice(submitted, 1))
            yield window
    finally:
        readers.shutdown(wait=False)
