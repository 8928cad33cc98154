"""Checkpoints: a folder for each, with a file for each rank and the checksums of all.

One that cannot be read is never deleted, since its files may only be away for a while. It stays where it is, so that it
is used once they are back. Only when it is in the way does it move, into the folder `set-aside`.
"""

import json
import shutil
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from textent_dist.io.atomic import partial_path, remove
from textent_dist.io.checksums import describe_file, describe_files, find_damage
from textent_dist.io.stored import StoredFormat
from textent_dist.kernels.step import Step
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.ranks import Ranks
from textent_dist.training.records import Position
from textent_dist.training.sharding import shard_paths, write_shard

CHECKSUMS, METRICS = "checksums.json", "metrics.jsonl"
CHECKPOINT = StoredFormat("checkpoint", 2, "checkpoint.json", owned=(CHECKSUMS, METRICS, "rank-[0-9]*.safetensors"))
FOLDER_PATTERN = "step-" + "[0-9]" * 12
SET_ASIDE = "set-aside"


class Provenance(NamedTuple):
    """What a run trains on, and how."""

    identity: dict[str, Any]
    """The data and the settings that must not change."""
    recipes: dict[str, dict[str, Any]] | None
    """The values of the shipped recipe, under its name. None in the checkpoints of release 0.2.0 and before."""


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    files: list[Path]
    position: Position
    provenance: Provenance
    final: bool
    """Its run had taken all its steps."""


class Checkpoints:
    """Those of one run. Each keeps a copy of the run's metrics, which stand in the same folder."""

    def __init__(self, folder: Path, ranks: Ranks, keep: int) -> None:
        self.folder, self.ranks, self.keep = folder, ranks, keep
        self.metrics = folder / METRICS
        self._verified: set[Path] = set()
        """Those that this run has written or checked. It does not sum their bytes again."""

    def newest(self) -> Checkpoint | None:
        """The newest that can be read, or None if there are none at all. This changes nothing on the disk."""
        names = self.ranks.run_on_rank0(lambda: [folder.name for folder in reversed(self._all())])
        problems = []
        for folder in (self.folder / name for name in names):
            if damage := self._find_damage_together(folder):
                problems.append(f"{folder} is damaged ({damage})")
                continue
            for problem in problems:
                log.warning("The checkpoint %s; it is kept, and an earlier one is used", problem)
            self._verified.add(folder)
            return self._open(folder)
        if problems:
            raise UserError(
                f"no checkpoint can be read: {problems[0]}. Put its files back, or begin again with --restart"
            )
        return None

    def save(self, step: Step, position: Position, provenance: Provenance, final: bool = False) -> None:
        """All ranks write their rows into one unfinished folder, which rank 0 then gives its name."""
        began = time.monotonic()
        ranks, path = self.ranks, self.folder / f"step-{position.steps:012}"
        header = {"world": ranks.world, "final": final, "position": asdict(position), **provenance._asdict()}
        with ExitStack() as unfinished:

            def begin() -> str:
                if path.exists() and self._find_damage(path):
                    self._set_aside(path, "it cannot be read")
                partial = unfinished.enter_context(CHECKPOINT.writing(path))
                CHECKPOINT.write(partial, header)
                shutil.copy(self.metrics, partial)
                return partial.name

            def commit() -> None:
                names = (file.name for file in shard_paths(partial, ranks.world))
                checksums = dict(zip(names, shards, strict=True)) | describe_files(partial, [CHECKPOINT.file, METRICS])
                (partial / CHECKSUMS).write_text(json.dumps(checksums, indent=1))
                unfinished.close()
                self._verified.add(path)
                self._prune_before(path)

            partial = self.folder / ranks.run_on_rank0(begin)
            shard = ranks.run_on_all(lambda: describe_file(write_shard(step, partial, with_state=True)))
            shards = ranks.all_gather_object(shard)
            ranks.run_on_rank0(commit)
        log.info("Checkpoint: %s, in %.1f s", path, time.monotonic() - began)

    def clear(self) -> None:
        """Leave none to resume from. For rank 0 alone."""
        for folder in self._all():
            if self._find_damage(folder):
                self._set_aside(folder, "it cannot be read")
            else:
                self._delete(folder)

    def _all(self) -> list[Path]:
        return sorted(self.folder.glob(FOLDER_PATTERN))

    def _open(self, folder: Path) -> Checkpoint:
        header = self.ranks.run_on_rank0(lambda: CHECKPOINT.read(folder))
        files, position = shard_paths(folder, header["world"]), Position.from_json(header["position"])
        provenance = Provenance(header["identity"], header.get("recipes"))
        return Checkpoint(folder, files, position, provenance, header["final"])

    def _prune_before(self, newest: Path) -> None:
        """Keep `keep` checkpoints that can be read, and all that cannot."""
        older = [folder for folder in reversed(self._all()) if folder < newest]
        if len(older) >= self.keep:
            readable = [folder for folder in older if not self._find_damage(folder)]
            self._verified.update(readable)
            for folder in readable[self.keep - 1 :]:
                self._delete(folder)

    def _delete(self, folder: Path) -> None:
        ours = [path for pattern in (CHECKPOINT.file, *CHECKPOINT.owned) for path in folder.glob(pattern)]
        if set(folder.iterdir()) <= set(ours):
            # Renamed first, so that a kill does not leave half of it under a checkpoint's name.
            remove(folder.rename(partial_path(folder)))
            return
        aside = self._set_aside(folder, "it holds files that textent did not write")
        for path in ours:
            remove(aside / path.name)

    def _set_aside(self, folder: Path, reason: str) -> Path:
        (self.folder / SET_ASIDE).mkdir(exist_ok=True)
        places = (self.folder / SET_ASIDE / (f"{folder.name}-{n}" if n else folder.name) for n in count())
        aside = folder.rename(next(place for place in places if not place.exists()))
        log.warning("%s was moved to %s, since %s", folder, aside, reason)
        return aside

    def _find_damage_together(self, folder: Path) -> str | None:
        """`_find_damage`, with the files divided among the ranks."""
        own_files = slice(self.ranks.rank, None, self.ranks.world)
        damage = self.ranks.run_on_all(lambda: self._find_damage(folder, own_files))
        return next(filter(None, self.ranks.all_gather_object(damage)), None)

    def _find_damage(self, folder: Path, which: slice = slice(None)) -> str | None:
        """Why the checkpoint cannot be read, judging by `which` of its files."""
        name = CHECKSUMS
        try:
            checksums = json.loads((folder / CHECKSUMS).read_bytes())
            name = CHECKPOINT.file
            shards = shard_paths(folder, CHECKPOINT.read(folder)["world"])
            for name in [CHECKPOINT.file, METRICS, *(shard.name for shard in shards)][which]:
                path, expected = folder / name, checksums[name]
                if folder in self._verified and path.stat().st_size == expected["size"]:
                    continue
                if damage := find_damage(path, expected):
                    return f"{name}: {damage}"
        except UserError as error:
            return str(error)
        except OSError as error:
            return f"{name}: {error.strerror}"
        except (ValueError, LookupError, TypeError):
            return f"{name} or its checksum cannot be read"
        return None
