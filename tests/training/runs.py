"""A small corpus, small recipes, and ways to start, watch and compare runs."""

import json
import subprocess
import sys
import time

import numpy as np

from textent_dist.io.tensors import open_tensors

SMALL = {"model.dim": 12, "init.method": "random", "train.epochs": 3, "train.batch_size": 32, "train.negatives": 9}
SMALL |= {"run.backend": "numba", "run.threads": 1, "train.adagrad.input_rate": 0.2, "train.adagrad.target_rate": 0.1}


def write_corpus(path, documents=60, words=200, seed=0, links=True):
    """Each document leans on words of its own, and links to the next six."""
    random = np.random.default_rng(seed)
    with path.open("w") as file:
        for number in range(documents):
            ids = np.concatenate([random.integers(0, words, 60), (7 * number + random.integers(0, 5, 60)) % words])
            text = " ".join(f"w{word:05}" for word in random.permutation(ids)[: random.integers(90, 120)])
            spans = [(70 * link, f"Page {(number + link + 1) % documents}") for link in range(6 * links)]
            anchors = [{"start": start, "end": start + 6, "target": target} for start, target in spans]
            print(json.dumps({"title": f"Page {number}", "text": text, "links": anchors}), file=file)
    return path


def sets(settings):
    return [argument for key, value in settings.items() for argument in ("--set", f"{key}={value}")]


def start_train(*arguments):
    command = [sys.executable, "-m", "textent_dist", "train", *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def wait_until(condition, *processes, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        for process in processes:
            assert process.poll() is None, f"the run ended too soon: {process.communicate()}"
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.002)
    return found


def checkpoints(out, work=None):
    return sorted(((work or out.with_name(f"{out.name}.work")) / "runs" / out.name).glob("step-*"))


def flip_a_bit(path, at=None):
    content = bytearray(path.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 1
    path.write_bytes(content)


def tables(model):
    return open_tensors(model / "encoder.safetensors") | open_tensors(model / "entities.safetensors")


def records(model):
    """Without what depends on the clock."""
    lines = map(json.loads, (model / "metrics.jsonl").read_text().splitlines())
    return [{name: value for name, value in line.items() if "second" not in name} for line in lines]


def assert_same_model(actual, expected, exactly=True):
    """Adagrad scales small gradients up, and their rounding too. One wrong step would move rows by a tenth."""
    ours, theirs = tables(actual), tables(expected)
    assert ours.keys() == theirs.keys()
    for name, table in theirs.items():
        tolerance = 0 if exactly else 2e-3 * np.abs(table).max()
        np.testing.assert_allclose(ours[name], table, rtol=0, atol=tolerance, err_msg=f"{name} of {actual}")
    counts = [[records(model)[-1][name] for name in ("steps", "documents", "examples")] for model in (actual, expected)]
    assert counts[0] == counts[1]


def names(folder):
    return sorted(path.name for path in folder.iterdir())
