import json

import ir_measures
import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn import metrics

from tests.evaluation.world import TITLES, make_model, write_tsv
from textent_dist import UserError
from textent_dist.corpus.prepare import prepare
from textent_dist.evaluation import baselines, retrieval
from textent_dist.evaluation.queries import baseline_corpus, read_judged_queries
from textent_dist.evaluation.sources import open_subject
from textent_dist.evaluation.suite import run_suite
from textent_dist.evaluation.tasks import Retrieval
from textent_dist.evaluation.trec import TrecFiles
from textent_dist.model import TextEnt
from textent_dist.pipeline.run import train
from textent_dist.runtime.parallel import Workers
from textent_dist.training.config import load_config


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_ties_and_missing_entities_count_against_us(form):
    entities = form(np.array([[1.0, 0], [5, 0], [0, 1], [1, 1]]))
    queries = form(np.array([[1.0, 0], [0, 2], [0, 0], [1, 1]]))
    gold = np.array([0, 2, 3, -1])
    # The first ties for rank 1, the second is alone there, the third has no known word, and the fourth no page.
    expected = {"recall_at_1": 1 / 4, "recall_at_10": 2 / 4, "mrr": (1 / 2 + 1) / 4}
    assert retrieval.rank_metrics(queries, entities, gold) == pytest.approx(expected)


def test_blocks_match_scikit_learn(monkeypatch):
    monkeypatch.setattr(retrieval, "_QUERIES_AT_ONCE", 7)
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


@pytest.mark.parametrize("name", ["tfidf", "svd", "bm25"])
def test_corpus_baselines_find_an_entity_by_its_own_word(world, name):
    subject = open_subject(name, [str(world / "corpus.jsonl")])
    assert Retrieval.read(world / "queries.tsv").run(subject)["recall_at_1"] == 1
    assert subject.pages.find("planet_0") == 0
    with pytest.raises(UserError, match="--corpus"):
        open_subject(name)


@pytest.mark.slow
def test_the_skipgram_baseline_has_words_and_linked_entities(world):
    page = {"text": "Saturn has rings", "links": [{"start": 0, "end": 6, "target": "Saturn"}]}
    (world / "rings.jsonl").write_text("".join(json.dumps({"title": f"Page {n}", **page}) + "\n" for n in range(9)))
    subject = open_subject("skipgram", [str(world / "rings.jsonl")])
    assert list(subject.pages.titles) == ["Saturn"] and subject.encode(["rings"]).any()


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


MEASURES = {"ndcg_at_10": "nDCG@10", "recall_at_1": "R@1", "recall_at_10": "R@10", "mrr": "RR"}


def assert_as_ir_measures(result, run, qrels):
    measures = {key: ir_measures.parse_measure(name) for key, name in MEASURES.items()}
    theirs = ir_measures.calc_aggregate(measures.values(), qrels, ir_measures.read_trec_run(str(run)))
    assert {key: result[key] for key in measures} == pytest.approx({key: theirs[m] for key, m in measures.items()})


def write_beir(folder, pages, queries, qrels, split="test"):
    (folder / "qrels").mkdir(parents=True)
    for name, rows in (("corpus", pages), ("queries", queries)):
        (folder / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    write_tsv(folder / "qrels" / f"{split}.tsv", [("query-id", "corpus-id", "score"), *(map(str, r) for r in qrels)])
    return folder


@pytest.mark.parametrize("name", ["bm25", "tfidf", "svd"])
def test_graded_scores_agree_with_ir_measures(tmp_path, name):
    """Few words make many ties. Some judged pages do not exist, and the titles are other pages' ids."""
    random, words = np.random.default_rng(0), ["ring", "moon", "dust", "star", "rock"]
    pages = [{"id": f"{n}", "title": f"{n + 1}", "text": " ".join(random.choice(words, 2))} for n in range(10, 70)]
    queries = [{"_id": n, "text": " ".join(random.choice(words, 2))} for n in range(30)]
    queries += [{"_id": 30, "text": "unheard"}, {"_id": 31, "text": "of another split"}]
    qrels = [
        ir_measures.Qrel(str(query), str(page), int(random.integers(-1, 4)))
        for query in range(31)
        for page in random.choice(np.arange(10, 80), 1 + query, replace=False)
    ]
    folder = write_beir(tmp_path / "beir", [], queries, (qrel[:3] for qrel in qrels))
    (tmp_path / "pages.jsonl").write_text("".join(json.dumps(page) + "\n" for page in pages))
    with (tmp_path / "run").open("w") as run, (tmp_path / "qrels").open("w") as written:
        result = Retrieval.read(folder).run(
            open_subject(name, [str(tmp_path / "pages.jsonl")]), 0, TrecFiles(run, written)
        )
    assert 0 < result["ndcg_at_10"] < 1 and result["coverage"]["known"] < result["coverage"]["total"]
    assert (result["coverage"]["queries"], result["coverage"]["unanswered"]) == (31, 1)
    assert_as_ir_measures(result, tmp_path / "run", qrels)
    assert set(ir_measures.read_trec_qrels(str(tmp_path / "qrels"))) == set(qrels)


def test_the_command_writes_a_run_and_compares(world, textent):
    rows = [(title, f"{title.split()[0].lower()}b") for title in TITLES[:20]]
    rows += [("No such\u00a0page 100%", "riverb"), ("planet_0", "planetb"), ("Poet 2", "unheard")]
    options = "--queries", write_tsv(world / "several.tsv", [("title", "query"), *rows]), "--run", world / "out.run"
    against = "--against", "bm25", "--corpus", world / "corpus.jsonl"
    result = json.loads(textent("eval", "retrieval", world / "vectors.txt", *options, *against, "--json").stdout)
    assert result["coverage"] == {"known": 21, "total": 22, "entities": 90, "queries": 4, "unanswered": 1}
    assert_as_ir_measures(result, world / "out.run", ir_measures.read_trec_qrels(str(world / "out.qrels")))
    gap = result["comparisons"][0]["scores"]["ndcg_at_10"]
    assert gap["difference"] == pytest.approx(result["ndcg_at_10"] - result["against"]["bm25"]["ndcg_at_10"])
    assert gap["low"] < gap["difference"] < gap["high"]
    (world / "out.run").unlink()
    assert "out.qrels exists" in textent("eval", "retrieval", "bm25", *options, fails=True).stderr


@pytest.mark.parametrize(
    ("qrels", "split", "message"),
    [
        ([("q", "d", 1)], "dev", "choose the split test"),
        ([("q", "d", "high")], None, "line 2 is no judgement"),
        ([("q", "d", 1), ("q", "d", 2)], None, "line 3.*another grade"),
        ([("q", "d", 1), ("other", "d", 1)], None, "lacks, such as 'other'"),
        ([("q", "d", 0)], None, "no page relevant"),
    ],
)
def test_mistakes_in_a_beir_folder_are_named(tmp_path, qrels, split, message):
    with pytest.raises(UserError, match=message):
        read_judged_queries(write_beir(tmp_path, [], [{"_id": "q", "text": "rings"}], qrels), split)


@pytest.mark.parametrize(
    ("name", "query", "title"),
    [("bm25", "ringed", "Saturn"), ("bm25", "京都", "Kyoto"), ("bm25:russian", "реками", "Volga")],
)
def test_bm25_matches_stems_and_unspaced_text(tmp_path, name, query, title):
    pages = {"Saturn": "It has rings.", "Kyoto": "京都は古い町", "Capital": "都と京", "Volga": "большая река"}
    corpus = [str(write_tsv(tmp_path / "pages.tsv", [("title", "text"), *pages.items()]))]
    assert Retrieval.read(write_tsv(tmp_path / "q.tsv", [(title, query)])).run(open_subject(name, corpus))["mrr"] == 1


def test_prepared_data_stands_for_queries_if_it_holds_passages_out(tmp_path):
    text = " ".join(f"word{number}" for number in range(300))
    (tmp_path / "pages.jsonl").write_text(json.dumps({"title": "Long", "text": text}))
    for holdout in (0, 1):
        config = load_config(overrides={"corpus.holdout": holdout}).corpus
        prepare([tmp_path / "pages.jsonl"], tmp_path / f"held{holdout}", config)
    task = Retrieval.read(tmp_path / "held1")
    (passage,) = task.queries.texts
    assert task.queries.judgements == [{"Long": 1}] and len(passage.split()) == 40 and passage in text
    # A baseline must not read the passage, even if it is given the corpus that holds it.
    pages = baseline_corpus(tmp_path / "held1", [str(tmp_path / "pages.jsonl")])
    assert task.run(open_subject("bm25", pages))["coverage"]["unanswered"] == 1
    model = make_model()
    trained_on_all = TextEnt(model.vocabulary, model.tables, model.config | {"corpus": vars(load_config().corpus)})
    with pytest.raises(UserError, match="held no passages out"):
        task.run(baselines.of_model(trained_on_all))
    with pytest.raises(UserError, match=r"corpus\.holdout"):
        Retrieval.read(tmp_path / "held0")


def test_an_entity_model_asks_for_a_linker(world):
    with pytest.raises(UserError, match="linker"):
        Retrieval.read(world / "queries.tsv").run(baselines.of_model(make_model("entity")))


@pytest.mark.slow
def test_a_model_is_scored_on_the_passages_that_its_data_held_out(tmp_path):
    pages = [
        (title, " ".join(f"word{page}x{number % 7}" for number in range(300))) for page, title in enumerate(TITLES)
    ]
    corpus = write_tsv(tmp_path / "pages.tsv", [("title", "text"), *pages])
    prepare([corpus], tmp_path / "data", load_config(overrides={"corpus.holdout": 20}).corpus)
    task, quick = Retrieval.read(tmp_path / "data"), {"train.max_steps": 1}
    assert task.run(baselines.of_model(train(tmp_path / "data", tmp_path / "fair", overrides=quick)))["mrr"] > 0.5
    with pytest.raises(UserError, match="held no passages out"):
        task.run(baselines.of_model(train(corpus, tmp_path / "leaky", overrides=quick)))


@pytest.mark.slow
@pytest.mark.parametrize("relevant", ["b", "a"])
def test_a_beir_query_retrieves_the_page_with_its_own_id_only_if_that_is_relevant(tmp_path, relevant):
    texts = {"a": "rings of ice", "b": "rings of dust and rock", "c": "deserts"}
    pages = [{"_id": id, "title": "", "text": text} for id, text in texts.items()]
    folder = write_beir(tmp_path, pages, [{"_id": "a", "text": texts["a"]}], [("a", relevant, 1)])
    assert Retrieval.read(folder).run(open_subject("bm25", baseline_corpus(folder, [])))["mrr"] == 1


def test_a_beir_folder_is_trained_on_and_scored_as_it_is(tmp_path):
    """Pages share titles or have none, and the suite names no corpus."""
    pages = [
        {"_id": f"d{n}", "title": "Same" * (n % 2), "text": f"topic{'abc'[n % 3]} own{'x' * n}"} for n in range(30)
    ]
    queries = [{"_id": f"q{n}", "text": page["text"]} for n, page in enumerate(pages)]
    qrels = [
        ir_measures.Qrel(f"q{n}", f"d{(n + shift) % 30}", grade) for n in range(30) for shift, grade in ((0, 2), (3, 1))
    ]
    folder = write_beir(tmp_path / "beir", pages, queries, (qrel[:3] for qrel in qrels), split="dev")
    train(folder, tmp_path / "model", overrides={"train.max_steps": 1})
    suite = '[models]\nOurs = "model"\nBM25 = "bm25"\n[retrieval.Beir]\nqueries = "beir"\nsplit = "dev"\n'
    (tmp_path / "suite.toml").write_text(suite)
    content = run_suite(tmp_path / "suite.toml", tmp_path / "out", Workers(1))
    assert len(content["comparisons"]["retrieval"]["Beir"]) == 1
    for cell in content["results"]["retrieval"]["Beir"].values():
        (result,) = cell["runs"]
        assert result["coverage"]["known"] == 60 and result["mrr"] > 0.9
        assert_as_ir_measures(result, tmp_path / "out" / result["trec_files"][0], qrels)
