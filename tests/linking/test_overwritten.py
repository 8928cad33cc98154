"""A linker that is in use while its file is written over."""

import os

import pytest

from tests.linking.wiki import SCIENCE, write
from textent_dist import UserError
from textent_dist.io import contents
from textent_dist.linking import build_linker
from textent_dist.linking.index import TENSORS
from textent_dist.runtime.parallel import Workers

CALLS = [
    lambda linker: linker.annotate("Mercury is near Venus."),
    lambda linker: linker.candidates("Mercury"),
    lambda linker: linker.commonest_senses(["Mercury"]),
    lambda linker: linker.relatedness("Venus", "Mars"),
    lambda linker: list(linker.alias_table()),
]
CHANGES = [lambda path: path.write_bytes(bytes(path.stat().st_size)), lambda path: os.truncate(path, 0)]


def build(folder):
    return build_linker([write(folder / "wiki.jsonl", SCIENCE)], folder / "linker", workers=Workers(1))


@pytest.mark.parametrize("change", CHANGES)
def test_a_small_linker_keeps_its_answers(tmp_path, change):
    linker = build(tmp_path)
    expected = [call(linker) for call in CALLS]
    change(linker.path / TENSORS)
    assert [call(linker) for call in CALLS] == expected


@pytest.mark.parametrize("change", CHANGES)
def test_a_mapped_linker_refuses_once_it_is_written_over(tmp_path, monkeypatch, change):
    monkeypatch.setattr(contents, "SMALL_FILE", 0)
    monkeypatch.setattr(contents, "SECONDS_BETWEEN_CHECKS", 0)
    linker = build(tmp_path)
    os.utime(linker.path / TENSORS, ns=(0, 0))  # or the change might fall within the same tick of the clock
    linker = linker.load(linker.path)
    change(linker.path / TENSORS)
    for call in CALLS:
        with pytest.raises(UserError, match="written over while it was in use"):
            call(linker)
