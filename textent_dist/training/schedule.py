"""When a run saves a checkpoint: by the clock, by its steps, or on a signal."""

import time

import numpy as np

from textent_dist.kernels.step import Step
from textent_dist.runtime.progress import log
from textent_dist.training.checkpoints import Checkpoints, Provenance
from textent_dist.training.records import Position
from textent_dist.training.sections import CheckpointConfig
from textent_dist.training.signals import StopRequests, stop_for

MAX_SHARE_OF_TIME = 0.04
"""Slow saves are made rarer, so that they take no more than this of a run."""


class Schedule:
    """When a run pauses to save, and whether it goes on afterwards."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        config: CheckpointConfig,
        provenance: Provenance,
        stops: StopRequests,
        position: Position,
    ) -> None:
        self.checkpoints, self.config, self.provenance, self.stops = checkpoints, config, provenance, stops
        self._plan_next(position, 0)

    def is_due(self, position: Position) -> bool:
        """True on all ranks if it is on any."""
        due = self.stops.received or time.monotonic() >= self._next_time or position.steps >= self._next_step
        return bool(self.checkpoints.ranks.reduce_sum(np.array([due], np.float64))[0])

    def pause(self, step: Step, position: Position) -> None:
        """Save a checkpoint, and end the run if a signal has asked any rank to."""
        began = time.monotonic()
        self.checkpoints.save(step, position, self.provenance)
        if number := max(self.checkpoints.ranks.all_gather_object(self.stops.received)):
            log.warning("Stopped at step %s; the same command goes on from there", f"{position.steps:,}")
            raise stop_for(number)
        self._plan_next(position, time.monotonic() - began)

    def _plan_next(self, position: Position, seconds_per_save: float) -> None:
        minutes, steps = self.config.minutes, self.config.steps
        interval = 60 * minutes if minutes else np.inf
        self._next_time = time.monotonic() + max(interval, seconds_per_save / MAX_SHARE_OF_TIME)
        self._next_step = (position.steps // steps + 1) * steps if steps else np.inf
