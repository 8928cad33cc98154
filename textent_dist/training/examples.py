"""An epoch's examples from a window of documents: crops, and the text around links."""

import numpy as np

from textent_dist.arrays.ragged import offsets_of, owners, ranges
from textent_dist.corpus.block import Block
from textent_dist.kernels.draws import draw
from textent_dist.kernels.interface import EXAMPLE_COLUMNS, Tokens
from textent_dist.training.recipe import ExamplesConfig

CROP_STREAM, LINK_STREAM, PLACE_STREAM = 3, 4, 6


def draw_examples(window: Block, config: ExamplesConfig, key: int) -> tuple[Tokens, np.ndarray]:
    """Unshuffled examples, [n, EXAMPLE_COLUMNS]. Their number does not depend on `key`, which stands for an epoch."""
    document_keys = draw(key & 0xFFFFFFFF, window.targets.astype(np.int64))
    parts = [_crops(window, config, draw(document_keys, CROP_STREAM))]
    if config.link_words:
        parts.append(_link_contexts(window, config.link_words, draw(document_keys, LINK_STREAM)))
    return Tokens(window.words, window.link_contexts), np.concatenate(parts)


def _crops(window: Block, config: ExamplesConfig, keys: np.ndarray) -> np.ndarray:
    offsets, size = window.word_offsets, config.crop_words
    if not size:
        return _rows(window.targets, keys, offsets[:-1], offsets[1:], window.link_offsets[:-1], window.link_offsets[1:])
    lengths = np.diff(offsets).astype(np.int64)
    counts = np.maximum(-(-lengths // size), config.min_crops)
    documents, numbers = owners(offsets_of(counts)).astype(np.int64), ranges(np.zeros_like(counts), counts)
    keys, lengths = draw(keys[documents], numbers), lengths[documents]
    # Each crop's middle falls in its own stretch of the document, so that an epoch covers the text evenly.
    middles = (numbers * lengths + (draw(keys, PLACE_STREAM) * lengths >> 32)) // counts[documents]
    starts = np.clip(middles - size // 2, 0, np.maximum(lengths - size, 0))
    ends = np.minimum(starts + size, lengths)
    # One sorted list of (document, position) finds every crop's links. The last crop takes those after the last word.
    places = owners(window.link_offsets).astype(np.int64) << 32 | window.link_positions
    first_links = np.searchsorted(places, documents << 32 | starts)
    last_links = np.searchsorted(places, np.where(ends == lengths, documents + 1 << 32, documents << 32 | ends))
    base = offsets[documents]
    return _rows(window.targets[documents], keys, base + starts, base + ends, first_links, last_links)


def _link_contexts(window: Block, size: int, keys: np.ndarray) -> np.ndarray:
    """Words only: among the entities, the link itself would give the answer away."""
    documents = owners(window.link_offsets)
    numbers = np.arange(len(documents)) - window.link_offsets[documents]
    base, limit = window.word_offsets[documents], window.word_offsets[documents + 1]
    first = base.astype(np.int64) + window.link_positions - size // 2
    starts, ends = np.maximum(first, base), np.minimum(first + size, limit)
    rows = _rows(window.link_targets, draw(keys[documents], numbers), starts, ends)
    return rows[(window.link_targets >= 0) & (ends > starts)]


def _rows(targets: np.ndarray, keys: np.ndarray, *span_edges: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(targets), EXAMPLE_COLUMNS), np.int32)
    for column, values in enumerate([targets, keys >> 1, *span_edges]):
        rows[:, column] = values
    return rows
