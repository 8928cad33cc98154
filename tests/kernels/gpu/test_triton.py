"""What only the Triton back end has: fusion, pieces of hot rows, static plans, graphs and the compiler."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.kernels.cases import (
    ADADELTA,
    CASES,
    DEFAULT,
    PAPER,
    SMALL,
    assert_near,
    assert_same_training,
    both_recipes,
    build_step,
    snapshot,
    train,
    upload_tokens,
)
from textent_dist.kernels import interface as k

triton = pytest.importorskip("triton")

from textent_dist.kernels.gpu import backend as gpu  # noqa: E402
from textent_dist.kernels.gpu import plan, update  # noqa: E402
from textent_dist.kernels.gpu.graphs import DeviceError, Graphs  # noqa: E402

needs_gpu = pytest.mark.skipif(triton.knobs.runtime.interpret, reason="needs a GPU")
AT_SCALE = {"dim": 300, "words": 5000, "entities": 3000, "targets": 9000, "longest": 2000}


def run_without_interpreter(*arguments):
    environment = {**os.environ, "TRITON_INTERPRET": "0"}
    root = Path(__file__).parents[3]
    return subprocess.run([sys.executable, *arguments], cwd=root, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["paper-word-d300", "paper-every-negative", "paper-cosine-adagrad"])
def test_separate_stages_match_reference_where_they_would_be_fused(name, reference):
    assert gpu.suits_fusion(build_step(reference, CASES[name]), CASES[name].batch)
    assert_same_training(train(gpu.TritonBackend(fuse=False), CASES[name]), train(reference, CASES[name]))


def test_more_shared_negatives_than_one_block(reference):
    case = DEFAULT.but(variant="word", dim=4, steps=1, batch=3, targets=530, negatives=520)
    scored = []
    for backend in (gpu.TritonBackend(), reference):
        step = build_step(backend, case)
        batch = next(iter(backend.plan(*upload_tokens(backend, case), step.id_weights, step.sampling)))
        result = backend.score(step.inputs.values[:3], step.targets.values, batch, step.scoring, lambda sums: sums)
        scored.append(map(backend.download, result))
    for actual, expected, name in zip(*scored, k.Scored._fields, strict=True):
        assert_near(actual, expected, name)


@pytest.mark.parametrize("sizes", [[16, 16, 1], [15, 2, 15, 33], [1, 200, 1, 1, 47], [17], []], ids=str)
def test_rows_that_span_pieces_are_summed_whole(sizes, reference, monkeypatch):
    monkeypatch.setattr(update, "MAX_PROGRAMS", 2)
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.repeat(np.arange(len(sizes), dtype=np.int32), sizes))
    offsets = np.linspace(0, len(rows), 5).astype(np.int32)
    values, sources, weights = (rng.normal(size=shape).astype(np.float32) for shape in ((6, 9), (4, 9), len(rows)))
    tables = []
    for backend in (gpu.TritonBackend(), reference):
        table = backend.table(backend.upload(values.copy()), ADADELTA)
        bags = k.Bags(*map(backend.upload, (offsets, rows, weights)))
        backend.update(table, backend.group(bags), bags.weights, backend.upload(sources), ADADELTA)
        tables.append(map(backend.download, table))
    for actual, expected, name in zip(*tables, k.Table._fields, strict=True):
        assert_near(actual, expected, name)


def test_plans_grow_and_calls_may_be_longer_than_a_plan(reference, monkeypatch):
    monkeypatch.setattr(plan, "MAX_STEPS", 3)
    monkeypatch.setattr(gpu, "STEPS_PER_GRAPH", 2)
    case = PAPER.but(variant="word", steps=5, batch=2, longest=200, words=8)

    def run(backend):
        step, (tokens, examples) = build_step(backend, case), upload_tokens(backend, case)
        calls = [backend.train(step, tokens, part) for part in (examples[-1:], examples[:-1])]
        return np.concatenate([backend.download(losses) for losses in calls]), snapshot(step)

    assert_same_training(run(gpu.TritonBackend()), run(reference))


def test_a_changed_optimizer_takes_effect(reference):
    case = PAPER.but(variant="word", **SMALL)

    def run(backend):
        step, inputs = build_step(backend, case), upload_tokens(backend, case)
        backend.train(step, *inputs)
        step.input_optimizer = ADADELTA._replace(rate=5.0)
        return backend.download(backend.train(step, *inputs)), snapshot(step)

    assert_same_training(run(gpu.TritonBackend()), run(reference))


@pytest.mark.slow
@pytest.mark.skipif(not triton.knobs.runtime.interpret, reason="a GPU has a direct test")
@both_recipes
def test_the_host_reads_nothing_from_the_device(case, monkeypatch):
    """Tensors on torch's meta device have no values: any attempt to read one raises."""
    launched = []
    monkeypatch.setattr(type(update._update_rows), "run", lambda kernel, *_, **__: launched.append(kernel))
    backend = gpu.TritonBackend()
    backend.device = torch.device("meta")
    assert backend.train(build_step(backend, case), *upload_tokens(backend, case)).shape == (case.steps,)
    assert launched.count(update._update_rows) == 3 * case.steps


@pytest.mark.slow
@pytest.mark.parametrize("capability", [80, 90])
def test_kernels_compile_with_wide_loads_and_no_spills(capability):
    result = run_without_interpreter("-m", "tests.kernels.compile_kernels", str(capability), "300")
    assert result.returncode == 0, result.stderr
    kernels = json.loads(result.stdout)
    on_ids = {"_draw_bags", "_draw_candidates", "_write_groups"}
    on_rows = {"_pool", "_gather", "_normalize_backward", "_forward", "_backward", "_forward_and_backward"}
    assert {kernel["name"] for kernel in kernels} == on_ids | on_rows | {"_sum_pieces", "_update_rows"}
    for kernel in kernels:
        assert kernel["stack"] == kernel["local"] == 0 and kernel["shared"] <= 48 * 1024, kernel
        assert kernel["wide_loads"] or kernel["name"] in on_ids, kernel


def test_without_a_gpu_the_back_end_says_so(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    with pytest.raises(DeviceError, match="needs a GPU"):
        gpu.TritonBackend()


@needs_gpu
@pytest.mark.parametrize(
    "case",
    [
        PAPER.but(steps=42, batch=100, negatives=100, **AT_SCALE),
        PAPER.but(steps=6, batch=1000, negatives=100, **AT_SCALE),
        DEFAULT.but(steps=6, batch=8192, negatives=600, batch_negatives=100, **AT_SCALE),
    ],
    ids=["fused", "stages", "shared"],
)
def test_replayed_graphs_repeat_exactly_and_match_the_cpu_while_another_thread_uploads(case, opened):
    def run(backend):
        step, (tokens, examples) = build_step(backend, case), case.examples()
        calls = []
        with ThreadPoolExecutor(1) as reader:
            for part in np.split(examples, 3):
                uploaded = reader.submit(lambda: k.Tokens(*map(backend.upload, tokens))).result()
                others = [reader.submit(backend.upload, np.ones(1 << 20, np.int32)) for _ in range(50)]
                calls.append(backend.train(step, uploaded, part))
                assert all(other.result() is not None for other in others)
        return np.concatenate([backend.download(losses) for losses in calls]), snapshot(step)

    first = run(opened("triton"))
    np.testing.assert_equal(run(opened("triton")), first)
    assert_same_training(first, run(opened("numba")))


@needs_gpu
@both_recipes
def test_replay_does_not_synchronise_with_the_host(case, opened):
    backend = opened("triton")
    step, inputs = build_step(backend, case), upload_tokens(backend, case)
    first = backend.train(step, *inputs)
    torch.cuda.set_sync_debug_mode("error")
    try:
        second = backend.train(step, *inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert backend.download(second).sum() < backend.download(first).sum()


@needs_gpu
def test_a_failed_capture_stops_the_run():
    """In a process of its own, since a failed capture leaves torch's allocator and generator unusable."""
    work = "lambda: torch.ones(1, device='cuda').item()"
    program = f"import torch; from {Graphs.__module__} import Graphs; Graphs(torch.cuda.Stream()).run(0, {work})"
    assert "DeviceError: could not capture" in run_without_interpreter("-c", program).stderr
