import bz2
import gzip
import lzma

import pytest

from tests.corpus.samples import AWKWARD, anchors, dump, page, prepared, random_text, read, write_files
from textent_dist import UserError
from textent_dist.corpus.readers import mediawiki, partitions, parts


@pytest.fixture
def wiki(tmp_path):
    def write(content, name="dump.xml"):
        return write_files(tmp_path, {name: content if isinstance(content, str | bytes) else dump(content)}) / name

    return write


@pytest.fixture(scope="module")
def large():
    """Several blocks of bzip2 at level 1, with a page that spans three of them."""
    sizes = [60_000 if number == 30 else 900 for number in range(100)]
    return dump([page(f"P{n}", f"[[P{n + 1}]] {random_text(n, size)}", n + 1) for n, size in enumerate(sizes)]).encode()


def test_local_namespaces_and_redirects(wiki):
    old_redirect = "<page><title>Alt</title><revision><text>#REDIRECTION [[neu#x]]</text></revision></page>"
    old_talk = "<page><title>Discussion:Neu</title><revision><text>talk</text></revision></page>"
    text = "[[Média local:a|thumb|b]][[rubrique:C]][[Discussion:Neu|d]] [[e]]"
    namespaces = {0: "", 1: "Discussion", 6: "Média local", 14: "Rubrique"}
    documents = read(wiki(dump([old_redirect, old_talk, page("Neu", text, 7)], namespaces, version="0.3")))
    assert list(documents) == ["Alt", "Neu"] and documents["Alt"].redirect == "Neu"
    new = documents["Neu"]
    assert (new.text, anchors(new), new.id, new.url) == ("d e", [("e", "E")], "7", "https://example.org/wiki/Neu")


def test_namespaces_are_included_and_left_out(wiki):
    path = wiki([page("A", "[[help:b]] [[Talk:A]]"), page("Help:B", "b", ns=12), page("Talk:A", "c", ns=1)])
    assert anchors(read(path, include=("Help",))["A"]) == [("help:b", "Help:B")]
    assert list(read(path, include=("*",), exclude=("main", "1"))) == ["Help:B"]
    with pytest.raises(UserError, match="no namespace Halp; did you mean help"):
        read(path, include=("Halp",))


def test_the_newest_revision_counts(wiki):
    revisions = "".join(
        f"<revision><timestamp>{year}-01-01T00:00:00Z</timestamp><text>of {year}</text></revision>"
        for year in (2001, 2020, 2010)
    )
    assert read(wiki([f"<page><title>A</title>{revisions}</page>"]))["A"].text == "of 2020"


def test_awkward_titles_survive(wiki):
    titles = [title for title in AWKWARD if title not in ("C#", "max_size", "null")]
    documents = read(wiki([page(title, f"[[{title}]]") for title in titles]))
    assert [anchors(documents[title]) for title in titles] == [[(title, title)] for title in titles]


def test_disambiguation_pages_are_marked(wiki):
    texts = ["{{Disambiguation|geo}}", "{{ hndis }}", "__DISAMBIG__", "x{{disambiguation needed}}", "{{dablink|x}}"]
    documents = read(wiki([page(f"P{n}", text) for n, text in enumerate(texts)]))
    assert [document.disambiguation for document in documents.values()] == [True, True, True, False, False]


@pytest.mark.parametrize(
    "packed",
    [
        lambda xml: bz2.compress(xml, 1),
        lambda xml: b"".join(bz2.compress(xml[at : at + 70_001]) for at in range(0, len(xml), 70_001)),
        lambda xml: b"".join(map(bz2.compress, xml.replace(b"</page>", b"</pa\0ge>", 40).split(b"\0"))),
        gzip.compress,
        lambda xml: lzma.compress(xml, preset=0),
        lambda xml: xml.decode().encode("utf-16"),
        lambda xml: xml.decode().replace("\n", "\r\n").encode("utf-8-sig"),
    ],
    ids=["bz2", "multistream", "streams-end-inside-tags", "gzip", "xz", "utf-16", "windows"],
)
def test_any_packing_and_any_cuts_give_the_same_pages(wiki, large, packed, monkeypatch):
    expected = read(wiki(large))
    monkeypatch.setattr(mediawiki, "PART_BYTES", 9000)
    monkeypatch.setattr(parts, "PART_BYTES", 9000)
    path = wiki(packed(large), "no-suffix")
    found = [document for part in partitions([path]) for document in part.read()]
    assert len(list(partitions([path]))) > 2 and len(expected) == 100
    assert found == list(expected.values())


def test_a_dump_in_parts(wiki, tmp_path):
    for number in (1, 2):
        wiki(bz2.compress(dump([page(f"P{number}", "text")]).encode()), f"parts/w-pages{number}.xml-p1p9.bz2")
    assert list(read(tmp_path / "parts")) == ["P1", "P2"]


@pytest.mark.parametrize("pack", [bytes, bz2.compress, gzip.compress, lzma.compress])
def test_a_cut_download_is_an_error(wiki, pack):
    xml = dump([page(f"P{number}", random_text(number, 500)) for number in range(9)]).encode()
    at_a_page = xml[: xml.rindex(b"<page>")]
    for content in (pack(xml)[:-300], pack(at_a_page)):
        with pytest.raises(UserError, match=r"dump\.xml is cut short"):
            read(wiki(content))


def test_an_entity_bomb_is_refused(wiki):
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    bomb = f'<?xml version="1.0"?>\n<!DOCTYPE mediawiki [<!ENTITY e0 "x">{entities}]>' + dump([page("A", "BOMB")])
    with pytest.raises(UserError, match=r"dump\.xml, line 2: XML entities"):
        read(wiki(bomb.replace("BOMB", "&e10;")))


def test_a_page_past_the_size_limit_is_refused(wiki, large, monkeypatch):
    for module in (parts, mediawiki):
        monkeypatch.setattr(module, "MAX_RECORD", 150_000)
        monkeypatch.setattr(module, "PART_BYTES", 9000)
    with pytest.raises(UserError, match=r"dump\.xml, after byte.*larger than the limit"):
        read(wiki(bz2.compress(large, 1)))
    with pytest.raises(UserError, match=r"dump\.xml, line 5.*larger than the limit"):
        read(wiki([page("A", "a"), page("B", "b" * 3_000_000)]))


def test_broken_pages_are_reported_and_the_rest_is_prepared(wiki, tmp_path):
    pages = [
        page("Good", "fine"),
        page("Deep", "{{" * 200),
        page("Odd", "a [[b"),
        page("Bad", "x").replace(">x<", ">&<"),
    ]
    data = prepared(wiki(pages))
    assert list(data.vocabulary.targets) == ["Good", "Odd"]
    assert data.summary["problems"] == 3 and data.summary["left_out"] == {"nested too deeply": 1, "broken XML": 1}
    assert "dump.xml, line 5: Deep: markup is nested more than 100 deep" in data.summary["first_problems"][0]
    assert all(title in (tmp_path / "data/problems.jsonl").read_text() for title in ("Deep", "Odd", "Bad"))


@pytest.mark.parametrize(
    ("name", "pages"), [("dewiki-minidump", 2), ("frwiki-minidump", 3), ("jawiki-multistream", 24)]
)
def test_real_dumps(shared_data, name, pages):
    documents = read(shared_data / "formats" / f"{name}.xml.bz2").values()
    assert len(documents) == pages and sum(len(document.links) for document in documents) > 100
    for document in documents:
        assert not any(leak in document.text for leak in ("{{", "<ref", "thumb|", "Kategorie:", "Catégorie:"))
        assert not any(link.target.startswith(("Datei:", "Fichier:", "ファイル:", "画像:")) for link in document.links)


def test_the_dumps_that_ship_with_gensim(demo_dump):
    documents = read(demo_dump)
    assert sum(document.redirect is None for document in documents.values()) == 106
    assert documents["Anarchism"].text.startswith("Anarchism is a political philosophy that advocates self-governed")
    bulgarian = read(demo_dump.with_name("bgwiki-latest-pages-articles-shortened.xml.bz2"))
    assert any("календар" in document.text for document in bulgarian.values())
