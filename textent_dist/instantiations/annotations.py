"""Annotation files: JSON Lines that only grow, so that a crash can cost at most the line being written.

After the header, each line is one of these records:

- `{"title", "text"}`: a text. Texts are numbered from 0, in the order of their lines.
- `{"pairs", "yes", "not_a_mention", "text"}`: a decision about pairs of the text with that number.
- `{"undo": true}`: takes back the latest decision.
- `{"withdraw": DECISION}`: takes back an earlier one, which it repeats in full. New in version 2.
"""

import json
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple

from textent_dist.instantiations.candidates import Span, Text
from textent_dist.instantiations.copies import FirstCopies
from textent_dist.io.files import json_rows, open_binary, read_head
from textent_dist.io.limits import MAX_RECORD, too_large
from textent_dist.io.stored import StoredFormat
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

ANNOTATIONS = StoredFormat("annotation-file", 2, "")

PairKey = tuple[str, Span, Span]
Mention = tuple[str, Span]
"""A text, and a phrase of it."""


class Candidate(NamedTuple):
    """A pair of phrases to judge."""

    text: str
    """The whole text."""
    set: Span
    item: Span
    sentences: tuple[int, int]
    """Of the set and of the item."""

    @property
    def key(self) -> PairKey:
        """What makes it the same pair, since two parses of a text may number its sentences differently."""
        return self.text, self.set, self.item


class Decision(NamedTuple):
    """What one key press saves."""

    pairs: list[Candidate]
    """All of one text. The first is the pair that was on screen."""
    yes: bool
    not_a_mention: Span | None = None
    """The phrase that rules these pairs out."""


@dataclass
class Annotations:
    """The content of an annotation file. All offsets index the first copy of their text."""

    copies: FirstCopies = field(default_factory=FirstCopies)
    titles: dict[str, str] = field(default_factory=dict)
    """By text."""
    numbered_texts: list[str] = field(default_factory=list)
    """The text of each text record, as it is written there."""
    decisions: list[Decision] = field(default_factory=list)

    def answers(self) -> dict[Candidate, bool]:
        """A later decision overrides an earlier one."""
        latest = {pair.key: (pair, decision.yes) for decision in self.decisions for pair in decision.pairs}
        return dict(latest.values())

    def non_mentions(self) -> set[Mention]:
        return {(each.pairs[0].text, each.not_a_mention) for each in self.decisions if each.not_a_mention}

    def withdraw(self, decision: Decision) -> None:
        """Remove the latest decision that equals this one."""
        for at in reversed(range(len(self.decisions))):
            if self.decisions[at] == decision:
                del self.decisions[at]
                return
        raise ValueError("it withdraws a decision that no earlier line holds")

    def texts(self) -> Iterator[Text]:
        """The texts with their answers as labels. Pairs that nobody has judged stay unknown."""
        links: dict[str, list[tuple[Span, Span]]] = {text: [] for text in self.titles}
        rejected: dict[str, list[tuple[Span, Span]]] = {text: [] for text in self.titles}
        for pair, yes in self.answers().items():
            (links if yes else rejected)[pair.text].append((pair.set, pair.item))
        return (Text(title, text, links=links[text], rejected=rejected[text]) for text, title in self.titles.items())


def is_annotation_file(path: Path) -> bool:
    return f'"textent-{ANNOTATIONS.name}"'.encode() in read_head(path, 100)


def read_annotations(path: Path, copies: FirstCopies | None = None) -> Annotations:
    """Files that are read with the same `copies` get the same offsets for the same phrases."""
    if not is_annotation_file(path):
        raise UserError(f"{path} is not an annotation file; name one that `annotate` wrote")
    annotations = Annotations(copies or FirstCopies())
    texts: list[_WrittenText] = []
    with open_binary(path) as stream:
        lines = _whole_lines(stream, path)
        ANNOTATIONS.parse(next(lines, b"").removeprefix(BOM_UTF8), str(path))
        for place, record in json_rows(lines, str(path), [], first_line=2):
            try:
                _apply(record, annotations, texts)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
                raise UserError(
                    f"{place} is not a text, a decision or an undo ({error!r}); correct or delete it"
                ) from None
    return annotations


def is_cut_short(line: bytes) -> bool:
    """Whether this is the start of a line whose writing was interrupted."""
    if line.endswith((b"\n", b"\r")) or not line.strip():
        return False
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return True
    return False


def _whole_lines(stream: IO[bytes], path: Path) -> Iterator[bytes]:
    """As bytes, since a line may be cut short in the middle of a character."""
    pieces = iter(lambda: stream.readline(MAX_RECORD + 1), b"")
    for number, line in enumerate((line for piece in pieces for line in piece.splitlines(keepends=True)), 1):
        if len(line) > MAX_RECORD:
            raise too_large(f"{path}, line {number}")
        if is_cut_short(line):
            log.warning(f"{path}, line {number} was cut short while it was saved, and is left out")
        else:
            yield line


class _WrittenText(NamedTuple):
    """A text record, and the way from its offsets to those of the text's first copy."""

    length: int
    first_copy: str
    to_first_copy: Callable[[Span], Span]

    def span(self, offsets: list[int]) -> Span:
        start, end = map(int, offsets)
        if not 0 <= start < end <= self.length:
            raise ValueError(f"{offsets} lies outside the text")
        return self.to_first_copy((start, end))


def _apply(record: dict[str, Any], annotations: Annotations, texts: list[_WrittenText]) -> None:
    if "title" in record:
        text = str(record["text"])
        texts.append(_WrittenText(len(text), *annotations.copies.find(text)))
        annotations.numbered_texts.append(text)
        annotations.titles[texts[-1].first_copy] = record["title"]
    elif "undo" in record:
        annotations.decisions.pop()
    elif "withdraw" in record:
        annotations.withdraw(_decision(record["withdraw"], texts))
    else:
        annotations.decisions.append(_decision(record, texts))


def _decision(record: dict[str, Any], texts: list[_WrittenText]) -> Decision:
    text, pairs = texts[record["text"]], []
    for pair in record["pairs"]:
        set_sentence, item_sentence = map(int, pair["sentences"])
        spans = text.span(pair["set"]), text.span(pair["item"])
        pairs.append(Candidate(text.first_copy, *spans, (set_sentence, item_sentence)))
    if not pairs or not isinstance(record["yes"], bool):
        raise ValueError("a decision has pairs, and yes is true or false")
    phrase = record.get("not_a_mention")
    return Decision(pairs, record["yes"], text.span(phrase) if phrase else None)
