"""How a model's saved vectors relate to those that training produced.

After training, each entity's vector is rebuilt so that its topic stands out, and the encoder gets a linear map that
restores the trained scores (`model/postprocessing_fit.py` fits both). The maps are saved with the model, so that they
can be undone for comparing texts, and applied to pages that come later.

Throughout, d is the model's dimension, a *target* is an entity's vector as training sees it, and `entities` are the
model's saved entity vectors, [entities, d].
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from textent_dist.arrays.chunks import CHUNK_ROWS, row_chunks
from textent_dist.arrays.vectors import unit_rows
from textent_dist.model.nearest import Directions

SAMPLED_ENTITIES = 4096
"""The first so many entities tell how long a saved vector usually is."""
NEIGHBOURS, NEIGHBOUR_WEIGHT, TOPIC_GAIN = 8, 0.6, 1.15
"""For `smooth_topics`, chosen on Wikispeedia's dev split."""
_SINGULAR = 1e-4
"""A direction that a map shrinks by more than this is not restored when the map is undone."""
_WEAK = 1e-2
"""Likewise, where the map has only some of the directions by design."""


class PostProcessing:
    """That of a model whose tables were saved as they were trained, as in the paper: it changes nothing."""

    def __init__(self, dim: int) -> None:
        self.encoding_map = np.eye(dim, dtype=np.float32)
        """[d, d]: a saved encoding is this times the trained one, up to a factor."""

    @cached_property
    def inverse_encoding_map(self) -> np.ndarray:
        return np.linalg.pinv(self.encoding_map, _SINGULAR)

    def undo(self, encodings: np.ndarray) -> np.ndarray:
        """Saved encodings [n, d] as training saw them, up to a factor."""
        return encodings

    def encoding_scale(self, word_vectors: np.ndarray) -> np.float32:
        """The factor that `encoding_map` leaves open, found from some saved word vectors [n, d]."""
        return np.float32(1)

    def targets_of(self, saved: np.ndarray) -> np.ndarray:
        """The targets [n, d] from which training goes on, for some saved entity vectors."""
        return saved

    def retrained(self, saved: np.ndarray, targets: np.ndarray, entities: np.ndarray) -> np.ndarray:
        """What to save, [n, d], once training has moved `targets_of(saved)` to `targets`."""
        return targets

    def place(self, documents: np.ndarray, entities: np.ndarray) -> np.ndarray:
        """Entity vectors [n, d] for new pages, from their directions in the saved space. A zero row stays zero."""
        return _as_long_as(entities[:SAMPLED_ENTITIES], documents)

    def smooth_topics(self, placed: np.ndarray, entities: np.ndarray, directions: Directions) -> np.ndarray:
        """Improve the result of `place`, for pages that will not be trained. `directions` are those of `entities`."""
        return placed


class TopicPostProcessing(PostProcessing):
    """A saved entity vector is a topic part, an identity part, and a last coordinate that evens out its length."""

    def __init__(
        self, topic_axes: np.ndarray, to_targets: np.ndarray, to_entities: np.ndarray, topic_boost: float
    ) -> None:
        self.topic_axes = topic_axes
        """[d - 1, topics]: orthonormal columns, which span the topic part."""
        self.to_targets = to_targets
        """[d, d]: a saved entity vector times this is close to its centred target."""
        self.to_entities = to_entities
        """[d + 1, d]: a document's direction, with a 1 appended, times this is close to its saved entity vector."""
        self.encoding_map = boosted_encoding_map(to_targets, topic_axes, topic_boost)

    @property
    def tables(self) -> dict[str, np.ndarray]:
        """What is saved beside the trained tables."""
        return {"topic_axes": self.topic_axes, "to_targets": self.to_targets, "to_entities": self.to_entities}

    def undo(self, encodings: np.ndarray) -> np.ndarray:
        return encodings @ self.inverse_encoding_map.T

    def encoding_scale(self, word_vectors: np.ndarray) -> np.float32:
        # Learning rates are lengths, and the recipes with post-processing initialise words at length 1.
        return typical_length(self.undo(word_vectors))

    def targets_of(self, saved: np.ndarray) -> np.ndarray:
        return unit_rows(saved @ self.to_targets)

    def retrained(self, saved: np.ndarray, targets: np.ndarray, entities: np.ndarray) -> np.ndarray:
        # The least change to the saved vector that changes its scores as training did.
        moved = saved + (unit_rows(targets) - self.targets_of(saved)) @ self._from_targets
        return typical_length(entities) * unit_rows(moved)

    def place(self, documents: np.ndarray, entities: np.ndarray) -> np.ndarray:
        known = entities[:SAMPLED_ENTITIES]
        known_topic, known_identity = self._split(known)
        topic, identity = self._split(with_ones(documents) @ self.to_entities)
        # A regression gets directions right and the parts' lengths wrong, which alone costs 15 points of typing.
        parts = _as_long_as(known_topic, topic) + _as_long_as(known_identity, identity)  # [n, d - 1]
        vectors = np.pad(parts, ((0, 0), (0, 1)), constant_values=known[:, -1].mean())
        return _as_long_as(known, vectors) * documents.any(1, keepdims=True)

    def smooth_topics(self, placed: np.ndarray, entities: np.ndarray, directions: Directions) -> np.ndarray:
        # An untrained page's topic is noisier than a trained one's. Leaning on its trained neighbours removes some of
        # the noise, and a little more length makes up for the rest.
        axes, smoothed = _with_last_coordinate(self.topic_axes), placed.copy()
        for chunk in row_chunks(len(placed)):
            neighbours, _ = directions.nearest(placed[chunk], NEIGHBOURS)
            own = placed[chunk] @ axes  # [n, topics], as are the next two
            around = entities[neighbours].mean(1) @ axes
            blended = unit_rows(unit_rows(own) + NEIGHBOUR_WEIGHT * unit_rows(around))
            length = TOPIC_GAIN * np.linalg.norm(own, axis=1, keepdims=True)
            smoothed[chunk] += (length * blended - own) @ axes.T
        return smoothed

    @cached_property
    def _from_targets(self) -> np.ndarray:
        return np.linalg.pinv(self.to_targets, _SINGULAR)

    def _split(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The topic and identity parts, each [n, d - 1]."""
        topic = vectors[:, :-1] @ self.topic_axes @ self.topic_axes.T
        return topic, vectors[:, :-1] - topic


class SeparateTopicPostProcessing(TopicPostProcessing):
    """The topic has the first coordinates to itself, and comes from the entity's document alone."""

    def smooth_topics(self, placed: np.ndarray, entities: np.ndarray, directions: Directions) -> np.ndarray:
        return placed  # a new page's topic is made just as a trained one's was

    @cached_property
    def _from_targets(self) -> np.ndarray:
        # Only the identity moves. The topic could reach the directions that were dropped, but by huge steps.
        of_identity = self.to_targets.copy()
        of_identity[: self.topic_axes.shape[1]] = 0
        return np.linalg.pinv(of_identity, _WEAK)


def postprocessing_of(tables: Mapping[str, np.ndarray], config: Mapping[str, Any]) -> PostProcessing:
    """The post-processing that a model's tables went through."""
    if "to_targets" not in tables:
        return PostProcessing(tables["inputs"].shape[1])
    topic_boost = config["finish"].get("topic_boost", 0.0)  # release 0.1.0 had none
    kind = SeparateTopicPostProcessing if config["finish"].get("layout") == "separate" else TopicPostProcessing
    return kind(tables["topic_axes"], tables["to_targets"], tables["to_entities"], topic_boost)


def boosted_encoding_map(to_targets: np.ndarray, topic_axes: np.ndarray, topic_boost: float) -> np.ndarray:
    """`to_targets` alone restores the trained scores, where an entity that has a query's word beats its subject."""
    axes = _with_last_coordinate(topic_axes)
    return to_targets + np.float32(topic_boost) * axes @ (axes.T @ to_targets)


def with_ones(vectors: np.ndarray) -> np.ndarray:
    """[n, d + 1], so that a linear map of the result has a bias."""
    return np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)


def typical_length(vectors: np.ndarray) -> np.float32:
    """The median length of the first rows."""
    return np.float32(max(np.median(np.linalg.norm(vectors[:CHUNK_ROWS], axis=1)), 1e-12))


def _with_last_coordinate(topic_axes: np.ndarray) -> np.ndarray:
    return np.pad(topic_axes, ((0, 1), (0, 0)))


def _as_long_as(others: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(others, axis=1).mean() * unit_rows(vectors)
