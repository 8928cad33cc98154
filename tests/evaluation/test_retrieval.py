import json

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics

from tests.evaluation.world import make_model, write_tsv
from textent_dist import UserError
from textent_dist.corpus.prepare import prepare
from textent_dist.evaluation import baselines, retrieval
from textent_dist.evaluation.sources import open_subject
from textent_dist.evaluation.tasks import Retrieval
from textent_dist.training.config import load_config


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_ties_and_missing_entities_count_against_us(form):
    entities = form(np.array([[1.0, 0], [5, 0], [0, 1], [1, 1]]))
    queries = form(np.array([[1.0, 0], [0, 2], [0, 0], [1, 1]]))
    gold = np.array([0, 2, 3, -1])
    assert retrieval.gold_ranks(queries, entities, gold).tolist() == [2, 1, 4, np.inf]
    expected = {"recall_at_1": 1 / 4, "recall_at_10": 3 / 4, "mrr": (1 / 2 + 1 + 1 / 4) / 4}
    assert retrieval.rank_metrics(queries, entities, gold) == pytest.approx(expected)


def test_blocks_match_scikit_learn(monkeypatch):
    monkeypatch.setattr(retrieval, "_QUERIES_AT_ONCE", 7)
    monkeypatch.setattr(retrieval, "_ENTITIES_AT_ONCE", 11)
    random = np.random.default_rng(0)
    entities, gold = random.normal(size=(50, 6)), random.integers(50, size=40)
    queries = entities[gold] + random.normal(size=(40, 6))
    cosines, ours = (
        metrics.pairwise.cosine_similarity(queries, entities),
        retrieval.rank_metrics(queries, entities, gold),
    )
    assert ours["mrr"] == pytest.approx(metrics.label_ranking_average_precision_score(np.eye(50)[gold], cosines))
    for k in (1, 10):
        assert ours[f"recall_at_{k}"] == pytest.approx(
            metrics.top_k_accuracy_score(gold, cosines, k=k, labels=range(50))
        )


@pytest.mark.parametrize("name", ["tfidf", "svd"])
def test_corpus_baselines_find_an_entity_by_its_own_word(world, name):
    subject = open_subject(name, [str(world / "corpus.jsonl")])
    assert Retrieval.read(world / "queries.tsv").run(subject)["recall_at_1"] == 1
    assert subject.find("planet_0") == 0
    with pytest.raises(UserError, match="--corpus"):
        open_subject(name)


@pytest.mark.slow
def test_the_skipgram_baseline_has_words_and_linked_entities(world):
    page = {"text": "Saturn has rings", "links": [{"start": 0, "end": 6, "target": "Saturn"}]}
    (world / "rings.jsonl").write_text("".join(json.dumps({"title": f"Page {n}", **page}) + "\n" for n in range(9)))
    subject = open_subject("skipgram", [str(world / "rings.jsonl")])
    assert list(subject.titles) == ["Saturn"] and subject.encode(["rings"]).any()


@pytest.mark.slow
def test_the_transformer_baseline_knows_words_that_the_corpus_lacks(tmp_path):
    pages = {"Saturn": "A planet with rings.", "Nile": "A river in Egypt.", "Keats": "An English poet."}
    queries = {"Saturn": "orbits the sun", "Nile": "water flowing through Africa", "Keats": "wrote odes and sonnets"}
    corpus = [str(write_tsv(tmp_path / "pages.tsv", [("title", "text"), *pages.items()]))]
    subject = open_subject("transformer:sentence-transformers/all-MiniLM-L6-v2", corpus)
    assert Retrieval.read(write_tsv(tmp_path / "queries.tsv", queries.items())).run(subject)["mrr"] == 1
    for name, message in (("", "needs a folder"), (tmp_path, "is no sentence transformer")):
        with pytest.raises(UserError, match=message):
            open_subject(f"transformer:{name}", corpus)


def test_the_command(world, textent):
    result = textent("eval", "retrieval", world / "vectors.txt", "--queries", world / "queries.tsv", "--json")
    assert json.loads(result.stdout)["mrr"] == 1


def test_prepared_data_stands_for_queries_if_it_holds_passages_out(tmp_path):
    text = " ".join(f"word{number}" for number in range(300))
    (tmp_path / "pages.jsonl").write_text(json.dumps({"title": "Long", "text": text}))
    for holdout in (0, 1):
        config = load_config(overrides={"corpus.holdout": holdout}).corpus
        prepare([tmp_path / "pages.jsonl"], tmp_path / f"held{holdout}", config)
    task = Retrieval.read(tmp_path / "held1")
    assert list(task.titles) == ["Long"] and len(task.texts[0].split()) == 40 and task.texts[0] in text
    with pytest.raises(UserError, match=r"corpus\.holdout"):
        Retrieval.read(tmp_path / "held0")


def test_an_entity_model_asks_for_a_linker(world):
    with pytest.raises(UserError, match="linker"):
        Retrieval.read(world / "queries.tsv").run(baselines.of_model(make_model("entity")))
