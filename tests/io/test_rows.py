"""Every table that textent writes is text to a spreadsheet, and reads back unchanged."""

import csv
import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from textent_dist.io.files import read_rows
from textent_dist.io.rows import write_rows

CELLS = st.text("'=+-@\t\r\n \",;|1.a\\\xa0\u2028é", max_size=6) | st.text(max_size=4)


def read_back(path, columns=("alias", "title")):
    return [row for _, row in read_rows(path, columns, positional=True)]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl"])
@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(pairs=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=20))
@example(pairs=[("@types/node", "'@types/node"), ("''=1", "'tis"), (" a ", "a\rb"), ("-7", "'-7"), (' "', "\n" * 40)])
def test_any_cells_read_back_unchanged_and_none_is_a_formula(tmp_path_factory, suffix, pairs):
    path = tmp_path_factory.getbasetemp() / f"table{suffix}"
    rows = [{"alias": alias, "=count": "1", "title": title} for alias, title in pairs]
    write_rows(path, rows)
    assert read_back(path) == rows
    if suffix != ".jsonl":
        with path.open(newline="", encoding="utf-8-sig") as file:
            cells = [cell for row in csv.reader(file, delimiter="," if suffix == ".csv" else "\t") for cell in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+@")) or cell[:1] in ("\t", "\r")]
        assert not [cell for cell in cells if cell.startswith("-") and cell[1:].strip("0123456789.")]


@pytest.mark.parametrize("suffix", [".csv", ".tsv"])
def test_a_table_of_one_column_keeps_its_blank_cells(tmp_path, suffix):
    rows = [{"text": text} for text in ("a, b", "", " ", "c\td", "e;f")]
    write_rows(tmp_path / f"a{suffix}", rows)
    assert read_back(tmp_path / f"a{suffix}", ["text"]) == rows


def test_a_list_is_written_as_the_json_that_the_readers_take(tmp_path):
    links = [{"start": 0, "end": 1, "target": "Café"}]
    write_rows(tmp_path / "a.csv", [{"links": links}])
    assert json.loads(read_back(tmp_path / "a.csv", ["links"])[0]["links"]) == links


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "alias\ttitle\n'+1 button\t'@types/node\n spaced \t\"'\tx\"\n'tis\t+1\n"),
        ("a.csv", "\ufeffalias,title\r\n'+1 button,'@types/node\r\n spaced ,'\tx\r\n'tis,+1\r\n"),
    ],
)
def test_tables_of_release_0_2_0(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    cells = [list(row.values()) for row in read_back(tmp_path / name)]
    assert cells == [["+1 button", "@types/node"], [" spaced ", "\tx"], ["'tis", "+1"]]
