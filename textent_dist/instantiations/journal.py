"""Writing an annotation file, whose format `annotations.py` describes."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from textent_dist.instantiations.annotations import (
    ANNOTATIONS,
    Decision,
    is_annotation_file,
    is_cut_short,
    read_annotations,
)
from textent_dist.io.atomic import atomic_path
from textent_dist.io.contents import file_version
from textent_dist.io.files import COMPRESSED
from textent_dist.io.limits import MAX_RECORD, too_large
from textent_dist.io.outputs import claim, explaining_full_disk
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_HEADER = json.dumps({"format": f"textent-{ANNOTATIONS.name}", "version": ANNOTATIONS.version}).encode() + b"\n"


class Journal:
    """An annotation file open for writing. A change is on disk before it is in `annotations`.

    It keeps the file's bytes in memory too, to write them again if the file is moved or deleted.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._content = bytearray(_HEADER)
        self._status: os.stat_result | None = None
        """Of the file, when it was last known to hold `_content`."""
        if self._is_gone():
            self._rewrite(self._content)
        elif not is_annotation_file(path):
            raise UserError(f"{path} is not an annotation file; name one that `annotate` wrote, or a new --out")
        self.annotations = read_annotations(path)
        self._text_numbers = {text: number for number, text in enumerate(self.annotations.numbered_texts)}
        self._content, self._status = bytearray(path.read_bytes()), path.stat()
        self._end_last_line()

    def add(self, title: str, decision: Decision) -> None:
        text = decision.pairs[0].text
        if text not in self._text_numbers:
            self._append({"title": title, "text": text})
            self._text_numbers[text] = len(self.annotations.numbered_texts)
            self.annotations.numbered_texts.append(text)
            self.annotations.titles[text] = title
        self._append(self._record(decision))
        self.annotations.decisions.append(decision)

    def undo(self, decision: Decision | None = None) -> None:
        """Take back a decision; by default, the latest."""
        latest = self.annotations.decisions[-1]
        if decision in (None, latest):
            self._append({"undo": True})
        else:
            self._upgrade_header()
            self._append({"withdraw": self._record(decision)})
        self.annotations.withdraw(decision or latest)

    def _record(self, decision: Decision) -> dict[str, Any]:
        pairs = [{"set": pair.set, "item": pair.item, "sentences": pair.sentences} for pair in decision.pairs]
        return decision._asdict() | {"pairs": pairs, "text": self._text_numbers[decision.pairs[0].text]}

    def _append(self, record: dict[str, Any]) -> None:
        line = json.dumps(record, ensure_ascii=False).encode() + b"\n"
        if len(line) > MAX_RECORD:
            raise too_large(str(self.path), "split this text")
        self._check_file()
        with explaining_full_disk(self.path), self.path.open("r+b", buffering=0) as file:
            size, written = file.seek(0, os.SEEK_END), 0
            try:
                while written < len(line):
                    written += file.write(line[written:])
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
            self._status = os.fstat(file.fileno())
        self._content += line

    def _check_file(self) -> None:
        """Make sure that the file holds `_content`, since a record means nothing after other lines."""
        if self._is_gone():
            self._rewrite(self._content)
            log.warning(f"{self.path} was moved, deleted or emptied, so it has been written again with every answer")
            return
        status = self.path.stat()
        if self._status and file_version(status) == file_version(self._status):
            return
        if status.st_size != len(self._content) or self.path.read_bytes() != self._content:
            raise UserError(
                f"another program has changed {self.path}; move that file away to have all your answers written "
                "there again, or restart the command to go on from what it holds now"
            )

    def _is_gone(self) -> bool:
        return not (self.path.exists() and self.path.stat().st_size)

    def _end_last_line(self) -> None:
        """Drop a last line that was cut short, or give a whole one its line end."""
        start = max(map(self._content.rfind, (b"\n", b"\r"))) + 1
        if last := bytes(self._content[start:]):
            self._rewrite(self._content[:start] if is_cut_short(last) else self._content + b"\n")

    def _upgrade_header(self) -> None:
        if not self._content.startswith(_HEADER):
            self._check_file()
            self._rewrite(b"".join([_HEADER, *self._content.splitlines(keepends=True)[1:]]))

    def _rewrite(self, content: bytes | bytearray) -> None:
        with explaining_full_disk(self.path), atomic_path(self.path) as partial:
            partial.write_bytes(content)
            if self._status:
                partial.chmod(stat.S_IMODE(self._status.st_mode))  # what was private stays private
        self._content, self._status = bytearray(content), self.path.stat()


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """For one writer at a time."""
    if path.is_dir() or path.suffix.lower() in COMPRESSED:
        raise UserError(f"{path} cannot take annotations; give --out a plain file, such as mine.jsonl")
    with claim(path):
        yield Journal(path)
