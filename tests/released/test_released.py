"""What earlier releases wrote must open, and mean the same. Never make these files again to pass a test."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.instantiations.conftest import english  # noqa: F401
from tests.instantiations.news import EU, story
from textent_dist import Linker, TextEnt, train
from textent_dist.corpus.readers import source_documents
from textent_dist.corpus.shards import Dataset
from textent_dist.evaluation.classifier import Classifier
from textent_dist.evaluation.report import render_report
from textent_dist.evaluation.suite import RESULTS
from textent_dist.instantiations import Detector, Resources
from textent_dist.instantiations.annotations import read_annotations
from textent_dist.instantiations.knowledge import Knowledge
from textent_dist.runtime.settings import flatten
from textent_dist.update import update

HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request):
    return request.param


def test_every_format_has_a_file_of_its_present_version():
    code = "".join(file.read_text(encoding="utf-8") for file in (HERE.parents[1] / "textent_dist").rglob("*.py"))
    kept = "".join(file.read_text(encoding="utf-8") for file in HERE.glob("[0-9]*/**/*.json*") if file.suffix != ".zst")
    formats = set(re.findall(r'StoredFormat\("(.+?)", (\d+)', code))
    assert formats and formats <= set(re.findall(r'"format": "textent-(.+?)",\s+"version": (\d+)', kept))


def test_data_set(release):
    data = Dataset(release / "data")
    block, vocabulary = data.read_block(0), data.vocabulary
    at = block.targets.tolist().index(vocabulary.find_target("Titan"))
    words = block.words[block.word_offsets[at] : block.word_offsets[at + 1]]
    links = block.link_targets[block.link_offsets[at] : block.link_offsets[at + 1]]
    assert " ".join(vocabulary.words[word] for word in words).startswith("titan is a large moon of saturn it has")
    assert [vocabulary.targets[link] for link in links] == ["Saturn", "Mercury (planet)"]
    pages = map(json.loads, (HERE / "pages.jsonl").read_text(encoding="utf-8").splitlines())
    assert [document.text for document in source_documents(data)] == [page["text"] for page in pages]


@pytest.mark.parametrize("approximate", [False, True])
def test_model_and_its_index(release, approximate):
    model = TextEnt.load(release / "model", verify=True, approximate=approximate)
    then = json.loads((release / "vectors.json").read_text())
    np.testing.assert_allclose(model.encode("rings of ice"), then["rings of ice"], atol=1e-5)
    assert model.entity_vector("Saturn").tolist() == then["Saturn"]
    assert model.search("rings of ice", 1)[0][0] == "Saturn"
    assert model.search("angstrom", 1)[0].named
    assert model.entity("Quicksilver").id == "P7"


def test_held_out_passages(release):
    assert Dataset(release / "held-out-data").queries() == [(0, " ".join(f"n{number}" for number in range(40, 80)))]


@pytest.mark.parametrize("name", ["model", "word-model"])
def test_an_update_keeps_the_fingerprint_and_the_vectors(release, tmp_path, name):
    then = TextEnt.load(release / name, verify=True)
    assert then.search("rings of ice", 1)[0][0] == "Saturn"
    assert update(then, HERE / "pages.jsonl", tmp_path / "model", full=True).unchanged == len(then)
    now = TextEnt.load(tmp_path / "model")
    assert now.fingerprint == then.fingerprint and np.array_equal(now.entity_vectors, then.entity_vectors)


def test_a_checkpoint_resumes_to_the_same_model(release, tmp_path, caplog):
    caplog.set_level("INFO")
    then, work = TextEnt.load(release / "model"), shutil.copytree(release / "work", tmp_path / "work")
    now = train(release / "data", tmp_path / "model", overrides=flatten(then.config), work=work)
    assert "Resuming from" in caplog.text
    np.testing.assert_allclose(now.entity_vectors, then.entity_vectors, atol=1e-3)


def test_linker(release):
    linker = Linker.load(release / "linker")
    found = linker.annotate("Mercury and Terra orbit the Sun.", min_rho=0)
    assert [(each.start, each.title, each.id) for each in found] == [
        (0, "Mercury (planet)", "P2"),
        (12, "Earth", "P3"),
        (28, "Sun", "P1"),
    ]
    assert linker.relatedness("Gold", "Iron") > linker.relatedness("Gold", "Saturn") == 0


def test_classifier(release):
    labels, _ = Classifier.load(release / "classifier").predict(["a soft metal", "a planet orbits the sun"])
    assert labels == ["metal", "sky"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickled_pipeline(monkeypatch):
    """Release 0.2.0 fitted it, with its model's and its linker's paths made relative."""
    monkeypatch.chdir(HERE / "0.2.0")
    then = pickle.loads(Path("pipeline.pickle").read_bytes())
    np.testing.assert_allclose(then["pipeline"].predict_proba(then["texts"]), then["probabilities"], atol=1e-5)


def test_suite_results(release):
    results = RESULTS.read(release / "suite")
    assert results["results"]["retrieval"]["Passages"]["TextEnt"]["mean"]["mrr"] == 1
    assert "100.0" in render_report(results)


def test_annotations(release):
    answers = read_annotations(release / "annotations.jsonl").answers()
    assert {(EU[slice(*pair.set)], EU[slice(*pair.item)]): yes for pair, yes in answers.items()} == {
        ("several EU countries", "the UK"): True,
        ("several EU countries", "rates"): False,
    }


def test_knowledge_index(release):
    knowledge = Knowledge(release / "knowledge")
    assert knowledge.types("Gold") == ["soft", "yellow", "metal"]
    assert (knowledge.pmi(["saturn", "saturn"], ["planets", "metals"]) > 0).tolist() == [True, False]


@pytest.mark.usefixtures("english")
@pytest.mark.parametrize(
    ("folder", "encoder"),
    [
        *((folder, None) for folder in sorted(HERE.glob("[0-9]*/detector*"))),
        (HERE / "0.1.0" / "detector-2", HERE / "0.1.0" / "encoder"),
    ],
    ids=lambda folder: folder and folder.name,
)
def test_detector(folder, encoder):
    found = Detector.load(folder, Resources(encoder=encoder)).detect(story(100)["text"])
    assert [(pair.kind, pair.set.text, pair.item.text) for pair in found] == [
        ("member", "twelve countries", "Chile"),
        ("subset", "twelve countries", "three countries"),
    ]
