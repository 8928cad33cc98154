import csv
import gzip
import io
import json
from dataclasses import replace
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus.samples import AWKWARD, anchors, article, prepared, read, write_files, write_jsonl
from textent_dist import UserError
from textent_dist.corpus.document import Link
from textent_dist.corpus.readers import ReadOptions
from textent_dist.corpus.readers.packed import PackedLinks
from textent_dist.corpus.readers.parts import Chunk
from textent_dist.corpus.readers.rows import _read_packed, read_jsonl
from textent_dist.corpus.tokenized import zstd

ROWS = [[title, f'About "{title}",\nin two; lines\t.'] for title in AWKWARD]


def separated(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", separated([["title", "text"], *ROWS])),
        ("a.tsv", separated([["title", "text"], *ROWS], "\t")),
        ("a.txt", "\ufeff" + separated([["My export"], [], [" Title", "TEXT "], ["", ""], *ROWS, []], ";")),
        ("a.CSV.gz", gzip.compress(separated([["text", "title"], *(row[::-1] for row in ROWS)]).encode())),
        ("a.csv", "sep=^\r\n" + separated([["title", "text"], *ROWS], "^")),
        ("a.csv", separated([["title", "text"], *ROWS]).replace(',"About', ', "About').replace(",text", ", text")),
        ("a.csv", separated([["", "", "", ""], *(["", *row, ""] for row in [["title", "text"], *ROWS])], ";")),
        ("a.csv", separated([["Row\nnumber", "title\xa0", "text"], *([1, *row] for row in ROWS)])),
        ("a.csv", "".join("\ufeff" + separated([["title", "text"], *rows]) for rows in (ROWS[:3], ROWS[3:]))),
        ("a.jsonl", "\ufeff" + "\r\n\r\n".join(json.dumps({"Title": a, "text": b, "other": 1}) for a, b in ROWS)),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, content):
    documents = read(write_files(tmp_path, {name: content}) / name)
    assert [[document.title, document.text] for document in documents.values()] == ROWS


def test_parquet_with_named_columns(tmp_path):
    records = [article(title, "text", "C#", aliases=["x"]) for title in AWKWARD]
    table = pyarrow.Table.from_pylist(records).rename_columns(["Name", "Body", "links", "aliases"])
    pyarrow.parquet.write_table(table.append_column("key", [list(range(len(records)))]), tmp_path / "t")
    documents = read(tmp_path / "t", title_column="name", text_column="Body", id_column="key")
    assert list(documents) == AWKWARD
    assert (anchors(documents["C++"]), documents["C++"].aliases, documents["C++"].id) == ([("link", "C#")], ["x"], "0")
    (tmp_path / "t").write_bytes((tmp_path / "t").read_bytes()[:-50])
    with pytest.raises(UserError, match="cut short"):
        read(tmp_path / "t")


def test_cells_hold_links_and_aliases(tmp_path):
    links = json.dumps([{"start": 0, "end": 1, "target": 1984}])
    rows = [["title", "text", "links", "aliases", "lead_end"], ["A", "b c", links, "x|y", "1"], ["B", "d", "", "", ""]]
    document = read(write_files(tmp_path, {"a.csv": separated(rows)}) / "a.csv")["A"]
    assert (anchors(document), document.aliases, document.lead_end) == ([("b", "1984")], ["x", "y"], 1)


def test_a_text_keeps_its_first_space_where_offsets_count_it(tmp_path):
    rows = [["title", "text", "links"], ["A", " b", json.dumps([{"start": 1, "end": 2, "target": "B"}])]]
    assert anchors(read(write_files(tmp_path, {"a.csv": separated(rows)}) / "a.csv")["A"]) == [("b", "B")]


def test_an_empty_list_of_missing_pages_is_still_zstandard(tmp_path):
    prepared(write_jsonl(tmp_path / "a.jsonl", [article("A")]))
    assert zstd.decompress((tmp_path / "data" / "left-out.jsonl.zst").read_bytes()) == b""


GOOD = json.dumps(article("A", id="7")) + "\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", GOOD + GOOD[:20], r"a\.jsonl, line 2: .*one whole JSON object"),
        ("a.jsonl", GOOD + "[1]", "line 2 is not a JSON object"),
        ("a.jsonl", GOOD + '{"title": "B", "body": ""}', "line 2 has no 'text', only title, body"),
        ("a.jsonl", GOOD + '{"title": " ", "text": ""}', "line 2: the title is empty"),
        ("a.jsonl", GOOD + '{"title": "B", "text": ["x"]}', "line 2: text is .* must be text"),
        ("a.jsonl", '{"title":"B","text":"😀","links":[{"start":0,"end":2,"target":"A"}]}', "line 1, link 1: the span"),
        ("a.jsonl", '{"title": "B", "text": "x", "links": ["A"]}', "line 1, link 1 is 'A'; write a link as"),
        ("a.jsonl", '{"title": "B", "text": "x", "lead_end": 5}', "line 1: lead_end is 5"),
        ("a.jsonl", GOOD + json.dumps(article("B", id=7)), r"line 2: the id '7' is repeated.*a\.jsonl, line 1"),
        ("a.jsonl", GOOD + json.dumps(article("A")), r"line 2: the title 'A' is repeated.*a\.jsonl, line 1"),
        ("a.jsonl", "", r"a\.jsonl: no document to train on \(the corpus is empty"),
        ("a.jsonl", json.dumps(article("?", "...")), "no word or link"),
        ("a.jsonl.gz", gzip.compress(GOOD.encode())[:-9], r"a\.jsonl\.gz is cut short"),
        ("a.csv", "name,body\nA,b\n", "line 1 has no 'title', only 'name', 'body'"),
        ("a.csv", "title,text,Text\nA,b,c\n", "line 1 has two columns named 'text'"),
        ("a.csv", "title,text\nA,b\nB,c,d\n", "line 3 has 3 fields, not 2"),
        ("a.csv", 'title,text\nA,b\nB,"c\nd', "line 3: .*check its quotes"),
        ("a.csv", "title,text\nA,café\n".encode("latin-1"), r"a\.csv is not UTF-8 text at line 2"),
        ("a.txt", "title\ttext\r\nA\tb\r\n".encode("utf-16"), 'not UTF-8 text at line 1 .*title.*"CSV UTF-8"'),
        ("a.csv", "My export\n\nname;body\nA;b\nC;d\n", "line 3 has no 'title', only 'name', 'body'"),
        ("a.csv", "\n" * 40 + "title,text\nA,b\n", "30 or more empty rows"),
        ("a.csv", "title,text\nA,b\n".encode("utf-16-le"), "not UTF-8 text at line 1"),
        ("a.xlsx", b"PK\3\4\x14\0", "a spreadsheet to"),
        ("a.bin", b"\0\1\2", "name it with --format"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("a.") else "",
)
def test_bad_input_names_its_place_and_leaves_nothing(tmp_path, name, content, message):
    with pytest.raises(UserError, match=message):
        prepared(write_files(tmp_path, {name: content}) / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_repeated_title_is_told_apart_by_its_id(tmp_path):
    data = prepared(write_jsonl(tmp_path / "a.jsonl", [article("Mercury", id=id) for id in ("Q308", "Q925")]))
    assert list(data.vocabulary.targets) == ["Mercury", "Mercury (Q925)"]
    assert data.vocabulary.find_target("Q925") == 1 and data.summary["problems"] == 1


LINKS = st.lists(st.tuples(st.integers(0, 2), st.integers(2, 3), st.text(min_size=1), st.permutations(range(3))))
ODD = st.sampled_from(
    [{}, {"meta": {"links": [1]}}, {"a": '"links": [{\\'}, {"aliases": ["x"]}, {"b": [["links"], {}]}]
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.lists(st.tuples(LINKS, ODD, st.booleans(), st.sampled_from([(",", ":"), (", ", ": ")])), max_size=4))
def test_the_compiled_scan_reads_what_the_parser_reads(records):
    lines = ["", '{"title": "R", "redirect": "T"}']
    for links, odd, escaped, separators in records:
        fields = [{Link._fields[n]: link[n] for n in link[3]} for link in links]
        record = odd | {"title": "T", "links": fields, "text": 'a"😀'}
        lines.append(json.dumps(record, ensure_ascii=escaped, separators=separators))
    chunk = Chunk(Path("a.jsonl"), "\r\n".join(lines).encode(), 1, 0, True)
    documents, links, _ = _read_packed(chunk)
    expected = list(read_jsonl(chunk, ReadOptions()))
    assert documents == [replace(document, links=[]) for document in expected]
    packed = PackedLinks.of(expected[1:])
    assert list(links.targets) == list(packed.targets)
    assert (links.offsets.tolist(), links.spans.tolist()) == (packed.offsets.tolist(), packed.spans.tolist())


def test_the_compiled_scan_accepts_no_damaged_line_that_the_parser_refuses():
    line = json.dumps(article("A", "text", "B\\é", "C")).encode()
    cut = [line[:at] for at in range(1, len(line))]
    changed = [line[:at] + new + line[at + 1 :] for at in range(len(line)) for new in (b"", b'"', b"\\", b"9", b"\xff")]
    for data in cut + changed:
        chunk = Chunk(Path("a.jsonl"), data, 1, 0, True)
        if packed := _read_packed(chunk):
            assert list(packed[1].targets) == [link.target for link in next(read_jsonl(chunk, ReadOptions())).links]


def test_a_folder_is_read_without_what_was_made_from_it(tmp_path):
    prepared(write_jsonl(tmp_path / "a.jsonl", [article("A")]))
    assert prepared(tmp_path, tmp_path / "again").documents == 1


def test_a_linked_folder_is_named(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("textent_dist.runtime.progress.log.propagate", True)
    (write_files(tmp_path, {"in/a.jsonl": GOOD, "out/b.jsonl": GOOD}) / "in" / "more").symlink_to(tmp_path / "out")
    assert list(read(tmp_path / "in")) == ["A"] and "more is a link to a folder" in caplog.text


def test_an_empty_file_among_others_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"b\.jsonl is empty"):
        read(write_files(tmp_path, {"a.jsonl": GOOD, "b.jsonl": ""}))
