from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from textent_dist import Linker, TextEnt
from textent_dist.web.layout import lay_out
from textent_dist.web.schemas import MAX_BODY_BYTES


@pytest.fixture(scope="module")
def client(server):
    with httpx.Client(base_url=server, trust_env=False, timeout=120) as client:
        yield client


def test_encode_gives_the_models_vectors(client, folders):
    model, texts = TextEnt.load(folders[0]), ["gas of Saturn", ""]
    linked = client.post("/api/encode", json={"texts": texts}).json()
    plain = client.post("/api/encode", json={"texts": texts, "entities": [[], []]}).json()
    assert linked["fingerprint"] == model.fingerprint and linked != plain
    assert_array_equal(np.float32(plain["vectors"]), model.encode(texts))
    assert_array_equal(np.float32(linked["vectors"]), model.encode(texts, linker=Linker.load(folders[1])))


def test_search_answers_many_clients_alike(client):
    def search(_):
        return client.get("/api/search", params={"q": "ringed gas giant zzz", "k": 2, "explain": True}).json()

    with ThreadPoolExecutor(16) as pool:
        first, *others = pool.map(search, range(48))
    assert others == [first] * 47 and first["unknown_words"] == ["zzz"]
    best = first["results"][0]
    assert (best["title"], best["id"], best["aliases"]) == ("Saturn", "2001", ["Sixth planet", "Kronos"])
    assert sum(share for _, share in best["words"]) == pytest.approx(best["score"], abs=1e-5)
    nothing = client.get("/api/search", params={"q": "jup"}).json()
    assert (nothing["results"], nothing["completions"]) == ([], ["Jupiter"]) and "no known word" in nothing["note"]


def test_neighbours_and_the_map(client):
    found = client.get("/api/neighbours", params={"entity": "kronos", "k": 1}).json()
    assert (found["entity"]["title"], [hit["title"] for hit in found["results"]]) == ("Saturn", ["Jupiter"])
    missing = client.get("/api/neighbours", params={"entity": "Satrn"})
    assert missing.status_code == 404 and "did you mean 'Saturn'" in missing.json()["detail"]
    assert len(client.get("/api/map").json()) == client.get("/api/info").json()["model"]["entities"]


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/api/search?q=gas&k=0", None, 422),
        ("/api/search", None, 422),
        ("/api/search?q=%00%C3%A9", None, 200),
        ("/api/search?q=caf%E9", None, 400),
        ("/api/link", b'{"text": "x", "minRho": 0.5}', 422),
        ("/api/link", '\ufeff{"text": "Saturn café"}\r\n'.encode(), 200),
        ("/api/link", '{"text": "Saturn café"}'.encode("utf-16"), 200),
        ("/api/link", '{"text": "café"}'.encode("cp1252"), 400),
        ("/api/link", b" ", 422),
        ("/api/encode", b'{"texts": "gas"}', 422),
        ("/api/encode", b'{"texts": ["gas"], "entities": []}', 400),
        ("/api/encode", b'{"texts": ["\\ud800"], "entities": [["\\ud800"]]}', 200),
        ("/api/encode", b'{"texts": [{"\\ud800": NaN}]}', 422),
        ("/api/encode", b'{"texts": []}', 200),
        ("/api/link", b'{"text": "x", "min_rho": 2}', 422),
    ],
)
def test_odd_requests_get_an_answer(client, path, body, status):
    response = client.request(
        "POST" if body else "GET", path, content=body, headers={"Content-Type": "application/json"}
    )
    assert response.status_code == status and response.json()


def test_a_body_without_its_type_is_explained(client):
    answer = client.post("/api/link", content='{"text": "Saturn"}', headers={"Content-Type": "text/plain"})
    assert answer.status_code == 422 and "Content-Type: application/json" in answer.text


def test_other_pages_and_huge_bodies_are_refused(client, server):
    assert server.startswith("http://127.0.0.1:")
    assert client.get("/api/info", headers={"Origin": server}).status_code == 200
    assert client.get("/api/info", headers={"Host": "localhost:9"}).status_code == 200
    for headers in ({"Host": "example.org"}, {"Host": "localhost.example.org:80"}, {"Origin": "null"}):
        assert client.get("/api/info", headers=headers).status_code == 403
    assert client.post("/api/encode", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413


@pytest.mark.slow
def test_a_port_in_use_is_named(server, folders, textent):
    assert "choose another" in textent("serve", folders[0], "--port", server.rpartition(":")[2], fails=True).stderr


def test_the_map_keeps_clusters_together():
    random = np.random.default_rng(0)
    clusters = np.arange(600) % 30
    points = lay_out(np.float32(random.normal(size=(30, 40))[clusters] + random.normal(0, 0.5, (600, 40))))
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    assert (clusters[distances.argsort(1)[:, 1:6]] == clusters[:, None]).mean() > 0.9
    for shape in ((1, 1), (3, 1), (2, 5)):
        points = lay_out(np.ones(shape, np.float32))
        assert np.isfinite(points).all() and points.shape == (shape[0], 2)
