"""Post-processing: from the trained tables to those that a model keeps. The `[finish]` section sets it.

Training spreads the targets evenly, which suits retrieval and hides from a classifier what kind of thing each is. So
each entity's vector is composed anew, with a part for its topic (`composing.py`).

The encoder then gets the linear map that best restores the trained scores, so retrieval loses little.
This file fits the maps; `postprocessing.py` holds them and applies them later.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from threadpoolctl import threadpool_limits

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.block import Block
from textent_dist.corpus.shards import Dataset
from textent_dist.io.tensors import Pieces
from textent_dist.model.composing import COMPOSERS, Composer, Trained
from textent_dist.model.postprocessing import TopicPostProcessing, boosted_encoding_map, with_ones
from textent_dist.runtime.threads import map_threads
from textent_dist.training.config import Config
from textent_dist.training.examples import crop_counts
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.sections import ModelConfig
from textent_dist.training.terms import block_partitions, product, regression, term_matrix

DOCUMENTS_PER_TOPIC = 4
FITTED_DOCUMENTS = 16_000
"""Twice as many, or more, are thinned out before the maps are fitted."""

Tables = Mapping[str, np.ndarray]


def postprocess(data: Dataset, tables: Tables, config: Config) -> dict[str, np.ndarray | Pieces]:
    """The tables to save. All is fitted on a sample of the blocks, and no table is copied whole: it may be mapped."""
    topics = min(int(config.finish.topic_share * config.model.dim), data.documents // DOCUMENTS_PER_TOPIC)
    if not topics:
        return dict(tables)

    def read(number: int) -> Trained:
        block = data.read_block(number)
        documents = document_directions(block, len(data.vocabulary.words), tables, config.model, config.finish)
        crops = crop_counts(np.diff(block.word_offsets), config.examples)
        return Trained(block.targets, unit_rows(tables["targets"][block.targets]), documents, crops)

    sampled_blocks = block_partitions(data)[0]
    with threadpool_limits(1):  # BLAS's threads would compete with ours, and gain little on these sizes
        already_read = dict(zip(sampled_blocks, map_threads(read, sampled_blocks), strict=True))
        stride = max(sum(len(trained.rows) for trained in already_read.values()) // FITTED_DOCUMENTS, 1)
        fields = zip(*already_read.values(), strict=True)
        sample = Trained(*(np.concatenate([part[::stride] for part in field]) for field in fields))
        composer = COMPOSERS[config.finish.layout](sample, topics, config.finish)
        maps, to_encoding = _fit_maps(sample, composer)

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
    weights = tables["id_weights"] ** config.idf_power
    terms = term_matrix(block, first_entity, weights, model.variant, config.opening_weight, config.title_weight)
    vectors = product(terms, tables["inputs"])
    if model.variant == "full":
        vectors = vectors @ tables["projection"][:, : model.dim].T
    return unit_rows(vectors)


def _fit_maps(sample: Trained, composer: Composer) -> tuple[TopicPostProcessing, np.ndarray]:
    """The maps that the model keeps, and the matrix [d, d] that turns a trained encoding into a saved one."""
    config = composer.config
    entities = composer.compose(sample)

    # entities · to_targets ≈ targets, so (to_targets · v) scores the entities as v scored the targets.
    varying = entities - entities.mean(0)
    varying[:, -1] = 0
    to_targets = regression(varying, composer.targets(sample), ridge=1e-5)
    scale = np.float32(config.identity_weight * composer.scale)
    to_encoding = boosted_encoding_map(to_targets, composer.topic_axes, config.topic_boost) * scale

    saved_documents = unit_rows(sample.documents @ to_encoding.T)
    to_entities = regression(with_ones(saved_documents), entities, ridge=1e-3)
    return TopicPostProcessing(composer.topic_axes, to_targets, to_entities, config.topic_boost), to_encoding
