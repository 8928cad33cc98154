"""Folders that hold files of several kinds."""

import json
import math
import os

import pyarrow
import pyarrow.parquet
import pytest

from tests.corpus.samples import anchors, article, prepared, read, write_files, write_jsonl
from textent_dist import UserError
from textent_dist.corpus.document import Document, Link
from textent_dist.corpus.readers import directory, source_documents


@pytest.fixture
def messages(caplog, monkeypatch):
    monkeypatch.setattr("textent_dist.runtime.progress.log.propagate", True)
    caplog.set_level("INFO", "textent")
    return caplog


def test_html_and_markdown_are_read_together_and_link_to_each_other(tmp_path):
    files = {
        "old.html": '<h1>Old</h1><a href="new.md">a</a> <a href="other.html">b</a>',
        "new.md": "# New\n[a](old.html) [[old|b]]",
        "other.mdx": "# Other\n[a](old.md)",
    }
    targets = {
        title: [link.target for link in page.links] for title, page in read(write_files(tmp_path, files)).items()
    }
    assert targets == {"Old": ["New", "Other"], "New": ["Old", "Old"], "Other": ["Old"]}
    assert list(read(tmp_path, format="html")) == ["Old"]


def test_data_files_beside_pages_are_read_if_they_hold_documents_and_else_counted(tmp_path, messages):
    files = {
        "a.md": "Note",
        "b.jsonl": json.dumps(article("B")),
        "c.csv": "Title,Text\nC,words\n",
        "prices.csv": "item,price\nTea,3\n",
        "settings.json": '{\n "a": 1\n}',
        "sitemap.xml": "<urlset/>",
        "search.json": json.dumps([article("a")]),
        "guide.rst": "Guide",
    }
    assert sorted(page.id or page.title for page in read(write_files(tmp_path, files)).values()) == ["B", "C", "a.md"]
    assert "4 of 8 files: data files without a title and a text" in messages.text
    assert "1 of 8 files: other formats (1 .rst)" in messages.text
    with pytest.raises(UserError, match=r"b\.jsonl, line 1"):
        read(write_files(tmp_path, {"b.jsonl": files["b.jsonl"][:20]}))


def test_a_readme_does_not_hide_a_fault_of_the_data(tmp_path):
    write_files(tmp_path, {"README.md": "About", "a.csv": "name,text\nA,b\n"})
    assert list(read(tmp_path, title_column="name")) == ["A"]
    with pytest.raises(UserError, match="has no 'title'"):
        read(tmp_path)


def test_the_sources_of_a_site_are_read_without_its_templates_and_built_copy(tmp_path):
    files = {"_config.yml": "", "a.md": "Note", "_layouts/post.html": "{{ content }}", "_site/a.html": "<h1>Built</h1>"}
    assert list(read(write_files(tmp_path, files))) == ["a"]
    assert list(read(tmp_path, include=("_site",))) == list(read(tmp_path / "_site")) == ["Built"]


def test_a_folder_that_cannot_be_read_is_an_error(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions do not bind root, as which tests may run
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    write_files(tmp_path, {"a.md": "Note", "locked/b.md": "Note"})
    monkeypatch.setattr(os, "scandir", scandir)
    monkeypatch.setattr(os, "access", lambda path, mode: path.name != "locked")
    with pytest.raises(UserError, match=r"cannot read the folder .*locked: Permission denied"):
        read(tmp_path)
    assert list(read(tmp_path, exclude=("locked",))) == ["a"]


def test_logseq_names(tmp_path):
    files = {"a.md": "[[Garden/Compost]] [[butt]]", "Garden___Compost.md": "x", "b.md": "title:: Barrel\nalias:: butt"}
    assert [target for _, target in anchors(read(write_files(tmp_path, files))["a"])] == ["Garden/Compost", "Barrel"]


def test_a_link_does_not_look_at_every_note_of_its_name(monkeypatch):
    pages = [Document(f"Part {n}", "a", [Link(0, 1, "[[index")], id=f"d{n}/note.md") for n in range(300)]
    everyone = pages + [Document(f"Index {n}", "", id=f"d{n}/index.md") for n in range(300)]
    found = directory.Directory(everyone, [], {page.id: page.id for page in everyone})
    looked_at, dirname = [], directory.posixpath.dirname
    monkeypatch.setattr(directory.posixpath, "dirname", lambda path: looked_at.append(path) or dirname(path))
    assert [found.resolve(page).links[0].target for page in pages] == [f"Index {n}" for n in range(300)]
    assert len(looked_at) < 3 * len(pages)


BEIR = [
    {"_id": "4", "title": "1984", "text": "a novel", "metadata": {}},
    {"_id": 1984, "title": "Tea", "text": "a drink"},
    {"_id": "d2", "title": "Tea", "text": "a meal"},
    {"_id": "7", "title": "", "text": "no title"},
    {"_id": "8", "title": "Tea (disambiguation)", "text": ""},
]


@pytest.mark.parametrize("name", ["sets", "sets/tea", "sets/tea/corpus.jsonl"])
def test_a_beir_corpus_trains_as_it_is(tmp_path, name):
    rest = {"queries.jsonl": '{"_id": "4", "text": "query"}', "qrels/test.tsv": "query-id\tcorpus-id\tscore\n4\t7\t1"}
    write_jsonl(write_files(tmp_path / "sets/tea", rest) / "corpus.jsonl", BEIR)
    data = prepared(tmp_path / name, tmp_path / "data")
    assert [data.vocabulary.find_target(str(record["_id"])) for record in BEIR] == [0, 1, 2, 3, 4]
    assert (data.documents, data.summary["problems"]) == (5, 0)
    assert [page.text for page in source_documents(data)][1:4] == ["Tea\na drink", "Tea\na meal", "no title"]


def test_an_export_with_another_kind_of_id_is_not_taken_for_beir(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [article("A", "text", "B", _id="1")])
    write_jsonl(tmp_path / "b.jsonl", [{"_id": {"$oid": "2"}, "title": "B", "text": "text"}])
    assert [(page.id, page.text) for page in read(tmp_path).values()] == [(None, "text link"), (None, "text")]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.parquet", "a.csv"])
def test_nan_is_a_missing_value(tmp_path, name):
    keys = ("id", "url", "text", "redirect", "lead_end", "disambiguation")
    records = [{"title": title} | dict.fromkeys(keys, math.nan) for title in ("A", "B")]
    path = write_jsonl(tmp_path / name, records)
    if name == "a.json":
        path.write_text(json.dumps(records, indent=2))
    elif name == "a.parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), path)
    elif name == "a.csv":
        path.write_text(f"title,{','.join(keys)}\nA,nan,NaN,nan,,nan,nan\nB{',<NA>' * len(keys)}\n")
    assert list(read(path).values()) == [Document("A", ""), Document("B", "")]


def test_nan_can_be_a_name_in_a_table(tmp_path):
    table = "title,id,text,redirect\nNaN,nan,Not a number,NaN\nNot a number,,,NaN\n"
    pages = read(write_files(tmp_path, {"a.csv": table})).values()
    assert [(page.title, page.id, page.redirect) for page in pages] == [
        ("NaN", "nan", None),
        ("Not a number", None, "NaN"),
    ]


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_gives_the_same_data_as_its_lines(tmp_path, indent):
    records = [article("A", 'é, "b"]\n', "B", id=1), {"title": "R", "redirect": "A"}, article("B", "c", "R")]
    (tmp_path / "a.json").write_text(json.dumps(records, indent=indent))
    lines = prepared(write_jsonl(tmp_path / "a.jsonl", records), tmp_path / "lines")
    assert list(source_documents(prepared(tmp_path / "a.json"))) == list(source_documents(lines))
