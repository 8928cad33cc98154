"""A model that is in use while its folder changes."""

import os
import pickle
import shutil

import pytest

from tests.model.planets import make_model, save
from textent_dist import TextEnt, UserError
from textent_dist.evaluation.classification.finetune import fine_tune
from textent_dist.evaluation.classification.labelled import Labelled
from textent_dist.evaluation.classifier import TENSORS, Classifier
from textent_dist.io import contents
from textent_dist.model.approximate import build_index

CALLS = [
    lambda model: model.encode("gas giant").tolist(),
    lambda model: next(model.encode_stream(["gas giant"], [["Saturn"]])).tolist(),
    lambda model: model.search("ringed gas giant"),
    lambda model: model.neighbours("Saturn"),
    lambda model: model.complete("sat"),
    lambda model: model.explain("gas", "Saturn"),
    lambda model: model.word_vector("gas").tolist(),
    lambda model: model.nearest_words("Saturn"),
]


@pytest.fixture
def folders(tmp_path):
    folders = save(make_model(), tmp_path / "used"), save(make_model(seed=1), tmp_path / "new")
    for folder in folders:
        build_index(TextEnt.load(folder))
    return folders


@pytest.fixture
def all_files_are_large(monkeypatch):
    monkeypatch.setattr(contents, "SMALL_FILE", 0)
    monkeypatch.setattr(contents, "SECONDS_BETWEEN_CHECKS", 0)


def copy_over(used, new):
    shutil.copytree(new, used, dirs_exist_ok=True)


def truncate(used, new):
    for path in filter(os.path.isfile, used.rglob("*")):
        os.truncate(path, 0)


def swap(used, new):
    shutil.rmtree(used)
    new.rename(used)


def answers(model):
    return [call(model) for call in CALLS]


@pytest.mark.parametrize("change", [copy_over, truncate, swap])
@pytest.mark.parametrize("large", [False, True])
def test_a_small_model_or_one_in_memory_keeps_its_answers(folders, request, change, large):
    if large:
        request.getfixturevalue("all_files_are_large")
    expected = answers(TextEnt.load(folders[0], approximate=True))
    model = pickle.loads(pickle.dumps(TextEnt.load(folders[0], approximate=True, in_memory=large)))
    change(*folders)
    assert answers(model) == expected


@pytest.mark.parametrize("change", [copy_over, truncate])
def test_a_mapped_model_refuses_once_it_is_written_over(folders, all_files_are_large, change):
    model = TextEnt.load(folders[0])
    change(*folders)
    for call in CALLS:
        with pytest.raises(UserError, match="written over while it was in use"):
            call(model)


def test_a_mapped_model_outlives_a_replacement_by_renaming(folders, all_files_are_large):
    model = TextEnt.load(folders[0], approximate=True)
    expected = answers(model)
    swap(*folders)
    assert answers(model) == expected


@pytest.mark.parametrize("opened_before", range(5))
def test_a_load_that_races_with_a_replacement_gives_one_model(folders, monkeypatch, opened_before):
    expected, open_file = TextEnt.load(folders[1]), contents.VerifiedFiles._open

    def open_late(files, name):
        if len(files.contents) == opened_before and folders[1].exists():
            swap(*folders)
        open_file(files, name)

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(contents.VerifiedFiles, "_open", open_late)
    model = TextEnt.load(folders[0])
    assert model.fingerprint == expected.fingerprint and answers(model) == answers(expected)


def test_a_classifier_keeps_its_answers(tmp_path):
    texts = Labelled(["gas giant", "red rock"] * 10, ["gas", "rock"] * 10, [()] * 20)
    fine_tune(make_model(), texts).save(tmp_path / "saved")
    classifier, file = Classifier.load(tmp_path / "saved"), tmp_path / "saved" / TENSORS
    expected = classifier.predict(texts.texts)[1].tolist()
    file.write_bytes(bytes(file.stat().st_size))
    assert classifier.predict(texts.texts)[1].tolist() == expected
