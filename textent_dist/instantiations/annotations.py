"""Annotation files: JSON Lines that only grow, so that a crash can cost at most the line being written."""

import json
import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from textent_dist.instantiations.candidates import Span, Text
from textent_dist.io.files import COMPRESSED, json_rows, open_binary, read_head
from textent_dist.io.outputs import claim
from textent_dist.io.stored import StoredFormat
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

ANNOTATIONS = StoredFormat("annotation-file", 1, "")


class Candidate(NamedTuple):
    text: str
    """The whole text, which is how two files are known to speak of the same one."""
    set: Span
    item: Span
    sentences: tuple[int, int]
    """Of the set and of the item."""


class Decision(NamedTuple):
    """One key press."""

    pairs: list[Candidate]
    yes: bool
    not_a_mention: Span | None = None
    """The phrase that rules these pairs out."""


@dataclass
class Annotations:
    titles: dict[str, str] = field(default_factory=dict)
    """By text, in the order in which lines number them."""
    decisions: list[Decision] = field(default_factory=list)

    def answers(self) -> dict[Candidate, bool]:
        """A later decision overrides an earlier one."""
        return {pair: decision.yes for decision in self.decisions for pair in decision.pairs}

    def non_mentions(self) -> set[tuple[str, Span]]:
        return {(each.pairs[0].text, each.not_a_mention) for each in self.decisions if each.not_a_mention}

    def texts(self) -> Iterator[Text]:
        """Pairs that nobody has judged stay unknown."""
        judged: dict[str, tuple[list, list]] = {text: ([], []) for text in self.titles}
        for pair, yes in self.answers().items():
            judged[pair.text][not yes].append((pair.set, pair.item))
        return (Text(self.titles[text], text, None, *pairs) for text, pairs in judged.items())


def is_annotation_file(path: Path) -> bool:
    return f'"textent-{ANNOTATIONS.name}"'.encode() in read_head(path, 100)


def read_annotations(path: Path) -> Annotations:
    if not is_annotation_file(path):
        raise UserError(f"{path} is not an annotation file; name one that `annotate` wrote, or give it a new --out")
    with open_binary(path) as stream:
        lines = stream.read().removeprefix(BOM_UTF8).splitlines(keepends=True)
    ANNOTATIONS.parse(lines[0], str(path))
    if _is_torn(lines[-1]):
        log.warning(f"{path}, line {len(lines)} was cut short while it was saved, and is left out")
        lines.pop()
    annotations, texts = Annotations(), list[str]()
    for place, row in json_rows(lines[1:], str(path), [], first_line=2):
        try:
            if "title" in row:
                texts.append(str(row["text"]))
                annotations.titles[texts[-1]] = row["title"]
            elif "undo" in row:
                annotations.decisions.pop()
            else:
                annotations.decisions.append(_decision(row, texts[row["text"]]))
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise UserError(f"{place} is not a text, a decision or an undo ({error!r}); correct or delete it") from None
    return annotations


def _is_torn(line: bytes) -> bool:
    try:
        return not line.endswith(b"\n") and not json.loads(line)
    except ValueError:
        return bool(line.strip())


def _decision(row: dict[str, Any], text: str) -> Decision:
    def span(value: list[int]) -> Span:
        start, end = map(int, value)
        if not 0 <= start < end <= len(text):
            raise ValueError(f"{value} lies outside the text")
        return start, end

    pairs = [Candidate(text, span(p["set"]), span(p["item"]), (*map(int, p["sentences"]),)) for p in row["pairs"]]  # type: ignore[arg-type]
    if not pairs or not isinstance(row["yes"], bool):
        raise ValueError("a decision has pairs, and yes is true or false")
    return Decision(pairs, row["yes"], span(row["not_a_mention"]) if row.get("not_a_mention") else None)


class Journal:
    """An annotation file open for writing. A change is on disk before it is in memory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not (path.exists() and path.stat().st_size):
            self._append({"format": f"textent-{ANNOTATIONS.name}", "version": ANNOTATIONS.version})
        self.annotations = read_annotations(path)
        with path.open("r+b") as file:
            last = file.read().rpartition(b"\n")[2]
            if _is_torn(last):
                file.truncate(file.tell() - len(last))
            elif last:
                file.write(b"\n")

    def add(self, title: str, decision: Decision) -> None:
        text, titles = decision.pairs[0].text, self.annotations.titles
        if text not in titles:
            self._append({"title": title, "text": text})
            titles[text] = title
        pairs = [{"set": pair.set, "item": pair.item, "sentences": pair.sentences} for pair in decision.pairs]
        self._append(decision._asdict() | {"pairs": pairs, "text": list(titles).index(text)})
        self.annotations.decisions.append(decision)

    def undo(self) -> None:
        self._append({"undo": True})
        self.annotations.decisions.pop()

    def _append(self, record: dict[str, Any]) -> None:
        with self.path.open("ab", buffering=0) as file:
            size, line = file.tell(), json.dumps(record, ensure_ascii=False).encode() + b"\n"
            if file.write(line) < len(line):
                file.truncate(size)
                raise OSError(f"the disk of {self.path} is full")
            os.fsync(file.fileno())


@contextmanager
def open_journal(path: Path) -> Iterator[Journal]:
    """For one writer at a time."""
    if path.is_dir() or path.suffix.lower() in COMPRESSED:
        raise UserError(f"{path} cannot take annotations; give --out a plain file, such as mine.jsonl")
    with claim(path):
        yield Journal(path)
