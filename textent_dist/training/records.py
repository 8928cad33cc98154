"""Where a run stands, and its records: the losses as they come in, the progress bar and metrics.jsonl."""

import json
import time
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TextIO

import numpy as np

from textent_dist.kernels.interface import Array, Backend
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import Progress, log
from textent_dist.training.ranks import Monitors, Ranks

STRETCHES_PER_RECORD = 16
DIVERGED = "so no model was saved; lower the optimizer's rate, raise train.temperature, or check init.file's vectors"


@dataclass
class Summary:
    """The run up to its last record."""

    steps: int = 0
    documents: int = 0
    examples: int = 0
    seconds: float = 0.0
    loss: float | None = None
    """The mean of the last record."""


@dataclass
class Tally:
    """The sums over the stretches since the last record."""

    stretches: int = 0
    documents: int = 0
    examples: int = 0
    loss: float = 0.0


@dataclass
class Position:
    """With the tables, all that a run needs to go on. Its random numbers are computed from this position."""

    epoch: int = 0
    window: int = 0
    batch: int = 0
    """The next step takes this batch of that window of that epoch."""
    steps: int = 0
    seconds: float = 0.0
    summary: Summary = field(default_factory=Summary)
    tally: Tally = field(default_factory=Tally)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), summary=Summary(**stored["summary"]), tally=Tally(**stored["tally"]))


class Stretch(NamedTuple):
    """Steps that were handed to the back end together."""

    losses: Array
    examples: int
    documents: int
    """These steps' share of their window's documents."""
    epoch: int
    steps_done: int


class Recorder:
    """Reads each stretch's losses only once the next is under way, so that a GPU never waits for the host."""

    def __init__(
        self, backend: Backend, ranks: Ranks, position: Position, metrics: TextIO, monitors: Monitors, bar: Progress
    ) -> None:
        self.backend, self.ranks, self.position = backend, ranks, position
        self.metrics, self.monitors, self.bar = metrics, monitors, bar
        self._began = time.perf_counter() - position.seconds
        self._unread: Stretch | None = None
        self._unread_ended: float | None = None
        self._last_read = position.epoch, position.steps

    def add(self, stretch: Stretch) -> None:
        self.catch_up()
        self._unread = stretch
        # On a CPU the steps are over by now. A GPU's are over only once their losses can be read.
        self._unread_ended = time.perf_counter() if isinstance(stretch.losses, np.ndarray) else None
        if self.position.tally.stretches >= STRETCHES_PER_RECORD:
            self.record({})

    def catch_up(self) -> None:
        """Read the losses of the last stretch, if they are still unread."""
        stretch, self._unread = self._unread, None
        if stretch is None:
            return
        losses = self.ranks.reduce_sum(self.backend.download(stretch.losses).astype(np.float64))
        if not np.isfinite(losses).all():
            step = stretch.steps_done - len(losses) + int(np.argmin(np.isfinite(losses))) + 1
            raise UserError(f"the loss is not finite at step {step:,}, {DIVERGED}")
        loss, tally = float(losses.sum()), self.position.tally
        tally.stretches += 1
        tally.documents += stretch.documents
        tally.examples += stretch.examples
        tally.loss += loss
        self._last_read = stretch.epoch, stretch.steps_done
        self.position.seconds = (self._unread_ended or time.perf_counter()) - self._began
        self.bar.advance(stretch.documents, f"loss {loss / stretch.examples:.3f}")

    def record(self, scores: dict[str, float]) -> None:
        """Write a line of metrics for the steps since the last, with `scores` on the held-out passages."""
        position, (epoch, steps) = self.position, self._last_read
        before, tally = position.summary, position.tally
        documents, examples = before.documents + tally.documents, before.examples + tally.examples
        position.summary = Summary(steps, documents, examples, position.seconds, tally.loss / tally.examples)
        position.tally = Tally()
        rate = tally.documents / (position.seconds - before.seconds)
        record = {"epoch": epoch + 1, **vars(position.summary), "documents_per_second": rate, **scores}
        print(json.dumps(record), file=self.metrics, flush=True)
        self.monitors.write(record)
        if scores:
            log.info("Epoch %d, held out: %s", epoch + 1, ", ".join(f"{name} {scores[name]:.3f}" for name in scores))
