"""A run on one rank: its output, its work folder and its refusals."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.training.runs import SMALL, assert_same_model, flip_a_bit, names, records, sets, tables, write_corpus
from textent_dist import UserError, train
from textent_dist.corpus.shards import Dataset
from textent_dist.linking.build import build_linker
from textent_dist.training import resources
from textent_dist.training.work import Work


def test_a_run_learns_reports_and_tidies_up(corpus, tmp_path, messages):
    settings = SMALL | {"model.dim": 32, "corpus.holdout": 20, "train.epochs": 12}
    train(corpus, tmp_path / "model", overrides=settings)
    said, lines = messages(), records(tmp_path / "model")
    assert "Back end: Numba on 1 thread. Memory for tables and optimizer state:" in said
    assert "Epoch 12, held out: recall_at_1" in said and "documents/s, loss" in said
    assert [line["documents"] for line in lines] == [60 * epoch for epoch in range(1, 13)]
    assert lines[-1]["loss"] < lines[0]["loss"] / 2 and lines[-1]["mrr"] > 0.5
    assert names(tmp_path) == ["model"]


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_the_seed_alone_decides_the_model(corpus, tmp_path, recipe):
    for name, change in {"first": {}, "again": {}, "threads": {"run.threads": 3}, "other": {"train.seed": 1}}.items():
        train(corpus, tmp_path / name, recipe, SMALL | change)
    assert_same_model(tmp_path / "again", tmp_path / "first")
    assert_same_model(tmp_path / "threads", tmp_path / "first", exactly=False)
    assert not np.allclose(tables(tmp_path / "other")["targets"], tables(tmp_path / "first")["targets"])


def test_the_command_imports_no_torch_and_prints_plain_lines(corpus, tmp_path):
    script = "import sys\nfrom textent_dist.cli.main import main\ntry: main()\nfinally: print(*sys.modules)"
    command = [sys.executable, "-c", script, "train", corpus, "--out", tmp_path / "model", *sets(SMALL)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "numba" in result.stdout.split() and not {"torch", "deepspeed", "ray"} & set(result.stdout.split())
    assert "Training: 100%" in result.stderr and "\x1b" not in result.stderr


def test_a_terminal_gets_a_bar(data, tmp_path):
    reader, terminal = os.openpty()
    command = [sys.executable, "-m", "textent_dist", "train", data, "--out", tmp_path / "model", *sets(SMALL)]
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm", "COLUMNS": "120"}):
        os.close(terminal)
        shown = subprocess.run(["cat"], stdin=reader, capture_output=True).stdout.decode()
    os.close(reader)
    assert "━" in shown and "documents/s, loss" in shown and "left" in shown


@pytest.mark.parametrize("content", ["model.json", "notes.txt"])
def test_only_overwrite_replaces_a_folder(data, tmp_path, content):
    (out := tmp_path / "model").mkdir()
    (out / content).write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        train(data, out, overrides=SMALL)
    assert (out / content).read_text() == "mine" and names(tmp_path) == ["model"]
    assert len(train(data, out, overrides=SMALL, overwrite=True).vocabulary.targets) == 60


@pytest.mark.parametrize(
    ("place", "work", "message"),
    [
        ("model/docs.jsonl", None, "would be lost"),
        ("model.work/docs.jsonl", None, "would be deleted"),
        ("docs.jsonl", "model/work", "keep them apart"),
        ("docs.jsonl", ".", "keep them apart"),
        ("notes/docs.jsonl", "notes", "holds other files"),
    ],
)
def test_nothing_of_the_users_is_deleted(corpus, tmp_path, place, work, message):
    (tmp_path / place).parent.mkdir(exist_ok=True)
    shutil.copy(corpus, tmp_path / place)
    before = sorted(tmp_path.rglob("*"))
    with pytest.raises(UserError, match=message):
        train(tmp_path / place, tmp_path / "model", overrides=SMALL, work=work and tmp_path / work, overwrite=True)
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model.variant": "entity"}, "learns from links alone"),
        ({"corpus.min_inlinks": 9}, "no document to train on"),
        ({"train.score": "dot", "train.adagrad.input_rate": 1e30, "train.adagrad.target_rate": 1e30}, "at step 2"),
        ({"train.max_steps": 1, "train.adagrad.target_rate": 1e39}, "values that are not finite"),
    ],
)
def test_a_refusal_leaves_nothing(tmp_path, settings, message):
    unlinked = write_corpus(tmp_path / "docs.jsonl", links=False)
    with pytest.raises(UserError, match=message):
        train(unlinked, tmp_path / "model", overrides=SMALL | settings)
    assert names(tmp_path) == ["docs.jsonl"]


def test_tables_that_do_not_fit_are_refused(data, tmp_path, monkeypatch):
    assert resources._free_memory() > 1e8
    monkeypatch.setattr(resources, "_free_memory", lambda: 10_000_000)
    with pytest.raises(UserError, match=r"need 0.02 GB, and 0.01 GB is free.*adagrad"):
        train(data, tmp_path / "model", overrides=SMALL | {"model.dim": 4096, "train.optimizer": "adadelta"})


@pytest.mark.slow
def test_a_back_end_that_cannot_run_is_refused_before_preparing(corpus, tmp_path, textent):
    without_gpu = os.environ | {"TRITON_INTERPRET": "0", "CUDA_VISIBLE_DEVICES": ""}
    result = textent(
        "train", corpus, "--out", tmp_path / "m", "--set", "run.backend=triton", fails=True, env=without_gpu
    )
    assert result.stderr.startswith("error: run.backend=triton cannot run here") and not names(tmp_path)


def test_shards_are_reused_until_the_input_or_a_corpus_setting_changes(tmp_path, messages):
    corpus = write_corpus(tmp_path / "docs.jsonl")

    def reused(**settings):
        train(corpus, tmp_path / "model", overrides=SMALL | settings, work=tmp_path / "work", overwrite=True)
        return "Shards: reusing" in messages()

    assert [reused(), reused(**{"train.seed": 1}), reused(**{"corpus.max_words": 50})] == [False, True, False]
    write_corpus(corpus, seed=1)
    assert not reused(**{"corpus.max_words": 50})
    flip_a_bit(tmp_path / "work" / "data" / "shard-00000.tar")
    assert [reused(**{"corpus.max_words": 50}) for _ in range(2)] == [False, True]


def test_new_starting_vectors_under_the_same_name_train_anew(data, tmp_path, messages):
    vectors, models = tmp_path / "vectors.txt", []
    settings = SMALL | {"model.dim": 2, "init.method": "file", "init.file": str(vectors), "init.blend": 0}
    word = Dataset(data).vocabulary.words[0]
    for numbers in ("1 2", "-5 1"):
        vectors.write_text(f"{word} {numbers}\n")
        train(data, tmp_path / "model", overrides=settings, work=tmp_path / "work", overwrite=True)
        models.append(tables(tmp_path / "model")["inputs"].copy())
    assert "vectors.txt has changed" in messages() and not np.allclose(*models)


@pytest.mark.parametrize(
    ("recipe", "settings", "name", "rates"),
    [
        ("default", {}, None, (0.4, 0.25)),
        ("default", {"init.method": "random"}, None, (2.5, 1)),
        ("default", {"init.method": "random", "train.adagrad.input_rate": 0.2}, None, (0.2, 1)),
        ("default", {"init.method": "file"}, "w00001", (0.4, 0.25)),
        ("default", {"init.method": "file"}, "ENTITY/Page_1", (2.5, 1)),
        ("paper", {"init.method": "random"}, None, (0.2, 0.1)),
    ],
)
def test_the_rates_follow_the_start_and_stay_on_resuming(data, tmp_path, messages, recipe, settings, name, rates):
    (tmp_path / "vectors.txt").write_text(f"{name} 1 2\n")
    settings = settings | {"model.dim": 2} | ({"init.file": str(tmp_path / "vectors.txt")} if name else {})
    for epochs in (1, 2):
        more = settings | {"train.epochs": epochs}
        used = train(data, tmp_path / "model", recipe, more, work=tmp_path / "work", overwrite=True).config["train"]
        assert (used["adagrad"]["input_rate"], used["adagrad"]["target_rate"]) == rates
    assert "Resuming from" in messages()


def test_prepare_only_leaves_the_rest_to_the_same_command(corpus, tmp_path, textent, messages):
    textent("train", corpus, "--out", tmp_path / "model", *sets(SMALL), "--prepare-only")
    assert names(tmp_path) == ["model.work"]
    train(corpus, tmp_path / "model", overrides=SMALL)
    said = messages()
    assert "Shards: reusing" in said and "Initialisation: reusing" in said and names(tmp_path) == ["model"]


def test_prepared_data_keeps_its_corpus_settings(data, tmp_path, messages):
    with pytest.raises(UserError, match=r"prepared with corpus.max_words=2000, not 50"):
        train(data, tmp_path / "model", overrides=SMALL | {"corpus.max_words": 50})
    train(data, tmp_path / "model", "paper", SMALL)
    assert "corpus.min_inlinks=0 (the recipe has 5)" in messages()
    assert json.loads((tmp_path / "model" / "model.json").read_text())["config"]["corpus"]["min_inlinks"] == 0


def test_links_can_be_added(tmp_path):
    names = ["Saturn", "Jupiter", "Neptune", "Uranus"]
    pages = [{"title": name, "text": f"A planet. It lies far from {names[at - 1]}."} for at, name in enumerate(names)]
    (tmp_path / "docs.jsonl").write_text("\n".join(map(json.dumps, pages)))
    model = train(tmp_path / "docs.jsonl", tmp_path / "model", overrides=SMALL, add_links="titles")
    assert set(model.vocabulary.contexts) == set(names)


def test_a_linker_that_was_built_again_is_noticed(tmp_path):
    def write(name, pages):
        (tmp_path / name).write_text("\n".join(map(json.dumps, pages)))
        return tmp_path / name

    def added_by_a_linker_of(target):
        link = {"start": 0, "end": 6, "target": target}
        linking = [{"title": f"Note {n}", "text": "Cronus is far away.", "links": [link]} for n in range(5)]
        build_linker([write("linked.jsonl", pages + linking)], tmp_path / "linker", overwrite=True)
        settings = {"overrides": SMALL, "add_links": str(tmp_path / "linker"), "work": tmp_path / "work"}
        return set(train(corpus, tmp_path / target, **settings).vocabulary.contexts)

    pages = [{"title": name, "text": "A planet near Cronus."} for name in ("Saturn", "Jupiter", "Neptune", "Uranus")]
    corpus = write("docs.jsonl", pages)
    assert [added_by_a_linker_of(target) for target in ("Saturn", "Jupiter")] == [{"Saturn"}, {"Jupiter"}]


def test_a_damaged_shard_is_named(data, tmp_path):
    block = Dataset(shutil.copytree(data, tmp_path / "data")).blocks[0]
    flip_a_bit(tmp_path / "data" / block.shard, block.offset + block.size // 2)
    with pytest.raises(UserError, match=f"{block.shard} is damaged"):
        train(tmp_path / "data", tmp_path / "model", overrides=SMALL)
    assert names(tmp_path) == ["data"]


@pytest.mark.parametrize(("out", "work", "message"), [("model", "other", "--out"), ("other", "work", "--work")])
def test_a_second_run_is_refused(data, tmp_path, out, work, message):
    with Work(tmp_path / "model", tmp_path / "work").claimed(), ThreadPoolExecutor(1) as other_run:
        with pytest.raises(UserError, match=f"another run is .*{message}"):
            other_run.submit(train, data, tmp_path / out, overrides=SMALL, work=tmp_path / work).result()
        assert (tmp_path / "work" / "work.json").exists()
