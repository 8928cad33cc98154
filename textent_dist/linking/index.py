"""The stored linker: one JSON file and one file of arrays, which is memory-mapped if it is large."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.entities import Entities
from textent_dist.io.contents import VerifiedFiles
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import parse_tensors, write_tensors

TENSORS = "linker.safetensors"
LINKER = StoredFormat("linker", 2, "linker.json", (TENSORS,))
_ARRAYS = ("table", "lp", "sense_offsets", "sense_entities", "priors", "inlink_sets", "inlink_slots")


@dataclass(frozen=True)
class Index:
    about: dict[str, Any]
    """`texts` and `links` read, whether links are `sparse`, the `holdout` percentage, and the `ignore` list."""
    entities: Entities
    anchor_names: Strings
    table: np.ndarray
    """Finds a phrase's anchor: see `spotting.py`."""
    lp: np.ndarray
    """float32 [anchors, CASES]: link probability."""
    sense_offsets: np.ndarray
    """Anchor a has the senses from `sense_offsets[a]` up to `sense_offsets[a + 1]`, commonest first."""
    sense_entities: np.ndarray
    priors: np.ndarray
    """float32 [senses, CASES]: commonness."""
    inlink_sets: np.ndarray
    inlink_slots: np.ndarray
    """The pages that link to each entity: see `relatedness.py`."""
    text_digests: np.ndarray | None = None
    """uint64, sorted: `seen.text_digest` of each text that was read. Release 0.2.0 and before stored none."""
    files: VerifiedFiles | None = field(default=None, kw_only=True)
    """What the arrays point into, if they were loaded."""

    @classmethod
    def load(cls, folder: Path, in_memory: bool = False) -> Self:
        with LINKER.opening(folder) as about:
            about |= {key: kind(about[key]) for key, kind in (("texts", int), ("holdout", int), ("ignore", list))}
            files = VerifiedFiles(folder, {TENSORS: {}}, in_memory, checked=True)
            return cls.from_tensors(about, parse_tensors(files.contents[TENSORS], folder / TENSORS), files)

    @classmethod
    def from_tensors(
        cls, about: dict[str, Any], tensors: dict[str, np.ndarray], files: VerifiedFiles | None = None
    ) -> Self:
        entities, anchor_names = Entities.from_tensors(tensors, "entities"), Strings.from_tensors(tensors, "anchors")
        arrays = {name: read_only(tensors[name]) for name in _ARRAYS}
        return cls(about, entities, anchor_names, **arrays, text_digests=tensors.get("text_digests"), files=files)

    def tensors(self) -> dict[str, np.ndarray]:
        named = self.entities.tensors("entities") | self.anchor_names.tensors("anchors")
        digests = {} if self.text_digests is None else {"text_digests": self.text_digests}
        return named | {name: getattr(self, name) for name in _ARRAYS} | digests

    def save(self, folder: Path) -> None:
        write_tensors(folder / TENSORS, self.tensors())
        LINKER.write(folder, self.about)
