"""What a model folder holds once it has been replaced, and what `hf upload` would publish of it."""

import json
import shutil
import socket
from pathlib import Path

import pytest
from huggingface_hub.utils import DEFAULT_IGNORE_PATTERNS, filter_repo_objects
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from tests.update.notes import SECRET, contents, quick_train, titles_after_update, write_note, write_notes
from textent_dist import TextEnt
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.model.approximate import build_index
from textent_dist.model.card import model_card
from textent_dist.model.store import MODEL
from textent_dist.update import update

RELEASED = Path(__file__).parents[1] / "released"


def uploaded(folder):
    """The names and contents of the files that the Hub's client chooses, end to end."""
    files = contents(folder)
    chosen = list(filter_repo_objects(files, ignore_patterns=DEFAULT_IGNORE_PATTERNS))  # as `upload_folder` does
    assert "model.json" in chosen
    return b"".join(name.encode() + files[name] for name in chosen)


def assert_unpublished(folder, *secrets):
    published = uploaded(folder)
    for secret in map(str, secrets):
        name_key = "".join(filter(str.isalnum, secret.lower()))
        assert secret.encode() not in published and name_key.encode("utf-16-le") not in published, secret


@pytest.fixture
def kb(tmp_path):
    write_note(tmp_path / "kb", "Linking", f"Handbook of deploys, see [[{SECRET}|the plan]]")
    return write_notes(tmp_path / "kb")


def test_training_publishes_no_path_pattern_or_left_out_title(kb, tmp_path):
    write_note(kb / "personnel", SECRET), write_note(kb, "Unlinked Orphan")
    (kb / "Page 0.md").write_text("---\ntitle: [bad\n---\ndeploys [[Page 1]] [[Linking]]\n")
    (whitelist := tmp_path / "keep.txt").write_text("Page 0\nNot Written Yet\n")
    (vectors := tmp_path / "start.txt").write_text("1 16\ndeploys" + " 1" * 16 + "\n")
    settings = {"corpus.whitelist": str(whitelist), "corpus.min_inlinks": 1}
    settings |= {"init.method": "file", "init.file": str(vectors)}
    model = quick_train(kb, tmp_path / "model", settings, options=ReadOptions(exclude=("personnel",))).path
    secrets = tmp_path, "personnel", "keep.txt", "Not Written Yet", "Unlinked Orphan", SECRET
    assert_unpublished(model, *secrets)
    assert str(kb / "Page 0.md") in (tmp_path / ".model.records" / "problems.jsonl").read_text()
    titles_after_update(model, kb, "--full")
    assert_unpublished(model, *secrets)


def test_a_link_to_a_draft_does_not_publish_its_title(kb, tmp_path):
    (kb / "plan.md").write_text(f"---\ntitle: {SECRET}\ndraft: true\n---\nHandbook of deploys\n")
    assert_unpublished(quick_train(kb, tmp_path / "model").path, SECRET)


def test_a_deleted_page_leaves_no_name_behind(kb, tmp_path):
    (page := kb / "plan.md").write_text(f"---\naliases: [Project Winter]\n---\n# {SECRET}\n\nHandbook of deploys\n")
    before = quick_train(kb, tmp_path / "model")
    assert before.encode("", [SECRET]).any() and b"Project Winter" in uploaded(before.path)
    page.unlink()
    titles_after_update(before.path, kb, "--full")
    after = TextEnt.load(before.path)
    assert_unpublished(after.path, SECRET, "Project Winter", "plan.md")
    assert after.fingerprint == after.encoder.fingerprint() == before.fingerprint
    assert after.encode("deploys", ["Page 1"]).tolist() == before.encode("deploys", ["Page 1"]).tolist()
    assert SECRET in (tmp_path / ".model.records" / "changes.jsonl").read_text()
    titles_after_update(before.path, kb, "--full")
    assert not (tmp_path / ".model.records").exists()


def test_a_model_of_an_earlier_release_is_cleaned_by_an_update(tmp_path):
    model = shutil.copytree(RELEASED / "0.2.0" / "model", tmp_path / "model")
    header = json.loads((model / "model.json").read_text())
    header["config"]["corpus"]["whitelist"] = "/home/someone/keep.txt"
    (model / "model.json").write_text(json.dumps(header))
    (model / "README.md").write_text(model_card(header) + "Our own remark.\n")
    (model / "problems.jsonl").write_text('{"title": "Bad", "place": "/home/someone/bad.md"}\n')
    (model / "changes.jsonl").write_text(json.dumps({"change": "deleted", "title": SECRET}) + "\n")
    with SummaryWriter(model / "monitors" / "tensorboard") as writer:
        writer.add_scalar("Train/loss", 0.5, 1)
    host = f".{socket.gethostname()}."
    assert host.encode() in uploaded(model)
    titles_after_update(model, RELEASED / "pages.jsonl")
    assert_unpublished(model, "/home/someone", SECRET, tmp_path)
    assert host.encode() not in uploaded(model)
    assert EventAccumulator(str(model / "monitors" / "tensorboard")).Reload().Scalars("Train/loss")[0].value == 0.5
    assert (model / "README.md").read_text().endswith("Our own remark.\n")


@pytest.mark.parametrize("fate", ["deleted", "excluded"])
def test_an_update_hides_the_names_that_an_earlier_release_left(kb, tmp_path, fate):
    model = quick_train(kb, tmp_path / "model").path
    header = {key: value for key, value in MODEL.read(model).items() if key not in ("reading", "crc32")}
    (model / "model.json").write_text(json.dumps(header))
    assert SECRET.encode() in uploaded(model)
    if fate == "deleted":
        (model / "changes.jsonl").write_text(json.dumps({"change": "deleted", "title": SECRET}) + "\n")
    else:
        write_note(kb / "personnel", SECRET)
    titles_after_update(model, kb, "--exclude", "personnel")
    assert_unpublished(model, SECRET)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_card_and_index_are_made_anew(release, tmp_path):
    new = write_note(tmp_path / "more", "Ring", "rings of ice")
    update(RELEASED / release / "model", new, tmp_path / "model")
    assert (tmp_path / "model" / "README.md").read_text() == model_card(MODEL.read(tmp_path / "model"))
    assert "Ring" in dict(TextEnt.load(tmp_path / "model", approximate=True).search("rings of ice"))


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("command", ["update", "train"])
def test_replacing_a_model_keeps_the_users_files_card_and_index(kb, tmp_path, command, line_end):
    def edited(card):
        card = card.replace("tags:", "license: mit\ntags:").replace("# TextEnt-full:", "# Our handbook:")
        card = card.replace("| Words |", "| Words      |") + '\n```json\n{"ours": 9}\n```\nIt had 9 entities.\n'
        return card.replace("\n", line_end).encode()

    model = quick_train(kb, tmp_path / "model")
    build_index(model, 0.9)
    own = {"LICENSE": b"MIT", ".git/HEAD": b"ref", "vocabulary/vocabulary.txt": b"a", ".cache/huggingface/x": b"b"}
    for name, content in own.items():
        (model.path / name).parent.mkdir(parents=True, exist_ok=True)
        (model.path / name).write_bytes(content)
    (model.path / "README.md").write_bytes(edited((model.path / "README.md").read_text()))
    write_note(kb, "New", "Handbook of deploys with fresh words")
    if command == "update":
        titles_after_update(model.path, kb)
    else:
        quick_train(kb, model.path, {"model.dim": 24}, overwrite=True)
    files = contents(model.path)
    assert files.items() >= own.items()
    assert files["README.md"] == edited(model_card(MODEL.read(model.path)))
    assert json.loads(files["index/index.json"])["wanted_recall"] == 0.9
    assert len(TextEnt.load(model.path, approximate=True).search("deploys", 99)) == len(model) + 1


def test_names_that_are_gone_still_encode_as_they_did(kb, tmp_path):
    (page := kb / "plan.md").write_text(f"---\naliases: [Project Winter]\n---\n# {SECRET}\n\nHandbook of deploys\n")
    (kb / "Page 1.md").write_text("---\naliases: [Former Alias]\n---\n# Page 1\n\nHandbook of deploys [[Page 2]]\n")
    before = quick_train(kb, tmp_path / "model")
    names = [SECRET, "layoffs_2027", "Project Winter", before.entity(SECRET).id, "Former Alias", "Page 1"]

    def encodings(model):
        return model.encode([""] * len(names), [[name] for name in names])

    assert encodings(before).any(1).all()
    steps = [page.unlink, lambda: write_note(kb, "Page 1"), (kb / "Page 1.md").unlink, lambda: write_note(kb, SECRET)]
    for number, step in enumerate(steps):
        step()
        titles_after_update(before.path, kb, "--full")
        after = TextEnt.load(before.path)
        assert after.fingerprint == before.fingerprint
        assert encodings(after).tolist() == encodings(before).tolist()
        assert not after.encode("", ["Layoffs 2028"]).any()
        if number == 2:
            assert_unpublished(after.path, SECRET, "Project Winter", "Former Alias", "plan.md")
