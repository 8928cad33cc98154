"""All there is to check on a GPU: the kernel tests, a training run against the CPU's, and the benchmarks.

python -m benchmarks.training.gpu_check [--out out/gpu-check.json] [--tiny]

It fails if a part fails. The speed targets are for an H100, so a missed one is only reported.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
import time
import tomllib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

import numpy as np

from textent_dist.corpus.shards import Dataset
from textent_dist.io.atomic import atomic_path
from textent_dist.kernels.backends import has_gpu, open_backend
from textent_dist.pipeline.workload import Workload, shape_config, training_timer
from textent_dist.training.config import Config

ROOT = Path(__file__).parents[2]
UNUSED_PACKAGES = {"deepspeed", "gensim", "matplotlib", "selectolax", "tensorboard"}
TARGET_SECONDS = 480
TRIAL_EXAMPLES, TIMING_SECONDS = 1_000_000, 10
MAX_DIFFERENCE = 0.01
"""Between a table trained on the GPU and on the CPU, as a share of what training changed."""
TINY_SCALE = 2e-5
TINY = {"model.dim": 4, "train.batch_size": 3, "train.negatives": 2, "train.batch_negatives": 0}
# The shape, its changes, and the least that each figure should be on an H100.
RACES: dict[str, tuple[str, dict[str, Any], dict[str, float]]] = {
    "paper": ("paper", {}, {"documents_per_second": 600_000, "times_pytorch": 5}),
    "batch 8192": ("shared", {"train.batch_size": 8192}, {"times_pytorch": 2, "share_of_limit": 0.5}),
    "default": ("default", {}, {"times_pytorch": 2, "share_of_limit": 0.5}),
}

Report = dict[str, Any]


def tests(folder: Path, tiny: bool) -> Report:
    import pytest  # in this process, so that a time-out leaves nothing running on the GPU

    results = folder / "tests.xml"
    chosen = ["-k", "rows_that_span_pieces"] if tiny else []
    options = ["-q", "--ignore=tests/kernels/test_bench.py", "-p", "no:cacheprovider", f"--junitxml={results}"]
    if status := pytest.main(["tests/kernels", "--tb=short", *options, *chosen]):
        sys.exit(status)
    suite = ElementTree.parse(results).getroot()[0].attrib
    return {"passed": int(suite["tests"]) - int(suite["skipped"]), "skipped": int(suite["skipped"])}


def training(folder: Path, tiny: bool) -> Report:
    """Whole runs of both recipes, from shards to a saved model: on the GPU twice, and on the CPU."""
    from textent_dist.pipeline.run import train

    folder, steps = folder / "training", 2 if tiny else 75
    Workload().scaled(TINY_SCALE if tiny else 0.003).dataset(folder)
    (shards,) = folder.iterdir()

    def tables(recipe: str, name: str, backend: str, steps: int) -> dict[str, np.ndarray]:
        settings = {"init.method": "random", "run.backend": backend, "train.epochs": 100, "train.max_steps": steps}
        return dict(train(shards, folder / f"{recipe}-{name}", recipe, settings | (TINY if tiny else {})).tables)

    report = {}
    for recipe in ("paper", "default"):
        gpu, again = (tables(recipe, name, "triton", steps) for name in ("gpu", "again"))
        cpu, early = tables(recipe, "cpu", "numba", steps), tables(recipe, "early", "numba", 1)
        changes = {name: np.linalg.norm(cpu[name] - early[name]) for name in cpu}
        gaps = {name: float(np.linalg.norm(gpu[name] - cpu[name]) / size) for name, size in changes.items() if size}
        if not gaps or not all(gap < MAX_DIFFERENCE for gap in gaps.values()):
            sys.exit(f"with the {recipe} recipe the GPU's tables differ from the CPU's by {gaps}")
        if not all(np.array_equal(gpu[name], again[name]) for name in gpu):
            sys.exit(f"with the {recipe} recipe two runs on the GPU gave different models")
        report[recipe] = {"steps": steps, "difference_from_cpu": gaps}
    return report


def corpus(folder: Path, tiny: bool) -> Report:
    return {"documents": _speed_corpus(folder, tiny).documents}


def speed(folder: Path, tiny: bool) -> Report:
    data, report = _speed_corpus(folder, tiny), {}
    for name, (shape, changes, targets) in RACES.items():
        config = shape_config(shape, {**changes, "run.backend": "triton", **(TINY if tiny else {})})
        timer = training_timer(config, data, folder)
        trial = timer(1 if tiny else TRIAL_EXAMPLES // config.train.batch_size, 1)
        ours = trial if tiny else timer(math.ceil(TIMING_SECONDS * trial["steps"] / trial["seconds"]), 1)
        figures = ours | _device_rates(config, data, folder, 1 if tiny else 32)
        figures["pytorch_examples_per_second"] = peers = _pytorch_rates(config, data, 2 if tiny else 100)
        figures["times_pytorch"] = ours["examples_per_second"] / max(peers.values())
        figures["share_of_limit"] = ours["examples_per_second"] / figures["limit_examples_per_second"]
        figures["targets"] = {key: {"least": least, "met": figures[key] >= least} for key, least in targets.items()}
        report[name] = figures
    return report


def kernels(folder: Path, tiny: bool) -> Report:
    command = [sys.executable, "-m", "textent_dist", "bench", "kernels", "--backend=triton", "--json"]
    sizes = ["--batch=2", "--negatives=2", "--dim=4", "--words=3", "--scale=1e-4", "--seconds=0", "--steps=1"]
    return json.loads(subprocess.check_output(command + sizes * tiny))


def _speed_corpus(folder: Path, tiny: bool) -> Dataset:
    return Workload().scaled(TINY_SCALE if tiny else 1).dataset(folder)


def _device_rates(config: Config, data: Dataset, folder: Path, steps: int) -> Report:
    """Our rate where the host keeps up, sampling included, and the hardware's limit for the same batches."""
    from textent_dist.kernels.bench.costs import mean_costs
    from textent_dist.kernels.bench.machine import Clock, device_of, measure_ceilings
    from textent_dist.kernels.interface import Tokens
    from textent_dist.training.init import make_init
    from textent_dist.training.order import windows
    from textent_dist.training.state import build_step

    start = make_init(data, config.model, config.init, config.train.seed, folder)
    window = next(windows(data, config.train, config.examples, 1))
    examples = window.examples[: min(steps, window.size // config.train.batch_size)]
    with closing(open_backend("triton", 1)) as backend:
        step = build_step(backend, data.vocabulary, config.model, config.train, start)
        tokens, clock = Tokens(*map(backend.upload, window.tokens)), Clock(device_of(backend))
        limit = sum(map(measure_ceilings(backend).seconds, mean_costs(step, tokens, examples).values()))
        seconds = np.median([clock.time(lambda: backend.train(step, tokens, examples)) for _ in range(min(steps, 9))])
    return {
        "device_examples_per_second": len(examples) * config.train.batch_size / float(seconds),
        "limit_examples_per_second": config.train.batch_size / limit,
    }


def _pytorch_rates(config: Config, data: Dataset, steps: int) -> dict[str, float]:
    import torch

    from benchmarks.training.step_peers import draw_batches, examples_per_second, pytorch_step

    device = "cuda" if has_gpu() else "cpu"
    batches, rates = draw_batches(config, data, steps, device)[0], {}
    for name in ("eager", "compiled"):
        torch.compiler.reset()  # or a second shape would be compiled for dynamic sizes
        step = pytorch_step(config, data, device, compiled=name == "compiled")
        rates[name] = max(examples_per_second(step, batches, config.train.batch_size) for _ in range(3))
    return rates


PARTS: dict[str, Callable[[Path, bool], Report]] = {
    part.__name__: part for part in (tests, training, corpus, speed, kernels)
}
TOGETHER, ALONE = ("tests", "training", "corpus"), ("speed", "kernels")


def run_part(name: str, folder: Path, tiny: bool) -> Report:
    """In a process of its own: after a fault on a GPU, nothing else in that process can use it."""
    command = [
        sys.executable,
        "-m",
        "benchmarks.training.gpu_check",
        "--part",
        name,
        "--out",
        str(folder / f"{name}.json"),
    ]
    interpreted = {"TRITON_INTERPRET": "1", "TORCHDYNAMO_DISABLE": "1"} if not has_gpu() else {"TRITON_INTERPRET": "0"}
    # NVIDIA's containers round matrix products to TF32, which is too coarse to compare with a CPU.
    environment = os.environ | interpreted | {"NVIDIA_TF32_OVERRIDE": "0"}
    log, began = folder / f"{name}.log", time.monotonic()
    with log.open("w") as output:
        process: dict[str, Any] = {"cwd": ROOT, "env": environment, "stdout": output, "stderr": output}
        try:
            subprocess.run(command + ["--tiny"] * tiny, check=True, timeout=TARGET_SECONDS, **process)
            report = {"ok": True, "result": json.loads((folder / f"{name}.json").read_text())}
        except subprocess.SubprocessError as error:
            report = {"ok": False, "error": str(error), "output": log.read_text(errors="replace")[-20_000:]}
    report["seconds"] = time.monotonic() - began
    outcome = "ok" if report["ok"] else f"FAILED\n{report['output']}\n{report['error']}"
    print(f"{name} ({report['seconds']:.0f} s): {outcome}", flush=True)
    return report


def check(tiny: bool) -> Report:
    began = time.monotonic()
    with TemporaryDirectory(prefix="textent-gpu-check-") as scratch, ThreadPoolExecutor(len(TOGETHER)) as pool:
        running = {name: pool.submit(run_part, name, Path(scratch), tiny) for name in TOGETHER}
        parts = {name: part.result() for name, part in running.items()}
        parts |= {name: run_part(name, Path(scratch), tiny) for name in ALONE}
    for name, figures in parts["speed"].get("result", {}).items():
        for key, target in figures["targets"].items():
            verdict = "met" if target["met"] else "missed"
            print(f"{name}: {key.replace('_', ' ')} {figures[key]:,.2f}; H100 target {target['least']:,}, {verdict}")
    return {
        "ok": all(part["ok"] for part in parts.values()),
        "on_gpu": has_gpu(),
        "tiny": tiny,
        "seconds": time.monotonic() - began,
        "versions": {name: import_module(name).__version__ for name in ("torch", "triton", "numba")},
        "parts": parts,
    }


def missing_packages() -> list[str]:
    """By name or by module: NVIDIA's containers have Triton under another name."""
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    names = sorted({"pytest", *(re.split("[<=>;]", requirement)[0] for requirement in declared)} - UNUSED_PACKAGES)
    return [name for name in names if not (any(distributions(name=name)) or (name.isidentifier() and find_spec(name)))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/gpu-check.json"))
    parser.add_argument("--tiny", action="store_true", help="tiny sizes, in Triton's interpreter if there is no GPU")
    parser.add_argument("--part", choices=PARTS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        options.out.write_text(json.dumps(PARTS[options.part](options.out.parent, options.tiny)))
        return
    if missing := missing_packages():
        sys.exit(f"error: packages are missing; run: pip install {' '.join(missing)}")
    if not options.tiny and not has_gpu():
        sys.exit("error: torch finds no GPU; install a CUDA build of torch, or rehearse in the interpreter with --tiny")
    report = check(options.tiny)
    with atomic_path(options.out) as partial:
        partial.write_text(json.dumps(report, indent=2))
    print(f"{'Passed' if report['ok'] else 'FAILED'} in {report['seconds']:.0f} s; the report is {options.out}")
    sys.exit(not report["ok"])


if __name__ == "__main__":
    main()
