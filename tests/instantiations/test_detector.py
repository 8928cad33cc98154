import json
import shutil

import pytest

from tests.instantiations.news import EU, story
from textent_dist import UserError
from textent_dist.instantiations import Detector, Instantiation
from textent_dist.instantiations.candidates import Text, Window
from textent_dist.instantiations.detector import DEFAULT, Mention, mark_up
from textent_dist.instantiations.training import train_detector
from textent_dist.runtime.parallel import Workers

TREATY = "😀 Three countries signed the treaty on Monday. France and Germany ratified it at once. Spain waited."


def brief(found):
    return [(pair.kind, pair.set.text, pair.item.text) for pair in found]


def test_the_default_detector(detector):
    assert brief(detector.detect(EU)) == [("member", "several EU countries", "the UK")]
    found = detector.detect(TREATY, distance=2)
    assert [pair.item.text for pair in found] == ["France", "Germany", "Spain"]
    assert all(TREATY[end.start : end.end] == end.text for pair in found for end in (pair.set, pair.item))


@pytest.mark.parametrize("text", ["", " \n", "Hello", "The dog slept. A cat ran.", "The dogs slept."])
def test_texts_without_candidates(detector, text):
    assert detector.detect(text, threshold=0) == []


def test_a_score_depends_on_neither_batch_nor_window(detector):
    alone = {pair[2:]: pair.score for pair in detector.detect(TREATY, threshold=0)}
    texts = [Text("a", EU), Text("b", ""), Text("c", TREATY)]
    together = {pair[2:]: pair.score for pair in list(detector.detect_all(texts, Window(0, 5), 0))[2][1]}
    assert len(together) > len(alone) > 0
    assert {key: together[key] for key in alone} == pytest.approx(alone, rel=1e-3)


def test_mark_up_nests():
    text = "the kids' toys. One"
    kids, toys, one = (Mention(start, end, text[start:end]) for start, end in ((0, 8), (0, 14), (16, 19)))
    found = [Instantiation("member", 0.5, kids, one), Instantiation("member", 0.25, toys, one)]
    assert mark_up(text, found) == "[[the kids]{set 1}' toys]{set 2}. [One]{member of 1: 0.50; member of 2: 0.25}"


def test_a_trained_detector_finds_new_pairs(english, news, tmp_path):
    train_detector([news], tmp_path / "mine", workers=Workers(1))
    unseen = story(1000)
    whole, member, subset, _ = (unseen["text"][np["first_char"] : np["last_char"]] for np in unseen["nps"])
    found = Detector.load(tmp_path / "mine").detect(unseen["text"])
    assert brief(found) == [("member", whole, member), ("subset", whole, subset)]
    saved = b"".join(file.read_bytes() for file in (tmp_path / "mine").iterdir())
    assert not any(name.encode() in saved for name in (news.name, news.parent.name, tmp_path.name))
    with pytest.raises(UserError, match="--overwrite"):
        train_detector([news], tmp_path / "mine")


@pytest.mark.parametrize("name", ["trees.txt.xz", "networks.safetensors", "trained_on.safetensors", "detector.json"])
def test_a_damaged_detector(tmp_path, name):
    path = shutil.copytree(DEFAULT, tmp_path / "copy") / name
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(UserError, match="damaged"):
        Detector.load(path.parent)


def test_detect_command(english, textent, tmp_path):
    (tmp_path / "eu.txt").write_text(EU)
    (pair,) = map(json.loads, textent("instantiations", "detect", tmp_path / "eu.txt", "--json").stdout.splitlines())
    assert 0 < pair.pop("score") < 1
    assert pair == {
        "title": "eu",
        "kind": "member",
        "set": {"start": 18, "end": 38, "text": "several EU countries"},
        "item": {"start": 43, "end": 49, "text": "the UK"},
    }
    assert "does not exist" in textent("instantiations", "detect", tmp_path / "none.txt", fails=True).stderr
