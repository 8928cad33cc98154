import json
import logging
import math

import numpy as np
import pytest

from tests.instantiations.news import named, pairs_of
from tests.model.planets import make_model, save
from textent_dist import UserError
from textent_dist.corpus.readers import ReadOptions
from textent_dist.instantiations import Detector, Resources, wordnet
from textent_dist.instantiations.features import SOURCES, available_sources, extract
from textent_dist.instantiations.knowledge import Knowledge, build_knowledge
from textent_dist.instantiations.training import train_detector
from textent_dist.linking import build_linker
from textent_dist.runtime.parallel import Workers

pytestmark = pytest.mark.usefixtures("english")
PAGES = {
    "Saturn": "Saturn is a ringed planet of the Sun. Saturn and other large planets shine. Saturn is far.",
    "Kurt Gödel": "Kurt Gödel was an Austrian logician who liked Saturn and other planets, and cats and other pets.",
}


@pytest.fixture(scope="module")
def resources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resources")
    corpus = folder / "corpus.jsonl"
    corpus.write_text("".join(json.dumps({"title": title, "text": text}) + "\n" for title, text in PAGES.items()))
    build_knowledge([corpus], folder / "knowledge", ReadOptions(), Workers(1))
    build_linker([corpus], folder / "linker", workers=Workers(1))
    (folder / "verbs").mkdir()
    members = '<MEMBER name="surge"/><SUBCLASSES><MEMBER name="skyrocket"/></SUBCLASSES>'
    (folder / "verbs" / "a.xml").write_text(f'<VNCLASS ID="rise-1">{members}</VNCLASS>')
    (folder / "connectives.csv").write_text("Connective;Sense\r\nall the same;Contrast\r\nall the same;Other\r\n")
    return Resources(
        verb_classes=folder / "verbs",
        connectives=folder / "connectives.csv",
        knowledge=folder / "knowledge",
        linker=folder / "linker",
        textent=save(make_model(), folder / "model"),
    )


def features(text, whole, item, resources=None):
    pairs = pairs_of(text)
    table = extract(pairs, SOURCES if resources else available_sources(Resources()), resources or Resources())
    return dict(zip(table.columns, table.numbers(np.array([named(pairs).index((whole, item))]))[0], strict=True))


def test_the_papers_features():
    found = features('The funds rose. The funds fell. "The fund rose," he said.', "The funds", "The fund")
    expected = {
        "surface.set_first": 1,
        "surface.edits_head": 1,
        "surface.edits_head_lemma": 0,
        "surface.characters": 17,
        "surface.words": 5,
        "set.salience.earlier_mentions": 1,
        "set.salience.mentions": 2,
        "set.salience.first_in_sentence": 1,
        "set.salience.first_in_text": 0,
        "item.salience.first_in_text": 1,
        "syntactic.parallel": 1,
        "contextual.same_verb": 0,
        "set.contextual.quoted": 0,
        "item.contextual.quoted": 1,
        "knowledge.synonym": 1,
    }
    assert {name: found[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("item", "hyponym", "matches", "differs"),
    [("A tiger", 1, 1, 0), ("The table", 0, 0, 1), ("She", 0, 1, 0), ("The blorgle", 0, 0, 0)],
)
def test_wordnet_and_animacy(item, hyponym, matches, differs):
    found = features(f"The animals ran. {item} fell.", "The animals", item)
    names = ("hyponym", "animacy_matches", "animacy_differs")
    assert [found[f"knowledge.{name}"] for name in names] == [hyponym, matches, differs]


def test_a_pronoun_has_the_type_of_its_entity():
    text = "Mary Jones, a senator, arrived. The politicians waited. She spoke."
    assert features(text, "The politicians", "She")["extended.shared_lineage"] > 6
    assert "person" not in wordnet.noun("chile").related and "country" in wordnet.noun("chile").related


def test_a_subset_counts_fewer_and_says_more():
    text = "Forty soldiers were killed. Six French soldiers from Lyon were killed too."
    found = features(text, "Forty soldiers", "Six French soldiers")
    expected = {"smaller_count": 1, "larger_count": 0, "set_says_more": 0, "item_says_more": 2, "shared_predicates": 1}
    assert {name: found[f"comparison.{name}"] for name in expected} == expected


def test_knowledge_from_a_corpus(resources):
    knowledge = Knowledge(resources.knowledge)
    # Twice the pattern, four times "Saturn", twice "and other planets".
    assert knowledge.pmi(["saturn", "cats", "saturn", "zz"], ["planets", "pets", "pets", "zz"]).tolist() == [
        0.25,
        1,
        0,
        0,
    ]
    assert [knowledge.types(title) for title in (*PAGES, "Mars")] == [
        ["ringed", "planet"],
        ["austrian", "logician"],
        [],
    ]


def test_features_from_resources(resources):
    text = "The gas giant planets skyrocketed. Then Saturn surged, but Kurt Gödel slept."
    saturn, godel = (features(text, "The gas giant planets", item, resources) for item in ("Saturn", "Kurt Gödel"))
    for name in ("types.matches", "levin.same_class", "pmi.and_other"):
        assert saturn[name] > 0 and godel[name] == 0
    assert saturn["textent_entities.described"] > godel["textent_entities.described"]
    assert math.isnan(godel["textent.phrases"])  # the model knows neither word


def test_connectives(resources):
    pairs = pairs_of("The dogs ran. However, a cat slept all the same.")
    assert list(map(list, SOURCES["connectives"].compute(pairs).terms)) == [[], ["comparison"]]
    assert list(map(list, SOURCES["connective_table"].compute(pairs, resources).terms)) == [[], ["contrast"]]


def test_missing_resources_are_named(resources, news, tmp_path, caplog, monkeypatch):
    with caplog.at_level(logging.WARNING, "textent"):
        assert "pmi" not in available_sources(Resources())
    assert "textent instantiations index CORPUS" in caplog.text
    train_detector([news], tmp_path / "detector", resources=resources, workers=Workers(1))
    assert Detector.load(tmp_path / "detector", resources).classifier.sources == list(SOURCES)
    with pytest.raises(UserError, match=r"still needs: --verb-classes.*textent linker build"):
        Detector.load(tmp_path / "detector")
    monkeypatch.setenv("WNSEARCHDIR", str(tmp_path))
    with pytest.raises(UserError, match="make instantiations"):
        Detector.load()
