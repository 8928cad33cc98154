"""The stored linker: one JSON file and one file of memory-mapped arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.entities import Entities
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import open_tensors, write_tensors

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
    """Finds a phrase's anchor: see `spotting`."""
    lp: np.ndarray
    """float32 [anchors, CASES]: link probability."""
    sense_offsets: np.ndarray
    """Anchor a has the senses from `sense_offsets[a]` up to `sense_offsets[a + 1]`, commonest first."""
    sense_entities: np.ndarray
    priors: np.ndarray
    """float32 [senses, CASES]: commonness."""
    inlink_sets: np.ndarray
    inlink_slots: np.ndarray
    """See `relatedness`."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        with LINKER.opening(folder) as about:
            about |= {key: kind(about[key]) for key, kind in (("texts", int), ("holdout", int), ("ignore", list))}
            return cls.from_tensors(about, open_tensors(folder / TENSORS))

    @classmethod
    def from_tensors(cls, about: dict[str, Any], tensors: dict[str, np.ndarray]) -> Self:
        named = Entities.from_tensors(tensors, "entities"), Strings.from_tensors(tensors, "anchors")
        return cls(about, *named, *(read_only(tensors[name]) for name in _ARRAYS))

    def tensors(self) -> dict[str, np.ndarray]:
        named = self.entities.tensors("entities") | self.anchor_names.tensors("anchors")
        return named | {name: getattr(self, name) for name in _ARRAYS}

    def save(self, folder: Path) -> None:
        write_tensors(folder / TENSORS, self.tensors())
        LINKER.write(folder, self.about)
