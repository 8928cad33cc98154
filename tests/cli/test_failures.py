import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import typer

from textent_dist.cli.main import build_app, run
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


@pytest.mark.parametrize("corpus", ["pages.jsonl", "empty"])
@pytest.mark.parametrize(
    "command",
    [
        ["eval", "retrieval", "bm25", "--queries", "queries.tsv", "--corpus"],
        ["eval", "linking", Path(__file__).parents[1] / "released/0.2.0/linker"],
    ],
)
def test_a_reader_advises_only_options_that_the_command_has(tmp_path, textent, command, corpus):
    (tmp_path / "pages.jsonl").write_text('{"title": "A", "body": "words"}')
    (tmp_path / "queries.tsv").write_text("A\twords\n")
    (tmp_path / "empty").mkdir()
    message = textent(*command, corpus, fails=True, cwd=tmp_path).stderr
    offered = typer.main.get_command(build_app(["eval"])).commands["eval"].commands[command[1]].params
    assert f"error: {corpus}" in message
    assert set(re.findall(r"--[a-z-]+", message)) <= {name for option in offered for name in option.opts}
