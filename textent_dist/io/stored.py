"""Versioned folders: each has one JSON file that names its format."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from textent_dist.io.atomic import PARTIAL, atomic_path, was_cut_off
from textent_dist.io.checksums import check_files, describe_files
from textent_dist.io.contents import file_version
from textent_dist.io.outputs import claim
from textent_dist.runtime.errors import UserError


@dataclass(frozen=True)
class StoredFormat:
    name: str
    """What users call it: "model", "linker"."""
    version: int
    file: str
    """The JSON file that marks a folder as one of these."""
    checked: tuple[str, ...] = ()
    """Files whose checksums it holds. Compiled code trusts their arrays, so damage there could crash it."""
    owned: tuple[str, ...] = ()
    """Patterns for the further files that any release writes there. The rest are kept, unless `files` lists them."""
    merged: tuple[str, ...] = ()
    """Files that the user may edit. Their writer reads the old ones, and keeps the edits."""

    def text(self, content: dict[str, Any]) -> str:
        header = {"format": f"textent-{self.name}", "version": self.version, **content}
        return json.dumps(header, indent=1, ensure_ascii=False) + "\n"

    def write(self, folder: Path, content: dict[str, Any]) -> None:
        files = {"checksums": describe_files(folder, self.checked)} if self.checked else {}
        (folder / self.file).write_text(self.text(content | files), encoding="utf-8")

    def read(self, folder: Path) -> dict[str, Any]:
        path = folder / self.file
        if was_cut_off(folder.resolve()):
            with claim(folder):  # puts the old folder back
                pass
        if not path.is_file():
            reason = f"it has no {self.file}" if folder.exists() else "there is no such folder"
            raise UserError(f"{folder} is not a textent {self.name}: {reason}; check the path")
        return self.parse(path.read_bytes(), str(path))

    @contextmanager
    def opening(self, folder: Path) -> Iterator[dict[str, Any]]:
        """`read`, with the files checked. Open them inside the block, which fails if they change before it ends.

        So what `open_tensors(path, in_memory=True)` copies there is what was checked, and belongs to this header.
        """
        header, before = self.read(folder), self._versions(folder)
        with self.naming_damage(folder):
            if self.checked:
                check_files(folder, header.get("checksums", {}))  # release 0.1.0 wrote none
            yield header
        if self._versions(folder) != before:
            raise UserError(f"{folder} changed while it was being read; try again once it has been written")

    @contextmanager
    def naming_damage(self, folder: Path) -> Iterator[None]:
        """Report a key or an array that the block finds missing or wrong as damage to the folder."""
        try:
            yield
        except UserError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"{folder} is damaged: {self.file} does not fit its files ({error!r}); copy or make it again"
            ) from None

    def parse(self, data: bytes, source: str) -> dict[str, Any]:
        try:
            header = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise UserError(f"{source} is damaged ({error}); copy or make the {self.name} again") from None
        if not isinstance(header, dict) or header.get("format") != f"textent-{self.name}":
            raise UserError(f"{source} does not describe a textent {self.name}; check the path")
        if header.get("version") not in range(1, self.version + 1):
            raise UserError(
                f"{source} has format version {header.get('version')}, and this release reads up to {self.version}; "
                "upgrade textent-dist"
            )
        return header

    @contextmanager
    def claim(self, out: Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> Iterator[None]:
        """Check `out`, and hold it against other runs. Enter this before the work that fills it."""
        inputs = list(inputs)
        self.check_destination(out, overwrite, inputs)  # a refusal must not leave a lock, or a folder for one
        with claim(out):
            self.check_destination(out, overwrite, inputs)
            yield

    @contextmanager
    def writing(self, out: Path) -> Iterator[Path]:
        """Yield an empty folder, which replaces `out` if the block succeeds. The user's own files there are kept."""
        with claim(out), atomic_path(out) as folder:
            folder.mkdir(mode=0o700 if out.is_dir() else 0o777)  # private until it takes the old folder's mode
            yield folder
            if out.is_dir():
                self._refuse_clashes(out)
                listed = self._listed_files(out)
                for name in self._users_files(out):
                    if name in listed:
                        continue
                    if (folder / name).exists():
                        raise UserError(f"{out / name} would be lost to a file of the new {self.name}; move it away")
                    _carry_over(out / name, folder / name)

    def check_destination(self, folder: Path, overwrite: bool, inputs: Iterable[str | Path | None] = ()) -> None:
        """Refuse, before any work is done, an output path whose content would be lost, or that holds an input."""
        if not folder.exists():
            return
        if not folder.is_dir():
            raise UserError(f"{folder} is a file, and a {self.name} is a folder; choose another --out")
        if Path.cwd().is_relative_to(folder.resolve()):
            raise UserError(f"{folder} holds the current directory; give --out a folder of its own")
        if folder.resolve().is_mount():
            raise UserError(f"{folder} is a mount point, which cannot be replaced; give --out a folder inside it")
        if not any(folder.iterdir()):
            return
        for path in map(Path, filter(None, inputs)):
            if path.exists() and path.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"{folder} holds the input {path}, which would be lost; choose another --out")
        if not overwrite:
            ours = self._marks(folder)
            content, remedy = (f"a {self.name}", "replace it") if ours else ("other files", "write beside them")
            raise UserError(f"{folder} already holds {content}; choose another --out, or {remedy} with --overwrite")
        self._refuse_clashes(folder)

    def _versions(self, folder: Path) -> list[tuple[int, int, int]]:
        paths = (folder / name for name in (self.file, *self.checked))
        return [file_version(path.stat()) for path in paths if path.is_file()]

    def _marks(self, folder: Path) -> bool:
        """Whether the folder is of this format, though perhaps damaged or of a later version."""
        path = folder / self.file
        try:
            header = json.loads(path.read_bytes())
        except OSError:
            return False
        except (ValueError, RecursionError):
            return True
        return isinstance(header, dict) and header.get("format") == f"textent-{self.name}"

    def _listed_files(self, folder: Path) -> set[str]:
        """The files in the folder's own manifest of checksums, if it has one: textent wrote those too."""
        try:
            files = self.parse((folder / self.file).read_bytes(), self.file).get("files")
        except (OSError, UserError):
            return set()
        return set(files) if isinstance(files, dict) else set()  # a list under that key names inputs

    @property
    def _patterns(self) -> tuple[str, ...]:
        return self.file, *self.checked, *self.owned

    def _refuse_clashes(self, folder: Path) -> None:
        """In a folder of another kind, a file with one of this format's names is not ours to replace."""
        if self._marks(folder):
            return
        for pattern in self._patterns:
            for path in folder.glob(pattern):
                raise UserError(f"{path} is not part of a {self.name}, and would be lost; move it, or change --out")

    def _users_files(self, folder: Path, within: str = "") -> Iterator[str]:
        """The relative paths of the files and whole subfolders that textent did not write."""
        for path in (folder / within).iterdir():
            name = within + path.name
            if path.name.startswith(PARTIAL) or name in self.merged:
                continue
            if any(fnmatchcase(name, pattern) for pattern in self._patterns):
                continue
            if path.is_dir() and any(pattern.startswith(f"{name}/") for pattern in self._patterns):
                yield from self._users_files(folder, f"{name}/")
            else:
                yield name


def _carry_over(source: Path, target: Path) -> None:
    """Give a file or a tree a second name. The old folder stays whole until the new one has replaced it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True, copy_function=_link_or_copy)
    else:
        _link_or_copy(source, target)


def _link_or_copy(source: str | Path, target: str | Path) -> None:
    with suppress(OSError):  # FAT and some network file systems have no hard links
        os.link(source, target, follow_symlinks=False)
        return
    shutil.copy2(source, target, follow_symlinks=False)
