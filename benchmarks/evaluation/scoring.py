"""The methods behind the quality table: each scores one system on one data set, and keeps the items for pairing."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array, diags_array
from sklearn.linear_model import LogisticRegression
from sklearn.utils.extmath import randomized_svd

from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.document import Document
from textent_dist.evaluation import baselines
from textent_dist.evaluation.baselines import Embedding
from textent_dist.evaluation.classification.finetune import DEV_SHARE, tuning_config
from textent_dist.evaluation.entity_typing import find_rows
from textent_dist.evaluation.intervals import ITEMS, Scores, bootstrap, mean_scores, weighted_means
from textent_dist.evaluation.sources import Subject
from textent_dist.evaluation.task_files import read_type_files
from textent_dist.evaluation.tasks import Classification, Retrieval, Typing
from textent_dist.model.textent import EntityLinker

MLP_SEEDS = 3
LOGISTIC_C = 30
NEIGHBOUR_WEIGHT = 0.6


def search(files: Sequence[Path], subject: Subject) -> Scores:
    """Retrieval, as the mean over sets of queries."""
    runs = (Retrieval.read(file).run(subject) for file in files)
    return mean_scores([bootstrap([run[ITEMS]], Retrieval.scorer) for run in runs])


def sections(folder: Path, split: str, embedding: Embedding) -> Scores:
    """Accuracy of logistic regression on unit vectors, for pages with one type each. A missing page is wrong."""
    train, tested = read_type_files([folder / f"sections.{part}.tsv" for part in ("train", split)])
    train_rows, test_rows = (find_rows(types, embedding.pages.find) for types in (train, tested))
    train_labels, test_labels = (np.array([names[0] for names in types.values()]) for types in (train, tested))

    def features(rows: np.ndarray) -> np.ndarray:
        return LOGISTIC_C**0.5 * unit_rows(embedding.entities[rows])  # the same as setting C

    known = train_rows >= 0
    regression = LogisticRegression(max_iter=1000).fit(features(train_rows[known]), train_labels[known])
    right = (regression.predict(features(test_rows)) == test_labels) & (test_rows >= 0)
    return bootstrap([{"accuracy": right}], weighted_means)


def types(folder: Path, split: str, embedding: Embedding, seed: int) -> Scores:
    """The paper's MLP, as the mean of several seeds: the MLP's own seed moves micro F1 by 2 points.

    Dev entities choose its epoch and thresholds, so each half of dev is scored with the other half choosing them.
    """
    task = Typing.read(*(folder / f"types.{part}.tsv" for part in ("train", "dev", "test")))
    tasks = [task]
    if split == "dev":
        train, dev, _ = task.splits
        even, odd = (dict(list(dev.items())[first::2]) for first in (0, 1))
        tasks = [Typing((train, *halves), {}, rescale=True) for halves in ((even, odd), (odd, even))]
    runs = []
    for turn in range(MLP_SEEDS):
        parts = [task.run(embedding, MLP_SEEDS * seed + turn)[ITEMS] for task in tasks]
        runs.append({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
    return bootstrap(runs, Typing.scorer)


class Texts:
    """A classification data set, which is read and linked once for all seeds and systems."""

    def __init__(self, path: Path, split: str, linker: EntityLinker) -> None:
        self._path, self._split, self._linker = path, split, linker

    @cached_property
    def _task(self) -> Classification:
        task = Classification.read(self._path, None, tuning_config(), linker=self._linker)
        if self._split == "test":
            return task
        # These sets have no dev split, so a fixed share of the training texts stands for one.
        train = task.train
        kept, held = train.split(2 * DEV_SHARE, seed=0)
        return Classification(train.take(kept), train.take(held), task.config)

    def score(self, subject: Subject, seed: int) -> Scores:
        return bootstrap([self._task.run(subject, seed)[ITEMS]], Classification.scorer)


def svd_with_neighbours(documents: Sequence[Document], dim: int = 300) -> Embedding:
    """Each page's TF-IDF SVD, joined with the means of its out-neighbours and its in-neighbours, and cut to `dim`."""
    titled = (replace(page, text=f"{page.title}\n{page.text}") for page in documents)
    plain = baselines.truncated_svd(baselines.tfidf(titled), dim)
    pages, articles = baselines.articles_of(documents)
    pairs = {(row, pages.find(link.target)) for row, page in enumerate(articles) for link in page.links}
    edges = np.array([(source, target) for source, target in pairs if target not in (None, source)])
    links = csr_array((np.ones(len(edges), np.float32), tuple(edges.T)), shape=(len(pages),) * 2)  # [from, to]
    discounts = diags_array(1 / np.sqrt(1 + links.sum(0)))  # a link to a page that all link to says little
    means = (unit_rows(weights @ plain.entities) for weights in (links @ discounts, links.T))
    joined = np.hstack([plain.entities, *(NEIGHBOUR_WEIGHT * mean for mean in means)])
    _, _, axes = randomized_svd(joined, min(dim, *joined.shape), random_state=0)
    # A text has no neighbours, so it takes only the first block of the axes.
    own_axes = axes[:, : plain.entities.shape[1]]
    return Embedding(pages, unit_rows(joined @ axes.T), lambda texts: plain.encode(texts) @ own_axes.T)
