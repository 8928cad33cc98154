"""An update reads its input as the model's corpus was read."""

import shutil

import pytest

from tests.update.notes import SECRET, quick_train, titles_after_update, write_note, write_notes
from tests.update.topics import write_pages
from textent_dist import TextEnt, UserError
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.reading import Reading
from textent_dist.linking import build_linker
from textent_dist.training.config import load_config
from textent_dist.update import update
from textent_dist.update.continuation import continued_reading
from textent_dist.update.source import remembered_reading

PRIVATE = ReadOptions(exclude=("private",))


@pytest.fixture
def kb(tmp_path):
    write_note(tmp_path / "kb" / "private", SECRET)
    return write_notes(tmp_path / "kb")


@pytest.mark.parametrize("route", ["corpus", "shards", "shards prepared twice", "train --from"])
def test_what_was_excluded_stays_out(kb, tmp_path, route):
    inputs, options, corpus = kb, PRIVATE, load_config().corpus
    if route.startswith("shards"):
        inputs, options = prepare([kb], tmp_path / "data", corpus, options=PRIVATE).location, ReadOptions()
    if route == "shards prepared twice":
        inputs = prepare([inputs], tmp_path / "again", corpus).location
    model = quick_train(inputs, tmp_path / "model", options=options).path
    if route == "train --from":
        model = quick_train(kb, tmp_path / "next", previous=model).path
    model = model.rename(tmp_path / "moved")
    write_note(kb, "New")
    for arguments in ([], ["--full"], ["--full"]):
        titles = titles_after_update(model, kb, *arguments)
        assert "New" in titles and SECRET not in titles


def test_training_on_reads_as_the_model_did(kb, tmp_path):
    model = quick_train(kb, tmp_path / "model", options=PRIVATE, add_links="titles").path
    assert continued_reading(model, [str(kb)], ReadOptions(), None) == (PRIVATE, "titles")
    shards = prepare([kb], tmp_path / "data", load_config().corpus).location
    assert continued_reading(model, [shards], ReadOptions(), None) == (ReadOptions(), None)


def test_the_command_trains_on_without_what_was_excluded(kb, tmp_path, textent):
    model = quick_train(kb, tmp_path / "model", options=PRIVATE).path
    textent("train", kb, "--from", model, "--out", tmp_path / "next", "--set", "model.dim=16")
    assert SECRET not in TextEnt.load(tmp_path / "next")


def test_patterns_to_exclude_add_up_until_they_are_cleared(kb, tmp_path):
    model = quick_train(kb, tmp_path / "model", options=PRIVATE).path
    write_note(kb / "old", "Old")
    assert not {SECRET, "Old"} & titles_after_update(model, kb, "--exclude", "old")
    assert not {SECRET, "Old"} & titles_after_update(model, kb, "--full")
    assert {SECRET, "Old"} <= titles_after_update(model, kb, "--full", "--exclude", "")
    assert {SECRET, "Old"} <= titles_after_update(model, kb, "--full")


def test_only_what_was_included_comes_in(kb, tmp_path):
    model = quick_train(kb, tmp_path / "model", options=ReadOptions(include=("Page*",))).path
    assert SECRET not in titles_after_update(model, kb, "--full")
    assert SECRET in titles_after_update(model, kb, "--include", "private")
    assert len(titles_after_update(model, kb, "--full")) == 8


def test_a_copy_without_the_private_record_asks_for_the_patterns(kb, tmp_path):
    model = quick_train(kb, tmp_path / "model", options=PRIVATE).path
    shutil.rmtree(model / ".cache")
    assert "Row" in titles_after_update(model, write_pages(tmp_path / "a.jsonl", [{"title": "Row", "text": "deploys"}]))
    with pytest.raises(UserError, match="--exclude PATTERN"):
        titles_after_update(model, kb, "--full")
    assert SECRET not in titles_after_update(model, kb, "--full", "--exclude", "private")
    assert SECRET not in titles_after_update(model, kb, "--full")


def test_columns_are_remembered_and_can_be_set_back(tmp_path):
    rows = [f"{number},Name {number},Wrong {number},words about topic{number}\n" for number in range(8)]
    (table := tmp_path / "a.txt").write_text("key,name,title,body\n" + "".join(rows))
    options = ReadOptions(format="csv", title_column="name", text_column="body", id_column="key")
    model = quick_train(table, tmp_path / "model", options=options).path
    assert update(model, table, tmp_path / "same", full=True).unchanged == 8
    native = write_pages(tmp_path / "b.jsonl", [{"title": "Native", "text": "words"}])
    columns = ["--title-column", "title", "--text-column", "text", "--id-column", "id"]
    assert "Native" in titles_after_update(model, native, *columns)
    shards = prepare([native], tmp_path / "data", load_config().corpus).location
    assert titles_after_update(model, shards) == {"Native", *(f"Name {number}" for number in range(8))}
    assert titles_after_update(model, table, "--full") == {f"Name {number}" for number in range(8)}


def test_the_filter_of_in_links_and_its_whitelist_still_apply(kb, tmp_path):
    (whitelist := tmp_path / "keep.txt").write_text("Kept\nKept later\n")
    write_note(kb, "Kept")
    model = quick_train(kb, tmp_path / "model", {"corpus.min_inlinks": 1, "corpus.whitelist": str(whitelist)}).path
    whitelist.unlink()
    write_note(kb, "Kept later"), write_note(kb, "Orphan")
    write_note(kb, "Page 0", "Handbook that no longer links to the next page")
    titles = titles_after_update(model, kb, "--full")
    assert {"Kept", "Kept later", "Page 1"} <= titles and not {SECRET, "Orphan"} & titles
    titles = titles_after_update(model, kb / "private", write_note(tmp_path / "few", "New"))
    assert "New" in titles and SECRET not in titles
    assert SECRET in titles_after_update(model, kb, "--set", "corpus.min_inlinks=0")
    with pytest.raises(UserError, match=r"cannot change model\.dim"):
        titles_after_update(model, kb, "--set", "model.dim=8")


def test_training_on_keeps_the_filter_of_in_links_and_its_whitelist(kb, tmp_path):
    def trained_on(inputs, settings=None):
        return set(quick_train(inputs, tmp_path / "next", settings, previous=model, overwrite=True))

    (whitelist := tmp_path / "keep.txt").write_text("kept_later\n")
    model = quick_train(kb, tmp_path / "model", {"corpus.min_inlinks": 1, "corpus.whitelist": str(whitelist)}).path
    whitelist.write_text("Orphan\n")
    write_note(kb, "Kept later"), write_note(kb, "Orphan")
    watched = {SECRET, "Kept later", "Orphan", "New"}
    assert trained_on(kb) & watched == {"Kept later"}
    assert trained_on([kb / "private", write_note(tmp_path / "few", "New")]) & watched == {"New"}
    assert trained_on(kb, {"corpus.whitelist": str(whitelist)}) & watched == {"Orphan"}
    assert trained_on(kb, {"corpus.min_inlinks": 0}) & watched == {SECRET, "Kept later", "Orphan"}


def test_links_are_added_as_in_training(kb, tmp_path):
    write_note(kb, "Guide", "Read Page 3 about deploys")
    model = quick_train(kb, tmp_path / "model", {"init.method": "random"}, add_links="titles").path
    write_note(kb, "New", "Read Page 3 and the Guide")
    vectors = {}
    for add_links in (None, "titles", "none"):
        update(model, kb, tmp_path / "out", add_links=add_links, overwrite=True)
        vectors[add_links] = TextEnt.load(tmp_path / "out").entity_vector("New").tolist()
    assert vectors[None] == vectors["titles"] != vectors["none"]


def test_a_linker_is_found_again_or_asked_for(kb, tmp_path):
    build_linker([kb], tmp_path / "project" / "linker")
    quick_train(kb, tmp_path / "project" / "model", add_links=tmp_path / "project" / "linker")
    project = (tmp_path / "project").rename(tmp_path / "moved")
    assert remembered_reading(TextEnt.load(project / "model")).linker == str(project / "linker")
    shutil.rmtree(project / "linker")
    with pytest.raises(UserError, match="which is gone; give --add-links"):
        titles_after_update(project / "model", kb)
    assert titles_after_update(project / "model", kb, "--add-links", "none")


def test_every_reading_option_is_remembered(tmp_path):
    changed = {str: "other", tuple: ("pattern",), bool: True, type(None): "markdown"}
    options = ReadOptions(**{name: changed[type(value)] for name, value in vars(ReadOptions()).items()})
    public = Reading.of_options(options, None, []).save_in_model(tmp_path)
    assert Reading.of_model(tmp_path, public).apply([str(tmp_path)], ReadOptions(), None) == (options, None)
