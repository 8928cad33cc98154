"""The linker's commands, start-up included.

python -m benchmarks.linking.jobs build CORPUS FOLDER                  `linker build` beside `prepare`
python -m benchmarks.linking.jobs link LINKER 20news.tar.xz FOLDER     `link`, and `serve` under 32 clients
python -m tests.isolation python -m benchmarks.linking.jobs ray LINKER 20news.tar.xz FOLDER
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

from benchmarks.commands import measure
from tests.browser import served
from textent_dist.evaluation.classification.labelled import read_splits
from textent_dist.io.rows import write_rows

CLIENTS, REQUESTS, RAY_COPIES = 32, 2000, 5


def timed(*arguments: object) -> dict[str, float]:
    result = measure("textent", *arguments, "--overwrite")
    return {"seconds": result.seconds, "peak_gb": result.peak_gb()}


def newsgroups(archive: Path, folder: Path) -> Path:
    if not (path := folder / "newsgroups.jsonl").exists():
        write_rows(path, ({"text": text} for split in read_splits(archive) for text in split.texts))
    return path


def build(corpus: Path, folder: Path) -> dict[str, Any]:
    return {
        "prepare": timed("prepare", corpus, "--out", folder / "data"),
        "linker build": timed("linker", "build", corpus, "--out", folder / "linker"),
    }


def link(linker: Path, archive: Path, folder: Path) -> dict[str, Any]:
    texts, out = newsgroups(archive, folder), folder / "linked.jsonl"
    (folder / "one.txt").write_text("Mercury orbits the Sun.")
    result: dict[str, Any] = {"one sentence": timed("link", linker, folder / "one.txt", "--out", out)}
    result["20 Newsgroups"] = timed("link", linker, texts, "--out", out)
    lines = texts.read_bytes().splitlines()[:REQUESTS]
    forms = [urlencode({"text": json.loads(line)["text"][:20_000]}).encode() for line in lines]
    with served("serve", "--linker", linker) as url, ThreadPoolExecutor(CLIENTS) as clients:
        began, opener = time.perf_counter(), build_opener(ProxyHandler({}))
        list(clients.map(lambda form: opener.open(f"{url}/tag", form).read(), forms))
        return result | {"requests_a_second": len(forms) / (time.perf_counter() - began)}


def ray(linker: Path, archive: Path, folder: Path) -> dict[str, Any]:
    """`linking_seconds` leaves out the start of Ray, which a job on a running cluster does not pay."""
    import ray

    from textent_dist.linking import Linker
    from textent_dist.linking.job import LinkTask, link_files
    from textent_dist.runtime.parallel import Workers

    result, task, texts = {}, LinkTask(Linker.load(linker)), [newsgroups(archive, folder)] * RAY_COPIES
    (folder / "one.txt").write_text("Mercury orbits the Sun.")
    for count in (1, 2):
        times = [time.perf_counter()]
        for inputs in ([folder / "one.txt"], texts):
            link_files(task, inputs, folder / "linked.jsonl", overwrite=True, workers=Workers(count, "local"))
            times.append(time.perf_counter())
        ray.shutdown()
        result[f"{count} workers"] = {"start_seconds": times[1] - times[0], "linking_seconds": times[2] - times[1]}
    return result


if __name__ == "__main__":
    benchmark: Any = {"build": build, "link": link, "ray": ray}[sys.argv[1]]
    print(json.dumps(benchmark(*map(Path, sys.argv[2:])), indent=1))
