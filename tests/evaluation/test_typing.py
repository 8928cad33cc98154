import json

import numpy as np
import pytest
from sklearn import metrics

from tests.evaluation.world import TITLES, TOPICS, make_model, write_tsv
from textent_dist import UserError
from textent_dist.evaluation import baselines, entity_typing
from textent_dist.evaluation.complete_types import complete_types
from textent_dist.evaluation.entity_typing import Split, best_thresholds, train_typer, typing_metrics
from textent_dist.evaluation.task_files import read_types
from textent_dist.evaluation.tasks import Typing

SPLITS = ("train", "dev", "test")


def random_case(seed):
    random = np.random.default_rng(seed)
    labels = random.random((60, 7)) < 0.3
    labels[np.arange(60), random.integers(7, size=60)] = True
    return np.round(labels + random.normal(size=labels.shape), 1), labels


def test_worked_example():
    scores = np.array([[0.9, 0.8, 0.7, 0.1], [0.6, 0.2, 0.9, 0.1]])
    labels = np.array([[1, 0, 1, 0], [1, 0, 0, 0]], bool)
    assert typing_metrics(scores, labels, np.array([0.5, 0.85, 0.5, 0.5])) == pytest.approx(
        {
            "p_at_1": (1 + 0) / 2,
            "bep": (1 / 2 + 0) / 2,
            "best_f1": (4 / 5 + 2 / 3) / 2,
            "accuracy": (1 + 0) / 2,
            "micro_f1": 6 / 7,
            "macro_f1": (1 + 2 / 3) / 2,
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_metrics_and_thresholds_match_scikit_learn(seed):
    scores, labels = random_case(seed)
    thresholds = best_thresholds(scores, labels)
    ours, assigned = typing_metrics(scores, labels, thresholds), scores > thresholds
    assert ours["accuracy"] == pytest.approx(metrics.accuracy_score(labels, assigned))
    assert ours["micro_f1"] == pytest.approx(metrics.f1_score(labels, assigned, average="micro"))
    assert ours["macro_f1"] == pytest.approx(metrics.f1_score(labels, assigned, average="samples"))
    for gold, column, chosen in zip(labels.T, scores.T, assigned.T, strict=True):
        precision, recall, _ = metrics.precision_recall_curve(gold, column)
        best = np.max(2 * precision * recall / np.maximum(precision + recall, 1e-12))
        assert metrics.f1_score(gold, chosen) == pytest.approx(best)


def test_the_mlp_takes_the_steps_of_torch(monkeypatch):
    import torch

    monkeypatch.setattr(entity_typing, "MAX_EPOCHS", 1)
    vectors, labels = random_case(0)
    split = Split(vectors.astype(np.float32), labels, np.ones(len(labels), bool))
    typer = train_typer(split, split, seed=3, rescale=False)

    random = np.random.default_rng(3)
    weights = [torch.tensor(random.uniform(-1, 1, s) / s[0] ** 0.5, requires_grad=True) for s in ((7, 200), (200, 7))]
    adam = torch.optim.Adam(weights)
    for rows in np.split(random.permutation(60), [32]):
        adam.zero_grad()
        logits = torch.tanh(torch.tensor(vectors[rows]) @ weights[0]) @ weights[1]
        gold = torch.tensor(labels[rows], dtype=torch.float64)
        torch.nn.functional.binary_cross_entropy_with_logits(logits, gold, reduction="sum").backward()
        adam.step()
    np.testing.assert_allclose(typer.hidden, weights[0].detach(), atol=1e-5)
    np.testing.assert_allclose(typer.output, weights[1].detach(), atol=1e-5)


def test_the_length_of_the_vectors_does_not_matter():
    vectors, labels = random_case(1)
    short, long = (Split(scale * vectors.astype(np.float32), labels, np.ones(60, bool)) for scale in (1 / 64, 64))
    logits = (train_typer(split, split).logits(split.vectors) for split in (short, long))
    np.testing.assert_allclose(*logits, atol=1e-4)


def test_a_missing_entity_gets_no_type():
    """A rare type whose dev examples are all missing would suit the missing entities best."""
    model, types = make_model(), {title: [TOPICS[number % 3]] for number, title in enumerate(TITLES)}
    train, dev, test = (dict(list(types.items())[first : first + 30]) for first in (0, 30, 60))
    for name, split in (("train", train), ("dev", dev), ("test", test)):
        split |= {f"Missing {name} {number}": ["comet"] for number in range(10)}
    scores = entity_typing.evaluate_typing(model.entity_vectors, model.vocabulary.find_target, train, dev, test)
    assert scores["items"]["sizes"][30:] == [1] * 10
    for name in ("p_at_1", "bep", "best_f1", "accuracy", "macro_f1"):
        assert scores[name] == pytest.approx(30 / 40 * scores["known_only"][name])
    assert scores["known_only"]["macro_f1"] > 0.9


def test_a_type_without_training_examples_is_never_assigned():
    vectors, labels = random_case(2)
    dev = Split(vectors.astype(np.float32), labels, np.ones(60, bool))
    typer = train_typer(dev.take(~labels[:, 0]), dev)
    assert not (typer.logits(dev.vectors) > typer.thresholds)[:, 0].any()


def test_test_entities_are_not_trained_on_under_any_name(world):
    files, model = [world / f"types.{split}.tsv" for split in SPLITS], baselines.of_model(make_model())
    clean = Typing.read(*files).run(model, 0)
    with files[0].open("a") as train:
        train.writelines(f"{title.replace(' ', '_')}\tthing\n" for title in TITLES[60:])
    leaky = Typing.read(*files).run(model, 0)
    assert (leaky["overlap"], leaky["items"]) == (30, clean["items"])
    with pytest.raises(UserError, match="every entity of the train set is in"):
        Typing.read(files[2], files[1], files[2]).run(model, 0)


def test_too_many_types_are_refused_before_they_are_scored(tmp_path):
    with pytest.raises(UserError, match="20,000 distinct types"):
        read_types(write_tsv(tmp_path / "types.tsv", ((f"e{n}", f"t{n}") for n in range(20_000))))


def test_the_command_reports_both_settings_and_coverage(world, textent):
    with (world / "types.test.tsv").open("a") as file:
        file.writelines(f"Missing {number}\tcomet\n" for number in range(10))
    files = [word for split in SPLITS for word in (f"--{split}", world / f"types.{split}.tsv")]
    result = textent("eval", "typing", world / "vectors.txt", *files, "--json")
    scores = json.loads(result.stdout)
    assert scores["p_at_1"] == scores["bep"] == 30 / 40 and scores["known_only"]["p_at_1"] == 1
    assert scores["known_only"]["micro_f1"] == 1 and scores["micro_f1"] == pytest.approx(2 * 60 / (60 + 70))
    assert "30 of 40 test" in result.stderr and "the 10 test entities that it lacks" in result.stderr


@pytest.mark.parametrize(
    "content",
    [
        "Hixton, Wisconsin\tcity place\n1984\tbook\n",
        "\ufeffTitle\tTypes\r\n\r\nHixton, Wisconsin\tcity, place\r\n1984\tbook\r\nUntyped\t\r\n",
        "Hixton, Wisconsin\tcity\n1984\tbook\nHixton, Wisconsin\tplace\n",
        "freebase_id\twikipedia_title\ttypes\n/m/01\tHixton, Wisconsin\tcity,place\n/m/02\t1984\tbook\n",
        'Our types\ntitle;types\n"Hixton, Wisconsin";city|place\n1984;book\n',
        '{"title": "Hixton, Wisconsin", "types": ["city", "place"]}\n{"title": 1984, "types": "book"}\n',
    ],
)
def test_types_as_people_save_them(tmp_path, content):
    (tmp_path / "types").write_text(content, encoding="utf-8", newline="")
    assert read_types(tmp_path / "types") == {"Hixton, Wisconsin": ["city", "place"], "1984": ["book"]}


def test_figment(shared_data):
    types = read_types(shared_data / "figment" / "dev.tsv.xz")
    assert len(types) == 37_036 and len(entity_typing.type_names(types)) == 102


def test_vectors_named_by_freebase_ids(tmp_path):
    rows = [(f"/m/0_{number}", title, TOPICS[number % 3]) for number, title in enumerate(TITLES)]
    header = ("freebase_id", "wikipedia_title", "types")
    files = [write_tsv(tmp_path / split, [header, *rows[30 * n : 30 * n + 30]]) for n, split in enumerate(SPLITS)]
    vectors = baselines.of_vectors([row[0] for row in rows], make_model().entity_vectors)
    assert Typing.read(*files).run(vectors, 0)["p_at_1"] == 1


def test_a_model_of_other_entities_is_refused(world):
    vectors = baselines.of_vectors(["ENTITY/Other"], np.ones((1, 4), np.float32))
    with pytest.raises(UserError, match=r"no entity of the train set .*Planet 0"):
        Typing.read(*(world / f"types.{split}.tsv" for split in SPLITS)).run(vectors, 0)


def test_types_are_completed_for_the_entities_without(world, textent):
    out = world / "completed.jsonl"
    textent("complete-types", world / "vectors.txt", "--types", world / "types.train.tsv", "--out", out)
    rows = list(map(json.loads, out.read_text().splitlines()))
    assert {row["title"] for row in rows} == set(TITLES[30:])
    topics = [row for row in rows if row["type"] != "thing"]
    assert len(topics) >= 55 and all(row["title"].lower().startswith(row["type"]) for row in topics)
    assert all(0 < row["score"] <= 1 for row in rows)


def test_completion_gives_no_type_to_an_entity_without_a_vector():
    vectors = np.array(make_model().entity_vectors)
    vectors[-1] = 0
    types = {title: [title.split()[0]] for title in TITLES[:30]}
    rows = complete_types(baselines.of_vectors(TITLES, vectors), types)
    assert {row["title"] for row in rows} == set(TITLES[30:-1])


def test_completion_does_not_write_over_its_input(world, textent):
    types = world / "types.train.tsv"
    result = textent(
        "complete-types", world / "vectors.txt", "--types", types, "--out", types, "--overwrite", fails=True
    )
    assert "is an input too" in result.stderr


@pytest.mark.parametrize(("count", "message"), [(3, "at least 10"), (90, "nothing to complete")])
def test_completion_needs_entities_of_both_kinds(count, message):
    with pytest.raises(UserError, match=message):
        list(complete_types(baselines.of_model(make_model()), {title: ["thing"] for title in TITLES[:count]}))
