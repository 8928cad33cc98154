"""Which texts a linker has learned from, so that it is never scored on them."""

import hashlib
import zlib
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from textent_dist.corpus.document import Document
from textent_dist.linking.index import Index
from textent_dist.linking.phrases import Words, split_words

if TYPE_CHECKING:
    from textent_dist.model import TextEnt


def held_out_split(title: str, percent: int) -> str | None:
    """`dev` or `test` for an article that a linker built with this holdout never reads."""
    half, place = divmod(zlib.crc32(title.encode()) % 200, 100)
    return ("dev", "test")[half] if place < percent else None


def text_digest(words: Words) -> int:
    """64 bits for a text's sequence of words, whatever its case, punctuation, spacing and line ends."""
    return int.from_bytes(hashlib.sha256(words.keys.data).digest()[:8], "little")


class SeenTexts:
    """The texts that a linker's index was built from, and those that its model was trained on."""

    def __init__(self, index: Index, model: "TextEnt | None") -> None:
        self._index, self._model = index, model

    def by_linker(self, document: Document, linked: Collection[int]) -> bool:
        """`linked` holds the index's numbers of the distinct entities that the document links to."""
        index = self._index
        if index.text_digests is not None:
            return _holds(index.text_digests, text_digest(split_words(document.text)))
        # Linkers of release 0.2.0 and before have no digests. A page is known there by its title, or by its links.
        if document.title in index.entities.titles:
            return not held_out_split(document.title, index.about["holdout"])
        return bool(linked) and _holds(self._link_digests, int(_scrambled(np.array(list(linked))).sum()))

    def by_model(self, document: Document) -> bool:
        """Whether the model has a page of this title, or one of this text and these links."""
        if self._model is None:
            return False
        if document.title in self._model.vocabulary.targets:
            return True
        unix_text = document.text.replace("\r\n", "\n")
        spellings = {document.text, unix_text, unix_text.replace("\n", "\r\n")}
        return any(_holds(self._model_digests, Document("", text, document.links).digest()) for text in spellings)

    @cached_property
    def _model_digests(self) -> np.ndarray:
        assert self._model is not None
        return np.sort(self._model.vocabulary.target_digests)

    @cached_property
    def _link_digests(self) -> np.ndarray:
        """For each page that the linker read, a digest of the set of entities that it links to. Sorted."""
        first_slots, slots = self._index.inlink_sets[:, 0], self._index.inlink_slots
        filled = np.flatnonzero(slots)
        entities = np.searchsorted(first_slots, filled, "right") - 1
        pages, page_of = np.unique(slots[filled], return_inverse=True)
        digests = np.zeros(len(pages), np.uint64)
        np.add.at(digests, page_of, _scrambled(entities))
        return np.sort(digests)


def _scrambled(entities: np.ndarray) -> np.ndarray:
    """A hash of each entity's number. Their sum stands for a set, in any order."""
    mixed = (entities.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)


def _holds(ordered: np.ndarray, value: int) -> bool:
    place = ordered.searchsorted(ordered.dtype.type(value))
    return bool(place < len(ordered) and ordered.item(place) == value)
