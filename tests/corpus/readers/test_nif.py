from itertools import permutations

import pytest

from tests.corpus.samples import anchors, prepared, read, write_files
from textent_dist import UserError
from textent_dist.corpus.readers import nif, spill

NIF = "http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#"
RESOURCE = "http://dbpedia.org/resource/"


def context(title, text):
    return f'<{RESOURCE}{title}?dbpv=2016-10&nif=context> <{NIF}isString> "{text}" <http://graph> .\n'


def link(title, start, end, anchor, target):
    subject = f"<{RESOURCE}{title}?dbpv=2016-10&nif=word&char={start},{end}>"
    return (
        f"{subject} <http://www.w3.org/2005/11/its/rdf#taIdentRef> <{RESOURCE}{target}> .\n"
        f'{subject} <{NIF}anchorOf> "{anchor}"@en .\n'
    )


def test_files_join_in_any_order_and_through_the_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(nif, "_INPUT_BYTES_PER_BUCKET", 300)
    monkeypatch.setattr(spill, "_HELD_BYTES", 100)
    odd = '"Weird_Al"_>_{x}'
    files = {
        "context.tql": context("AC/DC", r"\uD83D\uDE00 rock \"band\"")
        + context(odd, "😀 sings")
        + context("100%25", "x"),
        "links.ttl": link(odd, 2, 7, "sings", "ACDC") + link("AC/DC", 3, 7, "rock", "Rock_%26_roll"),
        "redirects.ttl": f"<{RESOURCE}ACDC> <http://dbpedia.org/ontology/wikiPageRedirects> <{RESOURCE}AC/DC> .",
    }
    write_files(tmp_path, files)
    results = [read(*(tmp_path / name for name in order)) for order in permutations(files)]
    assert all(list(result.values()) == list(results[0].values()) for result in results)
    band, singer = results[0]["AC/DC"], results[0]['"Weird Al" > {x}']
    assert (band.text, anchors(band)) == ('😀 rock "band"', [("rock", "Rock & roll")])
    assert anchors(singer) == [("sings", "ACDC")] and results[0]["ACDC"].redirect == "AC/DC" and "100%" in results[0]


def test_turtle_with_prefixes(tmp_path):
    turtle = f'''@prefix nif: <{NIF}> .
PREFIX dbr: <{RESOURCE}>
<{RESOURCE}Saturn/abstract#offset_0_14> a nif:String, nif:Context ;
    nif:isString """A "gas"\nplanet"""^^xsd:string . # a comment
<{RESOURCE}Saturn/abstract#link> nif:anchorOf "planet" ; nif:beginIndex 8 ; nif:endIndex "14" ;
    its:taIdentRef dbr:Planet ;
.
'''
    saturn = read(write_files(tmp_path, {"a.ttl": turtle}) / "a.ttl")["Saturn"]
    assert (saturn.text, anchors(saturn)) == ('A "gas"\nplanet', [("planet", "Planet")])


@pytest.mark.parametrize(("line_end", "counted"), [("\n", "\n"), ("\r\n", "\n"), ("\r\n", "\r\n")])
def test_links_in_a_literal_of_several_lines_survive_windows_line_ends(tmp_path, line_end, counted):
    text = f"One{counted}gas{counted}giant"
    turtle = context("A", '""One\ngas\ngiant""') + link("A", text.index("gas"), len(text), '""gas\ngiant""', "B")
    page = read(write_files(tmp_path, {"a.ttl": turtle.replace("\n", line_end)}) / "a.ttl")["A"]
    assert (page.text, anchors(page), page.problem) == (text, [(f"gas{counted}giant", "B")], None)


def test_faults_are_reported_and_a_cut_is_an_error(tmp_path):
    content = context("A", "one two") + link("A", 0, 3, "two", "B") + link("A", 4, 7, "two", "C")
    content += context("D", "unclosed").replace('d"', "d") + context("E", "x") + link("E", 5, 9, "x", "A")
    data = prepared(write_files(tmp_path, {"a.nt": content}) / "a.nt")
    assert (list(data.vocabulary.targets), list(data.vocabulary.contexts)) == (["A", "E"], ["C"])
    assert data.summary["problems"] == 3 and "a.nt, line 6: D: a malformed" in data.summary["first_problems"][0]
    with pytest.raises(UserError, match=r"a\.nt is cut short at line 9"):
        read(write_files(tmp_path, {"a.nt": content[:-9]}) / "a.nt")


def test_real_files(shared_data):
    folder = shared_data / "formats"
    documents = read(*folder.glob("nif-*"), *folder.glob("dbpedia-*"))
    agassi, animalia = documents["Andre Agassi"], documents["Animalia (book)"]
    assert len(agassi.links) == 25 and anchors(agassi)[0] == (
        "World No. 1",
        "List of ATP number 1 ranked singles players",
    )
    assert len(animalia.links) == 4 and anchors(animalia)[0] == ("children's book", "Children's literature")
    assert (animalia.lead_end, animalia.url) == (334, "http://en.wikipedia.org/wiki/Animalia_(book)")
    assert "オイラー路" in documents and sum(bool(document.redirect) for document in documents.values()) == 39
    assert not any(document.problem for document in documents.values())
