import json
import random
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.update.topics import make_pages, topic_of, write_pages
from textent_dist import TextEnt, UserError
from textent_dist.corpus.entities import Entity
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.model.store import MODEL, write_model
from textent_dist.update import update
from textent_dist.update.changes import Changes, Page, merge, merge_part, pages_of, with_pages

PAGES = make_pages()


def updated(model, pages, tmp_path, **options):
    changes = update(model, write_pages(tmp_path / "new.jsonl", pages), tmp_path / "updated", **options)
    return TextEnt.load(tmp_path / "updated"), changes


def test_new_and_edited_pages_get_vectors_and_the_rest_keep_theirs(trained, tmp_path):
    edited = PAGES[0] | {"text": PAGES[121]["text"], "links": PAGES[121]["links"]}
    model, changes = updated(trained, [*PAGES[122:], edited, PAGES[1]], tmp_path)
    assert changes == Changes([page["title"] for page in PAGES[122:]], [edited["title"]], unchanged=119)
    assert list(model)[:120] == list(trained) and model.fingerprint == trained.fingerprint
    assert (model.path / "metrics.jsonl").read_text() == (trained.path / "metrics.jsonl").read_text()
    assert_array_equal(model.entity_vectors[1:120], trained.entity_vectors[1:])
    assert_array_equal(model.encode(PAGES[5]["text"], ["p5"]), trained.encode(PAGES[5]["text"], ["p5"]))
    assert topic_of(model.neighbours(edited["title"])[0].title) == "1"
    # Each has 24 siblings that draw on the same 80 words, so chance is one in eight.
    assert np.mean([page["title"] in dict(model.search(page["text"], 3)) for page in PAGES[122:]]) > 0.8
    for page in PAGES[122:]:
        assert topic_of(trained.search_vector(model.entity_vector(page["id"]))[0].title) == topic_of(page["title"])
    lengths = np.linalg.norm(model.entity_vectors, axis=1)
    assert np.median(lengths[120:]) == pytest.approx(np.median(lengths[:120]), rel=0.2)


def test_a_full_export_renames_and_deletes(trained, tmp_path):
    was = PAGES[0]["links"][0]["target"]
    pages = [
        page | {"title": "Renamed"} if page["title"] == was else page for page in PAGES[:121] if page is not PAGES[1]
    ]
    model, changes = updated(trained, pages, tmp_path, full=True)
    assert changes == Changes([PAGES[120]["title"]], [], {was: "Renamed"}, [PAGES[1]["title"]], 119)
    assert PAGES[1]["title"] not in model and model.entity(was).title == "Renamed"
    for title in set(trained) - {PAGES[1]["title"]}:
        assert_array_equal(model.entity_vector(title), trained.entity_vector(title))
    for name in (was, "Renamed"):
        assert model.encode("", [name]).any()
        assert_array_equal(model.encode("", [name]), trained.encode("", [was]))
    report = [json.loads(line) for line in (model.path / "changes.jsonl").read_text().splitlines()]
    assert [row["change"] for row in report] == ["renamed", "added", "deleted"]


def test_a_redirect_and_a_page_of_unknown_words(trained, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("textent_dist.runtime.progress.log.propagate", True)
    pages = [{"title": "Nickname", "redirect": PAGES[3]["title"]}, {"title": "Qwertz", "text": "zzz yyy"}]
    model, _ = updated(trained, pages, tmp_path)
    assert model.entity("Nickname").title == PAGES[3]["title"]
    assert not model.entity_vector("Qwertz").any() and model.search("qwertz") == [("Qwertz", 1)]
    assert "found only by their text: Qwertz" in caplog.text and model.search("zzz")[0].title == "Qwertz"


@pytest.mark.parametrize("full", [False, True])
def test_what_an_update_copies_is_what_it_would_compute(trained, tmp_path, full):
    edited = PAGES[40] | {"text": PAGES[121]["text"]}
    model, _ = updated(
        trained, [*PAGES[:40], edited, *PAGES[41:110]] if full else [edited, *PAGES[122:]], tmp_path, full=full
    )
    (tmp_path / "fresh").mkdir()
    write_model(tmp_path / "fresh", model.vocabulary, model.tables, model.config, model.summary, has_text=True)
    assert MODEL.read(tmp_path / "fresh") == MODEL.read(model.path)


@pytest.mark.parametrize("seed", range(20))
def test_merging_a_part_is_merging_the_whole(seed):
    draw = random.Random(seed)

    def pages(count):
        names = draw.sample([f"N{number}" for number in range(60)], 3 * count)
        listed = [Entity(names.pop(), draw.choice([None, f"{count}-{n}"]), None, []) for n in range(count)]
        for name in names[:count]:
            draw.choice(listed).aliases.append(name)
        return [Page(entity, draw.randrange(2)) for entity in listed]

    old, new = pages(20), pages(draw.randrange(1, 9))
    empty = Vocabulary.from_lists([], [], [])
    merged, sources, changes = merge_part(with_pages(empty, old), with_pages(empty, new), {})
    assert (pages_of(merged), sources.tolist(), changes) == merge(old, new, full=False)


def test_a_failure_loses_nothing(trained, tmp_path):
    folder = shutil.copytree(trained.path, tmp_path / "model")
    (tmp_path / "bad.jsonl").write_text('{"title": "A", "text": "w0x1"}\n{"title"')
    with pytest.raises(UserError, match="--overwrite"):
        update(folder, tmp_path / "bad.jsonl", folder)
    with pytest.raises(UserError, match="line 2"):
        update(folder, tmp_path / "bad.jsonl", folder, overwrite=True)
    with pytest.raises(UserError, match="would be lost"):
        update(folder, trained.path.parent / "pages.jsonl", tmp_path, overwrite=True)
    assert len(TextEnt.load(folder)) == 120
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.jsonl", "model"]


@pytest.mark.slow
def test_the_command_updates_in_place(trained, tmp_path, textent):
    folder = shutil.copytree(trained.path, tmp_path / "model")
    source = write_pages(tmp_path / "all.jsonl", PAGES[1:])
    result = textent("update", folder, source, "--full", "--out", folder, "--overwrite", "--json")
    assert json.loads(result.stdout)["deleted"] == [PAGES[0]["title"]] and "added: 30" in result.stderr
    assert len(TextEnt.load(folder)) == 149
