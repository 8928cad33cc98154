"""JSON arrays, and Python's constants for what is not a number."""

import gzip
import json
import math
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textent_dist import UserError
from textent_dist.io.files import read_rows
from textent_dist.io.json_lines import as_json_lines

TEXTS = st.text('"\\[]{},\n é', max_size=6)
VALUES = st.recursive(TEXTS | st.integers(0, 9), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner))


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(VALUES, max_size=4), st.sampled_from([None, 1]), st.integers(1, 9))
def test_an_array_gives_its_items_wherever_it_is_cut_into_pieces(items, indent, size):
    data = json.dumps(items, indent=indent, ensure_ascii=False).encode()
    pieces, _ = as_json_lines(((data[at : at + size], at) for at in range(0, len(data), size)), Path("a.json"))
    lines = b"".join(piece for piece, _ in pieces).split(b"\n")
    assert [json.loads(line) for line in lines if line.strip()] == items


@pytest.mark.parametrize("name", ["a.json", "a.jsonl.gz", "export"])
def test_an_array_is_read_wherever_json_lines_is(tmp_path, name):
    content = '\ufeff\r\n[\r\n {\r\n  "Text": "a"\r\n },\r\n {"text": NaN}\r\n]\r\n'.encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    found = [(place.rpartition(", ")[2], row["text"]) for place, row in read_rows(tmp_path / name, ["text"])]
    assert found == [("item 1", "a"), ("item 2", None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[{"text": "a"}, {"text": "b"}', "item 2: the JSON array is cut short"),
        ('[{"text": "a"}, {"text": "b', "item 2: the JSON array is cut short"),
        ('[{"text": "a"} {"text": "b"}]', "item 1: .*each item of the array"),
        ('[{"text": "a\nb"}]', "item 1: .*each item of the array"),
        ('[{"text": "a"}, 7]', "item 2 is not a JSON object"),
        ('[{"text": "a"}] more', "item 2: "),
        ('{"text": NaNa}', "line 1: "),
    ],
)
def test_broken_json_is_refused_with_its_place(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(UserError, match=message):
        list(read_rows(tmp_path / "a.json", ["text"]))


def test_nan_and_infinity_are_missing_values_except_in_strings(tmp_path):
    text = 'NaN "NaN" \\ -Infinity'
    (tmp_path / "a.jsonl").write_text(json.dumps({"text": text, "id": math.nan, "more": [math.inf, -math.inf, -1]}))
    [(_, row)] = read_rows(tmp_path / "a.jsonl", ["text"])
    assert row == {"text": text, "id": None, "more": [None, None, -1]}
