"""Adding links to a corpus that has few or none."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers import ReadOptions
from textent_dist.corpus.titles import title_with_id
from textent_dist.linking.build import make_index
from textent_dist.linking.linker import Linker
from textent_dist.runtime.parallel import Workers


@dataclass(frozen=True)
class LinkAdder:
    linker: Linker
    about: dict[str, Any]
    """The linker's header, with its checksums. A stored linker is pickled as its path, so only this tells `prepare`
    that it was built again."""

    def __call__(self, document: Document) -> Document:
        """Add the links that the linker finds, except those that overlap the document's own or lead to itself."""
        own = sorted(document.links)
        starts = [link.start for link in own]
        reached = [0, *accumulate((link.end for link in own), max)]  # the furthest end among the first n links
        itself = document.title, title_with_id(document.title, document.id)
        added = [
            Link(found.start, found.end, found.title)
            for found in self.linker.annotate(document.text)
            if found.title not in itself and reached[bisect_left(starts, found.end)] <= found.start
        ]
        return replace(document, links=sorted(own + added))


def link_adder(
    inputs: Sequence[str | Path],
    options: ReadOptions,
    source: str | Path,
    workers: Workers,
    scratch: Path,
) -> LinkAdder:
    """What `prepare` takes as `annotate`. `source` is a linker's path, or "titles" to make one from the corpus.

    That one is never stored. Its nameless temporary files are in the folder `scratch`.
    """
    linker = Linker(make_index(inputs, options, workers, scratch)) if source == "titles" else Linker.load(source)
    return LinkAdder(linker, linker.index.about)
