"""The limit on a line or record holds before the memory is spent."""

import bz2
import gzip
import lzma
import os
import threading
import tracemalloc
from contextlib import suppress

import pyarrow
import pyarrow.parquet
import pytest
from backports import zstd

from textent_dist import UserError
from textent_dist.corpus.readers import read_documents
from textent_dist.io.files import open_text, read_list, read_rows

LIMIT = 1 << 20
BOMB = 64 * LIMIT


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    for module in ("io.limits", "io.files", "io.separated", "io.parquet", "corpus.readers.parts"):
        monkeypatch.setattr(f"textent_dist.{module}.MAX_RECORD", LIMIT)


def rows(path):
    return [row for _, row in read_rows(path, ["text"])]


def lines(path):
    with open_text(path) as file:
        return list(file)


def whole(path):
    with open_text(path) as file:
        return file.read()


def documents(path):
    return list(read_documents([path]))


def assert_refused_early(read, path, place):
    with suppress(UserError):
        read(path)  # imports take memory too
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=f"{place}: .*larger than the limit"):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < BOMB // 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "start", "filler", "readers", "place"),
    [
        ("a.csv", "title,text\nA,", "a", [rows, documents], "line 2"),
        ("a.csv", 'title,text\nA,b\nC,"', "abcdefg\n", [rows], "line 3"),
        ("a.tsv", 'title\ttext\nA\t"', "abcdefg\n", [rows], "line 2"),
        ("a.csv", "title,text\nA,", '"abcdefghijkl\n",', [rows], "line 2"),
        ("a.jsonl", '{"title": "A", "text": ""}\n{"text": "', "a\r", [rows, documents], "line 2"),
        (
            "a.json",
            '[{"title": "A", "text": ""},\n\n{"text": [',
            "12345678901234567890,\n",
            [rows, documents],
            "item 2",
        ),
        ("a.txt", "one\ntwo\n", "a", [lines, lambda path: read_list(path, "title")], "line 3"),
        ("a.txt", "", "short\n", [whole], r"a\.txt\.gz"),
        ("a.md", "", "short\n", [documents], r"a\.md\.gz"),
        ("a.xml", "<mediawiki>\n<page>", "short\n", [documents], "line 1"),
        ("a.ttl", '<http://a> <b> "c" .\n<http://a> <b> """', "short\n", [documents], "line 2"),
    ],
)
def test_a_giant_record_is_refused_in_every_format(tmp_path, name, start, filler, readers, place):
    path = tmp_path / f"{name}.gz"
    path.write_bytes(gzip.compress(start.encode()) + 64 * gzip.compress(filler.encode() * (LIMIT // len(filler)), 1))
    for read in readers:
        assert_refused_early(read, path, place)


@pytest.mark.parametrize("pack", [bz2.compress, lambda data: lzma.compress(data, preset=0), zstd.compress])
def test_a_giant_line_is_refused_under_any_compression(tmp_path, pack):
    (tmp_path / "a").write_bytes(64 * pack(b"a" * LIMIT))
    assert_refused_early(lines, tmp_path / "a", "line 1")


def test_a_pipe_is_not_read_beyond_the_limit(tmp_path):
    def feed():
        with suppress(BrokenPipeError), (tmp_path / "pipe").open("wb", 0) as pipe:
            for _ in range(64):
                sent.append(pipe.write(b"a" * LIMIT))

    os.mkfifo(tmp_path / "pipe")
    sent, feeder = [], threading.Thread(target=feed)
    feeder.start()
    with pytest.raises(UserError, match=r"line 1: .*larger than the limit"):
        lines(tmp_path / "pipe")
    feeder.join()
    assert len(sent) < 4


@pytest.mark.parametrize(("size", "place"), [(3 * LIMIT // 2, "row 101"), (16 * LIMIT, "rows 1 to 101")])
@pytest.mark.parametrize("compression", ["snappy", "zstd"])
def test_a_giant_value_in_parquet(tmp_path, size, place, compression):
    table = pyarrow.table({"text": [*map(str, range(100)), "a" * size]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", compression=compression)
    assert_refused_early(rows, tmp_path / "a.parquet", place)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_at_the_limit_are_read(tmp_path, end):
    (tmp_path / "a.txt").write_bytes(("a" * LIMIT + end).encode() * 3)
    assert list(map(len, lines(tmp_path / "a.txt"))) == [LIMIT + 1] * 3


def test_a_quote_that_never_closes_does_not_make_a_large_tsv_file_one_record(tmp_path):
    (tmp_path / "a.tsv").write_text('title\ttext\nA\t"b\n' + f"C\t{'d' * 300}\n" * 5000)
    assert [row["text"] for row in rows(tmp_path / "a.tsv")] == ['"b'] + ["d" * 300] * 5000
