import json
import pickle

import numpy as np
import pytest
from gensim.models import KeyedVectors
from numpy.testing import assert_allclose, assert_array_equal

from tests.model.planets import AWKWARD, WORDS, make_model
from textent_dist import UserError
from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.model import nearest
from textent_dist.model.names import Names, index_names
from textent_dist.model.nearest import Directions


@pytest.mark.parametrize(("rows", "dim"), [(1, 1), (31, 2), (1100, 33), (3000, 300), (70, 4096)])
@pytest.mark.parametrize("spread", [1, 0.02])
def test_the_scan_is_exact(rows, dim, spread, monkeypatch):
    """With a small spread, rows differ by less than their 8-bit rounding."""
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(nearest, "BYTES_A_THREAD", 1000)
    monkeypatch.setattr(nearest, "QUERIES_A_PASS", 5)
    random = np.random.default_rng(rows)
    vectors = random.normal(size=dim) + spread * random.standard_t(3, size=(rows, dim))
    vectors = (vectors * random.lognormal(size=(rows, 1))).astype(np.float32)
    queries = random.normal(size=(11, dim)).astype(np.float32)
    cosines = unit_rows(queries.astype(float)) @ unit_rows(vectors.astype(float)).T
    found, scores = Directions(vectors).nearest(queries, 10)
    assert_allclose(scores, -np.sort(-cosines)[:, :10], atol=2e-6)
    assert_allclose(scores, np.take_along_axis(cosines, found, 1), atol=2e-6)
    assert all(len(set(row)) == min(rows, 10) for row in found.tolist())


def test_threads_return_no_more_rows_than_there_are(monkeypatch):
    monkeypatch.setattr("textent_dist.runtime.threads._cores", lambda: 2)
    monkeypatch.setattr(nearest, "BYTES_A_THREAD", 1)
    vectors = np.random.default_rng(0).normal(size=(70, 4)).astype(np.float32)
    rows, scores = Directions(vectors).nearest(vectors[:1], 71)
    assert sorted(rows[0]) == list(range(70)) and np.isfinite(scores).all()


def test_ties_go_to_the_lower_row_and_zero_rows_score_zero():
    vectors = np.array([[1, 1]] * 40 + [[1, 0], [0, 0]], np.float32)
    assert Directions(vectors).nearest(np.float32([[1, 0]]), 4)[0].tolist() == [[40, 0, 1, 2]]
    rows, scores = Directions(vectors).nearest(np.float32([[-1, 0]]), 2)
    assert rows.tolist() == [[41, 0]] and scores[0, 0] == 0


def test_search_and_neighbours_agree_with_gensim(planets):
    peer = KeyedVectors(planets.dim)
    peer.add_vectors(list(planets), np.array(planets.entity_vectors))
    for ours, theirs in [
        (planets.search("ringed gas giant"), peer.most_similar([planets.encode("ringed gas giant")])),
        (planets.search_vector(planets.word_vector("Moon")), peer.most_similar([planets.encode("moon")])),
        (planets.neighbours("saturn"), peer.most_similar("Saturn")),
    ]:
        assert [title for title, _ in ours] == [title for title, _ in theirs]
        assert_allclose([hit.score for hit in ours], [score for _, score in theirs], atol=1e-5)
    assert planets.similarity("Kronos", "Q319") == pytest.approx(peer.similarity("Saturn", "Jupiter"), abs=1e-5)


def test_results_are_pairs_that_keep_the_entity_and_the_unknown_words(planets):
    results = planets.search("Ringed gas giant, qqq planet QQQ", k=1000)
    for copy in (results, pickle.loads(pickle.dumps(results))):
        assert copy.unknown_words == ["qqq"] and len(copy) == len(planets)
        assert (copy[0].id, copy[0].url) == ("2001", "https://example.org/saturn")
        assert copy[0].aliases == ["Sixth planet", "Kronos"]
    assert json.loads(json.dumps(results))[0] == ["Saturn", results[0].score]
    assert planets.search_many(["zzz", "ringed gas giant planet"], 3) == [[], results[:3]]
    with pytest.raises(UserError, match="k is 0"):
        planets.search("gas", 0)


def test_a_query_with_no_known_word_says_so(planets, caplog, monkeypatch):
    monkeypatch.setattr("textent_dist.runtime.progress.log.propagate", True)
    assert planets.search("zzz xyzzy") == []
    assert "no known word (unknown: zzz, xyzzy)" in caplog.text
    assert "linker" in make_model("entity").why_empty("gas")


@pytest.mark.parametrize(
    ("query", "titles"),
    [
        ("SATURN?", ["Saturn"]),
        ("satrun", ["Saturn"]),
        ("sixth planet", ["Saturn"]),
        ("kurt godel", ["Kurt Gödel"]),
        ("Lincoln, Abraham", ["Abraham Lincoln"]),
        ("abrahm lincon", ["Abraham Lincoln"]),
        ("mercury", ["Mercury (planet)", "Mercury (element)"]),
        ("acdc", ["AC/DC"]),
        ("c#", ["C#"]),
        ("ring", []),
        ("apollo 12 mission", []),
        ("2001", []),
        ("gas giant planet", []),
    ],
)
def test_a_name_comes_first(planets, query, titles):
    results = planets.search(query)
    assert [hit.title for hit in results if hit.named] == [hit.title for hit in results[: len(titles)]] == titles
    assert [hit.score for hit in results] == sorted((hit.score for hit in results), reverse=True)
    assert len(dict(results)) == len(results)
    assert not any(hit.named for hit in planets.search(query, names=False))


def test_the_name_filter_misses_no_typo():
    random = np.random.default_rng(0)
    titles = sorted({"".join(random.choice(list("abcdefghijklmnoя東"), random.integers(4, 25))) for _ in range(300)})
    names = Names(index_names(Vocabulary.from_lists([], [], titles)))
    for row, title in enumerate(titles):
        at = random.integers(len(title) - 1)
        for middle in ("", "z", "z" + title[at]):
            assert row in names.within(title[:at] + middle + title[at + 1 :], 1)[0]
        assert row in names.within(title[:at] + title[at + 1] + title[at] + title[at + 2 :], 1)[0]
        assert row not in names.within(f"z{title}z", 1)[0] and row in names.within(f"z{title}z", 2)[0]


def test_look_up_by_any_name(planets):
    for name in ("saturn", "SATURN", "Saturn#Rings", "sixth_planet", "2001", "https://example.org/saturn"):
        assert_array_equal(planets.entity_vector(name), planets.entity_vectors[0])
        assert name in planets
    assert planets.entity("https://en.wikipedia.org/wiki/Kurt_G%C3%B6del").title == "Kurt Gödel"
    assert [planets.entity(title).title for title in AWKWARD] == AWKWARD
    assert planets.complete("merc") == ["Mercury (planet)", "Mercury (element)"]


@pytest.mark.parametrize(
    ("name", "message"),
    [("Satrn", "did you mean 'Saturn'"), ("Titan (moon)", "has no page"), ("F#", "no entity"), ("", "no entity")],
)
def test_an_unknown_entity_names_near_titles(planets, name, message):
    assert name not in planets
    with pytest.raises(KeyError, match=message):
        planets.entity_vector(name)


def test_words_explain_a_match(planets):
    text = "liquid metal near the sun sun"
    shares = planets.explain(text, "Mercury (element)")
    assert {word for word, _ in shares[:2]} == {"liquid", "metal"}
    assert sum(share for _, share in shares) == pytest.approx(planets.similarity(text, "Mercury (element)"), abs=1e-5)
    by_cosine = sorted(WORDS, key=lambda word: -planets.similarity("King", planets.word_vector(word)))
    assert [word for word, _ in planets.nearest_words("King", 3)] == by_cosine[:3]
    with pytest.raises(KeyError, match="no word 'gas giant'"):
        planets.word_vector("gas giant")
