"""What people type, and what they get."""

import json
import pickle

import numpy as np
import pytest

from tests.search.site import PAGES, quick_train, titles, write_site
from textent_dist import TextEnt, UserError
from textent_dist.search.index import Passage


def test_a_hit_shows_where_the_words_are(model):
    (hit,) = model.search("phobos orbits")[:1]
    assert (hit.title, hit.location, hit.excerpt.section) == ("Mars", "planets/mars.md#moons", "Moons")
    assert hit.excerpt.marked("[", "]") == "Moons\n\n[Phobos] and Deimos [orbit] it. See Saturn."
    assert model.passages("Mars")[hit.excerpt.number].text == hit.excerpt.text
    assert pickle.loads(pickle.dumps(hit)).excerpt == hit.excerpt
    assert hit == ("Mars", hit.score) and 0 < hit.score < 1


def test_the_end_of_a_long_page_is_found_and_shown(model):
    (hit,) = model.search("limescale")
    assert hit.excerpt.marked().endswith("the **limescale**.") and len(hit.excerpt.text) < 450
    assert " ".join(passage.text for passage in model.passages("Kettle")).split() == PAGES["code/tea.md"].split()[1:]


@pytest.mark.parametrize("query", ["xylophone", "", "?!", '""', '"', "\0", "\ud800", '"red xylophone"', "12"])
def test_what_matches_nothing_is_not_listed(model, query):
    results = model.search(query)
    assert results == [] and results.total == 0


def test_vectors_alone_are_cosines(model):
    results = model.search("methane", vectors_only=True, k=7)
    assert results == model.search_vector(model.encode("methane"), 7) and len(results) == 7
    assert results[0].excerpt is None and titles(model, "methane") == ["Saturn"]


def test_a_phrase_is_required_in_its_order(model):
    assert {"Mars", "Saturn"} <= set(titles(model, "red planet"))
    assert titles(model, '"red planet"') == titles(model, "“red planets” rings") == ["Mars"]
    assert titles(model, '"planet red"') == titles(model, '"red planet" "red storm"') == []
    assert titles(model, '"a memory mapped file"') == titles(model, '"memory-mapped file"') == ["Iterators"]


def test_a_phrase_takes_an_identifier_whole_or_by_its_parts(tmp_path):
    texts = {"a": "It uses JavaScript here", "b": "It uses javascript here", "c": "It uses foo-bar JavaScript here"}
    texts |= {"d": "東京都の天気です", "e": "天気と東京"}
    model = quick_train(
        write_site(tmp_path / "site", {f"{name}.md": text for name, text in texts.items()}), tmp_path / "m"
    )
    for query in ('"uses javascript here"', '"uses JavaScript"'):
        assert sorted(titles(model, query)) == ["a", "b"]
    assert titles(model, '"uses foo bar javascript"') == ["c"] and titles(model, '"uses bar"') == []
    assert (
        titles(model, '"都の天気"') == ["d"]
        and titles(model, '"天気と東"') == ["e"]
        and titles(model, '"天気東京"') == []
    )


def test_quotes_in_a_pasted_text_require_nothing(model):
    assert titles(model, 'She said "not on any page". ' + "Lakes of methane. " * 20)[0] == "Saturn"


def test_a_question_may_quote_what_no_page_says(model):
    results = model.search('which moons orbit the "crimson planet"')
    assert results[0].title == "Mars" and results.corrections['"crimson planet"'] == "crimson planet"
    assert titles(model, '"crimson planet" moons') == [] and titles(model, 'which moons orbit a "red storm"') == [
        "Saturn"
    ]
    assert "Mars" in titles(model, 'Which moons orbit a "red storm"?')


def test_a_named_page_shows_its_start(model):
    assert model.search("kettle")[0].excerpt.number == 0


def test_a_typo_in_any_word(model):
    results = model.search("itertols permutatons")
    assert results[0].title == "Iterators" and "**itertools**.**permutations**" in results[0].excerpt.marked()
    assert results.corrections == {"itertols": "itertools", "permutatons": "permutations"}
    assert titles(model, "cold plnaet")[0] == "Pluto"


@pytest.mark.parametrize("query", ["Einst", "albert ein", "einst relativity"])
def test_the_start_of_any_word_of_a_title(model, query):
    assert titles(model, query)[0] == "Albert Einstein"


@pytest.mark.parametrize("vectors_only", [False, True])
def test_a_folder(model, vectors_only):
    for folder in ("planets", "/planets/", "./planets"):
        assert set(titles(model, "planet", folder=folder, vectors_only=vectors_only)) == {"Mars", "Saturn"}
    assert "Pluto" not in titles(model, "Pluto", folder="planets", vectors_only=vectors_only)
    with pytest.raises(UserError, match="no page lies in the folder 'planet'"):
        model.search("planet", folder="planet", vectors_only=vectors_only)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """300 pages of random words, which all match "common"."""
    folder, random = tmp_path_factory.mktemp("crowd"), np.random.default_rng(0)
    pages = []
    for number in range(300):
        text = " ".join(["common", *(f"w{word}" for word in random.integers(40, size=random.integers(5, 200)))])
        link = {"start": 0, "end": 6, "target": f"Page {random.integers(300)}"}
        url = f"https://example.org/{'ab'[number % 2]}/{number}"
        pages.append({"title": f"Page {number}", "text": text, "links": [link], "url": url})
    (folder / "pages.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))
    return quick_train(folder / "pages.jsonl", folder / "model")


@pytest.mark.parametrize("query", ["common w3 w7", "Page 7"])
@pytest.mark.parametrize("vectors_only", [False, True])
def test_pages_of_results_are_parts_of_one_order(crowd, query, vectors_only):
    whole = crowd.search(query, 10**12, vectors_only=vectors_only)
    pages = [crowd.search(query, 35, offset=offset, vectors_only=vectors_only) for offset in range(0, 350, 35)]
    assert [hit for page in pages for hit in page] == whole and len({hit.row for hit in whole}) == 300
    assert [hit.score for hit in whole] == sorted((hit.score for hit in whole), reverse=True)
    assert whole.total == (None if vectors_only else 300)


@pytest.mark.parametrize("folder", ["a", "https://example.org/a/"])
def test_a_folder_of_urls(crowd, folder):
    assert sorted(hit.row for hit in crowd.search("common", 300, folder=folder)) == list(range(0, 300, 2))


def test_links_lift_their_target(tmp_path):
    def page(title, text, target=None):
        return {"title": title, "text": text, "links": [{"start": 0, "end": 4, "target": target}] if target else []}

    pages = [page("A", "a city"), page("B", "a city"), page("Guide", "Lutz is the capital city", "b")]
    (tmp_path / "pages.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))
    model = quick_train(tmp_path / "pages.jsonl", tmp_path / "model")
    assert set(titles(model, "lutz")) == {"Guide", "B"} and titles(model, "capital city") == ["Guide", "B", "A"]


def test_entities_rank_where_no_word_matches(crowd):
    linked = [crowd.vocabulary.contexts[0]]
    assert crowd.search("xylophone", entities=linked) == crowd.search_vector(crowd.encode("", linked)) != []
    assert crowd.search("xylophone", entities=["No such page"]) == []


def test_a_very_long_query(model):
    assert titles(model, " ".join(f"unknown{number}" for number in range(20_000)) + " methane") == ["Saturn"]


def test_a_short_excerpt_keeps_its_matches():
    text = "word " * 60 + "target " + "word " * 60
    short = Passage(text, 0, matches=((300, 306),)).around_matches(100)
    assert len(short.text) <= 102 and short.marked().startswith("…word") and " **target** " in short.marked()


def test_the_command(model, textent):
    lines = textent("search", model.path, "methan", "--folder", "planets").stdout.splitlines()
    assert lines[0].endswith("  Saturn") and lines[1].strip() == "planets/saturn.md#titans-lakes  § Titan's lakes"
    assert "**methane**" in lines[2]
    record = json.loads(textent("search", model.path, "planet", "--offset", 1, "-k", 1, "--json").stdout)
    assert record == json.loads(json.dumps(model.search("planet", 1, offset=1).to_json())) and record["total"] == 3
    passages = json.loads(textent("search", model.path, "--passages", "Mars", "--json").stdout)["passages"]
    assert [passage["anchor"] for passage in passages] == [None, "moons"]


def test_evaluation_scores_search_itself(model, textent, tmp_path):
    (tmp_path / "queries.tsv").write_text("Iterators\titertols\nAlbert Einstein\tEinst\n")
    (tmp_path / "suite.toml").write_text(
        f'[models]\nboth = "search:{model.path}"\nvectors = "{model.path}"\n[retrieval.typed]\nqueries = "queries.tsv"'
    )
    result = textent("eval", "retrieval", f"search:{model.path}", "--queries", tmp_path / "queries.tsv", "--json")
    assert json.loads(result.stdout)["ndcg_at_10"] == 1
    table = textent("eval", "suite", tmp_path / "suite.toml", "--out", tmp_path / "out").stdout
    both, vectors = (next(line for line in table.splitlines() if name in line) for name in ("both", "vectors"))
    assert "100.0" in both and "100.0" not in vectors


def test_a_model_in_memory_has_no_text(model):
    bare = TextEnt(model.vocabulary, model.tables, model.config)
    assert bare.search("methane") == model.search("methane", vectors_only=True)
    with pytest.raises(UserError, match="no text index"):
        bare.passages("Mars")
