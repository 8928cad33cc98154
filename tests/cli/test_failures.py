import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from textent_dist.cli.main import run
from textent_dist.runtime.progress import log


@pytest.fixture
def fail(monkeypatch):
    monkeypatch.setattr(log, "propagate", log.propagate)
    level = log.level

    def fail(error):
        def command():
            raise error

        run(command)

    yield fail
    log.setLevel(level)


def test_a_full_gpu_gets_a_remedy(fail):
    with pytest.raises(SystemExit, match=r"GPU is out of memory; lower train\.batch_size"):
        fail(torch.OutOfMemoryError("CUDA out of memory"))


def test_a_bug_keeps_its_traceback(fail):
    with pytest.raises(RuntimeError, match="a bug"):
        fail(RuntimeError("a bug"))


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("arguments", [["--help"], ["inspect", Path(__file__).parents[1] / "released/0.2.0/data"]])
def test_a_full_disk_behind_standard_output_is_named_once(arguments, unbuffered):
    with Path("/dev/full").open("w") as full:
        command, environment = [sys.executable, "-m", "textent_dist", *arguments], {"PYTHONUNBUFFERED": unbuffered}
        result = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, env=os.environ | environment)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert result.stderr.startswith("error: cannot write standard output, /dev/full: the disk is full")
