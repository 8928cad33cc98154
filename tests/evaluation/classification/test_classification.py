import csv
import json
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from tests.evaluation.world import DIM, TITLES, WORDS, labelled_rows, make_model, write_tsv
from textent_dist import UserError
from textent_dist.corpus.readers import read_documents
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.evaluation import baselines
from textent_dist.evaluation.classification.bags import SMALL_SET, Bagger, frequent_pairs, normalised
from textent_dist.evaluation.classification.finetune import fine_tune, tuning_config
from textent_dist.evaluation.classification.labelled import Labelled
from textent_dist.evaluation.classification.network import Network
from textent_dist.evaluation.classification.scores import classification_metrics
from textent_dist.evaluation.classifier import Classifier
from textent_dist.evaluation.sources import open_subject
from textent_dist.evaluation.tasks import Classification
from textent_dist.kernels.backends import open_backend
from textent_dist.linking import build_linker
from textent_dist.model import TextEnt

QUICK = ["epochs=4"]


def labelled(count, seed=0, words=WORDS):
    labels, texts = zip(*labelled_rows(count, seed, words), strict=True)
    return Labelled(texts, labels, [()] * count)


def accuracy(classifier, texts):
    return metrics.accuracy_score(texts.labels, classifier.predict(texts.texts, texts.entities)[0])


@pytest.mark.parametrize("seed", range(3))
def test_metrics_match_scikit_learn(seed):
    random = np.random.default_rng(seed)
    gold, predicted = random.choice(list("abcd"), 50).tolist(), random.choice(list("bcde"), 50).tolist()
    ours = classification_metrics(gold, predicted)
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(gold, predicted))
    assert ours["macro_f1"] == pytest.approx(metrics.f1_score(gold, predicted, average="macro"))
    assert list(ours["class_f1"].values()) == pytest.approx(metrics.f1_score(gold, predicted, average=None))
    assert ours["confusion"] == metrics.confusion_matrix(gold, predicted).tolist()


@pytest.mark.parametrize("margin", [0, 2])
def test_a_step_follows_autograd_and_the_folded_scores_are_the_networks(margin):
    import torch

    random, model = np.random.default_rng(0), make_model()
    bagger = Bagger.of(model.vocabulary, "full")
    texts, entities = ["planeta riverb planeta", "poetc"], [["Poet 2", "River 1"], []]
    bags = normalised(bagger.tokens(texts, entities), np.ones(len(bagger)), unit_length=False)
    start = model.tables["inputs"], random.normal(0, 0.3, (DIM, 2 * DIM)).astype(np.float32)
    with closing(open_backend("numba", 1)) as backend:
        network = Network(backend, *map(np.copy, start), 3, random, row_rate=0.1, layer_rate=1e-3, margin=margin)
        rows, projection, layer = (torch.tensor(array, requires_grad=True) for array in (*start, network.layer))
        first = len(bagger.words)
        means = [rows[[0, 4, 0]].mean(0), rows[[first + 2, first + 1]].mean(0), rows[8], torch.zeros(DIM)]
        logits = torch.cat(means).reshape(2, -1) @ projection.T @ layer
        folded = Classifier(list("abc"), bagger, "mean", None, network.id_scores(first), network.bias, {})
        np.testing.assert_allclose(folded.logits(bags), logits.detach(), atol=1e-5)

        network.step(bags, np.array([2, 0]), np.ones(2, np.float32))
    margins = margin * torch.eye(3)[[2, 0]]
    torch.nn.functional.cross_entropy(logits - margins, torch.tensor([2, 0]), reduction="sum").backward()
    torch.optim.Adam([projection, layer]).step()
    expected_rows = rows - 0.1 * rows.grad / (rows.grad.square().mean(1, keepdim=True) + 1e-2).sqrt()
    for ours, expected in ((network.rows, expected_rows), (network.projection, projection), (network.layer, layer)):
        np.testing.assert_allclose(ours, expected.detach(), atol=1e-5)


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_new_words_get_rows_and_the_model_stays_as_it_was(recipe):
    model, new = make_model(), [f"new{word}" for word in WORDS]
    classifier = fine_tune(model, labelled(150, words=new), tuning_config(recipe, QUICK))
    assert accuracy(classifier, labelled(60, 1, new)) == 1
    assert classifier.summary["vocabulary"] == {"words": 39, "entities": 0, "new": 39}
    assert all(np.array_equal(table, make_model().tables[name]) for name, table in model.tables.items())


def test_a_frozen_classifier_knows_the_models_words_and_no_others():
    classifier = fine_tune(make_model(), labelled(60, words=WORDS[:18]), tuning_config("default", ["frozen=true"]))
    assert accuracy(classifier, labelled(60, 1, WORDS[18:])) == 1
    assert "the" not in classifier.bagger.words


def test_a_few_right_dev_texts_do_not_make_it_certain():
    classifier = fine_tune(make_model(), labelled(60))
    assert classifier.predict(labelled(60, 1).texts)[1].max(1).mean() == pytest.approx(7 / 8, abs=0.07)


def test_the_vocabulary_is_cut_at_two_unless_the_set_is_small():
    def words(count):
        texts = Labelled(["twice twice once"] + [""] * (count - 1), ["a"] * count, [()] * count)
        return list(Bagger.count(texts, make_model().vocabulary.tokenizer, "full").words)

    assert words(2000) == ["twice"] and words(1999) == ["twice", "once"]


def test_a_small_set_teaches_the_other_forms_of_its_words(tmp_path):
    model = make_model()
    model = TextEnt(
        replace(model.vocabulary, tokenizer=Tokenizer(flexible=True, language="english")), model.tables, model.config
    )
    texts = Labelled(["refunds", "crashes"] * 10, ["billing", "bug"] * 10, [()] * 20)
    fine_tune(model, texts).save(tmp_path / "saved")
    assert Classifier.load(tmp_path / "saved").predict(["refunded", "crashing"])[0] == ["billing", "bug"]
    assert "refunded" not in fine_tune(model, texts, tuning_config("paper", QUICK)).bagger.words


def test_word_pairs_come_from_the_opening_of_one_text():
    bagger = Bagger.of(make_model().vocabulary, "full")
    a, b, c = WORDS[:3]
    bagger = replace(bagger, pairs=frequent_pairs(bagger.tokens([f"{a} {b} {c}", f"{a} {b}"], [[], []]), 2))
    texts = [a, b, "", f"{b} {a}", f"{c} " * 28 + f"{a} {b}", f"{c} " * 29 + f"{a} {b}", f"{c} {c}", f"{a} {b}"]
    tokens = bagger.tokens(texts, [[]] * 7 + [TITLES[:1]])
    second_bags = [ids.tolist() for ids in np.split(tokens.rows, tokens.offsets[1:-1])[1::2]]
    entity, pair = len(bagger.words), len(bagger.words) + len(bagger.entities)
    assert second_bags == [[], [], [], [], [pair], [], [], [entity, pair]]


def test_a_large_set_teaches_word_order_and_the_saved_classifier_keeps_it(tmp_path):
    both, labels = ["dog bites man", "man bites dog"], ["usual", "news"]
    texts = Labelled(both * (SMALL_SET // 2), labels * (SMALL_SET // 2), [()] * SMALL_SET)
    classifier = fine_tune(make_model(), texts, tuning_config("default", ["epochs=1"]))
    classifier.save(tmp_path / "saved")
    predicted, probabilities = Classifier.load(tmp_path / "saved").predict(both)
    assert predicted == labels and not classifier.summary["linked"]
    np.testing.assert_array_equal(probabilities, classifier.predict(both)[1])
    for recipe, change in (("paper", "epochs=1"), ("default", "pairs=false")):
        assert not len(fine_tune(make_model(), texts, tuning_config(recipe, [change, "patience=1"])).bagger.pairs)


def test_dev_chooses_an_early_epoch_only_if_it_wins_by_more_than_the_tolerance():
    """The labels are random, so dev's accuracy only wanders."""
    texts = replace(labelled(300), labels=np.random.default_rng(0).choice(list("abc"), 300).tolist())

    def epochs(*overrides):
        config = tuning_config("default", overrides)
        return {fine_tune(make_model(), texts, config, seed).summary["epoch"] for seed in range(3)}

    assert min(epochs()) < 6 and epochs("tolerance=0.5") == {6}


@pytest.mark.parametrize(("variant", "learns"), [("full", True), ("entity", True), ("word", False)])
def test_entities_reach_the_variants_that_read_them(variant, learns):
    texts = replace(labelled(90), texts=["the same"] * 90, entities=[[TITLES[n % 9]] for n in range(90)])
    assert (accuracy(fine_tune(make_model(variant), texts, tuning_config("default", QUICK)), texts) == 1) == learns


def test_a_saved_classifier_repeats_and_ignores_the_rest_of_its_batch(tmp_path):
    first, second = (fine_tune(make_model(), labelled(60), tuning_config("default", QUICK), seed=4) for _ in range(2))
    first.save(tmp_path / "saved")
    texts = ["", "unheard of", *labelled(5, 1).texts]
    alone = np.vstack([Classifier.load(tmp_path / "saved").predict([text])[1] for text in texts])
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(second.predict(texts)[1], alone, atol=1e-6)


@pytest.mark.parametrize("name", ["bow-svm", "tfidf-svm", "svd", pytest.param("boe", marks=pytest.mark.slow)])
def test_baselines_learn_the_topics(world, name):
    task = Classification(labelled(900), labelled(60, 1), tuning_config())
    assert task.run(open_subject(name, [str(world / "corpus.jsonl")]), 0)["accuracy"] > 0.9


def test_mistakes_in_the_recipe_are_named():
    with pytest.raises(UserError, match="did you mean dropout"):
        tuning_config("default", ["dropuot=0.1"])
    with pytest.raises(UserError, match=r"dropout is 1\.0"):
        tuning_config("paper", ["dropout=1"])


def test_from_a_spreadsheet_to_a_spreadsheet(world, textent):
    outputs = "--out", world / "classifier", "--plot", world / "confusion.png"
    result = textent("eval", "classify", world / "vectors.txt", "--data", world / "texts.tsv", *outputs, "--json")
    scores = json.loads(result.stdout)
    assert scores["accuracy"] == scores["tfidf_svm"]["accuracy"] == 1
    assert scores["comparisons"][0]["scores"]["accuracy"] == {"difference": 0, "low": 0, "high": 0}
    assert str(world) not in (world / "classifier" / "classifier.json").read_text()
    assert (world / "confusion.png").read_bytes().startswith(b"\x89PNG")

    (world / "new.csv").write_text("ID;Text\n-7;=riverb+riverc\n8;poeta poetd\n")
    textent("classify", world / "classifier", world / "new.csv", "--out", world / "out.csv")
    rows = list(csv.reader((world / "out.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert [row[:3] for row in rows] == [
        ["ID", "Text", "predicted"],
        ["-7", "'=riverb+riverc", "river"],
        ["8", "poeta poetd", "poet"],
    ]


@pytest.mark.slow
def test_a_linker_gives_plain_text_its_entities(world):
    linker = build_linker([world / "corpus.jsonl"], world / "linker")
    (world / "plain.tsv").write_text(
        "".join(f"{title.split()[0]}\tSee {title} at {n}\n" for n, title in enumerate(TITLES[:9] * 9))
    )
    task = Classification.read(world / "plain.tsv", None, tuning_config("default", QUICK), linker=linker)
    assert task.run(baselines.of_model(make_model("entity")), 0)["accuracy"] == 1


def test_test_texts_are_not_trained_on(tmp_path):
    rows, tested = labelled_rows(30), labelled_rows(9, seed=1)
    copies = [(label, f" {text.upper()}") for label, text in tested]
    train, test = write_tsv(tmp_path / "a.tsv", rows + copies), write_tsv(tmp_path / "b.tsv", tested)
    task = Classification.read(train, test, tuning_config())
    assert task.train.texts == [text for _, text in rows] and len(task.test) == 9
    with pytest.raises(UserError, match="test texts too"):
        Classification.read(test, test, tuning_config())


def with_shuffled_rows(model):
    """The same vocabulary and weights, but each word has another's vector."""
    inputs = np.random.default_rng(0).permutation(model.tables["inputs"])
    return TextEnt(model.vocabulary, model.tables | {"inputs": inputs}, model.config)


def test_fine_tuning_begins_with_what_the_model_knows():
    """Every training text has all the words of the test texts, so only the model's vectors tell their classes."""
    train = labelled(60, words=WORDS[:18])
    train = replace(train, texts=[" ".join([text, *WORDS[18:]]) for text in train.texts])
    test, model = labelled(300, 1, WORDS[18:]), make_model()
    real, control = (accuracy(fine_tune(one, train), test) for one in (model, with_shuffled_rows(model)))
    assert real > 0.9 and control < 0.6


@pytest.mark.slow
def test_a_real_models_vectors_classify_from_few_texts(demo_model, demo_dump):
    """From three sentences of each article, tell which article another sentence is from."""
    articles = [page for page in read_documents([demo_dump]) if len(page.text) > 30_000][:10]
    sentences = {page.title: [part for part in page.text[:10_000].split(". ") if len(part) > 60] for page in articles}

    def texts(part):
        labels, texts = zip(*((title, text) for title, own in sentences.items() for text in own[part]), strict=True)
        return Labelled(texts, labels, [()] * len(texts))

    model, frozen = TextEnt.load(demo_model), tuning_config("default", ["frozen=true"])
    train, test = texts(slice(3)), texts(slice(3, None))
    real, control = (accuracy(fine_tune(one, train, frozen), test) for one in (model, with_shuffled_rows(model)))
    assert real > control + 0.1
