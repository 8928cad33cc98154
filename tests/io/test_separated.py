"""Tables and lists as people save them."""

import pytest

from tests.corpus.samples import write_files
from tests.fuzzing import mutants, results
from textent_dist import UserError
from textent_dist.io.files import as_written, read_list, read_rows


def test_quotes_in_plain_tsv_are_text(tmp_path):
    write_files(tmp_path, {"a.tsv": '"Weird Al" Yankovic\tsinger\n"Unclosed\tquote\nLast\t"a" b\n'})
    rows = [list(row.values()) for _, row in read_rows(tmp_path / "a.tsv", ["title", "text"], positional=True)]
    assert rows == [['"Weird Al" Yankovic', "singer"], ['"Unclosed', "quote"], ["Last", '"a" b']]


def test_no_row_or_field_goes_missing_in_silence(tmp_path, caplog, monkeypatch):
    def rows(content, *columns):
        found = read_rows(write_files(tmp_path, {"a.csv": content}) / "a.csv", columns, positional=True)
        return [list(row.values()) for _, row in found]

    monkeypatch.setattr("textent_dist.runtime.progress.log.propagate", True)
    assert rows('text\na\n""\n\nb\n', "text") == [["a"], [""], ["b"]]
    assert rows("text,note\na\nb,c\n", "text") == [["a", ""], ["b", "c"]]
    assert not caplog.text
    assert rows("Saturn,planet,giant\n", "title", "types") == [["Saturn", "planet"]]
    assert "line 1 has 3 fields" in caplog.text


def table(tmp_path, content, *columns):
    found = read_rows(write_files(tmp_path, {"a.txt": content}) / "a.txt", columns, positional=True)
    return [as_written(row) for _, row in found]


@pytest.mark.parametrize(
    "content",
    [
        "Saturn;planet,giant\nTitan;moon,icy\n",
        "sep=|\nSaturn|planet,giant\nTitan|moon,icy",
        'Saturn, "planet,giant"\r\n   \r\nTitan, "moon,icy"\r\n',
        "Our types\n\nSaturn\tplanet,giant\t\nTitan\tmoon,icy\t\n",
        "Our types;\n;\nSaturn;planet,giant\nTitan;moon,icy\n",
    ],
)
def test_tables_without_a_header(tmp_path, content):
    expected = [{"title": "Saturn", "types": "planet,giant"}, {"title": "Titan", "types": "moon,icy"}]
    assert table(tmp_path, content, "title", "types") == expected


@pytest.mark.parametrize("header", ["title\tkind", "Entity\tType"])
def test_a_header_of_other_names_is_not_taken_for_a_row(tmp_path, header):
    with pytest.raises(UserError, match=r"line 1 looks like a header.*title and types"):
        table(tmp_path, f"{header}\nSaturn\tplanet\n", "title", "types")


def test_repeated_and_unnamed_columns_keep_their_values(tmp_path):
    rows = table(tmp_path, "Note,Re\u0301sume\u0301,note,,\na,b,c,d,\n", "résumé")
    assert rows == [{"Note": "a", "Re\u0301sume\u0301": "b", "note 3": "c", "column 4": "d"}]


@pytest.mark.parametrize(
    ("content", "count", "message"),
    [
        ("A\tb\ntitle\ttext\nC\td\n", 1, "starts at line 2; what is above it ('A') is not read"),
        ('A\t"b\nC\td\nE\t5"\nF\tg\n', 2, "lines 1 to 3 are read as one row"),
        ("title,text,\n" + "A,b,\n" * 40 + "C,d,e\n", 41, "line 42 has 3 fields"),
    ],
)
def test_what_may_be_lost_is_named(tmp_path, caplog, monkeypatch, content, count, message):
    monkeypatch.setattr("textent_dist.runtime.progress.log.propagate", True)
    assert len(table(tmp_path, content, "title", "text")) == count and message in caplog.text


def test_quotes_that_never_close_are_read_in_one_pass(tmp_path):
    assert table(tmp_path, '5"\t"b\n' * 30_000, "title", "text") == [{"title": '5"', "text": '"b'}] * 30_000


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffParis, Texas \r\n\r\nCafé\tseen twice"),
        ("a.csv", '"Paris, Texas"\r\nCafé\r\n'),
        ("a.csv", "Count;Title\n1;Paris, Texas\n2;Café\n"),
    ],
)
def test_lists_as_people_save_them(tmp_path, name, content):
    assert read_list(write_files(tmp_path, {name: content}) / name, "title") == ["Paris, Texas", "Café"]


def test_any_damage_to_a_table_without_a_header_gives_its_columns_or_a_message(tmp_path):
    def rows(path):
        return [row for _, row in read_rows(path, ["title", "text"], positional=True)]

    tables = list(results(rows, tmp_path / "a.txt", mutants('A\t"b\nc"\nD, e\tf; g\nH\t5"\n', [*",;|", "sep=;\n"])))
    assert tables and all(list(row) == ["title", "text"] for table in tables for row in table)
