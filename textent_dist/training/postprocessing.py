"""From the trained tables to those that a model keeps.

Training spreads the targets evenly, which suits retrieval and hides from a classifier what kind of thing each is. So
an entity's vector is rebuilt from three parts:

- topic: the directions in which documents differ most, from its target and from the opening of its own document;
- identity: the rest of its target, turned down;
- a last coordinate that gives all entities one length, and the paper's typing MLP the bias that it lacks.

The encoder then gets the linear map that best restores the trained scores, so retrieval loses little.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.block import Block
from textent_dist.corpus.shards import Dataset
from textent_dist.io.tensors import Pieces
from textent_dist.runtime.threads import map_threads
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.sections import ModelConfig
from textent_dist.training.terms import gram, product, regression, shares, term_matrix

DOCUMENTS_PER_TOPIC = 4
SAMPLED_ENTITIES = 4096
LAST_COORDINATE = 0.8
"""Its usual size, beside a topic part of length 1."""
COORDINATE_SIZE = 0.6
"""The root mean square of the saved vectors' coordinates: what the typing MLP learns well from."""

Tables = Mapping[str, np.ndarray]


def finish_tables(
    data: Dataset, tables: Tables, model: ModelConfig, config: FinishConfig
) -> dict[str, np.ndarray | Pieces]:
    """All is fitted on one share of the corpus. The tables may be memory maps, and none is copied whole."""
    topics = min(int(config.topic_share * model.dim), data.documents // DOCUMENTS_PER_TOPIC)
    if not topics:
        return dict(tables)

    def read(number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        block = data.read_block(number)
        described = _describe(block, len(data.vocabulary.words), tables, model, config)
        return block.targets, unit_rows(tables["targets"][block.targets]), described

    blocks = shares(data)[0]
    sample = dict(zip(blocks, map_threads(read, blocks), strict=True))
    _, targets, documents = map(np.concatenate, zip(*sample.values(), strict=True))
    compose = _Composer(targets, documents, topics, config)
    entities = compose(targets, documents)
    # entities · to_targets ≈ targets, so (to_targets · v) scores the entities as v scored the targets.
    varying = entities - entities.mean(0)
    varying[:, -1] = 0
    to_targets = regression(varying, targets - compose.target_mean, 1e-5)
    to_encoding = boost_topic(to_targets, compose.axes, config) * np.float32(config.identity_weight * compose.scale)

    def entity_runs() -> Iterator[np.ndarray]:
        done = 0
        for number in range(len(data.blocks)):
            rows, *vectors = sample.get(number) or read(number)
            assert np.array_equal(rows, range(done, done := done + len(rows))), "documents are in their targets' order"
            yield compose(*vectors)

    finished: dict[str, np.ndarray | Pieces] = {
        **tables,
        "targets": Pieces(tables["targets"].shape, entity_runs()),
        "topic_axes": compose.axes,
        "to_targets": to_targets,
        "to_entities": regression(_with_ones(unit_rows(documents @ to_encoding.T)), entities, 1e-3),
    }
    if model.variant == "full":
        return finished | {"projection": to_encoding @ tables["projection"]}
    mapped = (tables["inputs"][run] @ to_encoding.T for run in row_chunks(len(tables["inputs"])))
    return finished | {"inputs": Pieces(tables["inputs"].shape, mapped)}


def boost_topic(to_targets: np.ndarray, topic_axes: np.ndarray, config: FinishConfig) -> np.ndarray:
    """The encoder's map, up to a factor. Unboosted, an entity that has one of a query's words beats its subject."""
    axes = np.pad(topic_axes, ((0, 1), (0, 0)))
    return to_targets + np.float32(config.topic_boost) * axes @ (axes.T @ to_targets)


def new_entity_vectors(
    block: Block, first_entity: int, tables: Tables, model: ModelConfig, config: FinishConfig
) -> np.ndarray:
    """For documents that a saved model was not trained on, given in its ids. Zero where it knows nothing of one."""
    documents = _describe(block, first_entity, tables, model, config)
    known = tables["targets"][:SAMPLED_ENTITIES]
    if "to_entities" not in tables:
        return _as_long_as(known, documents)

    def parts(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        topic = vectors[:, :-1] @ tables["topic_axes"] @ tables["topic_axes"].T
        return topic, vectors[:, :-1] - topic

    # A regression gets directions right and the parts' lengths wrong, which alone costs 15 points of typing.
    topic, identity = map(_as_long_as, parts(known), parts(_with_ones(documents) @ tables["to_entities"]))
    vectors = np.pad(topic + identity, ((0, 0), (0, 1)), constant_values=known[:, -1].mean())
    return _as_long_as(known, vectors) * documents.any(1, keepdims=True)


class _Composer:
    def __init__(self, targets: np.ndarray, documents: np.ndarray, topics: int, config: FinishConfig) -> None:
        self.config, self.target_mean, self.document_mean = config, targets.mean(0), documents.mean(0)
        variances, axes = np.linalg.eigh(gram(unit_rows(documents - self.document_mean)[:, :-1]))
        self.spreads = np.sqrt(np.maximum(variances[-topics:], 0)).astype(np.float32)
        self.axes = axes[:, -topics:].astype(np.float32)
        self.usual_length = max(np.linalg.norm((targets - self.target_mean)[:, :-1] @ self.axes, axis=1).mean(), 1e-6)
        self.squared_length = 1 + config.identity_weight**2 + LAST_COORDINATE**2
        self.scale = COORDINATE_SIZE * (targets.shape[1] / self.squared_length) ** 0.5

    def __call__(self, targets: np.ndarray, documents: np.ndarray) -> np.ndarray:
        targets, documents = (targets - self.target_mean)[:, :-1], (documents - self.document_mean)[:, :-1]
        along = targets @ self.axes
        topic = unit_rows(
            unit_rows(along * self.spreads) + self.config.document_weight * unit_rows(documents @ self.axes)
        )
        # How topical training made an entity is worth a point of retrieval, but lengths that vary harm typing.
        topic *= np.sqrt(np.linalg.norm(along, axis=1, keepdims=True) / self.usual_length)
        weight = self.config.identity_weight
        vectors = weight * targets + (topic - weight * along) @ self.axes.T
        last = np.sqrt(np.maximum(self.squared_length - np.square(vectors).sum(1, keepdims=True), 0))
        return self.scale * np.hstack([vectors, last])


def _describe(block: Block, first_entity: int, tables: Tables, model: ModelConfig, config: FinishConfig) -> np.ndarray:
    """Each document's direction, with its title and opening stressed: they say what kind of thing it describes."""
    matrix = term_matrix(block, first_entity, tables["id_weights"], model.variant, config.opening_weight)
    vectors = product(matrix, tables["inputs"])
    return unit_rows(vectors @ tables["projection"][:, : model.dim].T if model.variant == "full" else vectors)


def _as_long_as(others: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.linalg.norm(others, axis=1).mean() * unit_rows(vectors)


def _with_ones(vectors: np.ndarray) -> np.ndarray:
    return np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)
