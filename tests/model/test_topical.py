"""Vectors for comparing texts with each other."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.training.recipe.topics import IN_PLACE
from tests.update.topics import make_pages, topic_of, write_pages
from textent_dist import TextEntVectorizer, train
from textent_dist.arrays.vectors import unit_rows
from textent_dist.model.encode_file import encode_file

PAGES = make_pages()
TEXTS = [page["text"] for page in PAGES]


@pytest.fixture(scope="module", params=["full", "word"])
def model(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("topical")
    settings = {"model.dim": 32, "model.variant": request.param}
    return train(write_pages(folder / "pages.jsonl", PAGES), folder / "model", overrides=settings)


def contrast(vectors):
    """The mean cosine within a topic, less that between topics."""
    topics, cosines = np.array([topic_of(page["title"]) for page in PAGES]), unit_rows(vectors) @ unit_rows(vectors).T
    return cosines[topics[:, None] == topics].mean() - cosines[topics[:, None] != topics].mean()


def test_texts_of_one_topic_come_together(model, tmp_path):
    settings = {"model.dim": 32, "model.variant": model.encoder.variant} | IN_PLACE
    in_place = train(model.path.with_name("pages.jsonl"), tmp_path / "in-place", overrides=settings)
    restored = contrast(in_place.topical(in_place.encode(TEXTS)))
    assert restored > 1.5 * contrast(in_place.encode(TEXTS)) > 0
    # The default layout takes little of the topic from a text, so there is less to give back.
    assert contrast(model.topical(model.encode(TEXTS))) > max(contrast(model.encode(TEXTS)), 0.95 * restored)


def test_training_on_keeps_the_settings_of_post_processing(model, tmp_path):
    settings = {"model.dim": 32, "model.variant": model.encoder.variant, "train.epochs": 0, "finish.topic_boost": 9}
    again = train(model.path.with_name("pages.jsonl"), tmp_path / "again", overrides=settings, previous=model.path)
    assert_allclose(again.topical(again.encode(TEXTS)), model.topical(model.encode(TEXTS)), atol=1e-3)


def test_the_vectorizer_and_the_command_give_them(model, tmp_path):
    wanted, vectorizer = model.topical(model.encode(TEXTS)), TextEntVectorizer(model, normalize=False)
    assert_allclose(vectorizer.transform(TEXTS), wanted, atol=1e-5)
    encode_file(model, model.path.with_name("pages.jsonl"), tmp_path / "x.npy", topical=True)
    encode_file(model, model.path.with_name("pages.jsonl"), tmp_path / "plain.npy")
    assert_allclose(np.load(tmp_path / "x.npy"), model.topical(np.load(tmp_path / "plain.npy")), atol=1e-5)
    del vectorizer.topical  # as release 0.1.0 pickled it
    assert_allclose(pickle.loads(pickle.dumps(vectorizer)).transform(TEXTS), model.encode(TEXTS))
