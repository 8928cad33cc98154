"""What the compiled JSON scanner saves against plain orjson, in CPU time of whole commands.

python -m benchmarks.corpus.json_scanner FOLDER [CORPUS.jsonl ...] [--share 0.2] [--commands prepare train]

`--share` adds that share of the synthetic corpus of the paper's size. The scanner is worth its code only while some
command takes a tenth longer without it, so the benchmark fails if none does.
"""

import argparse
import json
import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.training.whole_job import write_corpus
from textent_dist.io.atomic import remove

LEAST_COST = 0.1
_PROGRAMS = {
    "scanner": "from textent_dist.cli.main import main; main()",
    # Where the scanner gives up, the reader parses the lines with orjson.
    "orjson": "from textent_dist.corpus.readers import rows; rows.take_links = lambda lines: None; "
    "from textent_dist.cli.main import main; main()",
}


def cpu_seconds(way: str, command: str, corpus: Path, folder: Path) -> float:
    """User and system time of one command. It has one worker, since other processes would keep the scanner."""
    scratch = folder / "scanner-run"
    scratch.mkdir()
    arguments = [command, str(corpus), "--out", str(scratch / "out"), "--workers", "1"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([sys.executable, "-c", _PROGRAMS[way], *arguments], capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    remove(scratch)
    if done.returncode:
        sys.exit(done.stderr)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("corpora", type=Path, nargs="*", help="uncompressed JSON Lines")
    parser.add_argument("--share", type=float, default=0.2)
    parser.add_argument("--commands", nargs="+", choices=["prepare", "train"], default=["prepare", "train"])
    parser.add_argument("--repeats", type=int, default=2, help="the quickest counts, as a first run may compile")
    arguments = parser.parse_args()
    folder, costs = arguments.folder, []
    folder.mkdir(parents=True, exist_ok=True)
    synthetic = [write_corpus(folder, arguments.share)] if arguments.share else []
    for corpus in [*arguments.corpora, *synthetic]:
        for command in arguments.commands:
            seconds = {
                way: min(cpu_seconds(way, command, corpus, folder) for _ in range(arguments.repeats))
                for way in _PROGRAMS
            }
            costs.append(seconds["orjson"] / seconds["scanner"] - 1)
            print(json.dumps({"corpus": corpus.name, "command": command, **seconds, "cost": costs[-1]}), flush=True)
    sys.exit(None if max(costs) >= LEAST_COST else "the scanner no longer saves a tenth of any command")


if __name__ == "__main__":
    main()
