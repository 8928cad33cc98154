"""The API of a model with a text index."""

import json

import httpx
import pytest

from tests.web.pages import COMETS, MARKUP
from textent_dist.web.schemas import MAX_OFFSET, Found, Passages, Search
from textent_dist.web.search import is_small


@pytest.fixture(scope="module")
def client(text_server):
    with httpx.Client(base_url=f"{text_server}/api", trust_env=False, timeout=120) as client:
        yield client


def search(client, q, **options):
    answer = client.get("/search", params={"q": q, **options}).raise_for_status().json()
    assert json.loads(Found(**answer).model_dump_json(exclude_unset=True)) == answer, "the schema has every field"
    return answer


def titles(answer):
    return [hit["title"] for hit in answer["results"]]


def marks(hit):
    return [hit["excerpt"]["text"][start:end] for start, end in hit["excerpt"]["matches"]]


@pytest.mark.parametrize("options", [{}, {"vectors_only": True}, {"offset": 3, "k": 4}, {"folder": "planets"}])
def test_the_api_ranks_as_python_does(client, text_model, options):
    found = [(hit["title"], hit["score"]) for hit in search(client, "red planet", **options)["results"]]
    assert found == list(text_model.search("red planet", **options)) != []


def test_a_result_has_its_place_and_its_excerpt(client):
    answer = search(client, "methnae", explain=True)
    (hit,) = answer["results"]
    assert (answer["total"], answer["corrections"]) == (1, {"methnae": "methane"})
    assert hit["location"] == "https://example.org/planets/saturn#titan"
    assert (hit["excerpt"]["section"], hit["excerpt"]["text"], marks(hit)) == ("<i>Titan</i>", MARKUP, ["methane"])
    assert hit.keys() >= {"title", "id", "url", "aliases", "score", "named", "words"}


def test_a_shorter_excerpt_keeps_its_match(client):
    whole, short = (search(client, "limescale", **cut)["results"][0] for cut in ({}, {"excerpt_length": 100}))
    assert len(short["excerpt"]["text"]) <= 102 < len(whole["excerpt"]["text"]) and marks(short) == ["limescale"]


def test_pages_of_results_hold_each_match_once(client):
    pages = [search(client, "comet", k=12, offset=offset) for offset in (0, 12, 24, 36)]
    assert [title for page in pages for title in titles(page)] == titles(search(client, "comet", k=100))
    assert [len(page["results"]) for page in pages] == [12, 12, 6, 0]
    assert {(page["total"], page["note"]) for page in pages} == {(COMETS, None)}


def test_what_matches_nothing_is_not_listed(client):
    for query, options in (("zzzzzz", {}), ('"planet red"', {}), ("Mars", {"folder": "sky"})):
        answer = search(client, query, **options)
        assert (answer["results"], answer["completions"], answer["total"]) == ([], [], 0)
        assert "no page matches" in answer["note"]


def test_passages_come_in_pages_and_hold_the_excerpt(client, text_model):
    def passages(**options):
        return Passages(**client.get("/passages", params={"entity": "kettle", **options}).json())

    whole, excerpt = passages(), search(client, "limescale")["results"][0]["excerpt"]
    assert [passage.text for passage in whole.passages] == [passage.text for passage in text_model.passages("Kettle")]
    assert whole.total == len(whole.passages) > 30 and passages(offset=5, k=2).passages == whole.passages[5:7]
    assert passages(offset=excerpt["number"], k=1).passages[0].text == excerpt["text"]
    assert passages(offset=10**30).passages == []


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/search?q=red&offset=-1", 422),
        (f"/search?q=red&offset={MAX_OFFSET + 1}", 422),
        (f"/search?q=red&offset={MAX_OFFSET}&k=1000", 200),
        ("/search?q=red&folder=nowhere", 400),
        ("/search?q=red&folder=" + "a" * 1001, 422),
        ("/search?q=zzz&folder=&unknown=1", 200),
        ("/search?q=red&excerpt_length=1", 422),
        ("/search?q=", 200),
        ("/search?q=%22%00%22%22", 200),
        ("/passages?entity=Satrn", 404),
        ("/passages?entity=Mars&k=1001", 422),
    ],
    ids=lambda value: str(value)[:40],
)
def test_odd_requests_get_a_short_answer(client, path, status):
    response = client.get(path)
    assert response.status_code == status and response.json() and len(response.content) < 500


def test_costly_searches_leave_the_small_requests_their_threads():
    assert is_small(Search(q="red planet", offset=50))
    costly = [Search(q='"of the"'), Search(q="«of the»"), Search(q="a", folder="b"), Search(q="a", offset=95)]
    assert not any(map(is_small, costly))


def test_a_model_without_text_answers_as_it_did(server, folders):
    with httpx.Client(base_url=f"{server}/api", trust_env=False, timeout=120) as client:
        answer, refusal = search(client, "gas giant"), client.get("/passages?entity=Saturn")
    assert answer.keys() == {"results", "unknown_words", "completions", "note"}
    assert answer["results"][0].keys() == {"title", "id", "url", "aliases", "score", "named", "words"}
    assert refusal.status_code == 400 and "textent index" in refusal.text and str(folders[0]) not in refusal.text
