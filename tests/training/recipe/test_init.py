import gzip
import json
from dataclasses import asdict

import numpy as np
import pytest

from tests.training.recipe.topics import TOPICS, fresh_passages, pages, prepared
from tests.training.runs import flip_a_bit
from textent_dist import TextEnt
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.document import Document, Link
from textent_dist.evaluation.retrieval import rank_metrics
from textent_dist.io.word2vec import read_word2vec
from textent_dist.runtime.errors import UserError
from textent_dist.training import terms
from textent_dist.training.config import load_config
from textent_dist.training.init import make_init, spectral
from textent_dist.training.init.skipgram import linked_tokens


def mrr(data, tables, config):
    encoded = TextEnt(data.vocabulary, tables, asdict(config)).encode(fresh_passages())
    return rank_metrics(encoded, tables["targets"], np.arange(len(encoded)))["mrr"]


@pytest.mark.parametrize("variant", ["full", "word"])
def test_the_spectral_start_finds_pages_from_new_passages(data, start, variant):
    tables, config = start(data, {"model.variant": variant})
    assert mrr(data, tables, config) > 0.8
    assert ("projection" in tables) == (variant == "full")
    np.testing.assert_allclose(np.linalg.norm(tables["targets"], axis=1), 1, rtol=1e-5)


def test_a_corpus_too_large_for_memory_gives_the_same_init(data, start, monkeypatch):
    whole = start(data, cache="whole")[0]
    monkeypatch.setattr(terms, "PARTITION_WORDS", 8_000)
    monkeypatch.setattr(spectral, "PARTITIONS_IN_MEMORY", 1)
    monkeypatch.setattr(spectral, "LARGEST_TABLE_IN_MEMORY", 0)
    assert len(terms.block_partitions(data)) == 3
    for name, table in start(data)[0].items():
        np.testing.assert_allclose(table, whole[name], atol=1e-3)


@pytest.mark.parametrize("method", ["spectral", "random"])
def test_a_start_repeats_from_its_seed(data, start, method):
    first, again, other = (
        start(data, {"init.method": method, "train.seed": seed}, cache=cache)[0]
        for seed, cache in [(0, "a"), (0, "b"), (1, "a")]
    )
    assert all(np.array_equal(first[name], again[name]) for name in first)
    assert not np.array_equal(first["targets"], other["targets"])


@pytest.mark.parametrize("suffix", [".safetensors", ".checksum"])
def test_a_damaged_init_is_made_again(data, tmp_path, caplog, suffix):
    config = load_config("default", {"init.method": "random", "model.dim": 8})
    arguments = data, config.model, config.init, 0, tmp_path
    whole = (path := make_init(*arguments)).read_bytes()
    flip_a_bit(path.with_suffix(suffix))
    assert make_init(*arguments).read_bytes() == whole and "Initialising again" in caplog.text
    caplog.clear()
    make_init(*arguments)
    assert "Initialising again" not in caplog.text


def test_an_init_is_reused_until_its_file_changes(data, tmp_path):
    (file := tmp_path / "vectors.txt").write_text("page 1 2\n")
    config = load_config("default", {"init.method": "file", "init.file": str(file), "model.dim": 2})
    arguments = data, config.model, config.init, 0, tmp_path / "cache"
    written = (path := make_init(*arguments)).stat().st_mtime_ns
    assert make_init(*arguments).stat().st_mtime_ns == written
    file.write_text("page 1 2.5\n")
    assert make_init(*arguments) != path


@pytest.mark.parametrize("texts", [["alone"], ["same"] * 9, ["one two", "three", ""]])
@pytest.mark.parametrize("dim", [1, 300])
def test_tiny_corpora_give_finite_tables(tmp_path, start, texts, dim):
    data = prepared(tmp_path, ({"title": f"T{number}", "text": text} for number, text in enumerate(texts)))
    tables, _ = start(data, {"model.dim": dim})
    assert all(np.isfinite(table).all() for table in tables.values())
    assert dim == 1 or tables["targets"].any(1).all()


def test_words_that_begin_alike_borrow_from_each_other(tmp_path, start):
    texts = ["hurricane", "hurricanes", "harvest"]
    data = prepared(tmp_path, ({"title": f"T{number}", "text": text} for number, text in enumerate(texts)))
    word, plural, other = start(data)[0]["inputs"][[data.vocabulary.words.find(text) for text in texts]]
    assert word @ plural > 0.3 and abs(word @ other) < 1e-3


def test_the_papers_start_takes_given_vectors_and_noise_elsewhere(data, start, tmp_path):
    file = tmp_path / "vectors.txt"
    file.write_text("5 2\n000C01 9 9\n000c01 1 2\n000C02 5 6\nENTITY/Page_7 3 4\nunknown 7 7\n")
    tables, _ = start(data, {"init.method": "file", "init.file": str(file), "model.dim": 2}, "paper")
    vocabulary, inputs = data.vocabulary, tables["inputs"]
    rows = [
        *map(vocabulary.words.find, ["000c01", "000c02"]),
        len(vocabulary.words) + vocabulary.find_context("Page 7"),
    ]
    assert inputs[rows].tolist() == [[1, 2], [5, 6], [3, 4]]
    assert 0.049 < np.abs(np.delete(inputs, rows, 0)).max() <= 0.05
    assert tables["targets"][vocabulary.find_target("Page 7")] == pytest.approx([0.6, 0.8])
    np.testing.assert_allclose(np.linalg.norm(tables["targets"], axis=1), 1, rtol=1e-5)
    assert tables["projection"].tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]] and (tables["id_weights"] == 1).all()


@pytest.mark.parametrize(
    "content",
    [
        b"2 2\na 1 2\nb 3 4\n",
        b"a 1 2\nb 3 4",
        b"\xef\xbb\xbf2 2\r\na 1 2 \r\n\r\nb 3 4.0e0\r\n",
        b"a\t1 2\nb\t3 4\n",
        b"a\t1\t2\nb\t3\t4\n",
    ],
)
def test_vectors_are_read_as_people_save_them(tmp_path, content):
    (path := tmp_path / "vectors.txt.gz").write_bytes(gzip.compress(content))
    names, vectors = read_word2vec(path)
    assert (names, vectors.tolist()) == (["a", "b"], [[1, 2], [3, 4]])


def test_word_vectors_of_any_size_are_blended_into_the_spectral_init(data, start, tmp_path):
    (file := tmp_path / "vectors.txt").write_text("000p00 1 0 0\n001p00 1 0 0\n002p00 0 1 0\n003p00 0 0 1\n")
    plain, (blended, config) = start(data)[0], start(data, {"init.method": "file", "init.file": str(file)})
    first, synonym = map(data.vocabulary.words.find, ["000p00", "001p00"])
    before, after = (tables["inputs"][first] @ tables["inputs"][synonym] for tables in (plain, blended))
    assert after > before + 0.2
    assert mrr(data, blended, config) > 0.8


def test_binary_vectors_are_read(tmp_path):
    (path := tmp_path / "vectors.bin").write_bytes(b"1 2\na " + np.float32([1, 2]).tobytes())
    names, vectors = read_word2vec(path)
    assert (names, vectors.tolist()) == (["a"], [[1, 2]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no vectors"),
        ("page 1 2\nb 3\n", "line 2"),
        ("3 2\npage 1 2\n", "first line says 3"),
        ("page 1 nan\n", "not finite"),
        ("ENTITY/Page_1 1 2 3\n", "model.dim=3"),
        ("seite 1 2\n", "cover 0 of"),
        (None, "does not exist"),
    ],
)
def test_bad_vectors_are_refused(data, start, tmp_path, content, message):
    if content is not None:
        (tmp_path / "vectors.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        start(data, {"init.method": "file", "init.file": str(tmp_path / "vectors.txt"), "model.dim": 2})


@pytest.mark.parametrize("override", ["init.method=file", "init.file=vectors.txt", "init.corpus=more.jsonl"])
def test_a_source_and_its_method_go_together(override):
    with pytest.raises(UserError, match=r"init\.(file|corpus)"):
        load_config("default", [override])


def test_skipgram_reads_each_anchor_as_its_entity(data):
    page = Document("X", "See the Third page, or Mars.", [Link(23, 27, "Red planet"), Link(4, 18, "page_3")])
    assert list(linked_tokens(iter([page]), data.vocabulary)) == [["see", "ENTITY/Page_3", "or", "ENTITY/Red_planet"]]


@pytest.mark.parametrize("second", [False, True])
def test_skipgram_puts_the_words_of_a_topic_together(data, start, tmp_path, second):
    overrides = {"init.skipgram.epochs": 20, "model.dim": 16}
    if second:  # which knows only two topics
        some = [json.dumps(page) for number, page in enumerate(pages(360)) if number % TOPICS < 2]
        (tmp_path / "second.jsonl").write_text("\n".join(some))
        overrides["init.corpus"] = str(tmp_path / "second.jsonl")
    inputs = start(data, overrides, "paper")[0]["inputs"]
    topics = [inputs[[data.vocabulary.words.find(f"{t:03}t{n:02}") for n in range(40)]] for t in range(3)]
    first, other = map(unit_rows, topics[:2])
    assert (first @ first.T).mean() > (first @ other.T).mean() + 0.1
    assert (np.abs(topics[2]).max() <= 0.05) == second
