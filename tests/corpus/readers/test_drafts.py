"""Pages that their own site would not publish."""

import json

import pytest

from tests.corpus.samples import anchors, article, prepared, read, write_files, write_jsonl
from textent_dist import UserError
from textent_dist.corpus.readers import ReadOptions, source_documents
from textent_dist.corpus.readers.drafts import DRAFT
from textent_dist.io.rows import write_rows
from textent_dist.linking.build import build_linker


@pytest.mark.parametrize(
    "top",
    [
        "---\ndraft: true\n---\n",
        "---\npublished: false # not yet\n---\n",
        "\ufeff---\r\n\"Publish\": 'No'\r\n---\r\n",
        "\n--- \nPRIVATE: Yes\ndraft: false\n...\n",
        "+++\ndraft = true\n+++\n",
        '+++ \nDraft = "TRUE"\n+++\n',
        '{\n  "title": "T",\n  "draft": true\n}\n',
        '---json\n{"published": false}\n---\n',
        ';;;\n"title": "T",\n"published": false\n;;;\n',
        "title:: T\nprivate:: true\n\n",
        "- public:: false\n",
        "---\ntitle: T\n---\ndraft:: true\n",
        # With mistakes:
        "---\ntitle: a: b: [\ndraft: true\n---\n",
        "---\ndraft:true\n---\n",
        "---\ndraft = true\n---\n",
        "+++\ndraft = True\n+++\n",
        "---\ntitle: T\n\ndraft: true\n",
        '{"title": "T", "draft": true,}\n',
        "<!-- licence -->\n---\ndraft: true\n---\n",
    ],
)
def test_a_draft_is_read_only_when_asked_for(tmp_path, top):
    write_files(tmp_path, {"a.md": "Open", "b.md": f"{top}Secret"})
    assert list(read(tmp_path)) == ["a"]
    assert len(read(tmp_path, drafts=True)) == 2


@pytest.mark.parametrize(
    "top",
    [
        "---\ndraft: false\npublished: 2020-01-01\nprivate: no\npublish: true\n---\n",
        "---\nrepository:\n  private: true\nnote: |\n  draft: true\n---\n",
        "Write this:\n\n```\n---\ndraft: true\n---\n```\n",
        "---\nProse between rules.\n\n---\n",
    ],
)
def test_other_pages_are_no_drafts(tmp_path, top):
    assert read(write_files(tmp_path, {"a.md": f"{top}Open"}))["a"].text.endswith("Open")


def test_folders_of_drafts_and_html_with_front_matter(tmp_path):
    files = {
        "a.html": "---\ntitle: Café\n---\n<p>Open",
        "b.html": "---\npublished: false\n---\n<p>Secret",
        "source/_drafts/deep/c.md": "Secret",
        "source/_drafts/d.jsonl": '{"title": "D", "text": "Secret"}',
        "plans/_index.md": "+++\ndraft = true\n[cascade]\ndraft = true\n+++\n",
        "plans/next/e.md": "Secret",
        "plans/f.md": "---\ndraft: false\n---\nOpen",
    }
    pages = read(write_files(tmp_path, files))
    assert {title: page.text for title, page in pages.items()} == {"Café": "Open", "f": "Open"}
    assert len(read(tmp_path, drafts=True)) == len(files)
    with pytest.raises(UserError, match="--drafts"):
        prepared(tmp_path / "source" / "_drafts", tmp_path / "data")


def test_the_names_of_a_draft_do_not_come_back_through_links(tmp_path):
    names = ["Acme merger", "acme_merger#Terms", "Falcon", "deal", "../deals/deal.md", "Heading", "Bad: title", "Owl"]
    files = {
        "notes/a.md": " ".join(f"[[{name}|see]]" for name in [*names, "Unwritten", "b"]) + " [it](../deals/deal.md)",
        "notes/b.md": "Open",
        "deals/b.md": "---\ndraft: true\n---\n",
        "deals/deal.md": "---\ntitle: Acme merger\naliases: [Falcon]\ndraft: true\n---\n# Heading\nSecret",
        "deals/c.md": "---\ntitle: Bad: title\naliases:\n  - Owl\ndraft: true\n---\nSecret",
    }
    notes = write_files(tmp_path / "in", files)
    assert anchors(read(notes)["a"]) == [("see", "Unwritten"), ("see", "b")]
    data = prepared(notes)
    assert (data.summary["left_out"], data.summary["problems"]) == ({DRAFT: 3}, 0)
    assert set(data.vocabulary.contexts) == {"Unwritten", "b"}
    build_linker([notes], tmp_path / "linker")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "linker").iterdir()).lower()
    assert b"unwritten" in stored and not [name for name in (b"acme", b"falcon", b"owl") if name in stored]


def test_the_option_of_the_command(tmp_path, textent):
    notes = write_files(tmp_path / "in", {"a.md": "Open", "b.md": "---\ndraft: true\n---\nSecret"})
    assert "kept 2 of 2" in textent("prepare", notes, "--drafts", "--out", tmp_path / "data").stderr


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.parametrize(("key", "shown", "hidden"), [("draft", False, True), ("Published", "2020-01-01", "no")])
def test_rows_are_drafts_by_the_same_marks(tmp_path, suffix, key, shown, hidden):
    rows = [article("Open", **{key: shown}), article("Plan", "secret", **{key: hidden}), article("Too", **{key: None})]
    write_rows(path := tmp_path / f"export.{suffix}", rows)
    data = prepared(path)
    assert (list(data.vocabulary.targets), data.summary["left_out"]) == (["Open", "Too"], {DRAFT: 1})
    assert [page.title for page in source_documents(data)] == ["Open", "Too"]


def test_drafts_that_were_asked_for_stay_in_their_data_set(tmp_path):
    rows = [article(f"Page {number}", "some words " * 60, draft=number % 2 == 0) for number in range(4)]
    corpus = write_jsonl(tmp_path / "export.jsonl", rows)
    for holdout in (0, 2):
        data = prepared(corpus, settings={"holdout": holdout}, options=ReadOptions(drafts=True))
        assert len(data.vocabulary.targets) == len(list(source_documents(data))) == len(read(data.location)) == 4


def test_linking_a_folder_leaves_its_drafts_out(tmp_path, textent):
    files = {"a.md": "Open", "b.md": "---\ndraft: true\n---\nSecret", "_drafts/deep/c.txt": "Secret"}
    notes = write_files(tmp_path / "in", files)
    build_linker([notes], tmp_path / "linker")
    result = textent("link", tmp_path / "linker", notes)
    assert "Open" in result.stdout and "Secret" not in result.stdout and "not reading 2 of 3" in result.stderr
    assert textent("link", tmp_path / "linker", notes, "--drafts").stdout.count("Secret") == 2


def test_no_link_gives_away_a_draft_or_an_excluded_page(tmp_path):
    secrets = ["Falcon", "owl", "deal", "plans/deal.md", "Raven", "row-7", "Takeover bid", "Crow", "hush", "Sale"]
    rows = [article("Row", "words", *secrets, "Unwritten", "Open"), article("Raven", id="row-7", private=True)]
    files = {
        "rows.jsonl": "\n".join(map(json.dumps, rows)),
        "a.md": "# Open\n[[Takeover bid|see]]",
        "plans/deal.md": "---\ntitle: Falcon\naliases: [Owl]\ndraft: true\n---\n",
        "plans/twin.md": "---\ntitle: Open\ndraft: true\n---\n",
        "out/hush.md": "---\nalias: Crow\n---\n\n# Takeover *bid*\nText",
        "out/page.html": "<title>Sale</title><p>Text",
        "out/broken.md.gz": b"\x1f\x8b\x08broken",
    }
    folder, options = write_files(tmp_path / "in", files), ReadOptions(exclude=("out",))
    contexts = prepared(folder, options=options).vocabulary.contexts
    assert {title for title in contexts if not title.startswith("(hidden")} == {"Unwritten", "Open"}
    linker = build_linker([folder], tmp_path / "linker", options=options)
    assert set(linker.index.entities.titles) == {"Row", "Unwritten", "Open"}
