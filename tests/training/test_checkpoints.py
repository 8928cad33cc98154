"""Saving and resuming on one rank."""

import hashlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from tests.training.runs import SMALL, assert_same_model, checkpoints, flip_a_bit, names, records, write_corpus
from textent_dist import UserError, train
from textent_dist.corpus import shards
from textent_dist.io.cache_keys import file_stamp
from textent_dist.training import loop, order
from textent_dist.training.records import Position
from textent_dist.training.schedule import Schedule
from textent_dist.training.sections import CheckpointConfig
from textent_dist.training.signals import StopRequests

OFTEN = SMALL | {"train.batch_size": 4, "checkpoint.steps": 2}
RANK_FILE = "rank-00000.safetensors"


@pytest.fixture(autouse=True)
def many_windows_and_stretches(monkeypatch):
    monkeypatch.setattr(shards, "BLOCK_DOCUMENTS", 7)
    monkeypatch.setattr(order, "WINDOW_WORDS", 2500)
    monkeypatch.setattr(loop, "STRETCH_STEPS", 2)


@pytest.fixture
def stop(monkeypatch):
    """Trains until a real signal arrives at the given step."""
    is_due = Schedule.is_due

    def train_until(step, *arguments, number=signal.SIGINT, **options):
        def signalling(schedule, position):
            if position.steps >= step:
                signal.raise_signal(number)
            return is_due(schedule, position)

        with (
            monkeypatch.context() as patch,
            pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit),
        ):
            patch.setattr(Schedule, "is_due", signalling)
            train(*arguments, **options)

    return train_until


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_run_stopped_anywhere_ends_the_same(corpus, tmp_path, stop, messages, recipe):
    settings, out = SMALL | {"train.batch_size": 4}, tmp_path / "model"
    train(corpus, tmp_path / "undisturbed", recipe, settings)
    epoch = next(line["steps"] for line in reversed(records(tmp_path / "undisturbed")) if line["epoch"] == 1)
    for step, number in [(1, signal.SIGTERM), (epoch // 2, signal.SIGINT), (epoch, signal.SIGINT), (epoch + 3, 15)]:
        stop(step, corpus, out, recipe, settings, number=number)
        assert "the same command goes on" in messages() and not out.exists()
    train(corpus, out, recipe, settings)
    assert "Resuming from" in messages()
    assert_same_model(out, tmp_path / "undisturbed")
    assert records(out) == records(tmp_path / "undisturbed")
    assert names(tmp_path) == ["model", "undisturbed"]


def test_a_stopped_or_finished_run_takes_more_epochs(corpus, tmp_path, stop, messages):
    out, kept = tmp_path / "model", {"work": tmp_path / "work", "overwrite": True}
    train(corpus, tmp_path / "undisturbed", "paper", OFTEN | {"train.epochs": 4})
    stop(5, corpus, out, "paper", OFTEN | {"train.epochs": 1}, **kept)
    for more in (
        {"train.epochs": 2},
        {"train.epochs": 4, "train.max_steps": 37},
        {"train.epochs": 4},
        {"train.epochs": 4},
    ):
        messages()
        train(corpus, out, "paper", OFTEN | more, **kept)
        assert "Resuming from" in messages()
    assert_same_model(out, tmp_path / "undisturbed")
    train(corpus, out, "paper", OFTEN | {"train.epochs": 1}, **kept)
    assert "Starting anew" in messages() and records(out)[-1]["documents"] == 60


def test_changes_are_refused_with_the_difference(tmp_path, stop):
    corpus, out = write_corpus(tmp_path / "docs.jsonl"), tmp_path / "model"
    stop(20, corpus, out, "paper", OFTEN)
    saved = checkpoints(out)
    for change, message in [
        ({"train.negatives": 5}, "train.negatives was 9 and is now 5"),
        ({"corpus.max_words": 50}, "corpus.max_words was 2000 and is now 50"),
        ({"train.epochs": 1}, "longer than train.epochs"),
        ({"train.max_steps": 3}, "train.max_steps is now 3"),
    ]:
        with pytest.raises(UserError, match=message):
            train(corpus, out, "paper", OFTEN | change, overwrite=True)
    write_corpus(corpus, documents=61)
    with pytest.raises(UserError, match=r"the number of documents was 60 and is now 61.*--restart"):
        train(corpus, out, "paper", OFTEN)
    assert checkpoints(out) == saved
    assert len(train(corpus, out, "paper", OFTEN, restart=True).vocabulary.targets) == 61


def test_a_damaged_checkpoint_gives_way_to_the_one_before(corpus, tmp_path, stop, messages):
    out, work = tmp_path / "model", tmp_path / "model.work"
    train(corpus, tmp_path / "undisturbed", "paper", OFTEN)
    stop(38, corpus, out, "paper", OFTEN | {"checkpoint.keep": 3})
    saved = checkpoints(out)
    assert len(saved) == 3
    shutil.copytree(work, tmp_path / "stopped")
    damages = [(flip_a_bit, file) for file in saved[-1].iterdir()] + [(os.unlink, saved[-1] / "checksums.json")]
    damages.append((lambda file: os.truncate(file, 100), saved[-1] / "rank-00000.safetensors"))
    for damage, file in damages:
        shutil.copytree(tmp_path / "stopped", work, dirs_exist_ok=True)
        damage(file)
        train(corpus, out, "paper", OFTEN | {"checkpoint.steps": 0}, overwrite=True)
        said = messages()
        assert f"{saved[-1]} is damaged" in said and f"Resuming from {saved[-2]}" in said
        assert_same_model(out, tmp_path / "undisturbed")
    assert len(names(work / "runs" / "model" / "set-aside")) == len(damages)


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_with_no_readable_checkpoint_the_run_stops_until_they_are_back(corpus, tmp_path, stop, messages):
    out, work = tmp_path / "model", tmp_path / "model.work"
    stop(20, corpus, out, "paper", OFTEN)
    saved = checkpoints(out)
    for folder in saved:
        (folder / RANK_FILE).rename(tmp_path / folder.name)
    before = contents(work)
    with pytest.raises(UserError, match=f"no checkpoint can be read.*{RANK_FILE}: it is missing.*--restart"):
        train(corpus, out, "paper", OFTEN, overwrite=True)
    assert contents(work) == before
    for folder in saved:
        (tmp_path / folder.name).rename(folder / RANK_FILE)
    train(corpus, out, "paper", OFTEN)
    assert f"Resuming from {saved[-1]}" in messages()


def test_keep_spares_an_unreadable_checkpoint_which_is_used_once_it_is_back(corpus, tmp_path, stop, messages):
    out, settings = tmp_path / "model", OFTEN | {"checkpoint.steps": 10, "checkpoint.keep": 3}
    stop(30, corpus, out, "paper", settings)
    oldest, middle, newest = checkpoints(out)
    for folder in (oldest, newest):
        (folder / RANK_FILE).rename(tmp_path / folder.name)
    stop(24, corpus, out, "paper", settings | {"checkpoint.keep": 1})
    assert oldest.exists() and not middle.exists() and len(checkpoints(out)) == 3
    (tmp_path / newest.name).rename(newest / RANK_FILE)
    train(corpus, out, "paper", settings)
    assert f"Resuming from {newest}" in messages()


@pytest.mark.parametrize("way", ["restart", "anew", "same step again", "finishing"])
def test_an_unreadable_checkpoint_that_is_in_the_way_is_set_aside(corpus, tmp_path, stop, way):
    out, work = tmp_path / "model", tmp_path / "model.work"
    if way == "anew":
        train(corpus, out, "paper", OFTEN, work=work)
    else:
        stop(20, corpus, out, "paper", OFTEN)
    damaged = checkpoints(out)[-1 if way == "same step again" else 0]
    flip_a_bit(damaged / RANK_FILE)
    before = contents(damaged)
    settings, options = OFTEN | {"train.seed": int(way == "anew")}, {"work": work if way == "anew" else None}
    train(corpus, out, "paper", settings, restart=way == "restart", overwrite=True, **options)
    assert contents(work / "runs" / "model" / "set-aside" / damaged.name) == before


def test_the_users_files_outlive_the_work_folder(corpus, tmp_path, stop):
    out, work = tmp_path / "model", tmp_path / "model.work"
    stop(20, corpus, out, "paper", OFTEN)
    for number, folder in enumerate([work, work / "data", work / "runs" / "model", *checkpoints(out)]):
        (folder / f"start-notes-{number}.txt").write_text("mine")
    train(corpus, out, "paper", OFTEN)
    left = sorted(path.name for path in work.rglob("*") if path.is_file())
    assert left == [*(f"start-notes-{number}.txt" for number in range(5)), "work.json"]


def test_another_run_in_the_work_folder_keeps_its_checkpoints(corpus, tmp_path, stop, messages):
    work = tmp_path / "model.work"
    stop(20, corpus, tmp_path / "other", "paper", OFTEN, work=work)
    train(corpus, tmp_path / "model", "paper", OFTEN)
    messages()
    train(corpus, tmp_path / "other", "paper", OFTEN, work=work)
    said = messages()
    assert "Shards: reusing" in said and "Resuming from" in said


def test_nothing_is_discarded_by_a_run_that_cannot_go_on(tmp_path, stop, monkeypatch):
    corpus, out, work = write_corpus(tmp_path / "docs.jsonl"), tmp_path / "model", tmp_path / "model.work"
    stop(20, corpus, out, "paper", OFTEN)
    before = contents(work / "data"), contents(work / "runs")
    write_corpus(corpus, documents=61)
    with pytest.raises(UserError, match="cannot resume"):
        train(corpus, out, "paper", OFTEN)

    def out_of_memory(*_):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("textent_dist.training.state.load_shards", out_of_memory)
        train(corpus, out, "paper", OFTEN, restart=True)
    assert (contents(work / "data"), contents(work / "runs")) == before

    write_corpus(corpus)  # the same text with a new time
    train(corpus, out, "paper", OFTEN)
    assert names(tmp_path) == ["docs.jsonl", "model"]


def test_the_shards_that_release_0_2_0_made_of_a_corpus_serve_its_checkpoint(tmp_path, messages):
    released = Path(__file__).parents[1] / "released"
    corpus, work = released / "pages.jsonl", shutil.copytree(released / "0.2.0" / "work", tmp_path / "work")
    shutil.copytree(released / "0.2.0" / "data", work / "data")
    settings = (
        "ReadOptions(format=None, title_column='title', text_column='text', id_column='id', include=(), exclude=()), "
        "CorpusConfig(lowercase=True, min_word_count=0, min_entity_count=0, min_inlinks=0, whitelist='', "
        "lead_only=False, max_words=2000, max_entities=300, holdout=0), None"
    )
    (work / "data.key").write_text(hashlib.sha256(f"([{file_stamp(corpus)}], {settings})".encode()).hexdigest())
    train(corpus, tmp_path / "model", overrides={"model.dim": 16, "train.epochs": 4}, work=work)
    said = messages()
    assert "Shards: reusing" in said and "Resuming from" in said


def test_what_a_kill_left_half_done_is_recovered(corpus, tmp_path, stop, messages):
    out, work = tmp_path / "model", tmp_path / "model.work"
    stop(20, corpus, out, "paper", OFTEN)
    newest = checkpoints(out)[-1]
    newest.rename(newest.with_name(f".replaced-0123abcd-{newest.name}"))
    (work / ".partial-0123abcd-start-of-another-seed").mkdir()
    train(corpus, out, "paper", OFTEN)
    assert f"Resuming from {newest}" in messages() and names(tmp_path) == ["model"]


def test_the_timer_is_on_by_default_and_slow_saves_stretch_it(monkeypatch):
    from textent_dist.training import schedule as module
    from textent_dist.training.ranks import ONE_RANK

    class SlowDisk:
        ranks, now = ONE_RANK, 0.0

        def monotonic(self):
            return self.now

        def save(self, *_):
            self.now += 60

    monkeypatch.setattr(module, "time", disk := SlowDisk())
    schedule, saves = Schedule(disk, CheckpointConfig(), {}, StopRequests(), Position()), []
    while disk.now < 36_000:
        disk.now += 1
        if schedule.is_due(Position()):
            saves.append(disk.now)
            schedule.pause(None, Position())
    assert saves[0] == 300 and 0.03 < 60 * len(saves) / disk.now < 0.05
