"""A block of documents as flat arrays: one WebDataset sample.

In a shard, a long page is several documents in a row with the same target. Those are called records.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.ragged import offsets_of, owners
from textent_dist.kernels.cpu.lanes import kernel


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

    An anchor that lies beyond the words that truncation keeps has all of them before it."""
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


def page_bounds(records: Block) -> np.ndarray:
    """Page i has the records from `bounds[i]` up to `bounds[i + 1]`."""
    return np.append(np.flatnonzero(np.diff(records.targets, prepend=-1)), len(records.targets))


def split_pages(pages: Block, max_words: int, max_links: int) -> Block:
    """Records within both limits. A page's title stays with its first record."""
    if (np.diff(pages.word_offsets) <= max_words).all() and (np.diff(pages.link_offsets) <= max_links).all():
        return pages
    starts = _record_starts(pages.word_offsets, pages.link_offsets, pages.link_positions, max_words, max_links)
    page_of, word_starts, link_starts = np.array(starts, np.int32).T
    link_offsets = np.append(link_starts, pages.link_offsets[-1])
    words_before = word_starts - pages.word_offsets[page_of]
    continued = np.diff(page_of, prepend=-1) == 0
    return pages._replace(
        targets=pages.targets[page_of],
        word_offsets=np.append(word_starts, pages.word_offsets[-1]),
        link_offsets=link_offsets,
        link_positions=pages.link_positions - words_before[owners(link_offsets)],
        title_offsets=np.append(pages.title_offsets[page_of + continued], pages.title_offsets[-1]),
    )


def join_records(records: Block) -> Block:
    """Whole pages again, as they were before `split_pages`."""
    bounds = page_bounds(records)
    offsets = {name: getattr(records, name)[bounds] for name in _RUNS}
    words_before = records.word_offsets[:-1] - offsets["word_offsets"][owners(bounds)]
    positions = records.link_positions + words_before[owners(records.link_offsets)]
    return records._replace(targets=records.targets[bounds[:-1]], link_positions=positions, **offsets)


@kernel
def _record_starts(
    word_offsets: np.ndarray, link_offsets: np.ndarray, positions: np.ndarray, max_words: int, max_links: int
) -> list[tuple[int, int, int]]:
    """Each record's page, first word and first link. A record ends at whichever limit it meets first."""
    starts = []
    for page in range(len(word_offsets) - 1):
        first_word, last_word = word_offsets[page], word_offsets[page + 1]
        word, link, last_link = first_word, link_offsets[page], link_offsets[page + 1]
        while True:
            starts.append((page, word, link))
            word, first_link = word + min(max_words, last_word - word), link
            while link < last_link and (first_word + positions[link] < word or word == last_word):
                if link - first_link == max(max_links, 1):
                    word = first_word + positions[link]
                    break
                link += 1
            if word == last_word and link == last_link:
                break
    return starts
