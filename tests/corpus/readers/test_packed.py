"""The quick way through tables and renamed columns gives what the plain way does, or leaves the rows to it."""

import json

import pytest

from tests.corpus.samples import article, prepared, whole, write_jsonl
from textent_dist import UserError
from textent_dist.corpus.readers import ReadOptions, partitions, source_documents
from textent_dist.io.rows import write_rows

OPTIONS = ReadOptions(title_column="name", text_column="body", id_column="key")
LINK = {"start": 0, "end": 4, "target": "B"}


def renamed(record, key=1):
    rest = {name: value for name, value in record.items() if name not in ("title", "text")}
    return {"name": record["title"], "body": record["text"], "key": key, **rest}


@pytest.mark.parametrize(("suffix", "more"), [(".jsonl", {}), (".jsonl", {"aliases": ["x"]}), (".csv", {"rho": 0.5})])
def test_both_ways_make_the_same_data(tmp_path, suffix, more):
    records = [article("A", "é😀 one", "B", 'C "é"', redirect=None), article("R", "", redirect="A")]
    records += [article("B", "two", "R", "A", redirect=None), article("D", "three", redirect=None)]
    records[0]["links"][0] |= more
    rows = [renamed(record, key) for key, record in enumerate(records)]
    cells = [row | {"links": json.dumps(row["links"])} for row in rows]
    del rows[1]["links"]
    write_rows(path := tmp_path / f"a{suffix}", rows if suffix == ".jsonl" else cells)
    assert all(part.read_packed() for part in partitions([path], OPTIONS))
    quick = prepared(path, tmp_path / "quick", options=OPTIONS)
    plain = prepared(path, tmp_path / "plain", options=OPTIONS, annotate=lambda document: document)
    assert [field.tolist() for field in whole(quick)] == [field.tolist() for field in whole(plain)]
    assert list(source_documents(quick)) == list(source_documents(plain))
    assert quick.vocabulary.target_digests.tolist() == plain.vocabulary.target_digests.tolist()


@pytest.mark.parametrize(
    "links",
    [
        *([LINK | {"start": start}] for start in (-1, 5, 0.5, 1 << 63, None)),
        *([LINK | {"target": target}] for target in ("", None, ["B"])),
        [LINK | {"end": 99}],
        [{"start": 0}],
        ["start"],
        LINK,
        "{}",
        "[",
        7,
    ],
)
def test_bad_links_are_still_explained(tmp_path, links):
    path = write_jsonl(tmp_path / "a.jsonl", [renamed(article("A") | {"links": links})])
    with pytest.raises(UserError, match="line 1"):
        prepared(path, options=OPTIONS)
