import numpy as np
import pytest
from gensim.models import KeyedVectors
from numpy.testing import assert_array_equal
from pyarrow import parquet
from tensorboard.plugins.projector.projector_plugin import _read_tensor_tsv_file
from wikipedia2vec import Wikipedia2Vec

from tests.model.planets import CONTEXTS, WORDS
from textent_dist import TextEnt, UserError
from textent_dist.arrays import chunks
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.files import read_rows
from textent_dist.model import export


@pytest.fixture(autouse=True)
def several_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 7)
    monkeypatch.setattr(export, "_ROWS_A_GROUP", 14)


@pytest.mark.parametrize(
    ("name", "format", "binary"),
    [
        ("x.txt", "word2vec", False),
        ("x.bin", "word2vec", True),
        ("x", "Word2Vec-binary", True),
        ("x.txt.gz", None, False),
        ("x.bin.gz", None, True),
    ],
)
def test_gensim_reads_word2vec(planets, tmp_path, name, format, binary):
    planets.export(tmp_path / name, format)
    loaded = KeyedVectors.load_word2vec_format(tmp_path / name, binary=binary)
    assert loaded.index_to_key[: len(WORDS)] == WORDS
    assert_array_equal(loaded.vectors[len(WORDS) :], planets.entity_vectors)
    assert_array_equal(loaded["café"], planets.encode("café"))
    names = {"Star_Wars:_Episode_IV": "Star Wars: Episode IV", "max_size": "max size", "max%5Fsize": "max_size"}
    for name, title in (names | {title: title for title in ("C++", "100%", "NaN", "東京")}).items():
        assert_array_equal(loaded[f"ENTITY/{name}"], planets.entity_vector(title))


def test_wikipedia2vec_reads_its_format(planets, tmp_path):
    planets.export(tmp_path / "x.txt", "wikipedia2vec")
    loaded = Wikipedia2Vec.load_text(str(tmp_path / "x.txt"))
    for title in planets:
        assert_array_equal(loaded.get_entity_vector(" ".join(title.split())), planets.entity_vector(title))
    assert_array_equal(loaded.get_word_vector("gas"), planets.word_vector("gas"))


def test_tensorboard_reads_the_tsv(planets, tmp_path):
    planets.export(tmp_path / "x.tsv", "tsv")
    assert_array_equal(_read_tensor_tsv_file(str(tmp_path / "x.tsv")), planets.entity_vectors)
    header, *rows = [line.split("\t") for line in (tmp_path / "x.metadata.tsv").read_text("utf-8").splitlines()]
    assert {len(row) for row in rows} == {len(header)}
    assert [row[0] for row in rows] == [title.replace("\t", " ") for title in planets]


def test_the_labels_stay_text_in_a_spreadsheet_and_read_back(planets, tmp_path):
    titles = ["=1+1", "@types/node", '"Weird Al" Yankovic', "'=quoted", 'Say "hi"', "two  spaces", "-40"]
    vocabulary = Vocabulary.from_lists(WORDS, CONTEXTS, titles)
    model = TextEnt(vocabulary, planets.tables | {"targets": planets.entity_vectors[: len(titles)]}, planets.config)
    model.export(tmp_path / "x.tsv")
    labels = tmp_path / "x.metadata.tsv"
    assert not any(line.startswith(("=", "@")) for line in labels.read_text().splitlines())
    assert [row["title"] for _, row in read_rows(labels, ["title"])] == titles


def test_parquet_keeps_everything(planets, tmp_path):
    planets.export(tmp_path / "x.parquet", "parquet", "all")
    table = parquet.read_table(tmp_path / "x.parquet")
    assert table["title"].to_pylist() == [*WORDS, *planets]
    assert_array_equal(np.float32(table["vector"].to_pylist()[len(WORDS) :]), planets.entity_vectors)
    saturn = table.to_pylist()[len(WORDS)]
    assert (saturn["kind"], saturn["id"], saturn["aliases"]) == ("entity", "2001", ["Sixth planet", "Kronos"])
    assert table.schema.metadata[b"fingerprint"].decode() == planets.fingerprint


def test_the_name_tells_the_format(planets, tmp_path):
    planets.export(tmp_path / "x.parquet")
    planets.export(tmp_path / "x.tsv")
    assert len(parquet.read_table(tmp_path / "x.parquet")) == len(_read_tensor_tsv_file(str(tmp_path / "x.tsv")))
    with pytest.raises(UserError, match=r"leave \.gz off"):
        planets.export(tmp_path / "x.parquet.gz")


def test_an_unknown_format_suggests_one(planets, tmp_path):
    with pytest.raises(UserError, match="did you mean parquet"):
        planets.export(tmp_path / "x", "parket")
    assert not any(tmp_path.iterdir())
