"""Composing the entity vectors that a model saves, from what training made. A saved vector has three parts:

- topic: the entity's own document, encoded with the trained word vectors, in the directions where documents differ
  most. It tells a classifier what kind of thing the entity is;
- identity: the rest of its trained target, which tells it from others of its kind;
- a last coordinate that gives all entities one length, and the paper's typing MLP the bias that it lacks.

Throughout, n counts documents and d is the model's dimension.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.vectors import unit_rows
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.terms import gram, regression

LAST_COORDINATE = 0.8
"""Its usual size, beside a topic part of length 1."""
COORDINATE_SIZE = 0.6
"""The root mean square of the saved vectors' coordinates: what the typing MLP learns well from."""


class Trained(NamedTuple):
    """What training made of some documents."""

    rows: np.ndarray
    """[n]: the row of each document's entity."""
    targets: np.ndarray
    """[n, d]: the direction of that entity's trained vector."""
    documents: np.ndarray
    """[n, d]: the direction of the document's own text."""
    crops: np.ndarray
    """[n]: how many examples an epoch took from the document."""


class Composer(ABC):
    """It is fitted on a sample of the documents, and then composes the vectors of all."""

    topic_axes: np.ndarray
    """[d - 1, topics]: orthonormal columns, which span the topic part of a saved vector."""

    def __init__(self, sample: Trained, topics: int, config: FinishConfig) -> None:
        self.config = config
        self.target_mean = sample.targets.mean(0)
        self.document_mean = sample.documents.mean(0)
        self.squared_length = 1 + config.identity_weight**2 + LAST_COORDINATE**2
        self.scale = COORDINATE_SIZE * (len(self.target_mean) / self.squared_length) ** 0.5

    def targets(self, trained: Trained) -> np.ndarray:
        """[n, d], centred: the vectors whose scores the saved model should give."""
        return trained.targets - self.target_mean

    def compose(self, trained: Trained) -> np.ndarray:
        """The vectors to save, [n, d]."""
        vectors = self._topic_and_identity(trained)
        missing_square = self.squared_length - np.square(vectors).sum(1, keepdims=True)
        return self.scale * np.hstack([vectors, np.sqrt(np.maximum(missing_square, 0))])

    @abstractmethod
    def _topic_and_identity(self, trained: Trained) -> np.ndarray:
        """[n, d - 1]"""


class SeparateComposer(Composer):
    """The topic takes the first coordinates. To make room, the identity loses the directions that texts use least."""

    def __init__(self, sample: Trained, topics: int, config: FinishConfig) -> None:
        super().__init__(sample, topics, config)
        dim = len(self.target_mean)
        self.topic_axes = np.eye(dim - 1, topics, dtype=np.float32)
        self.topic_directions = _principal_basis(unit_rows(sample.documents - self.document_mean), topics)
        self.identity_directions = _principal_basis(sample.documents, dim - topics - 1)
        self.topic_to_target = regression(self._topics(sample), self.targets(sample), ridge=1e-3)  # [topics, d]

    def targets(self, trained: Trained) -> np.ndarray:
        # A target that had few examples is noisy, and its whole document steadies it.
        targets = trained.targets - self.target_mean
        documents = trained.documents - self.document_mean
        weights = self.config.document_weight / np.sqrt(trained.crops.astype(np.float32))  # [n]
        steadied = unit_rows(targets + weights[:, None] * documents)
        # Along the mean text, a target holds how likely its entity is for any query. Its document does not know that.
        prior = unit_rows(self.document_mean)
        return steadied + np.outer((targets - steadied) @ prior, prior)

    def _topic_and_identity(self, trained: Trained) -> np.ndarray:
        topic = self._topics(trained)  # [n, topics]
        unexplained = self.targets(trained) - topic @ self.topic_to_target  # [n, d]
        identity = unexplained @ self.identity_directions  # [n, d - topics - 1]
        return np.hstack([topic, self.config.identity_weight * identity])

    def _topics(self, trained: Trained) -> np.ndarray:
        return unit_rows((trained.documents - self.document_mean) @ self.topic_directions)


class InPlaceComposer(Composer):
    """The topic replaces the target's own part in the same directions. Checkpoints of release 0.2.0 end this way."""

    def __init__(self, sample: Trained, topics: int, config: FinishConfig) -> None:
        super().__init__(sample, topics, config)
        documents = unit_rows(sample.documents - self.document_mean)[:, :-1]
        self.topic_axes, self.deviations = _principal_axes(documents, topics)
        target_topics = self.targets(sample)[:, :-1] @ self.topic_axes
        self.usual_topic_length = max(np.linalg.norm(target_topics, axis=1).mean(), 1e-6)

    def _topic_and_identity(self, trained: Trained) -> np.ndarray:
        targets = self.targets(trained)[:, :-1]  # [n, d - 1]
        documents = (trained.documents - self.document_mean)[:, :-1]

        target_topic = targets @ self.topic_axes  # [n, topics], as are the next three
        from_target = unit_rows(target_topic * self.deviations)
        from_document = unit_rows(documents @ self.topic_axes)
        topic = unit_rows(from_target + self.config.document_weight * from_document)
        # How topical training made an entity helps retrieval, but lengths that vary much harm typing.
        topic *= np.sqrt(np.linalg.norm(target_topic, axis=1, keepdims=True) / self.usual_topic_length)

        # Turn the whole target down, and put the new topic in the place of its own.
        weight = self.config.identity_weight
        return weight * targets + (topic - weight * target_topic) @ self.topic_axes.T


COMPOSERS: dict[str, type[Composer]] = {"separate": SeparateComposer, "in_place": InPlaceComposer}
"""By the value of `finish.layout`."""


def _principal_basis(vectors: np.ndarray, count: int) -> np.ndarray:
    """[d, count]: an orthonormal basis of the directions in which `vectors` [n, d] are longest.

    Rounding can flip or turn eigenvectors, and saved coordinates must not follow it. So this is the basis of their
    span that is nearest to a fixed one.
    """
    dim = vectors.shape[1]
    # Fewer documents than dimensions leave directions of length 0, and these rows settle which of them are taken.
    tie_breaker = np.diag(np.linspace(0, 1e-3 * (len(vectors) / dim) ** 0.5, dim, dtype=np.float32))
    axes, _ = _principal_axes(np.vstack([vectors, tie_breaker]), count)
    fixed = np.random.default_rng(0).standard_normal((dim, count))
    left, _, right = np.linalg.svd(axes.T @ fixed)
    return (axes @ (left @ right)).astype(np.float32)


def _principal_axes(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The directions [d, count] in which `vectors` [n, d] are longest, strongest first, and their singular values."""
    squares, axes = np.linalg.eigh(gram(vectors))  # in rising order
    singular_values = np.sqrt(np.maximum(squares[::-1][:count], 0))
    return axes[:, ::-1][:, :count].astype(np.float32), singular_values.astype(np.float32)
