"""Recognising copies of a text that differ only in white space, such as line ends, or in byte order marks."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from textent_dist.instantiations.candidates import Span, Text
from textent_dist.runtime.progress import log

_BOM = "\ufeff"


def text_digest(text: str) -> int:
    """A 64-bit hash that all copies of a text share. Saved detectors hold these, so it must never change."""
    visible = "".join(text.replace(_BOM, "").split())
    digest = hashlib.blake2b(visible.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def span_mapper(source: str, target: str) -> Callable[[Span], Span]:
    """A function from a span of `source` to the span of the same characters in its copy `target`."""
    if source == target:
        return lambda span: span
    in_source, in_target = _visible_offsets(source), _visible_offsets(target)

    def mapped(span: Span) -> Span:
        first, after = np.searchsorted(in_source, span)
        if first == after:
            return 0, 0  # it held nothing but white space
        return int(in_target[first]), int(in_target[after - 1]) + 1

    return mapped


def _visible_offsets(text: str) -> np.ndarray:
    return np.flatnonzero(np.fromiter((not (char.isspace() or char == _BOM) for char in text), bool, len(text)))


class FirstCopies:
    """Remembers the first copy that it sees of each text, to stand for all later ones."""

    def __init__(self) -> None:
        self._by_digest: dict[int, str] = {}

    def find(self, text: str) -> tuple[str, Callable[[Span], Span]]:
        """The first copy, and a function that maps the spans of `text` to it."""
        first = self._by_digest.setdefault(text_digest(text), text)
        return first, span_mapper(text, first)


def merge_copies(texts: Iterable[Text]) -> dict[int, Text]:
    """Each text once, by digest. The labels of its further copies go into its `other_labels`."""
    groups: dict[int, list[Text]] = {}
    for text in texts:
        groups.setdefault(text_digest(text.text), []).append(text)
    if repeated := sum(len(copies) > 1 for copies in groups.values()):
        log.info(f"{repeated:,} texts occur more than once; each counts once, with the labels of all its copies")
    return {digest: _merge(copies) for digest, copies in groups.items()}


def _merge(copies: list[Text]) -> Text:
    def richness(text: Text) -> tuple[bool, bool, bool]:
        return text.rejected is None, text.clusters is not None, text.parse is not None

    main = max(copies, key=richness)
    return replace(main, other_labels=[_labels_on(main.text, copy) for copy in copies if copy is not main])


def _labels_on(target: str, copy: Text) -> Text:
    """The labels of `copy`, with offsets into `target`."""
    mapped = span_mapper(copy.text, target)

    def moved(pairs: list[tuple[Span, Span]]) -> Iterator[tuple[Span, Span]]:
        return ((mapped(whole), mapped(item)) for whole, item in pairs)

    rejected = None if copy.rejected is None else list(moved(copy.rejected))
    return Text(copy.title, target, links=list(moved(copy.links)), rejected=rejected)
