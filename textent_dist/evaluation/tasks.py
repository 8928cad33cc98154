"""The tasks, with their data read: what the commands and the suite both run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from textent_dist.evaluation import entity_typing, retrieval
from textent_dist.evaluation.baselines import Embedding
from textent_dist.evaluation.classification.finetune import TuningConfig, fine_tune
from textent_dist.evaluation.classification.labelled import Columns, Labelled, read_splits, with_links
from textent_dist.evaluation.classification.scores import classification_metrics
from textent_dist.evaluation.classification.text_baselines import TEXT_BASELINES, logistic
from textent_dist.evaluation.sources import Subject
from textent_dist.evaluation.task_files import read_freebase_ids, read_queries, read_type_files
from textent_dist.model.textent import EntityLinker
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

NEAREST_ENTITIES = 4


class NotApplicableError(UserError):
    """The model is not of a kind that can do the task. A suite leaves that cell empty."""


def entity_vectors_of(subject: Subject) -> Embedding:
    if isinstance(subject, str) or not isinstance(subject.entities, np.ndarray):
        raise NotApplicableError("this baseline has no dense entity vectors; give a model, a file of vectors, or svd")
    return subject


def _check_readable(subject: Subject, entities: Sequence[Sequence[str]]) -> None:
    model = None if isinstance(subject, str) else subject.model
    if model is not None and model.encoder.variant == "entity" and not any(entities):
        raise NotApplicableError("this model reads only entities, and the texts have none; give it a linker")


def _link(texts: Sequence[str], linker: EntityLinker | None) -> Sequence[Sequence[str]]:
    return linker.entities(list(texts)) if linker else [()] * len(texts)


@dataclass(frozen=True)
class Typing:
    seeded: ClassVar = True
    splits: tuple[entity_typing.Types, ...]
    freebase_ids: dict[str, str]
    rescale: bool

    @classmethod
    def read(cls, train: Path, dev: Path, test: Path, rescale: bool = True) -> Self:
        paths = train, dev, test
        splits = tuple(read_type_files(paths))
        for first, second in combinations(range(len(paths)), 2):
            if both := splits[first].keys() & splits[second].keys():
                log.warning(
                    "%s and %s share %d entities, which flatters scores", paths[first], paths[second], len(both)
                )
        return cls(splits, {title: id for path in paths for title, id in read_freebase_ids(path).items()}, rescale)

    def run(self, subject: Subject, seed: int) -> dict:
        embedding = entity_vectors_of(subject)

        def find(title: str) -> int | None:
            row = embedding.find(title)
            return embedding.find(self.freebase_ids.get(title, "")) if row is None else row

        train, dev, test = self.splits
        return entity_typing.evaluate_typing(embedding.entities, find, train, dev, test, seed, self.rescale)


@dataclass(frozen=True)
class Retrieval:
    seeded: ClassVar = False
    titles: Sequence[str]
    texts: Sequence[str]
    entities: Sequence[Sequence[str]]

    @classmethod
    def read(cls, queries: Path, linker: EntityLinker | None = None) -> Self:
        titles, texts = zip(*read_queries(queries), strict=True)
        return cls(titles, texts, _link(texts, linker))

    def run(self, subject: Subject, seed: int = 0) -> dict:
        if isinstance(subject, str):
            raise NotApplicableError(f"{subject} only classifies; give a model, a file of vectors, tfidf or svd")
        _check_readable(subject, self.entities)
        gold = entity_typing.find_rows(self.titles, subject.find)
        if not (gold >= 0).any():
            raise UserError(f"the model has no entity of the queries (such as {self.titles[0]!r}); check both")
        model = subject.model
        queries = subject.encode(self.texts) if model is None else model.encode(self.texts, self.entities)
        coverage = {"known": int((gold >= 0).sum()), "total": len(gold), "entities": subject.entities.shape[0]}
        return {**retrieval.rank_metrics(queries, subject.entities, gold), "coverage": coverage}


@dataclass(frozen=True)
class Classification:
    seeded: ClassVar = True
    train: Labelled
    test: Labelled
    config: TuningConfig

    @classmethod
    def read(
        cls,
        data: Path,
        test: Path | None,
        config: TuningConfig,
        columns: Columns = Columns(),  # noqa: B008
        links: Path | None = None,
        linker: EntityLinker | None = None,
    ) -> Self:
        if links and linker:
            raise UserError("give either a linked file or a linker, not both")
        sets = list(read_splits(data, test, columns))
        if links:
            sets = with_links(sets, links)
        elif linker:
            sets = [replace(texts, entities=_link(texts.texts, linker)) for texts in sets]
        return cls(sets[0], sets[1], config)

    def run(self, subject: Subject, seed: int, save: Path | None = None) -> dict:
        _check_readable(subject, self.train.entities)
        if isinstance(subject, Embedding) and subject.model is not None:
            classifier = fine_tune(subject.model, self.train, self.config, seed)
            predicted = classifier.predict(self.test.texts, self.test.entities)[0]
            if save:
                classifier.save(save)
            return classification_metrics(self.test.labels, predicted) | classifier.summary
        if save:
            raise UserError("only a model or a file of vectors gives a classifier that can be saved; leave out --out")
        if isinstance(subject, str):
            return classification_metrics(self.test.labels, TEXT_BASELINES[subject](self.train, self.test, seed))
        return classification_metrics(self.test.labels, logistic(subject.encode, self.train, self.test))


@dataclass(frozen=True)
class Nearest:
    """The paper's qualitative analysis: the entities nearest to some sentences."""

    seeded: ClassVar = False
    texts: Sequence[str]
    entities: Sequence[Sequence[str]]

    @classmethod
    def read(cls, texts: Sequence[str], linker: EntityLinker | None = None) -> Self:
        return cls(texts, _link(texts, linker))

    def run(self, subject: Subject, seed: int = 0) -> dict:
        if isinstance(subject, str) or subject.model is None:
            raise NotApplicableError("only a model or a file of vectors lists nearest entities")
        _check_readable(subject, self.entities)
        found = subject.model.search_many(self.texts, NEAREST_ENTITIES, entities=self.entities, names=False)
        return {"nearest": {text: [list(hit) for hit in hits] for text, hits in zip(self.texts, found, strict=True)}}


Task = Typing | Retrieval | Classification | Nearest
