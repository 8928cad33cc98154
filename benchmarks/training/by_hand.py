"""What our own matrix products and our patches to Numba's cache gain over the libraries' plain way.

python -m benchmarks.training.by_hand CORPUS [--threads 1] [--rounds 3] [further arguments of textent train]

It gives the least CPU time of whole commands over the rounds, the first of which may compile. It also says whether a
step's result depends on the number of threads. Leave OPENBLAS_CORETYPE unset, so that BLAS takes its best kernels.
"""

import argparse
import os
import resource
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

SEARCHES_A_ROUND = 3


def use_blas() -> None:
    """Take every product of the Numba back end with `np.matmul`."""
    import numpy as np

    from textent_dist.kernels.cpu.backend import NumbaBackend

    own_forward = NumbaBackend._score_forward

    def multiply(backend: NumbaBackend, name: str, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.matmul(left, right, out=backend._buffer(name, len(left), right.shape[1]))

    def score_forward(backend: NumbaBackend, work: Any, documents: Any, *arguments: Any) -> None:
        examples, scoring, shared, shared_rows = arguments
        shared_scores = work.scores[:, 1:]
        if scoring.shared:
            np.matmul(documents, shared.T, out=shared_scores)
        own_forward(backend, work, documents, examples, scoring, shared[:0], shared_rows)  # takes no products
        if scoring.shared:
            np.matmul(shared_scores, shared, out=work.gradient)

    NumbaBackend._multiply, NumbaBackend._score_forward = multiply, score_forward


def use_plain_cache() -> None:
    """Undo the patches, which the import makes, before any kernel is defined."""
    from numba.core.caching import CacheImpl, FunctionCache

    locators, load_overload = CacheImpl._locator_classes, FunctionCache.load_overload
    import textent_dist.kernels.cpu  # noqa: F401

    CacheImpl._locator_classes, FunctionCache.load_overload = locators, load_overload


def cpu_seconds(variant: str, threads: int, *arguments: object) -> float:
    """Of `textent` with these arguments, workers included."""
    patch = {"ours": "", "BLAS": "by_hand.use_blas()", "plain cache": "by_hand.use_plain_cache()"}[variant]
    program = f"from benchmarks.training import by_hand\n{patch}\nfrom textent_dist.cli.main import main\nmain()"
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-c", program, *map(str, arguments)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def same_bits_on_one_thread_and_two() -> bool:
    from threadpoolctl import threadpool_limits

    from textent_dist.kernels.bench.shapes import Shape, TableRows, build_step, draw_examples
    from textent_dist.kernels.cpu.backend import NumbaBackend

    def trained(shape: Shape, threads: int) -> bytes:
        rows = TableRows(2000, 1000, 2000)
        with threadpool_limits(threads), closing(NumbaBackend(threads)) as backend:
            step = build_step(backend, shape, rows)
            backend.train(step, *draw_examples(shape, rows, 2))
        return step.inputs.values.tobytes()

    shapes = Shape(), Shape(recipe="shared", batch=1024, negatives=512, words=8)
    return all(trained(shape, 1) == trained(shape, 2) for shape in shapes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    options, further = parser.parse_known_args()
    threads, times = options.threads, defaultdict(list)
    for _ in range(options.rounds):
        for variant in ("ours", "BLAS", "plain cache"):
            with TemporaryDirectory() as scratch:
                model = Path(scratch, "model")
                train = "train", options.corpus, "--out", model, f"--set=run.threads={threads}", *further
                times["train", variant].append(cpu_seconds(variant, threads, *train))
                for _ in range(0 if variant == "BLAS" else SEARCHES_A_ROUND):
                    times["search", variant].append(cpu_seconds(variant, threads, "search", model, "a text editor"))
    for (command, variant), seconds in sorted(times.items()):
        ratio = min(seconds) / min(times[command, "ours"])
        print(f"{command}, {variant}: {min(seconds):.2f} s of CPU ({ratio:.2f}x)")
    print("The same bits on one thread and two, ours:", same_bits_on_one_thread_and_two())
    use_blas()
    print("The same bits on one thread and two, BLAS:", same_bits_on_one_thread_and_two())


if __name__ == "__main__":
    main()
