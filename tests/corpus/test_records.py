"""A long page goes on in further records."""

from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus.samples import article, prepared, whole, write_jsonl
from textent_dist import train
from textent_dist.corpus import shards
from textent_dist.corpus.block import Block, join_records, split_pages
from textent_dist.corpus.inspection import inspect_dataset

WHOLE_PAGES = {"truncate": False, "max_words": 10, "max_entities": 3}
PAGE = st.integers(0, 12).flatmap(lambda words: st.tuples(st.just(words), st.lists(st.integers(0, words), max_size=9)))


def lists(block):
    assert all(field.dtype == np.int32 for field in block)
    return [field.tolist() for field in block]


def long_pages(path, words):
    texts = [" ".join(f"p{page}w{word % 3000}" for word in range(words)) + f" last{page}" for page in range(4)]
    return write_jsonl(path, [article(f"T{page}", text, *["T0"] * 8) for page, text in enumerate(texts)])


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(PAGE, min_size=1, max_size=4), st.integers(1, 5), st.integers(1, 3))
def test_records_keep_their_limits_and_join_to_the_pages(pages, max_words, max_links):
    words, links = ([0, *accumulate(sizes)] for sizes in zip(*((n, len(at)) for n, at in pages), strict=True))
    positions, numbers = [at for _, places in pages for at in sorted(places)], range(len(pages))
    fields = numbers, words, range(words[-1]), links, range(links[-1]), range(links[-1]), positions
    block = Block._make(np.array(field, np.int32) for field in (*fields, range(len(pages) + 1), numbers))
    records = split_pages(block, max_words, max_links)
    lengths, link_counts = np.diff(records.word_offsets), np.diff(records.link_offsets)
    assert lengths.max() <= max_words and link_counts.max() <= max_links
    assert ((records.link_positions >= 0) & (records.link_positions <= np.repeat(lengths, link_counts))).all()
    continued = np.diff(records.targets, append=-1) == 0
    assert ((lengths == max_words) | (link_counts == max_links))[continued].all()
    assert lists(join_records(records)) == lists(block)


def test_shards_hold_records_and_give_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "BLOCK_WORDS", 50)
    corpus = long_pages(tmp_path / "c.jsonl", 25)
    data = prepared(corpus, settings=WHOLE_PAGES)
    records = data.read_records(1)
    assert [entry.documents for entry in data.blocks] == [2, 2] and data.documents == 4
    assert records.targets.tolist() == [2] * 5 + [3] * 5
    assert np.diff(records.word_offsets).max() == 10 and np.diff(records.link_offsets).max() == 3
    assert lists(whole(data)) == lists(whole(prepared(corpus, tmp_path / "uncut")))
    assert not any(count for kind in ("words", "links") for count in data.summary[kind]["removed"].values())
    document = inspect_dataset(data, "T3")["document"]
    assert "last3" in document["words"] and len(document["entities"]) == 8
    cut = prepared(corpus, tmp_path / "cut", WHOLE_PAGES | {"truncate": True})
    assert "last3" not in cut.vocabulary.words


def test_a_passage_is_held_out_from_anywhere_in_a_page(tmp_path):
    data = prepared(long_pages(tmp_path / "c.jsonl", 500), settings=WHOLE_PAGES | {"holdout": 4})
    assert len(data.queries()) == 4
    for _, query in data.queries():
        assert not any(word in data.vocabulary.words for word in query.split() if word != "link")
    assert all(f"p{page}w39" in data.vocabulary.words for page in range(4))


@pytest.mark.parametrize("crop_words", [0, 24])
def test_training_and_encoding_read_all_of_a_long_page(tmp_path, crop_words):
    settings = {"corpus.truncate": False, "examples.crop_words": crop_words, "model.dim": 16, "train.epochs": 1}
    model = train(long_pages(tmp_path / "c.jsonl", 140_000), tmp_path / "model", overrides=settings)
    assert model.search("last2", 1)[0][0] == "T2"
    text = "p0w0 " * 3000 + "p1w1 " * 3000
    expected = (model.encode("p0w0") + model.encode("p1w1")) / 2
    np.testing.assert_allclose([model.encode(text), model.encode([text])[0]], [expected] * 2, atol=2e-3)
