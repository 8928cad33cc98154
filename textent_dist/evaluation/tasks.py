"""The tasks, with their data read: what the commands and the suite both run.

`run` returns the scores as a dictionary that JSON can hold. Under `ITEMS` it has what the run did on each test item,
from which the task's `scorer` computes the scores of any resample of the test set.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from textent_dist.evaluation import entity_typing, retrieval
from textent_dist.evaluation.baselines import Embedding
from textent_dist.evaluation.classification.finetune import TuningConfig, fine_tune
from textent_dist.evaluation.classification.labelled import Columns, Labelled, read_splits, with_links, without_copies
from textent_dist.evaluation.classification.scores import classification_metrics, classification_scores
from textent_dist.evaluation.classification.text_baselines import TEXT_BASELINES, logistic
from textent_dist.evaluation.intervals import ITEMS, compare_all, weighted_means, whole_set_scores
from textent_dist.evaluation.queries import Queries, read_judged_queries
from textent_dist.evaluation.sources import Subject, model_of
from textent_dist.evaluation.task_files import read_freebase_ids, read_type_files
from textent_dist.evaluation.trec import TrecFiles, page_namer
from textent_dist.model.textent import EntityLinker
from textent_dist.runtime.errors import UserError

NEAREST_ENTITIES = 4


class NotApplicableError(UserError):
    """The model is not of a kind that can do the task. A suite leaves that cell empty, and says why."""


def entity_vectors_of(subject: Subject) -> Embedding:
    if not isinstance(subject, Embedding) or not isinstance(subject.entities, np.ndarray):
        raise NotApplicableError("this baseline has no dense entity vectors; give a model, a file of vectors, or svd")
    return subject


def _check_readable(subject: Subject, entities: Sequence[Sequence[str]]) -> None:
    model = model_of(subject)
    if model is not None and model.encoder.variant == "entity" and not any(entities):
        raise NotApplicableError("this model reads only entities, and the texts have none; give it a linker")


def _link(texts: Sequence[str], linker: EntityLinker | None) -> Sequence[Sequence[str]]:
    return linker.entities(list(texts)) if linker else [()] * len(texts)


@dataclass(frozen=True)
class Typing:
    seeded: ClassVar = True
    scorer: ClassVar = staticmethod(entity_typing.typing_scores)
    splits: tuple[entity_typing.Types, ...]
    """Train, dev and test."""
    freebase_ids: dict[str, str]
    rescale: bool

    @classmethod
    def read(cls, train: Path, dev: Path, test: Path, rescale: bool = True) -> Self:
        paths = train, dev, test
        freebase_ids = {title: id for path in paths for title, id in read_freebase_ids(path).items()}
        return cls(tuple(read_type_files(paths)), freebase_ids, rescale)

    def run(self, subject: Subject, seed: int) -> dict:
        embedding = entity_vectors_of(subject)

        def find(title: str) -> int | None:
            row = embedding.pages.find(title)
            return embedding.pages.find(self.freebase_ids.get(title, "")) if row is None else row

        train, dev, test = self.splits
        return entity_typing.evaluate_typing(embedding.entities, find, train, dev, test, seed, self.rescale)

    @staticmethod
    def describe_coverage(result: dict) -> str:
        coverage = result["coverage"]
        known = ", ".join(f"{part['known']:,} of {part['total']:,} {name}" for name, part in coverage.items())
        text = f"the model has {known} entities"
        if missing := coverage["test"]["total"] - coverage["test"]["known"]:
            text += f"; the {missing:,} test entities that it lacks get no type, and count as wrong"
        if result["overlap"]:
            text += f"; {result['overlap']:,} entities of train and dev are in a later split too, and count only there"
        return text


@dataclass(frozen=True)
class Retrieval:
    seeded: ClassVar = False
    scorer: ClassVar = staticmethod(weighted_means)
    queries: Queries
    entities: Sequence[Sequence[str]]
    """Those that a linker found in each query."""

    @classmethod
    def read(cls, path: Path, linker: EntityLinker | None = None, split: str | None = None) -> Self:
        queries = read_judged_queries(path, split)
        return cls(queries, _link(queries.texts, linker))

    def run(self, subject: Subject, seed: int = 0, trec: TrecFiles | None = None) -> dict:
        if isinstance(subject, str):
            raise NotApplicableError(f"{subject} only classifies; give a model, a file of vectors, bm25, tfidf or svd")
        _check_readable(subject, self.entities)
        self._check_held_out(subject)
        queries, pages = self.queries, subject.pages
        rows = queries.rows_in(pages)
        if max(rows.values()) < 0:
            raise UserError(f"the model has no page of the queries (such as {next(iter(rows))!r}); check both")
        page_id = page_namer(pages, {row: name for name, row in rows.items() if row < 0}, queries.by_id)

        metrics, relevant_rows, unanswered = [], [], 0
        rankings = subject.scores(queries.texts, self.entities)
        for id, judged, scores in zip(queries.ids, queries.judgements, rankings, strict=True):
            # Where two names are one page, the higher grade comes last and stays.
            grades = {rows[name]: judged[name] for name in sorted(judged, key=judged.__getitem__)}
            # A page that is judged relevant shares the id only because queries and pages are numbered alike.
            if (own := queries.own_row(id, pages)) is not None and grades.get(own, 0) <= 0:
                scores[own] = -np.inf
            metrics.append(retrieval.query_metrics(scores, grades))
            relevant_rows += [row for row, grade in grades.items() if grade > 0]
            unanswered += bool(not metrics[-1]["mrr"] and scores.max() == -np.inf)
            if trec:
                trec.add(id, scores, grades, page_id)

        items = {name: [query[name] for query in metrics] for name in metrics[0]}
        coverage = {"known": sum(row >= 0 for row in relevant_rows), "total": len(relevant_rows)}
        coverage |= {"entities": len(pages), "queries": len(metrics), "unanswered": unanswered}
        return {**whole_set_scores(items, self.scorer), "coverage": coverage, ITEMS: items}

    def _check_held_out(self, subject: Subject) -> None:
        model = model_of(subject)
        # Vectors from a file do not say what they were trained on, and have no such key.
        if self.queries.held_out and model is not None and model.config["corpus"].get("holdout") == 0:
            raise UserError(
                "this model held no passages out, so it may have been trained on the queries; "
                "train it on the data set that holds them out"
            )

    @staticmethod
    def describe_coverage(result: dict) -> str:
        text = "the model has {known:,} of the {total:,} relevant pages of {queries:,} queries, among {entities:,}"
        if result["coverage"]["unanswered"]:
            text += "; {unanswered:,} queries have no known word, and score 0"
        return text.format(**result["coverage"])


@dataclass(frozen=True)
class Classification:
    seeded: ClassVar = True
    scorer: ClassVar = staticmethod(classification_scores)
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
        train, tested = read_splits(data, test, columns)
        sets = [without_copies(train, tested, data), tested]
        if links:
            sets = with_links(sets, links)
        elif linker:
            sets = [replace(texts, entities=_link(texts.texts, linker)) for texts in sets]
        return cls(sets[0], sets[1], config)

    def run(self, subject: Subject, seed: int, save: Path | None = None) -> dict:
        _check_readable(subject, self.train.entities)
        if isinstance(subject, Embedding) and (model := subject.model) is not None:
            classifier = fine_tune(model, self.train, self.config, seed)
            predicted = classifier.predict(self.test.texts, self.test.entities)[0]
            if save:
                classifier.save(save)
            return classification_metrics(self.test.labels, predicted) | classifier.summary
        if save:
            raise UserError("only a model or a file of vectors gives a classifier that can be saved; leave out --out")
        if isinstance(subject, str):
            return classification_metrics(self.test.labels, TEXT_BASELINES[subject](self.train, self.test, seed))
        if not isinstance(subject, Embedding):
            raise NotApplicableError("this baseline only ranks pages; give a model, a file of vectors, or tfidf-svm")
        return classification_metrics(self.test.labels, logistic(subject.encode, self.train, self.test))


@dataclass(frozen=True)
class Nearest:
    """The paper's qualitative analysis: the entities nearest to some sentences."""

    seeded: ClassVar = False
    texts: Sequence[str]
    entities: Sequence[Sequence[str]]
    requested: bool = True
    """Whether the user asked for it. If not, it does not matter that no model can do it."""

    @classmethod
    def read(cls, texts: Sequence[str], linker: EntityLinker | None = None, requested: bool = True) -> Self:
        return cls(texts, _link(texts, linker), requested)

    def run(self, subject: Subject, seed: int = 0) -> dict:
        if not isinstance(subject, Embedding) or (model := subject.model) is None:
            raise NotApplicableError("only a model or a file of vectors lists nearest entities")
        _check_readable(subject, self.entities)
        # By cosine alone, whatever else `search` weighs.
        nearest = {}
        for text, vector in zip(self.texts, model.encode(self.texts, self.entities), strict=True):
            nearest[text] = [list(hit) for hit in model.search_vector(vector, NEAREST_ENTITIES)]
        return {"nearest": nearest}


ScoredTask = Typing | Retrieval | Classification
Task = ScoredTask | Nearest


def compare(task: ScoredTask, results: Mapping[str, Sequence[dict]]) -> list[dict]:
    """Each model minus each later one, with paired intervals. `results` has the runs of each model, by its name."""
    return compare_all({name: [run[ITEMS] for run in runs] for name, runs in results.items()}, task.scorer)


def without_items(result: dict) -> dict:
    return {key: value for key, value in result.items() if key != ITEMS}
