"""What people type into the cells of a corpus, and into a look-up."""

import os

import pytest

from tests.corpus.samples import article, prepared, read, write_files, write_jsonl
from textent_dist import UserError


def test_flags_as_a_spreadsheet_writes_them(tmp_path):
    table = "title,text,disambiguation,redirect\nA,b,Yes ,FALSE\nC,d,FALSE,\nE,,,False\n"
    pages = read(write_files(tmp_path, {"a.csv": table}) / "a.csv").values()
    assert [(page.disambiguation, page.redirect) for page in pages] == [(True, None), (False, None), (False, "False")]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [("disambiguation", "WAHR", "write true or false"), ("aliases", '"[""\\ud800""]"', "must be a JSON list")],
)
def test_a_cell_that_cannot_be_read_is_named(tmp_path, column, cell, message):
    with pytest.raises(UserError, match=f"line 2: {column} .*{message}"):
        read(write_files(tmp_path, {"a.csv": f"title,text,{column}\nA,b,{cell}\n"}) / "a.csv")


def test_a_pasted_id_finds_its_page_and_prints_in_any_locale(tmp_path, textent):
    data = prepared(write_jsonl(tmp_path / "a.jsonl", [article("Café 東京", id="q1")]))
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    assert "Café 東京" in textent("inspect", data.location, "--title", "q1\r\n", env=environment).stdout
