import gzip

import numpy as np
import pytest

from tests.fuzzing import mutants, results
from textent_dist import UserError
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.evaluation.baselines import of_vectors
from textent_dist.io.word2vec import read_word2vec
from textent_dist.training.init.given import match

TEXT = b"2 2\na 0.5 2.0\nb 3.0 4.0\n"


def binary(*rows):
    return b"%d 2\n" % len(rows) + b"".join(name + b" " + np.float32(vector).tobytes() for name, *vector in rows)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("text.bin", TEXT),
        ("binary.vec", binary((b"a", 0.5, 2), (b"b", 3, 4))),
        ("REPEATED.BIN", binary((b"a", 0.5, 2), (b"a", 9, 9), (b"b", 3, 4))),
        ("tabs.txt", b"a 0.5 2\t\nb 3 4\t\n"),
    ],
)
def test_the_content_tells_the_format(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    names, vectors = read_word2vec(tmp_path / name)
    assert (names, vectors.tolist()) == (["a", "b"], [[0.5, 2], [3, 4]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a 0.125 0.250\nb 0.125 0.250 0.375\n", "line 2: expected a name and 2 numbers"),
        (b"a\t1 2\nENTITY/Apollo 11\t3\n", "line 2: expected a name and 2 numbers"),
        (b"a 0,5 0,25\n", "line 1: .* such as -0.25"),
        (b"a 1e50 1\n", "not finite"),
        (b"90000000000" + binary((b"a", 1, 2)), "too small for the 900,000,000,001 vectors"),
        (b"\xba\x16O/\x0c\0\0\0", "of a fastText model"),
    ],
)
def test_a_wrong_line_is_not_folded_into_a_name(tmp_path, content, message):
    (tmp_path / "a.bin").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_word2vec(tmp_path / "a.bin")


def test_names_meet_the_tokenizers_spelling():
    names, text = ["λόγος", "cafe\u0301", "İstanbul"], "Λόγος café İstanbul"
    assert match(Vocabulary.from_lists(Tokenizer().words(text), [], ["A"]), names)[0].tolist() == [0, 1, 2]
    assert of_vectors(names, np.eye(3, dtype=np.float32)).encode([text]).all()


@pytest.mark.parametrize("sample", [TEXT, binary((b"a", 0.5, 2), (b"b", 3, 4))], ids=["text", "binary"])
def test_any_damage_gives_a_vector_for_each_name_or_a_message(tmp_path, sample):
    read = list(results(read_word2vec, tmp_path / "a.bin", mutants(sample, ["1e50", "nan", "0 0\n", "9" * 11, "a "])))
    assert read and all(len(names) == len(vectors) and np.isfinite(vectors).all() for names, vectors in read)


def test_a_binary_name_without_an_end_is_refused_unread(tmp_path):
    """The file is cut short far in, so reading to its end would give another message."""
    (tmp_path / "a.bin.gz").write_bytes(gzip.compress(b"1 2\n" + bytes(8 << 20), 1)[:-100])
    with pytest.raises(UserError, match="at vector 1 of 1"):
        read_word2vec(tmp_path / "a.bin.gz")


def test_a_large_binary_file_reads_as_gensim_wrote_it(tmp_path):
    from gensim.models import KeyedVectors

    written = KeyedVectors(100)
    written.add_vectors([f"é{row}" for row in range(9000)], np.random.default_rng(0).random((9000, 100), np.float32))
    written.save_word2vec_format(str(tmp_path / "a.bin"), binary=True)
    names, vectors = read_word2vec(tmp_path / "a.bin")
    assert names == written.index_to_key and np.array_equal(vectors, written.vectors)
