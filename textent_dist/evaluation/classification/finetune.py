"""Text classification: a logistic layer over a model's document vectors, trained with or without its tables."""

import math
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np

from textent_dist.arrays.ragged import owners
from textent_dist.evaluation.classification.bags import (
    BAGS_A_TEXT,
    MIN_COUNT,
    SMALL_SET,
    Bagger,
    frequent_pairs,
    normalised,
    take_texts,
)
from textent_dist.evaluation.classification.labelled import Labelled
from textent_dist.evaluation.classification.network import Network
from textent_dist.evaluation.classifier import Classifier, softmax, weighted
from textent_dist.kernels.backends import open_backend
from textent_dist.kernels.interface import Backend, Bags
from textent_dist.model import TextEnt
from textent_dist.runtime.errors import UserError, suggestion
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import by_key, checked, require

DEV_SHARE = 0.1
BATCH_SIZE = 32
MIN_EPOCH_STEPS = 50
"""An epoch of a small set is several passes."""
_FROZEN_SPEED_UP = 10
_PAIR_WEIGHT = 1.5
_IDF_POWER, _CONCENTRATION_POWER, _SMOOTHING = 0.7, 0.4, 0.02


@dataclass(frozen=True, kw_only=True)
class TuningConfig:
    frozen: bool = False
    """Train the logistic layer alone, over the model's own vocabulary."""
    min_count: int = 0
    """Rarer words and entities of the data set are dropped. 0 is 2, but a small set keeps all, by their stems."""
    weighting: Literal["mean", "tfidf"] = "tfidf"
    pairs: bool = True
    """Word pairs in a text's opening get rows too. Only with "tfidf", and not when frozen or on a small set."""
    dropout: float = 0.2
    row_length: float = 4.0
    """W is folded into the rows, which are then scaled to this length on average. 0 leaves both, and trains W."""
    row_rate: float = 0.2
    """Row-wise Adagrad's, for the tables."""
    layer_rate: float = 1e-3
    """Adam's, for the logistic layer and W. Ten times this when frozen."""
    layer_scale: float = 0.1
    """Multiplies the layer's random initial weights, which would hide what the model's rows say about a few texts."""
    margin: float = 2.0
    """Taken off the right class's logit in training, so that texts that are barely right still teach."""
    balance: float = 0.3
    """A text's loss is divided by its class's size to this power."""
    averaging: float = 0.6
    """After each epoch, the classifier is this much of the one before and the rest of the new one."""
    epochs: int = 6
    tolerance: float = 0.005
    """Dev chooses the last epoch whose accuracy is this near the highest: an early one often wins by chance."""
    patience: int = 5
    refit: bool = True
    """Once dev has chosen the number of epochs, train again with dev's texts too."""

    def __post_init__(self) -> None:
        for name in ("dropout", "averaging", "tolerance"):
            require(0 <= getattr(self, name) < 1, name, getattr(self, name), "a value from 0 to below 1")
        for name in ("min_count", "row_length", "row_rate", "layer_rate", "layer_scale", "margin", "balance"):
            require(getattr(self, name) >= 0, name, getattr(self, name), "0 or more")
        for name in ("epochs", "patience"):
            require(getattr(self, name) >= 1, name, getattr(self, name), "1 or more")


RECIPES = {
    "default": TuningConfig(),
    "paper": TuningConfig(
        min_count=5,
        weighting="mean",
        pairs=False,
        dropout=0.5,
        row_length=0,
        row_rate=0.1,
        layer_scale=1,
        margin=0,
        balance=0,
        averaging=0,
        epochs=100,
        tolerance=0,
        refit=False,
    ),
}


def tuning_config(recipe: str = "default", overrides: Iterable[str] = ()) -> TuningConfig:
    """`overrides` are `key=value` strings."""
    if recipe.lower() not in RECIPES:
        raise UserError(f"there is no recipe {recipe}; {suggestion(recipe, RECIPES)}")
    return replace(RECIPES[recipe.lower()], **checked(TuningConfig, by_key(overrides), "--set"))


def fine_tune(model: TextEnt, texts: Labelled, config: TuningConfig = RECIPES["default"], seed: int = 0) -> Classifier:
    """A tenth of `texts` is the dev set, whose accuracy chooses the epoch."""
    train, dev = texts.split(DEV_SHARE, seed)
    with closing(open_backend("numba", 1)) as backend:  # a batch is too small to share between threads
        tuner = _Tuner(backend, model, texts, config, seed)
        best, best_epoch, best_accuracy = None, 0, -1.0
        peak_epoch, peak_accuracy = 0, -1.0
        for epoch, classifier in enumerate(tuner.epochs(train), 1):
            logits = classifier.logits(tuner.bags(dev, classifier))  # [dev, classes]
            accuracy = float(np.mean(logits.argmax(1) == tuner.labels[dev]))
            if accuracy >= peak_accuracy:
                peak_epoch, peak_accuracy = epoch, accuracy
            if accuracy >= peak_accuracy - config.tolerance:
                best, best_epoch, best_accuracy = classifier, epoch, accuracy
            if epoch - peak_epoch == config.patience:
                break
        log.info(f"Classifier: {best_accuracy:.1%} accuracy on {len(dev):,} dev texts, at epoch {best_epoch}")
        assert best is not None
        scale = _calibration(best.logits(tuner.bags(dev, best)), tuner.labels[dev])
        if config.refit:
            best = next(islice(tuner.epochs(np.arange(len(texts))), best_epoch - 1, None))
    summary = {
        "epoch": best_epoch,
        "dev_accuracy": best_accuracy,
        "linked": tuner.linked,
        "config": asdict(config),
        "vocabulary": tuner.vocabulary_sizes,
    }
    return replace(best, scores=scale * best.scores, bias=scale * best.bias, summary=summary)


def _calibration(logits: np.ndarray, labels: np.ndarray) -> float:
    """The factor under which the logits best predict the labels. As in Platt's scaling, n texts vouch for no more than
    (n + 1) / (n + 2), so that a few right answers do not make the classifier certain."""
    count, classes = logits.shape
    targets = np.full(logits.shape, 1 / (count + 2) / (classes - 1))
    targets[np.arange(count), labels] = (count + 1) / (count + 2)
    scales = (2 ** (step / 4) for step in range(-24, 9))
    return max(scales, key=lambda scale: (targets * np.log(softmax(scale * logits) + 1e-30)).sum())


class _Tuner:
    """The labelled texts as bags of ids, and the training of a classifier on any subset of them."""

    def __init__(self, backend: Backend, model: TextEnt, texts: Labelled, config: TuningConfig, seed: int) -> None:
        self._backend, self._model, self._config, self._seed = backend, model, config, seed
        self._classes, self.labels = np.unique(np.array(texts.labels, object), return_inverse=True)
        vocabulary, variant = model.vocabulary, model.encoder.variant
        if config.frozen:
            self._bagger = Bagger.of(vocabulary, variant)
        else:
            self._bagger = Bagger.count(texts, vocabulary.tokenizer, variant, config.min_count)
        tokens = self._bagger.tokens(texts.texts, texts.entities)
        if not len(tokens.rows):
            remedy = "fine-tune the model instead" if config.frozen else "give more texts, or --set min_count=1"
            raise UserError(f"no word or entity of the texts is in the vocabulary; {remedy}")
        word_rows = vocabulary.words.find_all(self._bagger.words)
        contexts = map(vocabulary.find_context, self._bagger.entities)
        entity_rows = [-1 if row is None else len(vocabulary.words) + row for row in contexts]
        self._sources = np.concatenate([word_rows, np.array(entity_rows, np.int32)])
        """Each id's row in the model, or -1."""
        self.linked = bool((tokens.rows >= len(self._bagger.words)).any())
        sizes = {"words": len(self._bagger.words), "entities": len(self._bagger.entities)}
        self.vocabulary_sizes = sizes | {"new": int((self._sources < 0).sum())}
        if config.pairs and config.weighting == "tfidf" and not config.frozen and len(texts) >= SMALL_SET:
            self._bagger = replace(self._bagger, pairs=frequent_pairs(tokens, config.min_count or MIN_COUNT))
            self._sources = np.append(self._sources, np.full(len(self._bagger.pairs), -1))
            tokens = self._bagger.with_pairs(tokens)
        self._bags = weighted(tokens, config.weighting)

    def bags(self, texts: np.ndarray, classifier: Classifier) -> Bags:
        return normalised(take_texts(self._bags, texts), classifier.id_weights, self._config.weighting == "tfidf")

    def epochs(self, texts: np.ndarray) -> Iterator[Classifier]:
        """Train on these texts from the initial weights, and yield the classifier after each epoch."""
        config, random, classes = self._config, np.random.default_rng(self._seed), len(self._classes)
        row_rate, layer_rate = config.row_rate, config.layer_rate
        if config.frozen:
            row_rate, layer_rate = 0.0, _FROZEN_SPEED_UP * layer_rate
        rows, projection = self._initial_weights()
        network = Network(
            self._backend, rows, projection, classes, random, row_rate, layer_rate, config.layer_scale, config.margin
        )
        id_weights = self._id_weights(texts)
        class_sizes = np.bincount(self.labels[texts])
        loss_weights = ((len(texts) / classes / class_sizes) ** config.balance).astype(np.float32)
        passes = math.ceil(MIN_EPOCH_STEPS / math.ceil(len(texts) / BATCH_SIZE))
        averaged: list[np.ndarray] = []
        for _ in range(config.epochs):
            order = np.concatenate([random.permutation(texts) for _ in range(passes)])
            bags = take_texts(self._bags, order)
            kept = random.random(len(bags.rows), np.float32) >= config.dropout
            bags = normalised(bags, id_weights, config.weighting == "tfidf", kept)
            for first in range(0, len(order), BATCH_SIZE):
                offsets = bags.offsets[BAGS_A_TEXT * first : BAGS_A_TEXT * (first + BATCH_SIZE) + 1]
                entries = slice(offsets[0], offsets[-1])
                labels = self.labels[order[first : first + BATCH_SIZE]]
                batch = Bags(offsets - offsets[0], bags.rows[entries], bags.weights[entries])
                network.step(batch, labels, loss_weights[labels])
            latest = [network.id_scores(len(self._bagger.words)), network.bias.copy()]
            averaged = [
                new + config.averaging * (old - new) for old, new in zip(averaged or latest, latest, strict=True)
            ]
            scores, bias = averaged
            yield Classifier(self._classes.tolist(), self._bagger, config.weighting, id_weights, scores, bias, {})

    def _initial_weights(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows, zero for ids that the model lacks, and W if it stays apart."""
        tables, known = self._model.tables, self._sources >= 0
        rows = np.zeros((len(known), self._model.dim), np.float32)
        if not self._config.row_length:
            rows[known] = tables["inputs"][self._sources[known]]
            return rows, np.array(tables["projection"]) if self._model.encoder.variant == "full" else None
        is_word = np.arange(len(known)) < len(self._bagger.words)
        for bag, ids in enumerate((known & is_word, known & ~is_word)):
            part = self._model.encoder.project(tables["inputs"][self._sources[ids]], bag)
            if filled := np.count_nonzero(part.any(1)):
                part *= self._config.row_length * math.sqrt(filled) / np.linalg.norm(part)
            rows[ids] = part
        return rows, None

    def _id_weights(self, texts: np.ndarray) -> np.ndarray:
        """IDF, times how much an id keeps to few classes."""
        if self._config.frozen:
            return self._model.tables["id_weights"][self._sources]
        if self._config.weighting == "mean":
            return np.ones(len(self._bagger), np.float32)
        bags, classes = take_texts(self._bags, texts), len(self._classes)
        entry_labels = self.labels[texts][owners(bags.offsets) // BAGS_A_TEXT]
        cells = bags.rows * np.int64(classes) + entry_labels
        counts = np.bincount(cells, minlength=len(self._bagger) * classes).reshape(-1, classes)  # [ids, classes]
        idf = 1 + np.log((1 + len(texts)) / (1 + counts.sum(1)))
        shares = (counts + _SMOOTHING) / np.bincount(self.labels[texts])
        shares /= shares.sum(1, keepdims=True)
        entropy = -(shares * np.log(shares)).sum(1)
        concentration = 1 - entropy / np.log(classes) + _SMOOTHING
        weights = idf**_IDF_POWER * concentration**_CONCENTRATION_POWER
        weights[len(weights) - len(self._bagger.pairs) :] *= _PAIR_WEIGHT
        return weights.astype(np.float32)
