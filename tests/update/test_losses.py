"""A wrong or broken input does not take a model with it."""

import shutil

import pytest

from tests.update.notes import contents, titles_after_update
from tests.update.topics import make_pages, write_pages
from textent_dist import TextEnt, UserError, train
from textent_dist.io import contents as file_contents
from textent_dist.update import refresh, update

PAGES = make_pages()[:120]


def with_texts(text):
    return [page | {"text": text(page), "links": []} for page in PAGES[:70]] + PAGES[70:]


BLANKED = {
    "empty": with_texts(lambda page: ""),
    "only the title": with_texts(lambda page: page["title"]),
    "error pages": with_texts(lambda page: "common1 common2 common3 common4 common5 common6 log in again"),
}
WRONG = {
    "another corpus": [{"title": "Readme", "text": "some project"}],
    "cut short": PAGES[:59],
    "other pages with the same ids": [
        page | {"title": f"Other {n}", "text": f"w0x1 {n}"} for n, page in enumerate(PAGES)
    ],
    "unknown words": with_texts(lambda page: " ".join(f"{page['id']}x{n}" for n in range(30))),
}


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "model")


@pytest.mark.parametrize("kind", WRONG | BLANKED)
def test_a_change_that_removes_most_of_a_model_needs_force(folder, tmp_path, kind):
    pages, before = (WRONG | BLANKED)[kind], contents(folder)
    source = write_pages(tmp_path / "new.jsonl", pages)
    with pytest.raises(UserError, match=r"would remove \d+ of the model's 120 entities.*--force"):
        titles_after_update(folder, source, "--full")
    assert contents(folder) == before and sorted(tmp_path.iterdir()) == [folder, source]
    assert len(titles_after_update(folder, source, "--full", "--force")) == len(pages)


@pytest.mark.parametrize("kind", BLANKED)
def test_blanked_pages_are_refused_without_full_and_in_training_on(folder, tmp_path, kind):
    source = write_pages(tmp_path / "new.jsonl", BLANKED[kind])
    with pytest.raises(UserError, match="70 left without a text"):
        titles_after_update(folder, source)
    with pytest.raises(UserError, match=r"70 left without a text.*without --from"):
        train(source, folder, overrides=["model.dim=32"], previous=folder, overwrite=True)


def test_editing_or_renaming_every_page_is_no_loss(folder, tmp_path):
    edited = [page | {"text": page["text"] + " common1"} for page in PAGES]
    renamed = [page | {"title": page["title"] + "!"} for page in edited]
    for pages in (edited, renamed, renamed[:60]):
        assert len(titles_after_update(folder, write_pages(tmp_path / "new.jsonl", pages), "--full")) == len(pages)


def test_a_page_that_cannot_be_read_is_not_taken_for_deleted(tmp_path):
    def dump(broken):
        texts = {f"P{n}": "{{" * 200 + "}}" * 200 if n == broken else f"words about topic{n}" for n in range(6)}
        pages = (
            f"<page><title>{t}</title><ns>0</ns><revision><text>{x}</text></revision></page>" for t, x in texts.items()
        )
        (tmp_path / "wiki.xml").write_text("<mediawiki>\n" + "\n".join(pages) + "\n</mediawiki>\n")
        return tmp_path / "wiki.xml"

    model = train(dump(None), tmp_path / "model", overrides=["model.dim=16"])
    assert update(model, dump(2), tmp_path / "new", full=True).unchanged == 6
    assert '"kept":false' in (tmp_path / ".new.records" / "problems.jsonl").read_text()


def test_an_update_of_a_replaced_model_does_not_undo_the_replacement(folder, tmp_path):
    opened, source = TextEnt.load(folder), write_pages(tmp_path / "new.jsonl", make_pages()[120:])
    update(folder, source, folder, overwrite=True)
    with pytest.raises(UserError, match="replaced since it was opened"):
        update(opened, source, folder, overwrite=True)


def test_damage_during_an_update_gets_no_checksum(folder, tmp_path, monkeypatch):
    def damage_and_write(*arguments, write_model=refresh.write_model):
        with (folder / "encoder.safetensors").open("r+b") as file:
            file.seek(-4, 2), file.write(b"\0\0\x80\x40")
        write_model(*arguments)

    monkeypatch.setattr(file_contents, "SMALL_FILE", 0)
    monkeypatch.setattr(refresh, "write_model", damage_and_write)
    source = write_pages(tmp_path / "new.jsonl", PAGES[:1])
    with pytest.raises(UserError, match="written over"):
        update(folder, source, tmp_path / "new")
    with pytest.raises(UserError, match="checksum is wrong"):
        update(folder, source, tmp_path / "new")
    assert not (tmp_path / "new").exists()
