"""The order of examples: a pure function of the seed, the epoch and the manifest, whatever the ranks or threads.

Each epoch shuffles the blocks, deals them into windows that fit in memory, and shuffles the examples of each window.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from textent_dist.corpus.block import Block, join_blocks
from textent_dist.corpus.shards import Dataset
from textent_dist.io.storage import is_url
from textent_dist.kernels.draws import draw
from textent_dist.kernels.interface import EXAMPLE_COLUMNS, KEY, TARGET, Tokens
from textent_dist.training.examples import draw_examples
from textent_dist.training.recipe import ExamplesConfig
from textent_dist.training.sections import TrainConfig

WINDOW_WORDS = 16_000_000
REQUESTS_AT_ONCE = 8
"""How many blocks are fetched from object storage at a time. Reading one is mostly waiting."""


class Window(NamedTuple):
    """The documents that are in memory together, and their shuffled examples."""

    epoch: int
    number: int
    ends_epoch: bool
    documents: int
    tokens: Tokens
    examples: np.ndarray
    """[steps, batch, EXAMPLE_COLUMNS], the last batch padded."""
    size: int
    """How many examples are not padding."""


def window_makers(
    data: Dataset, train: TrainConfig, examples: ExamplesConfig, epochs: int, first: tuple[int, int] = (0, 0)
) -> Iterator[Callable[[], Window]]:
    """Yield a function that makes each window, beginning with `first` = (epoch, number). Threads may call them."""
    words = sum(entry.words + entry.documents for entry in data.blocks)
    count = min(-(-words // WINDOW_WORDS), len(data.blocks))

    # A corpus that fits in one window is read once, and not in every epoch.
    @lru_cache(1 if count == 1 else 0)
    def read(*blocks: int) -> Block:
        size = sum(data.blocks[block].words for block in blocks)
        if not is_url(data.location):
            return _join_as_read(map(data.read_block, blocks), size)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as requests:
            return _join_as_read(requests.map(data.read_block, blocks), size)

    def make(epoch: int, number: int, key: int, blocks: np.ndarray) -> Window:
        joined = read(*sorted(blocks.tolist()))
        tokens, drawn = draw_examples(joined, examples, key)
        batches = _shuffle_into_batches(drawn, train.batch_size)
        ends_epoch = number == count - 1
        return Window(epoch, number, ends_epoch, len(joined.targets), tokens, batches, len(drawn))

    seed_key = draw(train.seed >> 32, train.seed & 0xFFFFFFFF)
    for epoch in range(first[0], epochs):
        epoch_key = draw(seed_key, epoch)
        block_keys = draw(draw(epoch_key, 0), np.arange(len(data.blocks)))
        shuffled = np.argsort(block_keys, kind="stable")
        for number, blocks in enumerate(np.array_split(shuffled, count)):
            if (epoch, number) >= first:
                yield partial(make, epoch, number, draw(epoch_key, 1), blocks)


def windows(data: Dataset, train: TrainConfig, examples: ExamplesConfig, epochs: int) -> Iterator[Window]:
    return (make() for make in window_makers(data, train, examples, epochs))


def _join_as_read(blocks: Iterator[Block], size: int) -> Block:
    """`join_blocks` for blocks of `size` words in all, but faster.

    Each block's words are copied while they are in the processor's cache, and its memory then serves the next block.
    """
    words, rest, filled = np.empty(size, np.int32), [], 0
    for block in blocks:
        words[filled : filled + len(block.words)] = block.words
        filled += len(block.words)
        rest.append(Block(*map(np.copy, block._replace(words=words[:0]))))
    return join_blocks(rest)._replace(words=words)


def _shuffle_into_batches(examples: np.ndarray, batch_size: int) -> np.ndarray:
    # The keys are random already. With the place in the low bits, a plain sort is stable, and faster than argsort.
    keys_and_places = examples[:, KEY].astype(np.int64) << 32 | np.arange(len(examples))
    order = np.sort(keys_and_places) & 0xFFFFFFFF
    steps = -(-len(examples) // batch_size)
    padded = np.zeros((steps * batch_size, EXAMPLE_COLUMNS), np.int32)
    np.take(examples, order, axis=0, out=padded[: len(examples)], mode="clip")  # the default mode would buffer `out`
    padded[len(examples) :, TARGET] = -1
    return padded.reshape(-1, batch_size, EXAMPLE_COLUMNS)
