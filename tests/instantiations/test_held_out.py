"""A text counts once, and is never scored by what was trained on it."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.instantiations.news import EU, named, story, write_news
from textent_dist import UserError
from textent_dist.corpus.readers import ReadOptions
from textent_dist.instantiations import Resources
from textent_dist.instantiations.annotations import Candidate, Decision
from textent_dist.instantiations.candidates import UNKNOWN, Pairs, Window
from textent_dist.instantiations.copies import text_digest
from textent_dist.instantiations.evaluation import evaluate_detector
from textent_dist.instantiations.journal import Journal
from textent_dist.instantiations.knowledge import build_knowledge
from textent_dist.instantiations.readers import read_labelled
from textent_dist.instantiations.training import train_detector
from textent_dist.io.outputs import claim
from textent_dist.runtime.parallel import Workers

pytestmark = pytest.mark.usefixtures("english")


def evaluate(files, folder=None, trained_on=(), paper_training=()):
    settings = {"window": Window(), "folds": 2, "rounds": 2, "seed": 0, "workers": Workers(1)}
    paper = {"paper": bool(paper_training), "paper_training": paper_training}
    return evaluate_detector(files, folder, Resources(), trained_on=trained_on, **paper, **settings)


def write_stories(path, numbers):
    """With other ids and another ending than `write_news` gives them."""
    rows = (story(number) | {"id": f"new{number}", "text": story(number)["text"] + "\r\n"} for number in numbers)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def annotate(path, text, said):
    def span(words):
        return text.index(words), text.index(words) + len(words)

    journal = Journal(path)
    for (whole, item), yes in said.items():
        journal.add("t", Decision([Candidate(text, span(whole), span(item), (0, 1))], yes))
    return path


def merged_labels(files):
    pairs = Pairs(list(read_labelled(files).values()), Window())
    return dict(zip(named(pairs), pairs.labels().tolist(), strict=True)), pairs.coverage(Window())


def test_the_digest_that_saved_detectors_hold():
    assert (
        text_digest("\ufeffTwo dogs.\r\n")
        == text_digest("Two  dogs.")
        == 0xDDDB2355E4B5F52C
        != text_digest("Two dogs!")
    )


def test_two_annotators_of_one_text(tmp_path):
    uk, rates, back = ("several EU countries", "the UK"), ("several EU countries", "rates"), ("rates", "Inflation")
    mine = annotate(tmp_path / "mine", EU, {uk: True, rates: True})
    yours = annotate(tmp_path / "yours", f"\n{EU}\n", {uk: True, rates: False, back: False})
    for files in ([mine, yours], [yours, mine, mine]):
        labels, coverage = merged_labels(files)
        assert labels == {uk: 1, rates: UNKNOWN, back: 0, rates[::-1]: UNKNOWN}
        assert coverage == {"covered": 1, "the files disagree": 1}


def test_an_answer_against_a_fully_labelled_copy(tmp_path):
    tne = write_stories(tmp_path / "tne.jsonl", [1])
    disputed = {("twelve countries", "France"): False, ("twelve countries", "3 meetings"): True}
    mine = annotate(tmp_path / "mine", story(1)["text"], disputed)
    assert merged_labels([mine, tne])[0] == merged_labels([tne])[0] | dict.fromkeys(disputed, UNKNOWN)


def test_a_detector_is_scored_only_on_new_texts(tmp_path):
    first, again = write_news(tmp_path / "first.jsonl", 12), write_stories(tmp_path / "again.jsonl", range(12))
    train_detector([first, again], tmp_path / "mine", workers=Workers(1))
    header = json.loads((tmp_path / "mine" / "detector.json").read_text())
    assert (header["texts"], header["instantiations"]) == (12, 24)
    with pytest.raises(UserError, match="trained on all 12 texts"):
        evaluate([again], tmp_path / "mine")
    mixed = evaluate([write_stories(tmp_path / "mixed.jsonl", range(8, 15))], tmp_path / "mine")
    new = evaluate([write_stories(tmp_path / "new.jsonl", range(12, 15))], tmp_path / "mine")
    assert mixed == new | {"training_texts_left_out": 4} and new["texts"] == 3


def test_the_papers_method_is_scored_only_on_new_texts(tmp_path):
    training = write_news(tmp_path / "training.jsonl", 6)
    with pytest.raises(UserError, match="--train holds all 6 texts"):
        evaluate([training], paper_training=[training])
    report = evaluate([write_stories(tmp_path / "test.jsonl", range(4, 9))], paper_training=[training])
    assert (report["texts"], report["member"]["natural"]["instantiations"]) == (3, 3)


def test_a_released_detector_needs_its_training_files_named(tmp_path):
    released = Path(__file__).parents[1] / "released" / "0.2.0" / "detector"
    count = json.loads((released / "detector.json").read_text())["texts"]
    test = write_stories(tmp_path / "test.jsonl", range(count - 2, count + 3))
    for too_few in ([], [write_news(tmp_path / "part.jsonl", count - 1)]):
        with pytest.raises(UserError, match="--trained-on"):
            evaluate([test], released, too_few)
    assert evaluate([test], released, [write_news(tmp_path / "all.jsonl", count)])["texts"] == 3


def test_the_shipped_detector_knows_its_training_texts(shared_data, textent):
    train = shared_data / "tne" / "train-members-rebuilt.jsonl.xz"
    assert "trained on all 3,988 texts" in textent("instantiations", "eval", train, fails=True).stderr


def test_outputs_are_claimed_before_any_input_is_read(tmp_path, textent):
    out, missing = tmp_path / "out.jsonl", tmp_path / "missing.jsonl"
    jobs = lambda: train_detector([missing], out), lambda: build_knowledge([missing], out, ReadOptions(), Workers(1))
    with claim(out), ThreadPoolExecutor(1) as other_run:
        for job in jobs:
            assert "another run is writing" in str(other_run.submit(job).exception())
        for command in ("detect", "annotate"):
            result = textent("instantiations", command, missing, "--detector", missing, "--out", out, fails=True)
            assert "another run is writing" in result.stderr
    write_news(out, 1)
    assert "is an input too" in textent("instantiations", "detect", out, "--out", out, "--overwrite", fails=True).stderr


def test_advice_without_gold_pairs_names_no_option(tmp_path):
    with pytest.raises(UserError, match="no gold pair is a candidate") as refusal:
        train_detector([annotate(tmp_path / "mine", EU, {("rates", "Inflation"): False})], tmp_path / "out")
    assert "--" not in str(refusal.value)
