from dataclasses import asdict

import numpy as np
import pytest

from tests.training.recipe.topics import IN_PLACE, TOPICS, fresh_passages, prepared
from textent_dist import TextEnt
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.block import join_blocks
from textent_dist.evaluation.retrieval import rank_metrics
from textent_dist.io.tensors import Pieces
from textent_dist.model.postprocessing_fit import postprocess
from textent_dist.training import terms
from textent_dist.update.placement import Placer


def saved_tables(data, tables, config):
    saved = postprocess(data, tables, config)
    return {name: np.vstack([*table.chunks]) if isinstance(table, Pieces) else table for name, table in saved.items()}


def topic_contrast(entities):
    centred, topics = unit_rows(entities - entities.mean(0)), np.arange(len(entities)) % TOPICS
    cosines, same = centred @ centred.T, topics[:, None] == topics
    return cosines[same].mean() - cosines[~same].mean()


# `separate` drops 9 of these 48 dimensions. It loses 0.016 here, and 0.06 when it is fitted on half of the documents.
@pytest.mark.parametrize(
    ("settings", "variant", "share", "loss"),
    [
        (IN_PLACE, "full", 10**9, 0.01),
        (IN_PLACE, "word", 10**9, 0.01),
        (IN_PLACE, "full", 12_000, 0.01),
        ({}, "full", 10**9, 0.02),
        ({}, "word", 10**9, 0.02),
        ({}, "full", 12_000, 0.07),
    ],
)
def test_topics_stand_out_and_retrieval_is_kept(data, start, monkeypatch, settings, variant, share, loss):
    tables, config = start(data, settings | {"model.variant": variant})
    monkeypatch.setattr(terms, "PARTITION_WORDS", share)
    saved = saved_tables(data, tables, config)
    before, after = (
        rank_metrics(
            TextEnt(data.vocabulary, some, asdict(config)).encode(fresh_passages()), some["targets"], np.arange(120)
        )["mrr"]
        for some in (tables, saved)
    )
    assert after > before - loss and before > 0.95
    assert topic_contrast(tables["targets"]) < 0.15 and topic_contrast(saved["targets"]) > 0.77
    np.testing.assert_allclose(np.linalg.norm(saved["targets"], axis=1), 0.6 * 48**0.5, rtol=1e-4)


def test_the_papers_recipe_saves_what_it_trained(data, start):
    tables, config = start(data, {"init.method": "random"}, "paper")
    saved = saved_tables(data, tables, config)
    assert saved.keys() == tables.keys() and all(saved[name] is tables[name] for name in tables)


def test_a_saved_model_places_a_document_beside_its_entity(data, start):
    tables, config = start(data)
    saved, block = saved_tables(data, tables, config), join_blocks([data.read_block(number) for number in range(12)])
    placed = Placer(TextEnt(data.vocabulary, saved, asdict(config)), data.vocabulary)(block)
    assert rank_metrics(placed, saved["targets"], block.targets)["mrr"] > 0.95
    np.testing.assert_allclose(np.linalg.norm(placed, axis=1), np.linalg.norm(saved["targets"], axis=1), rtol=1e-3)


def test_a_small_change_to_a_target_is_a_small_change_to_its_saved_vector(data, start):
    tables, config = start(data)
    model = TextEnt(data.vocabulary, saved_tables(data, tables, config), asdict(config))
    maps, saved = model.postprocessing, model.entity_vectors
    before = maps.targets_of(saved)
    wanted = unit_rows(before + 0.3 * unit_rows(np.random.default_rng(0).standard_normal(before.shape)))
    moved = maps.retrained(saved, wanted, saved)
    assert (unit_rows(moved) * unit_rows(saved)).sum(1).min() > 0.97
    assert np.linalg.norm(maps.targets_of(moved) - wanted) < 0.6 * np.linalg.norm(before - wanted)


@pytest.mark.parametrize("dim", [48, 300])
def test_rounding_in_the_tables_is_only_rounding_in_the_saved_vectors(data, start, dim):
    tables, config = start(data, {"model.dim": dim})
    noise = 1 + np.float32(1e-6) * np.random.default_rng(0).standard_normal(tables["inputs"].shape, np.float32)
    saved, again = (
        saved_tables(data, some, config) for some in (tables, tables | {"inputs": noise * tables["inputs"]})
    )
    np.testing.assert_allclose(again["targets"], saved["targets"], atol=2e-3)


@pytest.mark.parametrize("text", ["same", "page {}"])
def test_a_corpus_without_topics_gives_finite_tables(tmp_path, start, text):
    data = prepared(tmp_path, ({"title": "!" * (1 + number), "text": text.format(number)} for number in range(9)))
    saved = saved_tables(data, *start(data))
    assert all(np.isfinite(table).all() for table in saved.values())
    assert saved["targets"].any(1).all()
