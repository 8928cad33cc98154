import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from textent_dist.io.outputs import exclusive
from textent_dist.kernels.bench.costs import mean_costs
from textent_dist.kernels.bench.machine import Ceilings
from textent_dist.kernels.bench.measure import measure_shape
from textent_dist.kernels.bench.report import shape_table
from textent_dist.kernels.bench.shapes import Shape, TableRows, build_step, draw_examples
from textent_dist.kernels.step import simplify_projection

TINY_TRAINING = "--shape=paper", "--scale=0.001", "--set=train.batch_size=50", "--set=model.dim=8"


@pytest.mark.parametrize("recipe", ["paper", "shared"])
def test_every_stage_is_timed_beside_the_reference(recipe, opened):
    shape = Shape(recipe=recipe, batch=4, negatives=3, dim=8, words=5)
    result = measure_shape(opened("numba"), shape, TableRows(20, 10, 30), Ceilings(1e9, 1e9), 0, 3)
    stages = {stage["stage"]: stage for stage in result["stages"]}
    assert len(stages) == (12 if recipe == "shared" else 10) and stages["pool"]["samples"] == 3
    for name, stage in stages.items():
        assert 0 < stage["p10_seconds"] <= stage["median_seconds"] <= stage["p90_seconds"]
        assert stage["reference_seconds"] > 0 and name in shape_table(result)
    whole = stages.pop("whole step")
    assert whole["limit_seconds"] == pytest.approx(sum(stage["limit_seconds"] for stage in stages.values()))


def test_a_row_is_counted_once_however_often_it_occurs(opened):
    shape, rows = Shape(batch=10, negatives=4, dim=1000, words=100), TableRows(1, 1, 5)
    costs = mean_costs(build_step(opened("numba"), shape, rows), *draw_examples(shape, rows, 2))
    # Five target rows, each with two rows of Adadelta's state, read and written; ten documents; fifty entries.
    assert costs["update targets"].bytes == 5 * 3 * 2 * 4000 + 10 * 4000 + 50 * 12


def test_a_scaled_sum_is_counted_without_products(opened):
    shape, rows = Shape(batch=10, negatives=4, dim=8, words=5), TableRows(9, 9, 9)
    step = build_step(opened("numba"), shape, rows)
    step.projection.optimizer = step.projection.optimizer._replace(rate=0.0)
    step.projection = simplify_projection(step.projection)
    costs = mean_costs(step, *draw_examples(shape, rows, 1))
    assert "update W" not in costs and sum(cost.operations for cost in costs.values()) == 0


def test_zipf_ids_are_skewed_and_uniform_ids_are_not():
    zipf, uniform = (draw_examples(Shape(ids=ids), TableRows(100, 9, 9), 1)[0].words for ids in ("zipf", "uniform"))
    assert np.mean(zipf == 0) == pytest.approx(0.193, abs=0.02) and np.mean(uniform == 0) < 0.02


@pytest.mark.slow
def test_bench_kernels_prints_json_and_draws_a_plot(textent, tmp_path):
    sizes = "--batch=4", "--dim=8", "--scale=0.001", "--seconds=0", "--steps=2"
    (tmp_path / "plot.svg").write_text("an older plot")
    output = "--json", "--plot", tmp_path / "plot.svg", "--overwrite"
    result = textent("bench", "kernels", "--backend=numba", *sizes, *output)
    report = json.loads(result.stdout)
    assert report["copy_bytes_per_second"] > 0 and [shape["batch"] for shape in report["shapes"]] == [4]
    assert "update inputs" in (tmp_path / "plot.svg").read_text()


@pytest.mark.slow
def test_bench_train_times_the_steps_asked_for(textent):
    report = json.loads(textent("bench", "train", *TINY_TRAINING, "--examples=150", "--json").stdout)
    assert list(report) == ["paper"] and report["paper"]["steps"] == 3 and report["paper"]["documents_per_second"] > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["train", "--shape=papr"], "did you mean paper"), (["kernels", "--plot=x.txt"], ".png")],
)
def test_bench_refuses_before_it_measures(arguments, message, textent):
    assert message in textent("bench", *arguments, fails=True).stderr


def test_bench_replaces_no_file_unasked(textent, tmp_path):
    mine = tmp_path / "mine.png"
    mine.write_text("mine")
    tiny = "--batch=4", "--dim=8", "--scale=0.001", "--seconds=0"
    assert "--overwrite" in textent("bench", "kernels", *tiny, "--plot", mine, fails=True).stderr
    assert "is a file" in textent("bench", "train", *TINY_TRAINING, "--cache", mine, fails=True).stderr
    assert mine.read_text() == "mine" and list(tmp_path.glob("*mine*")) == [mine]


def test_bench_refuses_outputs_that_another_run_holds(textent, tmp_path):
    tiny = "--batch=4", "--dim=8", "--scale=0.001", "--seconds=0"
    with exclusive(tmp_path / ".plot.svg.lock", "drawing"), exclusive(tmp_path / ".textent-bench.lock", "timing"):
        plotting = textent("bench", "kernels", *tiny, "--plot", tmp_path / "plot.svg", fails=True)
        training = textent("bench", "train", *TINY_TRAINING, "--examples=1", "--cache", tmp_path, fails=True)
    assert "another run" in plotting.stderr and not plotting.stdout
    assert "another --cache" in training.stderr


@pytest.mark.slow
def test_bench_train_tidies_after_a_killed_run(tmp_path):
    command = [sys.executable, "-m", "textent_dist", "bench", "train", *TINY_TRAINING]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*command, "--examples=1000000000"], env=environment) as killed:
        while killed.poll() is None and not any(tmp_path.glob("*/synthetic-*")):
            time.sleep(0.02)
        killed.kill()
    assert any(tmp_path.glob("*/synthetic-*"))
    subprocess.run([*command, "--examples=1"], env=environment, check=True)
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_gpu_check_runs_at_tiny_sizes(tmp_path):
    pytest.importorskip("triton")
    command = [sys.executable, "-m", "benchmarks.training.gpu_check", "--tiny", "--out", tmp_path / "report.json"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    parts = {name: part["result"] for name, part in json.loads((tmp_path / "report.json").read_text())["parts"].items()}
    assert parts["tests"]["passed"] > 0 and set(parts["training"]) == {"paper", "default"}
    assert all(race["times_pytorch"] > 0 for race in parts["speed"].values())
    assert "whole step, unfused" in [stage["stage"] for stage in parts["kernels"]["shapes"][0]["stages"]]
