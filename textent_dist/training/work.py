"""The work folder: shards, starts and checkpoints, which outlive a run that is stopped."""

import glob
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from textent_dist.io.atomic import remove
from textent_dist.io.outputs import claim, exclusive
from textent_dist.io.stored import StoredFormat
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.ranks import explain

WORK = StoredFormat("work folder", 1, "work.json")
SECONDS_WORTH_KEEPING = 120
"""A run that fails sooner, with no checkpoint, leaves nothing behind."""


class Work:
    """The folder that the user chose, which is kept, or else one beside `out` that goes once the model is saved."""

    def __init__(self, out: Path, chosen: Path | None) -> None:
        self.out, self.kept = out.resolve(), chosen is not None
        self.folder = Path(chosen or f"{self.out}.work").resolve()
        self.data = self.folder / "data"
        self.run = self.folder / "runs" / self.out.name
        """Checkpoints and metrics. Runs with other outputs share the shards and the starts."""
        self.monitors = self.run / "monitors"

    def check_overlaps(self, inputs: Iterable[str | Path]) -> None:
        """Refuse where replacing the model, or tidying this folder, would take something else with it."""
        if self.folder.is_relative_to(self.out) or self.out.is_relative_to(self.folder):
            raise UserError(f"one of --out {self.out} and --work {self.folder} lies in the other; keep them apart")
        tidied = self.run if self.kept else self.folder
        for name in filter(os.path.exists, inputs):
            if Path(name).resolve().is_relative_to(tidied):
                raise UserError(f"{name} lies in {tidied} and would be deleted with it; move it, or give --work")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the output and this folder against other runs."""
        with claim(self.out):
            began, new = time.monotonic(), not (self.folder / WORK.file).is_file()
            if new:
                if self.folder.exists() and (self.folder.is_file() or any(self.folder.iterdir())):
                    raise UserError(f"{self.folder} holds other files; name an empty folder with --work")
                self.folder.mkdir(parents=True, exist_ok=True)
                WORK.write(self.folder, {})
            with exclusive(self.folder / "lock", f"using {self.folder}", "--work"):
                self._remove_partials()
                try:
                    yield
                except BaseException as failure:
                    if new and time.monotonic() - began < SECONDS_WORTH_KEEPING and not any(self.run.glob("step-*")):
                        self.remove()
                    elif not self.kept:
                        log.info("The work so far is kept in %s", self.folder)
                    if isinstance(failure, OSError):
                        raise UserError(explain(failure)) from None
                    raise

    def check_shared(self) -> None:
        if not (self.folder / WORK.file).is_file():
            raise UserError(f"{self.folder} is not on this host; give --work a folder that all hosts share")

    def remove(self) -> None:
        """The marker goes last, so that what a kill leaves is still known as a work folder."""
        for path in self.folder.iterdir():
            if path.name != WORK.file:
                remove(path)
        if len(os.listdir(self.folder)) == 1:  # noqa: PTH208
            shutil.rmtree(self.folder)

    def _remove_partials(self) -> None:
        """What a killed run was writing."""
        beside = self.out.parent.glob(f".partial-{'[0-9a-f]' * 8}-{glob.escape(self.out.name)}")
        inside = [path for folder in (self.folder, self.run.parent, self.run) for path in folder.glob(".partial-*")]
        for path in [*beside, *inside]:
            remove(path)
