"""The text index in a model's folder: updates, rebuilding, damage and privacy."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.isolation import run_isolated
from tests.search.site import PAGES, quick_train, titles, write_site
from tests.update.notes import contents
from tests.update.test_publishing import uploaded
from textent_dist import TextEnt, UserError
from textent_dist.io import contents as file_contents
from textent_dist.model.text_index import DERIVED, PRIVATE, PUBLIC, TEXT_INDEX
from textent_dist.model.text_index import PAGES as PAGES_FILE
from textent_dist.update import index_text, publish_text, update

RELEASED = Path(__file__).parents[1] / "released" / "0.2.0"
SENTENCE = b"Vinegar removes the limescale"


def test_an_update_leaves_the_index_that_training_would(copy, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("textent_dist.runtime.progress.log.propagate", True)
    pages = PAGES | {"planets/mars.md": PAGES["planets/mars.md"] + " Code E77.", "zoo.md": "# Zoo\n\nOkapi graze."}
    del pages["people/ernst.md"]
    update(copy, write_site(tmp_path / "site", pages), copy, full=True, overwrite=True)
    updated, anew = TextEnt.load(copy), quick_train(tmp_path / "site", tmp_path / "anew")
    assert contents(copy / PRIVATE) == contents(anew.path / PRIVATE)
    assert titles(updated, "E77") == ["Mars"] and titles(updated, "okapi") == ["Zoo"] and not titles(updated, "painter")
    assert not any(b"painter of forests" in content for content in contents(copy).values())
    assert "the vectors did not learn 5 words" in caplog.text and "Search finds them" in caplog.text


@pytest.mark.parametrize("by_training", [False, True])
def test_a_few_pages_join_the_others(model, tmp_path, by_training):
    part = write_site(
        tmp_path / "part", {"pluto.md": "# Pluto\n\nA planet of nitrogen.", "io.md": "# Io\n\nLava, red."}
    )
    if by_training:
        quick_train(part, tmp_path / "new", previous=model.path)
    else:
        update(model, part, tmp_path / "new")
    new = TextEnt.load(tmp_path / "new")
    assert [titles(new, word) for word in ("nitrogen", "lava", "limescale", "cold")] == [
        ["Pluto"],
        ["Io"],
        ["Kettle"],
        [],
    ]
    assert new.passages("Mars") == model.passages("Mars")


def test_pages_with_one_title_keep_their_own_text(tmp_path):
    pages = [{"title": "Index", "id": id, "text": text} for id, text in (("a", "apples grow"), ("b", "boats float"))]
    (tmp_path / "pages.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))
    model = quick_train(tmp_path / "pages.jsonl", tmp_path / "model")
    assert (titles(model, "apples"), titles(model, "boats")) == (["Index"], ["Index (b)"])


def test_pages_without_a_word(tmp_path):
    pages = [{"title": a, "text": b, "links": [{"start": 0, "end": 1, "target": b}]} for a, b in ("?!", "!?")]
    (tmp_path / "pages.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))
    model = quick_train(tmp_path / "pages.jsonl", tmp_path / "model")
    assert model.search("a word") == [] and model.search("?")[0].excerpt.text == "!"


def test_an_upload_has_no_text_unless_asked(copy, tmp_path, textent):
    assert SENTENCE not in uploaded(copy)
    subprocess.run(
        "git init -q . && git add -A && git checkout-index -a --prefix=../clone/", shell=True, cwd=copy, check=True
    )
    clone = TextEnt.load(tmp_path / "clone")
    assert not clone.has_text and clone.search("methane") == TextEnt.load(copy).search("methane", vectors_only=True)
    assert "lacks its text index" in textent("search", clone.path, "methane").stderr

    textent("index", copy, "--public-text")
    update(copy, write_site(tmp_path / "site"), copy, overwrite=True)
    assert SENTENCE in uploaded(copy) and titles(TextEnt.load(copy), "limescale") == ["Kettle"]
    assert publish_text(copy, False) == copy / PRIVATE and SENTENCE not in uploaded(copy)

    publish_text(copy)
    quick_train(tmp_path / "site", copy, overwrite=True)
    assert SENTENCE not in uploaded(copy) and not (copy / PUBLIC).exists()


@pytest.mark.slow
@pytest.mark.parametrize("public", [False, True])
def test_what_the_real_client_sends(copy, tmp_path, public):
    publish_text(copy, public)
    run_isolated([sys.executable, "-m", "tests.search.mock_hub", copy, tmp_path / "sent"])
    sent = (tmp_path / "sent").read_bytes()
    assert (copy / "entities.safetensors").read_bytes() in sent and (SENTENCE in sent) == public


def test_one_command_adds_the_index(model, copy, tmp_path, textent):
    shutil.rmtree(copy / PRIVATE)
    before = contents(copy)
    with pytest.raises(UserError, match="lacks 6 of the model's 7 pages"):
        index_text(copy, write_site(tmp_path / "part", {"mars.md": PAGES["planets/mars.md"]}))
    assert "7 pages" in textent("index", copy, write_site(tmp_path / "site")).stdout
    assert contents(copy) == contents(model.path) and before.items() < contents(copy).items()


def test_a_released_model_gets_stems_and_excerpts(tmp_path):
    folder = shutil.copytree(RELEASED / "model", tmp_path / "model")
    released = TextEnt.load(folder)
    rows = [{"title": title, "text": f"The page stores item{number}."} for number, title in enumerate(released)]
    (tmp_path / "pages.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert not released.has_text and index_text(folder, tmp_path / "pages.jsonl") == len(released)
    hit = TextEnt.load(folder).search("stored item1")[0]
    assert (hit.row, hit.excerpt.marked()) == (1, "The page **stores** **item1**.")


@pytest.mark.parametrize(("name", "remedy"), [(DERIVED, "--rebuild-text"), (PAGES_FILE, "CORPUS")])
def test_damage_is_named_and_mended(model, copy, tmp_path, name, remedy):
    content = bytearray((path := copy / PRIVATE / name).read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)
    with pytest.raises(UserError, match=f"{name} is damaged.*textent index .* {remedy}"):
        TextEnt.load(copy)
    index_text(copy, write_site(tmp_path / "site") if remedy == "CORPUS" else ())
    assert contents(copy) == contents(model.path)


def test_a_later_version_is_refused(copy):
    header = copy / PRIVATE / TEXT_INDEX.file
    header.write_text(json.dumps(json.loads(header.read_text()) | {"version": TEXT_INDEX.version + 1}))
    with pytest.raises(UserError, match="upgrade textent-dist"):
        TextEnt.load(copy)


def test_another_models_index_is_not_used(copy, tmp_path):
    other = quick_train(write_site(tmp_path / "site", dict(list(PAGES.items())[:3])), tmp_path / "other").path
    shutil.copytree(other, copy, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".cache"))
    assert not TextEnt.load(copy).has_text


def test_only_a_private_copy_outlives_its_files(copy, monkeypatch):
    monkeypatch.setattr(file_contents, "SMALL_FILE", 0)
    monkeypatch.setattr(file_contents, "SECONDS_BETWEEN_CHECKS", 0)
    mapped, private = TextEnt.load(copy), TextEnt.load(copy, in_memory=True)
    earlier = mapped.search("methane")
    for name in (DERIVED, PAGES_FILE):
        (copy / PRIVATE / name).write_bytes(b"")
    assert "methane" in private.search("methane")[0].excerpt.text
    for read in (lambda: mapped.search("methane"), lambda: earlier[0].excerpt, lambda: mapped.passages("Mars")):
        with pytest.raises(UserError, match="written over"):
            read()
