"""Checkpoints: a folder for each, with a file for each rank and the checksums of all."""

import json
import shutil
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.io.atomic import atomic_path
from textent_dist.io.checksums import describe_file
from textent_dist.io.stored import StoredFormat
from textent_dist.kernels.step import Step
from textent_dist.runtime.progress import log
from textent_dist.training.ranks import Ranks
from textent_dist.training.records import Position
from textent_dist.training.sections import CheckpointConfig
from textent_dist.training.sharding import shard_paths, write_shard
from textent_dist.training.signals import StopRequests, stop_for

CHECKPOINT = StoredFormat("checkpoint", 1, "checkpoint.json")
CHECKSUMS, METRICS = "checksums.json", "metrics.jsonl"
MAX_SHARE_OF_TIME = 0.04


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    files: list[Path]
    position: Position
    identity: dict[str, Any]
    """The data and the settings, which must not change."""
    final: bool
    """Its run had taken all its steps."""


class Checkpoints:
    """Those of one run. Each keeps a copy of the run's metrics, which stand in the same folder."""

    def __init__(self, folder: Path, ranks: Ranks, keep: int) -> None:
        self.folder, self.ranks, self.keep = folder, ranks, keep
        self.metrics = folder / METRICS

    def newest(self) -> Checkpoint | None:
        """Newer ones that are damaged are reported and removed."""
        for name in self.ranks.run_on_rank0(lambda: [folder.name for folder in reversed(self._all())]):
            if checkpoint := self._open(self.folder / name):
                return checkpoint
        return None

    def clear(self) -> None:
        if self.folder.exists():
            _discard(self.folder)
        self.folder.mkdir(parents=True)

    def save(self, step: Step, position: Position, identity: Mapping[str, Any], final: bool = False) -> None:
        began = time.monotonic()
        ranks, path = self.ranks, self.folder / f"step-{position.steps:012}"
        header = {"world": ranks.world, "final": final, "position": asdict(position), "identity": identity}
        with ExitStack() as unfinished:

            def begin() -> str:
                (partial := unfinished.enter_context(atomic_path(path))).mkdir()
                CHECKPOINT.write(partial, header)
                shutil.copy(self.metrics, partial)
                return partial.name

            def finish() -> None:
                checksums = dict(zip((file.name for file in shard_paths(partial, ranks.world)), shards, strict=True))
                checksums |= {name: describe_file(partial / name) for name in (CHECKPOINT.file, METRICS)}
                (partial / CHECKSUMS).write_text(json.dumps(checksums, indent=1))
                unfinished.close()
                for old in self._all()[: -self.keep]:
                    _discard(old)

            partial = self.folder / ranks.run_on_rank0(begin)
            shards = ranks.gather(ranks.run_on_all(lambda: describe_file(write_shard(step, partial, with_state=True))))
            ranks.run_on_rank0(finish)
        log.info("Checkpoint: %s, in %.1f s", path, time.monotonic() - began)

    def _all(self) -> list[Path]:
        return sorted(self.folder.glob("step-*"))

    def _open(self, folder: Path) -> Checkpoint | None:
        ranks = self.ranks
        if damage := next(filter(None, ranks.gather(ranks.run_on_all(lambda: self._find_damage(folder)))), None):
            ranks.run_on_rank0(lambda: _discard(folder))
            older = ranks.run_on_rank0(lambda: len(self._all()))
            fallback = "falling back to the one before" if older else "there is no other, so training starts again"
            log.warning("The checkpoint %s is damaged (%s); %s", folder, damage, fallback)
            return None
        header = ranks.run_on_rank0(lambda: CHECKPOINT.read(folder))
        position = Position.from_json(header["position"])
        return Checkpoint(folder, shard_paths(folder, header["world"]), position, header["identity"], header["final"])

    def _find_damage(self, folder: Path) -> str | None:
        """In this rank's share of the files."""
        try:
            checksums = json.loads((folder / CHECKSUMS).read_bytes())
            for name in list(checksums)[self.ranks.rank :: self.ranks.world]:
                if describe_file(folder / name) != checksums[name]:
                    return f"{name} has the wrong size or checksum"
        except FileNotFoundError as error:
            return f"{Path(error.filename).name} is missing"
        except (ValueError, TypeError):
            return f"{CHECKSUMS} cannot be read"
        return None


def _discard(folder: Path) -> None:
    # Renamed first, so that a kill does not leave half of it under a checkpoint's name.
    shutil.rmtree(folder.rename(folder.with_name(f".partial-{folder.name}")))


class Schedule:
    """When a run pauses to save, and whether it goes on afterwards."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        config: CheckpointConfig,
        identity: Mapping[str, Any],
        stops: StopRequests,
        position: Position,
    ) -> None:
        self.checkpoints, self.config, self.identity, self.stops = checkpoints, config, identity, stops
        self._plan_next(position, 0)

    def is_due(self, position: Position) -> bool:
        due = self.stops.received or time.monotonic() >= self._next_time or position.steps >= self._next_step
        return bool(self.checkpoints.ranks.reduce_sum(np.array([due], np.float64))[0])

    def pause(self, step: Step, position: Position) -> None:
        began = time.monotonic()
        self.checkpoints.save(step, position, self.identity)
        if number := max(self.checkpoints.ranks.gather(self.stops.received)):
            log.warning("Stopped at step %s; the same command goes on from there", f"{position.steps:,}")
            raise stop_for(number)
        self._plan_next(position, time.monotonic() - began)

    def _plan_next(self, position: Position, seconds_a_save: float) -> None:
        minutes, steps = self.config.minutes, self.config.steps
        self._next_time = time.monotonic() + max(60 * minutes or np.inf, seconds_a_save / MAX_SHARE_OF_TIME)
        self._next_step = (position.steps // steps + 1) * steps if steps else np.inf
