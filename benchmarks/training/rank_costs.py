"""What `launch/train.py` costs, as users run it.

python -m benchmarks.training.rank_costs memory    each rank's peak, and a checkpoint's time, at the paper's table sizes
python -m benchmarks.training.rank_costs launcher  one rank under `deepspeed` beside `textent train`; the target is 0.9x

For memory, the first run loads the initial tables, and each later one resumes the last. All save a checkpoint and the
model.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import measure
from benchmarks.training.launching import TRAIN, free_port, start_ranks
from textent_dist.pipeline.workload import Workload

STEPS = 200


def memory(arguments: list[object], worlds: list[int]) -> None:
    for leg, world in enumerate(worlds, 1):
        settings = ["--set", f"train.max_steps={leg * STEPS}", "--set", "checkpoint.keep=1"]
        ranks = start_ranks(world, [TRAIN, *arguments, *settings], stderr=subprocess.PIPE, text=True)
        said = "".join(rank.stderr.read() for rank in ranks if rank.stderr)
        endings = [os.wait4(rank.pid, 0) for rank in ranks]
        if any(status for _, status, _ in endings):
            sys.exit(said)
        peaks = ", ".join(f"{usage.ru_maxrss * 1024 / 1e9:.2f}" for _, _, usage in endings)
        need, seconds = (re.findall(pattern, said)[0] for pattern in (r"state: ([\d.]+) GB", r"Checkpoint: .* (\S+) s"))
        print(
            f"{world} ranks: tables and state {need} GB a rank, peaks {peaks} GB, a checkpoint {seconds} s", flush=True
        )


def launcher(arguments: list[object], model: Path, rounds: int) -> None:
    def rate(program: str, *own: object) -> float:
        # Not through `measure`, whose watching of memory takes a core from the threads.
        command = [Path(sys.executable).with_name(program), *own, *arguments, "--set", f"train.max_steps={10 * STEPS}"]
        subprocess.run([*map(str, command), "--restart"], check=True, capture_output=True)
        records = map(json.loads, (model / "metrics.jsonl").read_text().splitlines())
        return statistics.median(record["documents_per_second"] for record in records)

    for _ in range(rounds):
        plain = rate("textent", "train")
        launched = rate("deepspeed", "--num_gpus", 1, "--master_port", free_port(), TRAIN)
        print(
            f"textent train {plain:,.0f} documents/s, deepspeed {launched:,.0f} ({launched / plain:.2f}x)", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cost", choices=["memory", "launcher"])
    parser.add_argument("--config", default="paper")
    parser.add_argument("--worlds", type=int, nargs="+", default=[4, 2, 1])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1.0, help="A share of the paper's table sizes.")
    parser.add_argument("--cache", type=Path, default=Path("out/benchmarks"))
    options = parser.parse_args()
    data = Workload().scaled(options.scale).dataset(options.cache)
    with TemporaryDirectory(dir=options.cache.resolve()) as folder:
        model = Path(folder, "model")
        arguments = [
            data.location,
            "--out",
            model,
            "--overwrite",
            "--config",
            options.config,
            "--set",
            "init.method=random",
        ]
        if options.cost == "launcher":
            return launcher(arguments, model, options.rounds)
        arguments += ["--work", Path(folder, "work")]
        measure("textent", "train", *arguments, "--prepare-only")
        memory(arguments, options.worlds)


if __name__ == "__main__":
    main()
