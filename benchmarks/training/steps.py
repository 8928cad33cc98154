"""Our training loop beside PyTorch, FBGEMM and fastText on the same cores, at the paper's table sizes.

python -m benchmarks.training.steps [--shapes paper shared default] [--seconds 8] [--rounds 3] [--cache DIR]

Ours is the real loop, reading shards and sampling. Every contestant runs in a process of its own, and they take turns,
since the memory of a shared host changes speed from minute to minute.
"""

import argparse
import json
import os
import resource
import statistics
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from benchmarks.training import fasttext_peer
from textent_dist.corpus.shards import Dataset
from textent_dist.pipeline.workload import SHAPES, Workload, shape_config, training_timer
from textent_dist.runtime.parallel import Workers

CORES = Workers().processes


@cache
def _our_timer(shape: str, folder: str, work: Path) -> tuple[Callable[[int, int], dict], dict]:
    timer = training_timer(shape_config(shape), Dataset(folder), work)
    first = timer(40, CORES)  # mostly the reading of a window, so too slow to size the timings
    return timer, timer(round(2 * first["steps"] / first["seconds"]), CORES)


def ours(shape: str, folder: str, work: Path, seconds: float) -> dict[str, float]:
    timer, trial = _our_timer(shape, folder, work)
    steps, cores = round(seconds * trial["steps"] / trial["seconds"]), os.sched_getaffinity(0)

    def rate(steps: int, threads: int) -> float:
        return timer(steps, threads)["documents_per_second"]

    os.sched_setaffinity(0, [min(cores)])  # or the shards would be read on a second core
    alone = rate(steps // 2, 1)
    os.sched_setaffinity(0, cores)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            slowdown = rate(steps // 6, 1) / rate(steps // 6, CORES)
        finally:
            busy.kill()
    together = rate(steps, CORES)
    return {
        "ours": together,
        "ours / 1 thread": together / alone,
        "time / 1 thread's, a core taken": slowdown,
        "peak GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "tables GB": trial["table_bytes"] / 1e9,
    }


@cache
def _peer_timer(name: str, shape: str, folder: str, seconds: float) -> Callable[[], float]:
    """On the better of one thread and all."""
    import torch

    from benchmarks.training import step_peers as peers

    config, data = shape_config(shape), Dataset(folder)
    batches, documents_an_example = peers.draw_batches(config, data, 200)
    step = (peers.fbgemm_step if name == "FBGEMM" else peers.pytorch_step)(config, data)

    def rate(threads: int, steps: int) -> float:
        torch.set_num_threads(threads)
        return peers.examples_per_second(step, batches[:steps], config.train.batch_size)

    trial, threads = max((rate(threads, 4), threads) for threads in {1, CORES})
    return lambda: rate(threads, max(4, round(seconds * trial / config.train.batch_size))) * documents_an_example


def torch_peer(name: str, shape: str, folder: str, seconds: float) -> float:
    return _peer_timer(name, shape, folder, seconds)()


def compare(shape: str, data: Dataset, options: argparse.Namespace) -> dict[str, float]:
    """Each figure's median over the rounds."""
    names, folder, rounds = [name for name in options.peers if name != "fastText"], str(data.location), []
    with ExitStack() as stack:
        own, *others = (stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in ["ours", *names])
        fasttext, seconds = None, options.seconds / 2
        if "fastText" in options.peers and shape != "default":
            text, total = fasttext_peer.write_text(data, options.cache), (options.rounds + 1) * (seconds + 2)
            fasttext = stack.enter_context(fasttext_peer.timer(text, data.documents, CORES, total))
        for _ in range(options.rounds):
            result = own.submit(ours, shape, folder, options.cache, options.seconds).result()
            peers = ({"fastText": fasttext(seconds)} if fasttext else {}) | {
                name: process.submit(torch_peer, name, shape, folder, seconds).result()
                for name, process in zip(names, others, strict=True)
            }
            rounds.append(result | peers | {f"ours / {name}": result["ours"] / rate for name, rate in peers.items()})
    return {name: statistics.median(result[name] for result in rounds) for name in rounds[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--peers", nargs="*", default=["FBGEMM", "PyTorch", "fastText"])
    parser.add_argument("--seconds", type=float, default=8, help="of each timing")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="of the tables and the corpus")
    parser.add_argument("--cache", type=Path, default=Path("out/benchmarks"))
    options = parser.parse_args()
    # Torch's best settings: huge pages, and freed memory kept for the next step.
    os.environ.update(THP_MEM_ALLOC_ENABLE="1")
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(1 << 25), MALLOC_TRIM_THRESHOLD_=str(1 << 28))
    data = Workload().scaled(options.scale).dataset(options.cache)
    for shape in options.shapes:
        result = compare(shape, data, options)
        print(json.dumps({"shape": shape} | {name: round(value, 2) for name, value in result.items()}), flush=True)


if __name__ == "__main__":
    main()
