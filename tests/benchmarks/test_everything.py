"""`benchmarks.everything` has a row for all that a user can call, and every row runs."""

import json
import subprocess
import sys
from inspect import isroutine

import pytest
import typer

import textent_dist
from benchmarks.everything.call_rows import CALLS
from benchmarks.everything.command_rows import COMMANDS, FIRST_RUN
from benchmarks.everything.results import SIZES, Timing, outgrown
from benchmarks.everything.route_rows import SERVERS
from benchmarks.training.launching import ROOT
from tests.instantiations.conftest import english  # noqa: F401
from textent_dist.cli import main

ROWS = [*COMMANDS, *(row for group in (*CALLS, *SERVERS) for row in (group.start, *group.rows))]


def leaves(command, line="textent"):
    if not hasattr(command, "commands"):
        return [line]
    return [leaf for name, inner in command.commands.items() for leaf in leaves(inner, f"{line} {name}")]


def without_a_row(beginnings):
    return [beginning for beginning in beginnings if not any(f"{row} ".startswith(beginning) for row in ROWS)]


def test_every_command_has_a_row():
    commands = leaves(typer.main.get_command(main.build_app(list(main.COMMANDS))))
    assert "textent eval typing" in commands
    assert without_a_row(f"{command} " for command in commands) == []


@pytest.mark.parametrize("name", ["TextEnt", "Linker", "TextEntVectorizer"])
def test_every_method_has_a_row(name):
    kind = getattr(textent_dist, name)
    methods = [
        key for key in vars(kind) if key[0] != "_" and isroutine(value := getattr(kind, key)) and callable(value)
    ]
    # scikit-learn adds the setters.
    assert methods and without_a_row(f"{name}.{key}(" for key in methods if not key.startswith("set_")) == []


@pytest.mark.parametrize(
    ("seconds", "gigabytes", "expected"),
    [
        ((1, 3, 21), (0.2, 0.3, 1.2), []),
        ((1, 0.9, 1.5), (0.2, 0.2, 0.6), []),
        ((1, 3, 201), (0.2, 0.3, 1.2), ["time"]),
        ((0, 0.001, 0.1), (0.01, 1, 100), ["time", "memory"]),
    ],
)
def test_only_growth_beyond_the_job_is_flagged(seconds, gigabytes, expected):
    assert outgrown(dict(zip(SIZES, map(Timing, seconds, gigabytes), strict=True))) == expected


@pytest.mark.slow
def test_the_rows_run_on_the_small_input(tmp_path, english):  # noqa: F811
    from textent_dist.web.app import create_app
    from textent_dist.web.tagme import tagme_router

    slowest = [FIRST_RUN, "--ray", "deepspeed", "bench kernels", "instantiations train", "instantiations eval"]
    command = [sys.executable, "-m", "benchmarks.everything", "--sizes", "small", "--folder", tmp_path]
    report = json.loads(subprocess.check_output([*command, *(f"--skip={text}" for text in slowest)], cwd=ROOT))
    assert list(report["rows"]) == [row for row in ROWS if not any(text in row for text in slowest)]
    assert all(row["small"]["seconds"] > 0 and row["small"]["peak_gb"] > 0 for row in report["rows"].values())

    folder = tmp_path / str(report["pages"]["small"])
    model, linker = textent_dist.TextEnt.load(folder / "model"), textent_dist.Linker.load(folder / "linker")
    paths = {*create_app(model, linker).openapi()["paths"], *(route.path for route in tagme_router(linker).routes)}
    assert paths <= {row.split()[1].partition("?")[0] for group in SERVERS for row in group.rows}
