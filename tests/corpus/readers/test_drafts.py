"""Pages that their own site would not publish."""

import pytest

from tests.corpus.samples import anchors, prepared, read, write_files
from textent_dist import UserError
from textent_dist.corpus.readers.drafts import DRAFT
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
