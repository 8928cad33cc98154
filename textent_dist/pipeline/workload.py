"""A synthetic corpus with the paper's table sizes, and the real training loop timed on it."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.corpus.block import Block
from textent_dist.corpus.shards import Dataset, write_dataset
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.kernels.backends import open_backend
from textent_dist.runtime.cores import count_cores
from textent_dist.training.config import Config, load_config
from textent_dist.training.init import make_init
from textent_dist.training.loop import fit
from textent_dist.training.state import build_step, table_bytes

SHAPES: dict[str, tuple[str, dict[str, Any]]] = {
    "paper": ("paper", {}),
    "shared": ("paper", {"train.batch_size": 1024, "train.shared_negatives": True, "train.optimizer": "adagrad"}),
    "default": ("default", {}),
}
"""A recipe and its overrides."""
WORDS_PER_LINK = 9
WARM_UP_STEPS = 32


@dataclass(frozen=True)
class Workload:
    """Each target has one document. Lengths are log-normal, with 151 words and 17 links on average."""

    words: int = 242_771
    contexts: int = 327_263
    targets: int = 702_388

    def scaled(self, share: float) -> "Workload":
        return Workload(*(max(2, round(size * share)) for size in (self.words, self.contexts, self.targets)))

    def blocks(self, documents: int = 20_000) -> Iterator[Block]:
        random = np.random.default_rng(0)
        word_shares, context_shares = _zipf(self.words, 1.0), _zipf(self.contexts, 0.8)
        target_of_context = random.permutation(self.targets)[np.arange(self.contexts) % self.targets]
        for first in range(0, self.targets, documents):
            targets = np.arange(first, min(first + documents, self.targets))
            lengths = np.clip(random.lognormal(4.7, 0.8, len(targets)), 5, 2000).astype(int)
            links = np.maximum(np.rint(lengths / WORDS_PER_LINK), 1).astype(int)
            word_offsets = np.append(0, lengths.cumsum())
            link_offsets = np.append(0, links.cumsum())
            words = np.searchsorted(word_shares, random.random(word_offsets[-1]))
            contexts = np.searchsorted(context_shares, random.random(link_offsets[-1]))
            positions = (np.arange(len(contexts)) - np.repeat(link_offsets[:-1], links)) * WORDS_PER_LINK
            # A title is its document's first two words.
            title_offsets = 2 * np.arange(len(targets) + 1)
            title_words = words[word_offsets[:-1, None] + [0, 1]].ravel()
            fields = targets, word_offsets, words, link_offsets, contexts, target_of_context[contexts], positions
            yield Block(*(field.astype(np.int32) for field in (*fields, title_offsets, title_words)))

    def dataset(self, cache: Path) -> Dataset:
        folder = cache / f"synthetic-{self.words}-{self.contexts}-{self.targets}"
        if folder.exists():
            return Dataset(folder)
        sizes = {"w": self.words, "C": self.contexts, "T": self.targets}
        words, contexts, targets = ([f"{prefix}{number}" for number in range(size)] for prefix, size in sizes.items())
        vocabulary = Vocabulary.from_lists(words, contexts, targets)
        return write_dataset(folder, self.blocks(), vocabulary, load_config().corpus)


def shape_config(shape: str, overrides: dict[str, Any] | None = None) -> Config:
    recipe, own = SHAPES[shape]
    return load_config(recipe, {**own, "init.method": "random", "train.epochs": 10**6, **(overrides or {})})


def training_timer(config: Config, data: Dataset, cache: Path) -> Callable[[int, int], dict[str, Any]]:
    """Load the tables once, and return a function of (steps, threads) that times the real loop from the shards on."""
    init_file = make_init(data, config.model, config.init, config.train.seed, cache)
    seeds = count()
    with closing(open_backend(config.run.backend, 1)) as loader:
        step = build_step(loader, data.vocabulary, config.model, config.train, init_file)
    # Fresh pages fault when first written. A real run pays that once, and a short one must not pay it throughout.
    for table in (step.inputs, step.targets):
        table.state[:] = 0

    def timer(steps: int, threads: int) -> dict[str, Any]:
        with closing(open_backend(config.run.backend, threads)) as backend:
            step.backend = backend
            if step.projection:
                step.projection.backend = backend
            # The first, short run compiles or loads the kernels.
            for limit in (min(steps, WARM_UP_STEPS), steps):
                train = replace(config.train, max_steps=max(limit, 1), seed=next(seeds))
                began = time.perf_counter()
                summary = fit(step, data, train, config.examples, io.StringIO())
                seconds = time.perf_counter() - began
        return {
            "backend": backend.description,
            "steps": summary.steps,
            "seconds": seconds,
            "documents_per_second": summary.documents / seconds,
            "examples_per_second": summary.examples / seconds,
            "table_bytes": table_bytes(data.vocabulary, config.model, config.train),
        }

    return timer


def measure_training(config: Config, data: Dataset, cache: Path, steps: int) -> dict[str, Any]:
    return training_timer(config, data, cache)(steps, config.run.threads or count_cores())


def _zipf(size: int, exponent: float) -> np.ndarray:
    """The cumulative probabilities of a Zipf distribution over `size` ids."""
    cumulative = np.cumsum(np.arange(1, size + 1) ** -exponent)
    return cumulative / cumulative[-1]
