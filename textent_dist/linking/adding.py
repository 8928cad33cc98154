"""Adding links to a corpus that has few or none."""

import tempfile
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Any

from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers import ReadOptions
from textent_dist.linking.build import build_linker
from textent_dist.linking.linker import Linker
from textent_dist.runtime.parallel import Workers


@dataclass(frozen=True)
class LinkAdder:
    linker: Linker
    about: dict[str, Any]
    """With its checksums. A stored linker is pickled as its path, and `prepare` must notice when it was built again."""

    def __call__(self, document: Document) -> Document:
        """The document's own links stay, and it gets none to itself."""
        own = sorted(document.links)
        starts, reached = [link.start for link in own], [0, *accumulate((link.end for link in own), max)]
        added = [
            Link(found.start, found.end, found.title)
            for found in self.linker.annotate(document.text)
            if found.title != document.title and reached[bisect_left(starts, found.end)] <= found.start
        ]
        return replace(document, links=sorted(own + added))


def link_adder(inputs: Sequence[str | Path], options: ReadOptions, source: str | Path, workers: Workers) -> LinkAdder:
    """What `prepare` takes as `annotate`. `source` is a linker's path, or "titles" for the corpus's own."""
    if source != "titles":
        linker = Linker.load(source)
        return LinkAdder(linker, linker.index.about)
    with tempfile.TemporaryDirectory(prefix="textent-", ignore_cleanup_errors=True) as folder:
        # The mapped arrays outlive their file, and travel to workers by value.
        index = build_linker(inputs, Path(folder, "linker"), options=options, workers=workers).index
        return LinkAdder(Linker(index), index.about)
