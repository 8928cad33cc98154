"""The work folder: shards, initial tables and checkpoints, which outlive a run that is stopped."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from textent_dist.corpus.shards import DATASET
from textent_dist.io.atomic import PARTIAL, recover, remove
from textent_dist.io.outputs import claim, exclusive, explaining_full_disk
from textent_dist.io.stored import StoredFormat
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.checkpoints import FOLDER_PATTERN, METRICS

WORK = StoredFormat("work folder", 1, "work.json")
SECONDS_WORTH_KEEPING = 120
"""A run that fails sooner, with no checkpoint, leaves nothing behind."""
_LOCK = "lock"
_INIT = "start-" + "[0-9a-f]" * 16
# What textent writes beside the shards, and beside a run's checkpoints. All else there is the user's.
_SHARED_FILES = (
    *(f"{_INIT}*.{suffix}" for suffix in ("safetensors", "checksum", "lock")),
    *(f".{shards}.{suffix}" for shards in ("data", "data-new") for suffix in ("parts", "lock")),
    f".{_INIT}*.lock",
)
_RUN_FILES = (METRICS, "monitors", "dumps.json", "dumps-finished.json", f".{FOLDER_PATTERN}.lock")


class Work:
    """The folder that the user chose, which is kept, or else one beside `out` that goes once the model is saved."""

    def __init__(self, out: Path, chosen: Path | None) -> None:
        self.out, self.kept = out.resolve(), chosen is not None
        self.folder = Path(chosen or f"{self.out}.work").resolve()
        self.data = self.folder / "data"
        self.new_data = self.folder / "data-new"
        """Where new shards wait while a checkpoint may still need those in `data`."""
        self.run = self.folder / "runs" / self.out.name
        """Checkpoints and metrics. Runs with other outputs share the shards and the initial tables."""
        self.monitors = self.run / "monitors"

    def check_overlaps(self, inputs: Iterable[str | Path]) -> None:
        """Refuse where replacing the model, or tidying this folder, could take something else with it."""
        if self.folder.is_relative_to(self.out) or self.out.is_relative_to(self.folder):
            raise UserError(f"one of --out {self.out} and --work {self.folder} lies in the other; keep them apart")
        for name in filter(os.path.exists, inputs):
            for tidied in (self.run, self.new_data) if self.kept else (self.folder,):
                if Path(name).resolve().is_relative_to(tidied):
                    raise UserError(f"{name} lies in {tidied} and would be deleted; move it, or give another --work")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the output and this folder against other runs, and undo what a killed run left half done."""
        with claim(self.out), explaining_full_disk(self.folder):
            began, existed = time.monotonic(), self.folder.exists()
            is_new = self._create()
            with exclusive(self.folder / _LOCK, f"using {self.folder}", "--work"):
                for folder in (self.folder, self.run.parent, self.run):
                    _recover_all(folder)
                try:
                    yield
                except BaseException:
                    if is_new and time.monotonic() - began < SECONDS_WORTH_KEEPING and not self.has_checkpoints():
                        self.remove(keep_folder=existed)
                    elif not self.kept:
                        log.info("The work so far is kept in %s", self.folder)
                    raise

    def check_shared(self) -> None:
        if not (self.folder / WORK.file).is_file():
            raise UserError(f"{self.folder} is not on this host; give --work a folder that all hosts share")

    def has_checkpoints(self, of_this_run: bool = False) -> bool:
        """Whether there is one here, readable or not."""
        return any(self.run.glob(FOLDER_PATTERN) if of_this_run else self.run.parent.glob(f"*/{FOLDER_PATTERN}"))

    def adopt_new_data(self) -> None:
        """Move the shards in `new_data` to `data`."""
        key_file(self.data).unlink(missing_ok=True)
        with DATASET.writing(self.data) as folder:
            self.new_data.replace(folder)
        key_file(self.new_data).replace(key_file(self.data))

    def remove(self, keep_folder: bool = False) -> None:
        """Delete what textent wrote, except for checkpoints and what they need. The folder goes if it is then empty."""
        _remove_matches(self.run, _RUN_FILES)
        if not self.has_checkpoints():
            remove_shards(self.data)
            remove_shards(self.new_data)
            _remove_matches(self.folder, _SHARED_FILES)
        with suppress(OSError):
            self.run.parent.rmdir()
        # NFS keeps a deleted file under a name of its own while it is open.
        others = {path.name for path in self.folder.iterdir() if not path.name.startswith(".nfs")} - {WORK.file, _LOCK}
        if others:
            log.info("%s is kept, since it still holds %s", self.folder, ", ".join(sorted(others)[:5]))
            return
        # The marker goes last, so that what a kill leaves is still known as a work folder.
        remove(self.folder / _LOCK)
        if [path.name for path in self.folder.iterdir()] == [WORK.file]:
            remove(self.folder / WORK.file)
            if not keep_folder:
                self.folder.rmdir()

    def _create(self) -> bool:
        """Make the work folder, and say whether it is new."""
        if (self.folder / WORK.file).is_file():
            return False
        if self.folder.exists() and (self.folder.is_file() or any(self.folder.iterdir())):
            raise UserError(f"{self.folder} holds other files; name an empty folder with --work")
        self.folder.mkdir(parents=True, exist_ok=True)
        WORK.write(self.folder, {})
        return True


def key_file(shards: Path) -> Path:
    """The file that says what the shards in a work folder were made from."""
    return shards.with_suffix(".key")


def remove_shards(shards: Path) -> None:
    remove(key_file(shards))
    # The manifest goes last, so that what a kill leaves is still known as a data set.
    _remove_matches(shards, (*DATASET.owned, *DATASET.checked, DATASET.file))


def _remove_matches(folder: Path, patterns: Iterable[str]) -> None:
    """Delete what matches in `folder`, and the folder too if nothing else is in it."""
    for pattern in patterns:
        for path in list(folder.glob(pattern)):
            remove(path)
    with suppress(OSError):
        folder.rmdir()


def _recover_all(folder: Path) -> None:
    """`recover` whatever a killed run was writing in `folder`. This run may never claim those names itself."""
    for leftover in list(folder.glob(f".*-{'[0-9a-f]' * 8}-?*")):
        recover(folder / leftover.name.split("-", 2)[2])
    for leftover in list(folder.glob(f"{PARTIAL}*")):
        remove(leftover)
