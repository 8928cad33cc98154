import json
from html import escape

import pytest

from tests.corpus.samples import anchors, read, write_files
from textent_dist import UserError

TEXT = '😀 <a href="marks%20%26amp%3B%20Spencer">M&S</a> and <a href="wikt%3Ax">x</a>.\nHistory.\nLater on.'
ELEMENT = '<doc id="1" url="https://w.org/wiki?curid=1" title="AT&amp;T">\nAT&amp;T\n\n{}\n\n</doc>\n'


@pytest.mark.parametrize(
    "content",
    [
        ELEMENT.format(TEXT),
        ELEMENT.format(escape(TEXT, quote=False)).replace("\n", "\r\n"),
        json.dumps({"id": "1", "revid": "2", "url": "u", "title": "AT&amp;T", "text": escape(TEXT, quote=False)}),
    ],
)
def test_every_form_reads_alike(tmp_path, content):
    document = read(write_files(tmp_path, {"AA/wiki_00": content}))["AT&T"]
    assert (document.text, document.id) == ("😀 M&S and x.\nHistory.\nLater on.", "1")
    assert anchors(document) == [("M&S", "Marks & Spencer")] and document.text[document.lead_end :].startswith("\nHist")


def test_a_cut_file_is_an_error(tmp_path):
    with pytest.raises(UserError, match="wiki_00 is cut short after line 8"):
        read(write_files(tmp_path, {"wiki_00": (ELEMENT.format(TEXT) * 2)[:-20]}))


def test_real_files(shared_data):
    escaped, lines, plain = (
        read(shared_data / f"formats/wikiextractor-{form}.bz2") for form in ("doc", "json", "doc-unescaped")
    )
    assert escaped == lines and len(lines) == 24 and sum(len(page.links) for page in lines.values()) > 4090
    assert all(anchors(page) == anchors(lines[title]) for title, page in plain.items())
