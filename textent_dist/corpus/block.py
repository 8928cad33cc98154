"""A block of documents as flat arrays: one WebDataset sample."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.ragged import offsets_of


class Block(NamedTuple):
    """All int32. Document i has `words[word_offsets[i]:word_offsets[i + 1]]`, and links and title words likewise."""

    targets: np.ndarray
    """The entity that each document describes."""
    word_offsets: np.ndarray
    words: np.ndarray
    """Word ids in text order, without unknown words."""
    link_offsets: np.ndarray
    link_contexts: np.ndarray
    """The linked entity's id as a contextual entity, or -1."""
    link_targets: np.ndarray
    """The linked entity's id as a target, or -1."""
    link_positions: np.ndarray
    """How many of the document's words come before the anchor. Never falls within a document.

    An anchor that lies beyond `corpus.max_words` has all of them before it."""
    title_offsets: np.ndarray
    title_words: np.ndarray


_RUNS = {
    "word_offsets": ["words"],
    "link_offsets": ["link_contexts", "link_targets", "link_positions"],
    "title_offsets": ["title_words"],
}


def join_blocks(blocks: Sequence[Block]) -> Block:
    def joined(name: str, arrays: tuple[np.ndarray, ...]) -> np.ndarray:
        if name in _RUNS:
            return offsets_of(np.concatenate([np.diff(offsets) for offsets in arrays]), np.int32)
        return np.concatenate(arrays)

    return Block(*map(joined, Block._fields, zip(*blocks, strict=True)))


def slice_block(block: Block, start: int, stop: int) -> Block:
    """Documents `start` up to `stop`."""
    fields = {"targets": block.targets[start:stop]}
    for name, columns in _RUNS.items():
        offsets = getattr(block, name)[start : stop + 1]
        fields[name] = offsets - offsets[0]
        fields |= {column: getattr(block, column)[offsets[0] : offsets[-1]] for column in columns}
    return Block(**fields)
