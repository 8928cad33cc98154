"""Two and three real ranks answer to one."""

import csv
import json
import shutil
import subprocess
from importlib.util import find_spec

import pytest

from benchmarks.training.launching import start_ranks
from tests.training.jobs import TIMEOUT
from tests.training.runs import SMALL, assert_same_model, checkpoints, flip_a_bit, names, records, write_corpus
from textent_dist import train
from textent_dist.corpus import shards
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.shards import Dataset
from textent_dist.training import order
from textent_dist.training.config import load_config

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not find_spec("deepspeed"), reason="DeepSpeed needs Linux")]

# The data is one shard of 60 documents, and no batch size divides an epoch or, with three ranks, the world.
GLOO = {"run.shared_memory": False}
TRITON = {"run.backend": "triton", "train.batch_size": 4, "train.max_steps": 3, "train.negatives": 3}
CASES = {
    "default": ("default", {}),
    "paper": ("paper", {}),
    "default-gloo": ("default", GLOO),
    "paper-gloo": ("paper", GLOO),
    "trained-w": ("default", {"train.adagrad.projection_rate": 0.01}),
    "word": ("default", {"model.variant": "word", "train.batch_negatives": 5}),
    "entity": ("paper", {"model.variant": "entity"} | GLOO),
    "batch-of-one": ("paper", {"train.batch_size": 1, "train.epochs": 1}),
    "default-triton": ("default", TRITON),
    "paper-triton": ("paper", TRITON),
}
HELD_OUT = SMALL | {"corpus.holdout": 10}
WINDOW_WORDS = 2500
"""Cuts the corpus into three windows."""


def run_jobs(world, plan, jobs):
    plan.write_text(json.dumps(jobs, default=str))
    output = plan.with_suffix(".log")
    with output.open("w") as file:
        ranks = start_ranks(world, ["-m", "tests.training.jobs", plan], stdout=file, stderr=subprocess.STDOUT)
        assert not any([rank.wait() for rank in ranks]), output.read_text()  # noqa: C419
    return [json.loads(plan.with_suffix(f".{rank}.json").read_text()) for rank in range(world)]


@pytest.fixture(scope="module")
def ran(corpus, data, tmp_path_factory):
    """Every run of this module. Gives the folder of models, and each rank's results by world size."""
    folder = tmp_path_factory.mktemp("ranks")

    def job(name, recipe="paper", settings=(), inputs=data, **more):
        return {
            name: {"inputs": inputs, "out": folder / name, "config": recipe, "overrides": SMALL | dict(settings)} | more
        }

    def relay(name, recipe, steps, **more):
        """A leg of a run that goes on from its last checkpoint."""
        return job(name, recipe, {"train.max_steps": steps}, work=folder / f"{name}-work", overwrite=True, **more)[name]

    for name, (recipe, settings) in CASES.items():
        train(data, folder / f"{name}-1", recipe, SMALL | settings | {"run.backend": "numba"})
    train(corpus, folder / "raw-1", overrides=HELD_OUT)
    for recipe in ("default", "paper"):
        train(
            data,
            folder / f"relay-{recipe}",
            recipe,
            SMALL | {"train.max_steps": 1},
            work=folder / f"relay-{recipe}-work",
        )
    larger = write_corpus(folder / "larger.jsonl", documents=300, words=1000)
    prepare([larger], folder / "larger", load_config().corpus)
    block = Dataset(shutil.copytree(data, folder / "damaged")).blocks[0]
    flip_a_bit(folder / "damaged" / block.shard, block.offset + 200)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "BLOCK_DOCUMENTS", 7)
        patch.setattr(order, "WINDOW_WORDS", WINDOW_WORDS)
        blocks = prepare([corpus], folder / "blocks", load_config().corpus)
        train(folder / "blocks", folder / "windows-1", overrides=SMALL)
        settings = load_config(overrides=SMALL)
        first, *later = order.windows(blocks, settings.train, settings.examples, epochs=1)
    assert len(later) == 2 and len(later[0].examples) > 1
    windowed = {"inputs": folder / "blocks", "window_words": WINDOW_WORDS}

    results = {}
    for world, steps in ((2, 3), (3, 5)):
        jobs = {f"relay-{recipe}": relay(f"relay-{recipe}", recipe, steps) for recipe in ("default", "paper")}
        for name, case in CASES.items():
            jobs |= job(f"{name}-{world}", *case)
        jobs |= job(f"windows-{world}", "default", GLOO if world == 3 else {}, **windowed)
        # Two ranks stop inside the second window, and three go on from there.
        into_second = len(first.examples) + 1 if world == 2 else 0
        jobs |= {"windows-relay": relay("windows-relay", "default", into_second, **windowed)}
        if world == 2:
            jobs |= job("larger-2", settings=GLOO, inputs=folder / "larger")
            jobs |= job("damaged-2", inputs=folder / "damaged")
            jobs |= job("raw-2", "default", HELD_OUT, inputs=corpus, delay=TIMEOUT + 2)
        else:
            jobs |= {f"leg {steps}": relay("resumed", "paper", steps) for steps in (1, 3)}
            jobs |= {"last leg": relay("resumed", "paper", 0, damage="rank-00002.safetensors")}
        results[world] = run_jobs(world, folder / f"plan-{world}.json", jobs)
    return folder, results


@pytest.mark.parametrize("world", [2, 3])
@pytest.mark.parametrize("name", CASES)
def test_any_world_size_gives_the_same_model(ran, name, world):
    folder, results = ran
    assert results[world][0][f"{name}-{world}"]["error"] is None
    assert_same_model(folder / f"{name}-{world}", folder / f"{name}-1", exactly=False)
    for ours, theirs in zip(records(folder / f"{name}-{world}"), records(folder / f"{name}-1"), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_run_passes_from_one_rank_to_two_to_three_to_one(ran, data, recipe, messages):
    folder, results = ran
    out, work = folder / f"relay-{recipe}", folder / f"relay-{recipe}-work"
    assert all("Resuming from" in results[world][0][out.name]["log"] for world in (2, 3))
    assert sum(name.startswith("rank-") for name in names(checkpoints(out, work)[-1])) == 3
    train(data, out, recipe, SMALL, work=work, overwrite=True)
    assert "step-000000000005" in messages()
    assert_same_model(out, folder / f"{recipe}-1", exactly=False)


@pytest.mark.parametrize("name", ["windows-2", "windows-3", "windows-relay"])
def test_ranks_cross_the_boundaries_of_windows_as_one_does(ran, name):
    folder, results = ran
    assert "Resuming from" in results[3][0]["windows-relay"]["log"]
    assert_same_model(folder / name, folder / "windows-1", exactly=False)


def test_ranks_resume_bit_for_bit_from_before_a_damaged_checkpoint(ran):
    folder, results = ran
    said = results[3][0]["last leg"]["log"]
    assert "step-000000000003 is damaged (rank-00002.safetensors" in said and "step-000000000001\n" in said
    assert_same_model(folder / "resumed", folder / "paper-3")


def test_no_message_grows_with_the_tables(ran):
    small, large = (ran[1][2][0][name]["sent"] for name in ("paper-gloo-2", "larger-2"))
    assert small == large and {"reduce_scatter_tensor", "all_gather_into_tensor", "all_reduce"} <= set(small)
    assert max(map(max, small.values())) == 32 * 2 * 12 * 4
    assert "reduce_scatter_tensor" not in ran[1][2][0]["paper-2"]["sent"]


def test_a_damaged_shard_is_named_on_every_rank(ran):
    folder, results = ran
    assert all("shard-00000.tar is damaged" in rank["damaged-2"]["error"] for rank in results[2])
    assert not list(folder.glob("damaged-2*"))


def test_ranks_wait_for_a_preparation_that_outlasts_their_timeout(ran):
    folder, results = ran
    assert "Epoch 3, held out: recall_at_1" in results[2][0]["raw-2"]["log"]
    assert_same_model(folder / "raw-2", folder / "raw-1", exactly=False)


@pytest.mark.parametrize("name", ["paper-2", "resumed"])
def test_the_monitors_hold_each_record_once(ran, name):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    model = ran[0] / name
    expected = [value for record in records(model) for value in (record["steps"], record["loss"])]
    with (model / "monitors" / "csv" / "Train_loss.csv").open() as file:
        assert [float(value) for row in csv.DictReader(file) for value in row.values()] == expected
    events = EventAccumulator(str(model / "monitors" / "tensorboard")).Reload().Scalars("Train/loss")
    assert [value for event in events for value in (event.step, event.value)] == pytest.approx(expected)
