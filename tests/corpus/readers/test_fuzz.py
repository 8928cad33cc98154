"""Damaged files of every format, and what such files have shown."""

import bz2
import gzip
import json
import random

import pytest
from selectolax.lexbor import LexborHTMLParser

from tests.corpus.samples import anchors, article, dump, page, read, write_files
from tests.fuzzing import mutants, results
from textent_dist import UserError
from textent_dist.corpus.readers import nesting, partitions
from textent_dist.corpus.readers.html import read_html
from textent_dist.corpus.titles import normalise_title
from textent_dist.corpus.tokenized import tokenize_part
from textent_dist.training.config import load_config

HUGE_ESCAPE = f"&#{'9' * 5000};"
XML = dump([page("Café", "A [[thé]]s & '''x'''\n== H ==\n{|\n|a\n|}\nb", 1), page("T", "", 2, redirect="Café")])
JSONL = json.dumps(article("Café", "a 😀", "B", id=1, aliases=["x"])) + '\n{"title": "R", "redirect": "Café"}\n'
CSV = 'id,title,text,aliases\n1,Café,"A ""b"",\nc",x|y\n2,Thé,d,\n'
TURTLE = """@prefix nif: <http://example.org/nif#> .
<http://dbpedia.org/resource/Café?nif=context> nif:isString \"\"\"A café.\nServes thé\"\"\" .
<http://dbpedia.org/resource/Café?nif=word_15_18> nif:anchorOf "thé" ;
  nif:taIdentRef <http://dbpedia.org/resource/Thé> .
"""
DOCS = '<doc id="1" url="u" title="Café">\nCafé\n\nA <a href="Th%C3%A9">thé</a> room.\n\nMore.\nText\n</doc>\n'
JSON_PIECES = ["null", "[]", "{}", "1e999", '"\\ud800"', *"[]{}:,", '"links":', '"redirect":" ",', '"lead_end":1e308,']
WIKI_PIECES = ["[[", "]]", "{{", "}}", "|", "&lt;ref&gt;", "&amp;#", "<page>", "</page>", "<redirect/>", "#REDIRECT "]
SAMPLES = {
    "a.xml": (XML, WIKI_PIECES),
    "a.xml.bz2": (bz2.compress(XML[:300].encode()) + bz2.compress(XML[300:].encode()), []),
    "a.jsonl": (JSONL, JSON_PIECES),
    "a.jsonl.gz": (gzip.compress(JSONL.encode(), mtime=0), []),
    "a.csv": (CSV, [*",;|[", '""', "sep=;\n", "title"]),
    "a.ttl": (TURTLE, [*"<>;,.#[]'", '"""', " .\n", "PREFIX a: <b>\n", "\\uD800", "\\u", "^^", "<> "]),
    "wiki_00": (DOCS, ["</doc>", '<doc id="', '<a href="', "</a>", HUGE_ESCAPE, "&#xD800;", "%"]),
    "wiki_01": ('{"id": "1", "revid": "2", "title": "A", "text": "b <a href=\\"c\\">d</a>"}\n', JSON_PIECES),
    "a.html": (
        '<title>T</title><h1>Café</h1><p>A <a href="/wiki/Thé">thé</a> &amp; cake.<h2>More</h2>',
        ["<a href='http://['>", "</a>", "<table>", "<main>", "<nav>", "<frameset>", "<!--", "<meta charset=utf-16>"],
    ),
    "a.md": (
        '---\ntitle: "Café"\naliases: [Bistro]\n---\nA [[Thé|tea]] and [cake](b.md).\n\n## More\n\n- one\n',
        ["---\n", "+++\n", "[[", "]]", *"|#[{`>", "\\ud800", "\\U99999999", "&a ", "*a", "<div>"],
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_any_damage_gives_whole_documents_or_a_message(tmp_path, name):
    config = load_config().corpus

    def documents(path):
        parts = list(partitions([path]))
        for part in parts:
            tokenize_part(part, config)
        return [document for part in parts for document in part.read()]

    found = [document for listed in results(documents, tmp_path / name, mutants(*SAMPLES[name])) for document in listed]
    assert found
    for document in found:
        assert document.title or document.left_out
        assert 0 <= (document.lead_end or 0) <= len(document.text)
        assert all(0 <= start <= end <= len(document.text) and target for start, end, target in document.links)


def test_any_damage_to_a_config_gives_a_config_or_a_message(tmp_path):
    sample = 'base = "paper"\n[train]\nepochs = 3\ndropout = 0.25\n'
    for content in mutants(sample, [*"[]={}", "inf", "1e999", "9" * 400, "[" * 2000, "1979-05-27"], 60):
        (tmp_path / "a.toml").write_bytes(content)
        try:
            assert 0 <= load_config(tmp_path / "a.toml").train.dropout < 1
        except UserError as error:
            assert "a.toml" in str(error) or "train." in str(error)


def test_only_whole_escapes_are_undone(tmp_path):
    assert normalise_title(f"a&amp;b {HUGE_ESCAPE}").startswith("A&b")
    text = DOCS.replace("room", f"&amp; ?a=1&copy=2 {HUGE_ESCAPE}")
    assert "thé & ?a=1&copy=2 &#999" in read(write_files(tmp_path, {"wiki_00": text}) / "wiki_00")["Café"].text


@pytest.mark.parametrize(
    ("front", "title", "problem"),
    [
        ('---\ntitle: "Tea \\ud83d\\ude00"\n---\n', "Tea 😀", False),
        ('+++\ntitle = "Tea"\n+++\n', "Tea", False),
        ('---\ntitle: "\\U99999999"\n---\n', "a", True),
        ('{\n  "title": "Tea"\n}\n', "Tea", False),
    ],
)
def test_front_matter_is_never_text(tmp_path, front, title, problem):
    [note] = read(write_files(tmp_path, {"a.md": f"{front}Words"})).values()
    assert (note.title, note.text, bool(note.problem)) == (title, "Words", problem)


@pytest.mark.parametrize(
    "tags",
    [
        *(
            "<nav>",
            "<h1><u>",
            "<div/>",
            "<div></span>",
            "<x-y></z>",
            "<dd><li>",
            "<dt><li>",
            "<li><section>",
            "<p><div>",
        ),
        *("<span><div></span>", "<tr><div>", "<option><div>", "<p><button><object>", "<p><b>a</p>b", '<div title="<">'),
    ],
)
def test_any_deep_nesting_is_refused_before_parsing(tags):
    assert read_html(tags.encode() * 5000).left_out == "nested too deeply"


@pytest.mark.parametrize(
    "markup",
    [
        "<table>" + "<tr><td><font>a<td><a name=b>" * 2000,
        "<ul>" + "<li><p>a<br>" * 2000,
        "<ul>" + "<li><font size=2>a" * 3000,
        "<b><p>a</b></p>" * 2000,
        "<dl>" + "<dt>a<dd><ul><li>b</ul>" * 2000,
        "a<svg>" + "<path/>" * 5000,
        "a<script>" + "'<div>'" * 5000 + "</script>",
    ],
    ids=["table", "list", "unended", "crossed", "definitions", "drawing", "script"],
)
def test_tags_that_need_no_end_are_no_nesting(markup):
    assert read_html(markup.encode()).text.startswith("a")


def test_deep_nesting_is_found_in_a_drawing_and_in_utf_16():
    for markup in (b"<svg><style>" + b"<div>" * 5000, ("<div>" * 5000).encode("utf-16")):
        assert read_html(markup).left_out == "nested too deeply"
    assert read_html("<p>café".encode("utf-16")).text == "café"


@pytest.mark.parametrize(("start", "repeated"), [("<p", " a{}"), ("", "<body a{}>")])
def test_a_tag_with_very_many_attributes_is_refused_before_parsing(start, repeated):
    assert (
        read_html(f"{start}{''.join(map(repeated.format, range(40_000)))}>".encode()).left_out == "too many attributes"
    )
    assert read_html(b'<p title="%s">a<select>%s' % (b"b " * 200_000, b"<option>c" * 5000)).text == "a"


def test_no_repeated_tags_nest_deeply_unnoticed(monkeypatch):
    def depth(node):
        return 1 + max(map(depth, node.iter()), default=0)

    monkeypatch.setattr(nesting, "_FEW_TAGS", 0)
    monkeypatch.setattr(nesting, "MAX_NESTING", 15)
    names = ["div", "p", "li", "dd", "ul", "a", "b", "span", "table", "td", "button", "form", "option", "h1", "svg"]
    tags = [*(f"<{name}>" for name in names), *(f"</{name}>" for name in names), "a"]
    generator = random.Random(0)
    for _ in range(2000):
        markup = "".join(generator.choices(tags, k=3)).encode() * 60
        assert nesting.passed_limit(markup) or depth(LexborHTMLParser(markup).root) < 60, markup[:30]


def test_a_page_in_an_unnamed_encoding_is_reported():
    assert "save the page as UTF-8" in read_html("<p>café".encode("cp1252")).problem
    assert read_html("<p>café \ufffd".encode()).problem is None


def test_turtle_may_declare_a_prefix_late_and_hold_long_runs(tmp_path):
    late = TURTLE.replace("<http://dbpedia.org/resource/Thé>", "r:Thé").replace("word_", "1" * 100_000 + "word_")
    late = late.replace("\n<", "\n" * 100_000 + "@prefix r: <http://dbpedia.org/resource/> .\n<", 1) + " " * 100_000
    assert anchors(read(write_files(tmp_path, {"a.ttl": late}) / "a.ttl")["Café"]) == [("thé", "Thé")]
