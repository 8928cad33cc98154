"""A trained model reads words as people type them, and keeps its tokenizer."""

from pathlib import Path

import numpy as np
import pytest

from tests.corpus.samples import article, prepared, write_jsonl
from textent_dist import TextEnt, UserError, train
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.evaluation.classification.finetune import fine_tune, tuning_config
from textent_dist.evaluation.classification.labelled import Labelled
from textent_dist.evaluation.classifier import Classifier
from textent_dist.runtime.settings import flatten
from textent_dist.update import update

RELEASED = Path(__file__).parents[1] / "released" / "0.2.0"
SMALL = {"model.dim": 16, "train.epochs": 1}
PAGES = {
    "C": "The compiler checks pointers.",
    "Visual C++": "The editor fills templates.",
    "Billing": "It is written in C# and sends invoices.",
    "Bakery": "The café stores flour.",
    "Options": "Set on_error_stop to end a script at its first failure.",
    "Button": "On error, press stop. The stop button is on the left. An error light goes on after a stop.",
    "Işık": "The lamp shines.",
    "الإسكندرية": "The harbour shelters ships.",
}
SPANISH = [article("Taller", "El mecánico y la lamp en el taller de los camiones.")]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    corpus = write_jsonl(folder / "pages.jsonl", [article(*page) for page in PAGES.items()])
    return train(corpus, folder / "model", overrides=SMALL)


def test_any_form_encodes_alike_and_real_words_are_shown(model):
    expected = model.encode("café stores")
    assert expected.any() and np.array_equal(model.encode("CAFES stored zebra"), expected)
    assert np.array_equal(model.encode(["zebra", "storing", "cafe storing"])[2], model.encode("café stores"))
    assert np.array_equal(model.word_vector("Storing"), model.word_vector("stores"))
    assert {word for word, _ in model.explain("cafe storing", "Bakery")} == {"café", "stores"}
    assert model.unknown_words("cafe storing zebras") == ["zebras"]
    assert "a bag of its known words" in (model.path / "README.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("query", ["on_error_stop", "onErrorStop", "ON-ERROR-STOP", "psql.on_error_stop"])
def test_an_identifier_finds_its_page_before_one_that_repeats_its_parts(model, query):
    assert model.search(query, 1)[0].title == "Options"
    assert np.array_equal(model.encode(query), model.word_vector("on_error_stop"))
    assert model.search("stop_button", 1)[0].title == "Button"


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("C#", []),
        ("c", ["C"]),
        ("Visual C", []),
        ("Visual C#", []),
        ("c++ visual", ["Visual C++"]),
        ("#billing+", ["Billing"]),
        ("IŞIK", ["Işık"]),
        ("الاسكندريه", ["الإسكندرية"]),
    ],
)
def test_names(model, query, named):
    assert [hit.title for hit in model.search(query) if hit.named] == named


def test_updating_and_training_on_keep_the_models_language(model, tmp_path):
    corpus = write_jsonl(tmp_path / "more.jsonl", SPANISH)
    update(model, corpus, tmp_path / "updated")
    assert np.array_equal(TextEnt.load(tmp_path / "updated").encode("storing"), model.encode("storing"))
    grown = train(corpus, tmp_path / "grown", previous=model.path, overrides=SMALL)
    assert grown.vocabulary.tokenizer == model.vocabulary.tokenizer == Tokenizer(flexible=True, language="english")
    assert grown.unknown_words("cafes storing mecanico") == []
    with pytest.raises(UserError, match=r"--set corpus\.language=english"):
        train(prepared(corpus).location, tmp_path / "refused", previous=model.path, overrides=SMALL)


def test_training_on_from_a_released_model_keeps_the_plain_tokenizer(tmp_path):
    old, corpus = TextEnt.load(RELEASED / "model"), write_jsonl(tmp_path / "more.jsonl", SPANISH)
    shape = flatten({"model": old.config["model"]})
    grown = train(corpus, tmp_path / "grown", previous=old.path, overrides=shape)
    assert grown.vocabulary.tokenizer == Tokenizer() and grown.unknown_words("mecánico mecanico") == ["mecanico"]
    with pytest.raises(UserError, match=r"--set corpus\.tokenizer=plain"):
        train(corpus, tmp_path / "refused", previous=old.path, overrides=shape | {"corpus.tokenizer": "flexible"})


def test_a_saved_classifier_knows_all_forms_of_the_models_words(model, tmp_path):
    texts = Labelled(labels=["food", "code"] * 10, texts=["stores", "pointers"] * 10, entities=[[]] * 20)
    fine_tune(model, texts, tuning_config("default", {"frozen": True})).save(tmp_path / "saved")
    _, scores = Classifier.load(tmp_path / "saved").predict(["stores", "storing", "zebra"])
    assert np.allclose(scores[0], scores[1]) and not np.allclose(scores[0], scores[2])
