import json
import shutil
import subprocess
import sys

import pytest
from huggingface_hub import ModelCard
from numpy.testing import assert_array_equal
from safetensors.numpy import load_file

from tests.model.planets import make_model
from textent_dist import TextEnt, UserError

FILES = ["encoder.safetensors", "entities.safetensors", "derived.safetensors", "vocabulary/vocabulary.safetensors"]


@pytest.fixture
def folder(planets_folder, tmp_path):
    return shutil.copytree(planets_folder, tmp_path / "model")


def flip_last_bit(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def test_the_folder_is_plain_safetensors_with_a_card(planets, planets_folder):
    assert_array_equal(load_file(planets_folder / FILES[1])["targets"], make_model().entity_vectors)
    card = ModelCard.load(planets_folder / "README.md")
    assert card.data.library_name == "textent-dist" and planets.fingerprint in card.text


def test_the_fingerprint_follows_what_decides_an_encoding(planets):
    moved = TextEnt(planets.vocabulary, planets.tables | {"targets": -planets.entity_vectors}, planets.config)
    assert planets.fingerprint == moved.fingerprint
    assert planets.fingerprint not in (make_model(seed=1).fingerprint, make_model(max_words=9).fingerprint)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "should have"),
        (flip_last_bit, "checksum"),
    ],
)
@pytest.mark.parametrize("small_file", [0, 1 << 20], ids=["mapped", "copied"])
def test_a_damaged_file_is_named(folder, monkeypatch, name, damage, reason, small_file):
    monkeypatch.setattr("textent_dist.io.contents.SMALL_FILE", small_file)
    damage(folder / name)
    with pytest.raises(UserError, match=f"{name} is damaged.*{reason}"):
        TextEnt.load(folder)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda header: header.update(version=99), "version 99.*upgrade"),
        (lambda header: header.pop("files"), "damaged"),
        (lambda header: header["config"]["model"].update(variant="word"), "not the one"),
        (lambda header: header.update(fingerprint="0" * 16), "model.json is damaged: its checksum"),
    ],
)
def test_a_newer_or_edited_header_is_refused(folder, change, reason):
    header = json.loads((folder / "model.json").read_text())
    change(header)
    (folder / "model.json").write_text(json.dumps(header))
    with pytest.raises(UserError, match=reason):
        TextEnt.load(folder)


def test_using_a_model_imports_nothing_heavy(planets_folder):
    script = f"""
import sys
from textent_dist import TextEnt
model = TextEnt.load({str(planets_folder)!r})
model.encode(["gas"], [["Saturn"]]), model.search("gas"), model.neighbours("Saturn"), model.topical(model.encode("gas"))
heavy = "textent_dist.training", "torch", "deepspeed", "ray", "sklearn", "gensim", "faiss"
print([name for name in heavy if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
