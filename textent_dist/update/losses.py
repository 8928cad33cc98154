"""Telling a wrong or broken input from a real change, before it takes most of a model with it."""

from collections.abc import Sequence

import numpy as np

from textent_dist.arrays.ragged import offsets_of
from textent_dist.corpus.shards import Dataset
from textent_dist.runtime.errors import UserError
from textent_dist.update.changes import Changes

MOST = 0.5
"""A change may remove up to this share of a model's entities."""


def refuse_large_loss(
    entities: int, changes: Changes, data: Dataset, remedy: str, known_words: np.ndarray | None = None
) -> None:
    """`changes` are what `data` would do to a model of so many `entities`. See `_is_blank` for `known_words`."""
    if len(changes.deleted) + len(changes.edited) <= MOST * entities:
        return
    # Rows that are numbered alike match by their ids, though neither title nor text is the same.
    new_titles = set(changes.renamed.values())
    replaced = [title for title in changes.edited if title in new_titles]
    blank = _is_blank(data, known_words)
    blanked = [
        title for title in changes.edited if title not in new_titles and blank[data.vocabulary.targets.find(title)]
    ]
    losses = {"deleted": changes.deleted, "replaced by another page": replaced, "left without a text": blanked}
    if (lost := sum(map(len, losses.values()))) > MOST * entities:
        details = " and ".join(f"{len(titles):,} {kind} ({few(titles)})" for kind, titles in losses.items() if titles)
        raise UserError(
            f"this input would remove {lost:,} of the model's {entities:,} entities: {details}. Nothing was changed; "
            f"check the input's path and options, or {remedy}"
        )


def few(titles: Sequence[str]) -> str:
    return ", ".join(titles[:3]) + (", ..." if len(titles) > 3 else "")


def _is_blank(data: Dataset, known_words: np.ndarray | None) -> np.ndarray:
    """Whether each page says no more than its title, or the same as another page, as error pages do.

    With `known_words`, a bool for each word of `data`, only those count.
    """
    empty = []
    for block in map(data.read_block, range(len(data.blocks))):
        offsets = block.word_offsets
        if known_words is not None:
            offsets = offsets_of(known_words[block.words])[offsets]
        empty.append((np.diff(offsets) <= np.diff(block.title_offsets)) & (np.diff(block.link_offsets) == 0))
    _, text_numbers, uses = np.unique(data.vocabulary.target_digests, return_inverse=True, return_counts=True)
    return np.concatenate(empty) | (uses[text_numbers] > 1)
