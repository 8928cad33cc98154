import json
import os
import shutil

import numpy as np
import pytest
import torch

from tests.instantiations.news import EU, pairs_of, story, write_news
from tests.instantiations.tiny_encoder import write_encoder
from textent_dist import UserError
from textent_dist.instantiations import Detector, Resources
from textent_dist.instantiations.candidates import UNKNOWN, Pairs, Text, Window
from textent_dist.instantiations.encoder.adapter import tuned_model
from textent_dist.instantiations.encoder.model import PairModel
from textent_dist.instantiations.encoder.passages import find_passages, passage_labels
from textent_dist.instantiations.encoder.pretrained import EXAMPLE, LONGEST, Pretrained
from textent_dist.instantiations.readers import read_texts
from textent_dist.instantiations.training import train_detector
from textent_dist.runtime.parallel import Workers

pytestmark = pytest.mark.usefixtures("english")
LONG = " ".join(story(number)["text"] for number in range(30))


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    return Pretrained(write_encoder(tmp_path_factory.mktemp("encoders") / "tiny"))


@pytest.fixture(scope="module")
def trained(english, news, pretrained, tmp_path_factory):
    out = tmp_path_factory.mktemp("detectors") / "mine"
    train_detector([news], out, resources=Resources(encoder=pretrained.folder), workers=Workers(1))
    return out


@pytest.fixture(scope="module")
def tuned(trained, pretrained):
    return Detector.load(trained, Resources(encoder=pretrained.folder))


@pytest.mark.parametrize("text", [EU, "It said \u200b😀 to us. " + EU.replace(" ", "\r\n ", 1), LONG])
def test_every_phrase_is_found_in_its_passage(pretrained, text):
    pairs = Pairs([Text("a", "Dogs bark."), Text("b", ""), Text("c", text)], Window())
    passages = list(find_passages(pairs, pretrained.tokenizer))
    assert max(len(passage.tokens) for passage in passages) <= LONGEST
    found = [
        "".join(pretrained.tokenizer.id_to_token(token).lstrip("#") for token in passage.tokens[first : last + 1])
        for passage in passages
        for first, _, last in passage.places
    ]
    assert found == [phrase.text.lower().replace(" ", "") for phrase in pairs.phrases]


def test_passage_labels_hold_singular_sets_and_leave_out_what_is_not_known(pretrained):
    text = "The band played. A singer left."
    band, singer = (0, 8), (17, 25)
    for rejected, reverse in ((None, 0), ([], UNKNOWN)):
        texts = [Text("t", text, links=[(band, singer)], rejected=rejected)]
        (labels,) = passage_labels(texts, list(find_passages(Pairs(texts, Window()), pretrained.tokenizer)), Window())
        assert list(zip(labels.sets, labels.items, labels.pair_targets[:, 0], strict=True)) == [
            (0, 1, 1),
            (1, 0, reverse),
        ]


def test_the_encoder_learns(tuned, pretrained, tmp_path):
    unseen = list(read_texts([write_news(tmp_path / "more.jsonl", 60)]))[40:]
    pairs = Pairs(unseen, Window())
    model, gold = tuned_model(pretrained, tuned.classifier.encoder.weights), pairs.labels() == 1
    scores = model.scores(list(find_passages(pairs, pretrained.tokenizer)), pairs.sets, pairs.items)
    assert (scores[gold][:, None] > scores[~gold]).mean() > 0.95


def test_merged_changes_score_as_in_training(pretrained):
    pairs, model = pairs_of(LONG), PairModel(pretrained).eval()
    arguments = list(find_passages(pairs, pretrained.tokenizer)), pairs.sets, pairs.items
    unchanged = model.scores(*arguments)
    for up in model.up:
        torch.nn.init.normal_(up.data)
    changed = model.scores(*arguments)
    assert tuned_model(pretrained, model.weights()).scores(*arguments) == pytest.approx(changed, abs=0.01)
    assert np.abs(changed - unchanged).max() > 0.03


def test_a_score_depends_on_the_encoder_but_on_neither_batch_nor_window(tuned, trained):
    text = story(1000)["text"]
    alone = {pair[2:]: pair.score for pair in tuned.detect(text, threshold=0)}
    texts = [Text("a", LONG), Text("b", ""), Text("c", text)]
    together = {pair[2:]: pair.score for pair in list(tuned.detect_all(texts, Window(0, 5), 0))[2][1]}
    assert {key: together[key] for key in alone} == pytest.approx(alone, rel=1e-3)
    without = {pair[2:]: pair.score for pair in Detector.load(trained).detect(text, threshold=0)}
    assert without.keys() == alone.keys() and without != pytest.approx(alone, rel=0.1)
    assert [pair.kind for pair in tuned.detect(text)] == ["member", "subset"]


def test_another_model_is_refused(trained, tmp_path):
    with pytest.raises(UserError, match=r"not the model .* give --encoder tiny"):
        Detector.load(trained, Resources(encoder=write_encoder(tmp_path, seed=1)))


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
@pytest.mark.parametrize("keep", [None, 50])
def test_a_missing_or_damaged_file(pretrained, tmp_path, name, keep):
    path = shutil.copytree(pretrained.folder, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[:keep]) if keep else path.unlink()
    with pytest.raises(UserError, match="cannot serve as --encoder"):
        Pretrained(path.parent).tokenizer, Pretrained(path.parent).load(1)


def test_a_mistyped_folder_is_not_sought_on_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(UserError, match="there is no such folder"):
        Pretrained("models/typo")


def test_too_few_texts(pretrained, tmp_path):
    few, resources = write_news(tmp_path / "few.jsonl", 6), Resources(encoder=pretrained.folder)
    with pytest.raises(UserError, match="needs 10 texts"):
        train_detector([few], tmp_path / "out", resources=resources, workers=Workers(1))


@pytest.mark.slow
def test_workers_give_the_same_pairs(tuned):
    def texts():
        return [Text(str(number), story(number)["text"] + " " * 130_000) for number in range(3)]

    here, there = (
        [pair.score for _, found in tuned.detect_all(texts(), workers=Workers(count)) for pair in found]
        for count in (1, 2)
    )
    assert len(here) == 6 and there == pytest.approx(here, rel=1e-3)


@pytest.mark.slow
def test_the_shipped_encoder_passes_the_detector_alone(shared_data, textent):
    try:
        Pretrained(EXAMPLE)
    except UserError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
    command = "instantiations", "eval", shared_data / "tne" / "dev-v1.1.jsonl.xz", "--no-paper", "--json"
    alone, joined = (json.loads(textent(*command, *more).stdout) for more in ((), ("--encoder", EXAMPLE)))
    for kind in ("member", "subset"):
        before, after = (report[kind]["natural"]["methods"]["detector"]["f1"] for report in (alone, joined))
        assert after > before + 0.02
