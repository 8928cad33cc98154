"""Two ranks of one core each beside one rank of one core, and each step's messages, at the paper's table sizes.

python -m benchmarks.training.scaling [--cases paper:4096 default:8192] [--cache DIR]

Each figure is the real loop over one window of the corpus, reading and shuffling included. The target is
1.5x at a large batch.
"""

import argparse
import io
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from benchmarks.training.launching import start_ranks
from textent_dist.corpus.shards import Dataset
from textent_dist.kernels.backends import open_backend
from textent_dist.kernels.step import Step
from textent_dist.pipeline.workload import Workload, shape_config
from textent_dist.training.config import Config
from textent_dist.training.distributed.launcher import join_ranks
from textent_dist.training.distributed.placement import find_placement
from textent_dist.training.init import make_init
from textent_dist.training.loop import fit
from textent_dist.training.order import windows
from textent_dist.training.ranks import ONE_RANK, Ranks
from textent_dist.training.state import build_step


def measure(config: Config, data: Dataset, start: Path, ranks: Ranks) -> Iterator[float]:
    """Examples a second: once for one rank; for several, through shared memory and then through gloo."""
    steps = len(next(windows(data, config.train, config.examples, 1)).examples)

    def rate(step: Step, steps: int) -> float:
        began, train = time.perf_counter(), replace(config.train, max_steps=steps)
        return fit(step, data, train, config.examples, io.StringIO(), ranks=ranks).examples / (
            time.perf_counter() - began
        )

    with closing(open_backend("numba", 1)) as backend:
        step = build_step(backend, data.vocabulary, config.model, config.train, start, ranks)
        step.inputs.state[:] = step.targets.state[:] = 0  # a real run pays for fresh pages once
        rate(step, 1)
        yield rate(step, steps)
        if ranks.world == 1:
            return
        from deepspeed import comm

        from textent_dist.training.distributed.collectives import BatchExchange

        step.exchange = BatchExchange(config.train.batch_size)
        yield rate(step, steps)
        comm.configure(enabled=True, prof_all=True)
        rate(step, 1)
        comm.configure(enabled=False)
        for name, sizes in comm.comms_logger.get_raw_data().items() if ranks.rank == 0 else ():
            print(f"  {name}: " + ", ".join(f"{entry[0]} of {size:,} bytes" for size, entry in sizes.items()))
        comm.comms_logger.reset_data()


def run_rank(cases: list[str], workload: Workload, cache: Path) -> None:
    place = find_placement()
    os.sched_setaffinity(0, [sorted(os.sched_getaffinity(0))[place.rank]])
    ranks = join_ranks(place, None, shape_config("default", {"run.backend": "numba"}))
    data = Dataset(ranks.run_on_rank0(lambda: workload.dataset(cache).location))

    def compare(shape: str, batch: str) -> None:
        config = shape_config(shape, {"train.batch_size": batch})
        start = Path(ranks.run_on_rank0(lambda: str(make_init(data, config.model, config.init, 0, cache))))
        (one,) = ranks.run_on_rank0(lambda: list(measure(config, data, start, ONE_RANK)))
        shared, gloo = measure(config, data, start, ranks)
        if ranks.rank == 0:
            print(
                f"{shape}, batch {batch}: one rank {one:,.0f} examples/s; two ranks {shared:,.0f} "
                f"({shared / one:.2f}x), over gloo {gloo:,.0f} ({gloo / one:.2f}x)",
                flush=True,
            )

    for case in cases:
        compare(*case.split(":"))
    ranks.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases",
        nargs="+",
        default=["paper:4096", "paper:16384", "shared:8192", "default:8192"],
        metavar="SHAPE:BATCH",
    )
    parser.add_argument("--cache", type=Path, default=Path("out/benchmarks"))
    parser.add_argument("--scale", type=float, default=1.0, help="A share of the paper's table sizes.")
    arguments = parser.parse_args()
    if "RANK" in os.environ:
        run_rank(arguments.cases, Workload().scaled(arguments.scale), arguments.cache)
    else:
        ranks = start_ranks(2, ["-m", "benchmarks.training.scaling", *sys.argv[1:]])
        sys.exit(any([rank.wait() for rank in ranks]))  # noqa: C419


if __name__ == "__main__":
    main()
