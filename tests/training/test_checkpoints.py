"""Saving and resuming on one rank."""

import os
import shutil
import signal

import pytest

from tests.training.runs import SMALL, assert_same_model, checkpoints, flip_a_bit, names, records, write_corpus
from textent_dist import UserError, train
from textent_dist.corpus import shards
from textent_dist.training import loop, order
from textent_dist.training.checkpoints import Schedule
from textent_dist.training.records import Position
from textent_dist.training.sections import CheckpointConfig
from textent_dist.training.signals import StopRequests

OFTEN = SMALL | {"train.batch_size": 4, "checkpoint.steps": 2}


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
    shutil.copytree(tmp_path / "stopped", work)
    for folder in saved:
        flip_a_bit(folder / "rank-00000.safetensors")
    train(corpus, out, "paper", OFTEN, overwrite=True)
    assert "training starts again" in messages()
    assert_same_model(out, tmp_path / "undisturbed")


def test_the_timer_is_on_by_default_and_slow_saves_stretch_it(monkeypatch):
    from textent_dist.training import checkpoints as module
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
