"""How every command writes a path that the user named: one run at a time, and after tidying what a killed run left."""

import errno
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from textent_dist.io.atomic import PARTIAL, atomic_path, partial_path, recover, remove
from textent_dist.runtime.errors import UserError

_claimed: set[tuple[int, int, Path]] = set()
"""The process, the thread and the path of each claim that is open."""


@contextmanager
def claim(out: Path) -> Iterator[None]:
    """Hold `out` against other runs. Enter it before the work, and before reading what `out` holds. Claims may nest."""
    if out.exists() and not (out.is_file() or out.is_dir()):
        raise UserError(f"{out} is a device or a pipe, which cannot be replaced; name a plain file")
    final = out.resolve()
    key = os.getpid(), threading.get_ident(), final
    if key in _claimed:
        yield
        return
    with explaining_full_disk(out), exclusive(final.with_name(f".{final.name}.lock"), f"writing {final}"):
        recover(final)
        _claimed.add(key)
        try:
            yield
        finally:
            _claimed.remove(key)


@contextmanager
def claim_file(out: Path | None, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> Iterator[None]:
    """Check an output file, and hold it against other runs. None stands for standard output."""
    if out is None:
        yield
        return
    inputs = list(inputs)
    check_out_file(out, overwrite, inputs)  # a refusal must not leave a lock, or a folder for one
    with claim(out):
        check_out_file(out, overwrite, inputs)  # another run may have finished meanwhile
        yield


@contextmanager
def writing(out: Path) -> Iterator[Path]:
    """Claim `out`, and yield a free path. The file made there replaces `out` if the block succeeds."""
    with claim(out), atomic_path(out) as partial:
        yield partial


@contextmanager
def scratch_folder(out: Path) -> Iterator[Path]:
    """Claim `out`, and yield a temporary folder beside it. The system's own is often small, or is memory."""
    with claim(out):
        folder = partial_path(out.resolve())
        folder.mkdir(mode=0o700)
        try:
            yield folder
        finally:
            remove(folder)


@contextmanager
def exclusive(lock: Path, activity: str, option: str = "--out") -> Iterator[None]:
    """Hold the file `lock`, or refuse at once if another run does. A killed run's lock ends with it."""
    from filelock import FileLock, Timeout

    try:
        held = FileLock(lock, blocking=False).acquire()
    except Timeout:
        raise UserError(f"another run is {activity}; wait for it, or choose another {option}") from None
    with held:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows keeps a file that is still open
                lock.unlink()


@contextmanager
def explaining_full_disk(path: Path) -> Iterator[None]:
    """The system's error for a failed write names no file, so name the one that the block writes."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        if any(part.startswith(PARTIAL) for part in path.parts):
            raise  # a scratch path means nothing to the user, and the claim around it names the output
        raise UserError(
            f"cannot write {path}: the disk is full ({error.strerror}); free some space, and run the command again"
        ) from None


def check_out_file(out: Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any work is done, an output file whose content would be lost."""
    if out.is_dir():
        raise UserError(f"{out} is a folder; give the name of a file")
    if not out.exists():
        return
    if any(name and Path(name).exists() and out.samefile(name) for name in inputs):
        raise UserError(f"{out} is an input too, and would be lost; choose another name for the output")
    if not overwrite:
        raise UserError(f"{out} exists; choose another name, or replace it with --overwrite")
