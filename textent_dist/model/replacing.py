"""Writing a model folder in the place of another, and keeping what is private out of it."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from textent_dist.io.outputs import writing
from textent_dist.model import approximate
from textent_dist.model.card import refreshed_card
from textent_dist.model.store import CARD, MODEL, read_model
from textent_dist.runtime.progress import log

_EVENT_FILE = re.compile(r"events\.out\.tfevents\.\d+")
"""TensorBoard goes on with the host's name and the process's id."""


@contextmanager
def writing_model(out: Path, source: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder for `write_model`, which replaces `out` if the block succeeds.

    The user's files in `out` are kept. The edited card and the approximate index come from `out`, or else from
    `source`, the model that the new one is an update of.
    """
    earlier = [out, source] if source else [out]
    with MODEL.writing(out) as folder:
        yield folder
        if card := next((model / CARD for model in earlier if (model / CARD).is_file()), None):
            _keep_card(card, folder)
        if recall := next(filter(None, map(approximate.wanted_recall, earlier)), None):
            _rebuild_index(folder, recall, out)


def records_folder(model: Path) -> Path:
    """Where reports that name local files or missing pages go: beside the model, so that they are not published."""
    model = model.resolve()
    return model.with_name(f".{model.name}.records")


def keep_record(model: Path, name: str, report: Path | None) -> None:
    """Copy a report to `records_folder`. Without one, remove that of an earlier run."""
    record = records_folder(model) / name
    if report:
        record.parent.mkdir(mode=0o700, exist_ok=True)
        with writing(record) as partial:
            shutil.copyfile(report, partial)
        return
    with suppress(OSError):  # there is none, or the folder holds another
        record.unlink()
        record.parent.rmdir()


def copy_monitors(source: Path, target: Path) -> None:
    """Copy TensorBoard's and other monitors' files, without the host's name in theirs."""
    for number, path in enumerate(sorted(filter(Path.is_file, source.rglob("*")))):
        copy = target / path.relative_to(source)
        if events := _EVENT_FILE.match(path.name):
            copy = copy.with_name(f"{events[0]}.{number:04}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, copy)


def _keep_card(card: Path, folder: Path) -> None:
    text = card.read_bytes().decode("utf-8", "surrogateescape")
    (folder / CARD).write_bytes(refreshed_card(text, MODEL.read(folder)).encode("utf-8", "surrogateescape"))


def _rebuild_index(folder: Path, recall: float, out: Path) -> None:
    if not find_spec("faiss"):  # no reason to lose a training run
        log.warning(f'The index cannot be rebuilt without Faiss; run: pip install ".[index]"; textent index {out}')
        return
    (folder / approximate.FOLDER).mkdir()
    approximate.write_index(folder / approximate.FOLDER, read_model(folder, with_text=False), recall)
