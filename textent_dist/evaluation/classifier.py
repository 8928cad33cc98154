"""A trained text classifier. Pooling, W and the logistic layer are linear, so they fold into one table of scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from textent_dist.arrays.strings import StringTable
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.evaluation.classification.bags import BAGS_A_TEXT, Bagger, dampened, normalised
from textent_dist.io.files import Row, as_written
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import open_tensors, write_tensors
from textent_dist.kernels.cpu.pool import pool
from textent_dist.kernels.interface import Bags
from textent_dist.model.encode_file import read_texts
from textent_dist.model.textent import TEXTS_A_BATCH, EntityLinker
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

TENSORS = "classifier.safetensors"
CLASSIFIER = StoredFormat("classifier", 2, "classifier.json", (TENSORS,))


@dataclass(frozen=True)
class Classifier:
    classes: list[str]
    bagger: Bagger
    weighting: str
    """A `TuningConfig.weighting`."""
    id_weights: np.ndarray
    scores: np.ndarray
    """float32 [ids, classes]"""
    bias: np.ndarray
    summary: dict[str, Any]
    """What training reported."""

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        folder = Path(folder)
        with CLASSIFIER.opening(folder) as header:
            tensors = open_tensors(folder / TENSORS, in_memory=True)
            tokenizer = Tokenizer.from_json(header["tokenizer"])
            words, entities = tokenizer.load_words(tensors, "words"), StringTable.from_tensors(tensors, "entities")
            bagger = Bagger(tokenizer, words, entities, np.array(tensors.get("pairs", ()), np.int64))
            id_weights, scores, bias = (np.array(tensors[name]) for name in ("id_weights", "scores", "bias"))
            if scores.shape != (len(bagger), len(header["classes"])):
                raise ValueError("its files belong to different classifiers")
            return cls(header["classes"], bagger, header["weighting"], id_weights, scores, bias, header["summary"])

    def save(self, folder: Path) -> None:
        tensors = self.bagger.words.tensors("words") | self.bagger.entities.tensors("entities")
        tensors |= {"id_weights": self.id_weights, "scores": self.scores, "bias": self.bias, "pairs": self.bagger.pairs}
        header = {"classes": self.classes, "weighting": self.weighting, "summary": self.summary}
        with CLASSIFIER.writing(folder) as partial:
            write_tensors(partial / TENSORS, tensors)
            CLASSIFIER.write(partial, header | {"tokenizer": self.bagger.tokenizer.to_json()})

    def predict(
        self, texts: Sequence[str], entities: Sequence[Sequence[str]] | None = None
    ) -> tuple[list[str], np.ndarray]:
        """Each text's class, and the probabilities of all `classes`."""
        if isinstance(texts, str):
            raise TypeError("predict takes a list of texts; for one text, pass [text]")
        bags = weighted(self.bagger.tokens(texts, entities or [()] * len(texts)), self.weighting)
        logits = self.logits(normalised(bags, self.id_weights, self.weighting == "tfidf"))
        return [self.classes[best] for best in logits.argmax(1)], softmax(logits)

    def logits(self, bags: Bags) -> np.ndarray:
        return pool(self.scores, bags).reshape(-1, BAGS_A_TEXT, len(self.classes)).sum(1) + self.bias


def weighted(tokens: Bags, weighting: str) -> Bags:
    return dampened(tokens) if weighting == "tfidf" else tokens


def softmax(logits: np.ndarray) -> np.ndarray:
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def classify_file(
    classifier: Classifier, path: Path, text_column: str | None = None, linker: EntityLinker | None = None
) -> Iterator[Row]:
    """The file's rows, each with its `predicted` class and that class's `probability`."""
    records, linked, done = read_texts(path, text_column), False, 0
    while batch := list(islice(records, TEXTS_A_BATCH)):
        texts, entities, rows = map(list, zip(*batch, strict=True))
        entities = linker.entities(texts) if linker else entities
        linked, done = linked or any(entities), done + len(batch)
        if not linked and not len(classifier.bagger.words):
            raise UserError("this classifier reads only entities, and the texts have none; give it a --linker")
        for row, label, probabilities in zip(rows, *classifier.predict(texts, entities), strict=True):
            if taken := row.keys() & {"predicted", "probability"}:
                raise UserError(f"{path} has a column {min(taken)!r}, which would be replaced; rename it")
            yield as_written(row) | {"predicted": label, "probability": round(float(probabilities.max()), 4)}
    if not done:
        raise UserError(f"{path} holds no texts; check the path")
    if not linked and classifier.summary.get("linked"):
        log.warning("This classifier learnt from entities too, and these texts have none; give it the same --linker")
