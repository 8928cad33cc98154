"""Post-processing: from the trained tables to those that a model keeps. The `[finish]` section sets it.

Training spreads the targets evenly, which suits retrieval and hides from a classifier what kind of thing each is. So
an entity's vector is rebuilt from three parts:

- topic: the directions in which documents differ most, from its target and from the opening of its own document;
- identity: the rest of its target, turned down;
- a last coordinate that gives all entities one length, and the paper's typing MLP the bias that it lacks.

The encoder then gets the linear map that best restores the trained scores, so retrieval loses little.
This file fits the maps; `model/postprocessing.py` holds them and applies them later.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.block import Block
from textent_dist.corpus.shards import Dataset
from textent_dist.io.tensors import Pieces
from textent_dist.model.postprocessing import TopicPostProcessing, boosted_encoding_map, with_ones
from textent_dist.runtime.threads import map_threads
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.sections import ModelConfig
from textent_dist.training.terms import gram, product, regression, shares, term_matrix

DOCUMENTS_PER_TOPIC = 4
LAST_COORDINATE = 0.8
"""Its usual size, beside a topic part of length 1."""
COORDINATE_SIZE = 0.6
"""The root mean square of the saved vectors' coordinates: what the typing MLP learns well from."""

Tables = Mapping[str, np.ndarray]


class _Trained(NamedTuple):
    """What training made of some documents."""

    rows: np.ndarray
    """[n]: the row of each document's entity."""
    targets: np.ndarray
    """[n, d]: the direction of that entity's trained vector."""
    documents: np.ndarray
    """[n, d]: the direction of the document's own text."""


def postprocess(
    data: Dataset, tables: Tables, model: ModelConfig, config: FinishConfig
) -> dict[str, np.ndarray | Pieces]:
    """The tables to save. All is fitted on a sample of the blocks, and no table is copied whole: it may be mapped."""
    topics = min(int(config.topic_share * model.dim), data.documents // DOCUMENTS_PER_TOPIC)
    if not topics:
        return dict(tables)

    def read(number: int) -> _Trained:
        block = data.read_block(number)
        documents = document_directions(block, len(data.vocabulary.words), tables, model, config)
        return _Trained(block.targets, unit_rows(tables["targets"][block.targets]), documents)

    sampled_blocks = shares(data)[0]
    already_read = dict(zip(sampled_blocks, map_threads(read, sampled_blocks), strict=True))
    sample = _Trained(*map(np.concatenate, zip(*already_read.values(), strict=True)))
    composer = _Composer(sample, topics, config)
    maps, to_encoding = _fit_maps(sample, composer, config)

    def entity_chunks() -> Iterator[np.ndarray]:
        done = 0
        for number in range(len(data.blocks)):
            trained = already_read.get(number) or read(number)
            first, done = done, done + len(trained.rows)
            assert np.array_equal(trained.rows, range(first, done)), "documents are in their targets' order"
            yield composer.compose(trained)

    entities = Pieces(tables["targets"].shape, entity_chunks())
    return {**tables, "targets": entities, **maps.tables, **mapped_encoder(tables, to_encoding)}


def mapped_encoder(tables: Tables, matrix: np.ndarray) -> dict[str, np.ndarray | Pieces]:
    """The one table to replace so that every encoding is multiplied by `matrix` [d, d]: W, or else the input rows."""
    if "projection" in tables:
        return {"projection": matrix @ tables["projection"]}
    inputs = tables["inputs"]
    return {"inputs": Pieces(inputs.shape, (inputs[chunk] @ matrix.T for chunk in row_chunks(len(inputs))))}


def document_directions(
    block: Block, first_entity: int, tables: Tables, model: ModelConfig, config: FinishConfig
) -> np.ndarray:
    """[documents, d], with each title and opening stressed: they say what kind of thing a document describes."""
    terms = term_matrix(block, first_entity, tables["id_weights"], model.variant, config.opening_weight)
    vectors = product(terms, tables["inputs"])
    if model.variant == "full":
        vectors = vectors @ tables["projection"][:, : model.dim].T
    return unit_rows(vectors)


class _Composer:
    """Builds saved entity vectors from their three parts. The last coordinate of what training made is dropped."""

    def __init__(self, sample: _Trained, topics: int, config: FinishConfig) -> None:
        self.config = config
        self.target_mean, self.document_mean = sample.targets.mean(0), sample.documents.mean(0)

        # The topic axes are the documents' first principal components.
        documents = unit_rows(sample.documents - self.document_mean)[:, :-1]
        variances, components = np.linalg.eigh(gram(documents))  # in rising order
        self.axes = components[:, -topics:].astype(np.float32)  # [d - 1, topics]
        self.deviations = np.sqrt(np.maximum(variances[-topics:], 0)).astype(np.float32)  # [topics]

        target_topics = (sample.targets - self.target_mean)[:, :-1] @ self.axes
        self.usual_topic_length = max(np.linalg.norm(target_topics, axis=1).mean(), 1e-6)
        self.squared_length = 1 + config.identity_weight**2 + LAST_COORDINATE**2
        self.scale = COORDINATE_SIZE * (sample.targets.shape[1] / self.squared_length) ** 0.5

    def compose(self, trained: _Trained) -> np.ndarray:
        """[n, d]."""
        targets = (trained.targets - self.target_mean)[:, :-1]  # [n, d - 1]
        documents = (trained.documents - self.document_mean)[:, :-1]

        target_topic = targets @ self.axes  # [n, topics], as are the next three
        from_target = unit_rows(target_topic * self.deviations)
        from_document = unit_rows(documents @ self.axes)
        topic = unit_rows(from_target + self.config.document_weight * from_document)
        # How topical training made an entity is worth a point of retrieval, but lengths that vary harm typing.
        topic *= np.sqrt(np.linalg.norm(target_topic, axis=1, keepdims=True) / self.usual_topic_length)

        # Turn the whole target down, and put the new topic in the place of its own.
        weight = self.config.identity_weight
        vectors = weight * targets + (topic - weight * target_topic) @ self.axes.T  # [n, d - 1]
        missing_square = self.squared_length - np.square(vectors).sum(1, keepdims=True)
        return self.scale * np.hstack([vectors, np.sqrt(np.maximum(missing_square, 0))])


def _fit_maps(sample: _Trained, composer: _Composer, config: FinishConfig) -> tuple[TopicPostProcessing, np.ndarray]:
    """The maps that the model keeps, and the matrix [d, d] that turns a trained encoding into a saved one."""
    entities = composer.compose(sample)

    # entities · to_targets ≈ targets, so (to_targets · v) scores the entities as v scored the targets.
    varying = entities - entities.mean(0)
    varying[:, -1] = 0
    to_targets = regression(varying, sample.targets - composer.target_mean, ridge=1e-5)
    scale = np.float32(config.identity_weight * composer.scale)
    to_encoding = boosted_encoding_map(to_targets, composer.axes, config.topic_boost) * scale

    saved_documents = unit_rows(sample.documents @ to_encoding.T)
    to_entities = regression(with_ones(saved_documents), entities, ridge=1e-3)
    return TopicPostProcessing(composer.axes, to_targets, to_entities, config.topic_boost), to_encoding
