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
