import pytest

from tests.corpus.samples import anchors, prepared, read, write_files
from textent_dist import UserError


def html(title, body, head=""):
    return (
        f"<!DOCTYPE html><html><head><title>{title}</title>{head}<style>p {{}}</style></head><body>{body}</body></html>"
    )


def sphinx(title, body):
    sidebar = '<div class="sphinxsidebar"><h1>Project</h1><a href="/index.html">Home</a></div>'
    heading = f'<h1>{title}<a class="headerlink" href="#x">¶</a></h1>'
    return html(f"{title} — Project docs", f'{sidebar}<div class="body" role="main">{heading}{body}</div>')


SITE = {
    "index.html": sphinx(
        "C#", '<p>See <a href="a/#top"> the\n<b>first</b> </a>, <a href="b/my%20page.html?x=1">next</a>.'
    ),
    "a/index.html": sphinx("Set-up", '<p>Lead.</p><h2>More</h2><table><tr><td>one<td><a href="..">two</a></table>'),
    "b/my page.html": sphinx(
        "Set-up", '<p><a href="https://x.org/">out</a> <a href="no.html">gone</a> <a href="/old">o</a>'
    ),
    "old.html": html("Moved", "", '<meta http-equiv="Refresh" content="0; url=index.html">'),
    "genindex.html": sphinx("Index", "<p>everything"),
    "data.json": "{}",
}


def test_a_site_without_its_navigation(tmp_path):
    pages = read(write_files(tmp_path, SITE))
    assert list(pages) == ["Set-up (a/index.html)", "Set-up (b/my page.html)", "C#", "old.html"]
    first, second, home, moved = pages.values()
    assert home.text == "C#\n\nSee the first , next." and moved.redirect == "C#"
    assert anchors(home) == [("the first", first.title), ("next", second.title)]
    assert (first.text, first.lead_end, anchors(first)) == ("Set-up\n\nLead.\n\nMore\n\none two", 13, [("two", "C#")])
    assert anchors(second) == [("o", "old.html")]


def test_paths_are_included_and_left_out(tmp_path):
    write_files(tmp_path, SITE)
    assert list(read(tmp_path, include=("a", "b/*.html"), exclude=("index.*",))) == ["Set-up"]
    with pytest.raises(UserError, match="no file to read"):
        read(tmp_path, include=("nothing",))


def test_saved_wikipedia_pages(tmp_path):
    def saved(title, body):
        body = f'<div id="mw-content-text"><p>{body}<sup class="reference">[1]</sup><div class="navbox">box</div></div>'
        canonical = f'<link rel="canonical" href="https://en.wikipedia.org/wiki/{title}">'
        return html(f"{title} - Wikipedia", f'<nav>menu</nav><h1 id="firstHeading">{title}</h1>{body}', canonical)

    links = '<a href="https://en.wikipedia.org/wiki/AC/DC#x">a</a> <a href="/wiki/Rock_%26_roll">b</a> '
    links += '<a href="/wiki/File:X.png">c</a> <a href="https://de.wikipedia.org/wiki/Y">d</a>'
    files = {"1.html": saved("Band", links), "2.html": saved("AC/DC", "x"), "1_files/frame.html": html("F", "ad")}
    pages = read(write_files(tmp_path, files))
    assert list(pages) == ["Band", "AC/DC"] and pages["Band"].text == "a b c d"
    assert anchors(pages["Band"]) == [("a", "AC/DC"), ("b", "Rock & roll")]


def test_a_manual_page_keeps_its_summary(tmp_path):
    header = '<div id="header"><h1>ls(1) Manual</h1><h2>NAME</h2><div class="sectionbody"><p>ls - List</p></div></div>'
    pages = read(write_files(tmp_path, {"ls.html": html("ls(1)", f'{header}<div id="content"><p>Usage</p></div>')}))
    assert pages["ls(1)"].text == "ls - List\n\nUsage"


def test_confluence_and_plain_pages(tmp_path):
    confluence = '<div id="breadcrumb-section">Space</div><h1><span id="title-text"> Space : Plan: Q1 </span></h1>'
    plain = '<header><h1>Site</h1></header><ul class="menu"><li>x</ul><p>café <a href="Plan_1.html">plan</a><footer>c'
    files = {
        "Plan_1.html": html("Space : Plan: Q1", f'{confluence}<div id="main-content"><p>Text</div>'),
        "p.htm": html("Plain", plain, '<meta charset="windows-1252">').encode("cp1252"),
        "deep.html": "<div>" * 50_000,
    }
    pages = read(write_files(tmp_path / "site", files))
    assert {title: page.text for title, page in pages.items()} == {"Plan: Q1": "Text", "Plain": "café plan"}
    assert "deep.html: deep: markup is nested" in prepared(tmp_path / "site").summary["first_problems"][0]


def test_markdown_notes(tmp_path):
    notes = {
        "Home.md": "See [[max_size|the *limit*]], [[c#]], [[C#Types]], [[sub/todo]], [[Orwell]], [[Not yet]]s,\n"
        "[it](sub/1984.md#x) and `[[code]]` ![[photo.png]] [web](https://x.org).\n\n"
        "## Next\n\n| a |\n|---|\n| [[TODO]] |",
        "max_size.md": "\ufeffA limit.\r\n",
        "C#.md": "Sharp",
        "C.md": "Plain",
        "todo.md": "# Tasks\n[up](./Home.md)",
        "sub/todo.md": "# Tasks\n[[todo]] [up](../Home)",
        "sub/1984.md": "---\r\ntitle: null\r\naliases: [Orwell, 1949]\r\ntags: [secret]\r\n---\r\nA novel.",
        ".obsidian/hidden.md": "x",
    }
    pages = read(write_files(tmp_path, notes))
    assert set(pages) == {"Home", "max_size", "C#", "C", "Tasks (todo.md)", "Tasks (sub/todo.md)", "null"}
    assert [target for _, target in anchors(pages["Home"])] == [
        *("max_size", "C#", "C", "Tasks (sub/todo.md)", "null", "Not yet", "null", "Tasks (todo.md)")
    ]
    assert "it and [[code]] web." in pages["Home"].text and pages["Home"].text[: pages["Home"].lead_end].endswith(
        "web."
    )
    assert (pages["null"].text, pages["null"].aliases) == ("A novel.", ["Orwell", "1949", "1984"])
    assert anchors(pages["Tasks (sub/todo.md)"]) == anchors(pages["Tasks (todo.md)"]) == [("up", "Home")]


def test_ids_name_no_folder_above_those_given(tmp_path, monkeypatch):
    files = {
        "alice/merger/notes/a.md": "# Setup\n[b](../../../srv/docs/deep/b.md) [[c]]",
        "srv/docs/deep/b.md": "# Setup",
        "srv/docs/old.html": '<meta http-equiv="refresh" content="0; url=deep/b.md">',
        "srv/next/docs/c.md": "C",
        "bob/d.md": "D",
    }
    monkeypatch.chdir(write_files(tmp_path, files) / "srv")
    monkeypatch.setenv("HOME", str(tmp_path / "bob"))
    pages = read("next/docs", "../alice/merger/notes", tmp_path / "srv/docs", "docs/deep", "../srv/docs", "../bob/d.md")
    assert {title: page.id for title, page in pages.items()} == {
        "Setup (notes/a.md)": "notes/a.md",
        "Setup (docs/deep/b.md)": "docs/deep/b.md",
        "docs/old.html": "docs/old.html",
        "c": "docs-2/c.md",
        "d": "home/d.md",
    }
    assert anchors(pages["Setup (notes/a.md)"]) == [("b", "Setup (docs/deep/b.md)"), ("c", "c")]
