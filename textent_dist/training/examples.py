"""An epoch's training examples from a window of documents: crops of each document, and the text around links.

An example is a row of int32: its target entity, a random key, and its ranges of the window's words and links.
"""

import numpy as np

from textent_dist.arrays.ragged import offsets_of, owners, ranges
from textent_dist.corpus.block import Block
from textent_dist.kernels.draws import draw
from textent_dist.kernels.interface import EXAMPLE_COLUMNS, Tokens
from textent_dist.training.recipe import ExamplesConfig

# Each use of a key draws from a random stream of its own.
CROP_STREAM, LINK_STREAM, PLACE_STREAM = 3, 4, 6


def draw_examples(window: Block, config: ExamplesConfig, key: int) -> tuple[Tokens, np.ndarray]:
    """The window's tokens and unshuffled examples, [n, EXAMPLE_COLUMNS]. `key` seeds the epoch; n is fixed."""
    if config.titles:
        window = _with_titles(window)
    document_keys = draw(key & 0xFFFFFFFF, window.targets.astype(np.int64))
    parts = [_crops(window, config, draw(document_keys, CROP_STREAM))]
    if config.link_words:
        parts.append(_link_contexts(window, config.link_words, draw(document_keys, LINK_STREAM)))
    return Tokens(window.words, window.link_contexts), np.concatenate(parts)


def crop_counts(lengths: np.ndarray, config: ExamplesConfig) -> np.ndarray:
    """How many crops an epoch takes from documents of these lengths, in words."""
    if not config.crop_words:
        return np.ones_like(lengths)
    words_per_crop = config.words_per_crop or config.crop_words
    return np.maximum(-(-lengths // words_per_crop), config.min_crops)


def _with_titles(window: Block) -> Block:
    """Put each title's words before its document's."""
    title_owners = owners(window.title_offsets)  # [title words]
    title_lengths = np.diff(window.title_offsets)  # [documents]
    return window._replace(
        words=np.insert(window.words, window.word_offsets[title_owners], window.title_words),
        word_offsets=window.word_offsets + window.title_offsets,
        link_positions=window.link_positions + title_lengths[owners(window.link_offsets)],
    )


def _crops(window: Block, config: ExamplesConfig, document_keys: np.ndarray) -> np.ndarray:
    """Spans of `config.crop_words` words, with the links among them. Their target is the document's own entity."""
    offsets, size = window.word_offsets, config.crop_words
    if not size:
        links = window.link_offsets
        return _rows(window.targets, document_keys, offsets[:-1], offsets[1:], links[:-1], links[1:])
    document_lengths = np.diff(offsets).astype(np.int64)  # [documents]
    counts = crop_counts(document_lengths, config)  # [documents]

    # From here on, each array is [crops].
    documents = owners(offsets_of(counts)).astype(np.int64)
    numbers = ranges(np.zeros_like(counts), counts)  # 0, 1, 2... within each document
    keys = draw(document_keys[documents], numbers)
    lengths = document_lengths[documents]
    # Each crop's middle falls in its own part of the document, so that an epoch covers the text evenly.
    jitter = draw(keys, PLACE_STREAM) * lengths >> 32  # uniform in [0, length)
    middles = (numbers * lengths + jitter) // counts[documents]
    if config.opening_bias:
        # What people ask about a page is mostly said at its beginning.
        fractions = middles / np.maximum(lengths, 1)
        middles = (fractions ** (1 + config.opening_bias) * lengths).astype(np.int64)
    starts = np.clip(middles - size // 2, 0, np.maximum(lengths - size, 0))
    ends = np.minimum(starts + size, lengths)

    # One sorted list of (document, position) finds every crop's links. The last crop takes those after the last word.
    link_places = owners(window.link_offsets).astype(np.int64) << 32 | window.link_positions  # [links]
    end_places = np.where(ends == lengths, documents + 1 << 32, documents << 32 | ends)
    first_links = np.searchsorted(link_places, documents << 32 | starts)
    last_links = np.searchsorted(link_places, end_places)
    base = offsets[documents]
    return _rows(window.targets[documents], keys, base + starts, base + ends, first_links, last_links)


def _link_contexts(window: Block, size: int, document_keys: np.ndarray) -> np.ndarray:
    """The `size` words around each link, with the linked entity as their target.

    They get no contextual entities, since the link itself would give the answer away. Each array is [links].
    """
    documents = owners(window.link_offsets)
    numbers = np.arange(len(documents)) - window.link_offsets[documents]
    base, limit = window.word_offsets[documents], window.word_offsets[documents + 1]
    anchors = base.astype(np.int64) + window.link_positions
    first = anchors - size // 2
    starts, ends = np.maximum(first, base), np.minimum(first + size, limit)
    rows = _rows(window.link_targets, draw(document_keys[documents], numbers), starts, ends)
    # A link with no place in the text, or beyond its cut, stands after the last word, which is not about it.
    return rows[(window.link_targets >= 0) & (anchors < limit)]


def _rows(targets: np.ndarray, keys: np.ndarray, *span_edges: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(targets), EXAMPLE_COLUMNS), np.int32)
    for column, values in enumerate([targets, keys >> 1, *span_edges]):
        rows[:, column] = values
    return rows
