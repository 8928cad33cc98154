"""The index against plain Python, and the sections that readers find."""

from collections import Counter

import numpy as np
import pytest

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers import ReadOptions, read_documents
from textent_dist.corpus.readers.html import read_html
from textent_dist.corpus.readers.markdown import read_markdown
from textent_dist.search import postings
from textent_dist.search.build import K1, B
from textent_dist.search.passages import ANYWHERE, cut_passages
from textent_dist.search.query import parse_query
from textent_dist.search.ranking import best_rows, text_scores
from textent_dist.search.reading import arrange, pages_of


def test_text_scores_are_bm25(model):
    terms = model.vocabulary.tokenizer.terms
    pages = [
        Counter(terms(f"{title}\n{text}")) for title, text in zip(model, model.text_index.pages.texts, strict=True)
    ]
    lengths, expected = np.array([page.total() for page in pages]), 0
    query = parse_query(model.text_index, "red planets heating.")
    for term, weight in zip(terms("red planets heating."), query.weights, strict=True):
        counts = np.array([page[term] for page in pages])
        idf = np.log(1 + (len(pages) - np.count_nonzero(counts) + 0.5) / (np.count_nonzero(counts) + 0.5))
        assert idf / 2 < weight < idf * 1.001
        expected += weight * counts / (counts + K1 * (1 - B + B * lengths / lengths.mean()))
    assert text_scores(model.text_index, query, np.eye(4)[0]) == pytest.approx(expected, abs=0.01)


def test_lists_are_the_same_in_several_passes(monkeypatch):
    tokens = np.random.default_rng(0).integers(200, size=1000, dtype=np.int32)
    field = postings.Field.of(np.arange(0, 1001, 20), tokens, K1, B, np.ones(50))
    offsets = np.append(0, postings.count_pages(field, 50).cumsum())
    (whole,) = postings.invert(field, offsets)
    monkeypatch.setattr(postings, "POSTINGS_AT_ONCE", 100)
    chunks = list(postings.invert(field, offsets))
    assert len(chunks) > 5 and np.array_equal(np.concatenate(chunks), whole)


@pytest.mark.parametrize("size", [1, 7, 1000, 5003])
def test_best_rows_is_a_stable_sort(size):
    scores = np.random.default_rng(size).integers(1, 50, size).astype(np.float32)
    for count in {1, min(size, 100), size}:
        assert best_rows(scores, count).tolist() == np.argsort(-scores, kind="stable")[:count].tolist()


@pytest.mark.parametrize(
    ("text", "ending"), [("A short sentence. " * 99, ". "), ("これは文です。" * 300, "。"), ("é" * 4000, "é"), ("", "")]
)
def test_passages_are_whole_sentences_and_lose_nothing(text, ending):
    starts = cut_passages(pages_of([Document("", text)]), 0, 1)[1][:, 1].tolist()
    passages = [text[start:end] for start, end in zip(starts, [*starts[1:], None], strict=True)]
    assert "".join(passages) == text and all(len(one) <= ANYWHERE and one.endswith(ending) for one in passages)


def test_pages_come_from_the_first_source_that_has_them(tmp_path):
    old, new = (pages_of([Document("", text) for text in texts]) for texts in ("abc", "XY"))
    pages = arrange([(new, np.array([-1, 1, -1, 0, -1])), (old, np.array([2, 1, 0, -1, -1]))], tmp_path)
    assert list(pages.texts) == ["c", "Y", "a", "X", ""]


def sections(document):
    assert all(document.text[start:].startswith(heading[:3]) for start, heading, _ in document.sections)
    return [section[1:] for section in document.sections]


def test_sections_of_html():
    page = b"""<h1>Title</h1><p>Lead<h2 id=own>One</h2><section id=around><span id=old></span><h3>Two</h3>
        <h3>Three</h3></section><h2><a name=inner></a>Four</h2><h2></h2>
        <dl><dt id=os.getcwd>os.getcwd(x)<dd>Text</dl>"""
    expected = [("One", "own"), ("Two", "around"), ("Three", ""), ("Four", "inner"), ("os.getcwd", "os.getcwd")]
    assert sections(read_html(page)) == expected


def test_sections_of_markdown():
    note = read_markdown("# Title\n\n## Set up, now!\n\n```\n# no heading\n```\n\n## Set up, now!\n\n## Own {#name}")
    assert sections(note) == [("Set up, now!", "set-up-now"), ("Set up, now!", "set-up-now-1"), ("Own", "name")]


def test_sections_of_wikitext(tmp_path):
    text = "Lead\n<!--\n==Gone==\n-->\n== Early life ==\nText\n===[[Paris|In ''Paris'']]===\nMore".replace("<", "&lt;")
    page = f"<page><title>A</title><ns>0</ns><revision><text>{text}</text></revision></page>"
    (tmp_path / "wiki.xml").write_text(f"<mediawiki>{page}</mediawiki>")
    (document,) = read_documents([tmp_path / "wiki.xml"], ReadOptions())
    assert sections(document) == [("Early life", "Early_life"), ("In Paris", "In_Paris")]


def test_sections_of_plain_text():
    text = f"Lead\n\n## Marked\nText\n\nAlone\n\n{'A long paragraph. ' * 9}\n\nNot a heading.\n\n{'Text ' * 30}"
    assert list(pages_of([Document("", text)]).headings) == ["Marked", "Alone"]


@pytest.mark.parametrize("field", ['[{"name": "x"}]', '["x"]', "3", '[{"start": 99, "heading": "x"}]'])
def test_another_exports_field_of_sections_is_ignored(tmp_path, field):
    (tmp_path / "pages.jsonl").write_text(f'{{"title": "A", "text": "x", "sections": {field}}}')
    assert next(read_documents([tmp_path / "pages.jsonl"])).sections == []
