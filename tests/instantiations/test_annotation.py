import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.browser import browser, served, wait_for  # noqa: F401
from tests.instantiations.news import EU, story
from textent_dist import UserError
from textent_dist.instantiations import Detector
from textent_dist.instantiations.agreement import measure_agreement
from textent_dist.instantiations.annotations import Candidate, Decision, Journal, open_journal, read_annotations
from textent_dist.instantiations.candidates import Text, Window
from textent_dist.instantiations.session import Session
from textent_dist.instantiations.training import train_detector
from textent_dist.runtime.parallel import Workers


def start(path, texts=(EU,), ranker=None):
    return Session([Text("t", text) for text in texts], Window(), Journal(path), ranker)


def asked(session):
    pair = session.view()["pair"]
    return pair and (pair["set"], pair["item"])


def answers(path):
    found = read_annotations(path).answers().items()
    return {(pair.text[slice(*pair.set)], pair.text[slice(*pair.item)]): yes for pair, yes in found}


def test_answers_survive_a_restart_and_can_be_undone(english, tmp_path):
    path = tmp_path / "mine.jsonl"
    start(path).answer("yes")
    session = start(path)
    assert asked(session) == ("several EU countries", "rates")
    session.answer("item_is_no_mention")
    assert asked(session) is None and len(answers(path)) == 4
    start(path).answer("undo")
    assert answers(path) == {("several EU countries", "the UK"): True}
    start(path).answer("no")
    start(path).answer("no_to_rest")
    assert list(answers(path).values()) == [True, False, False, False]


def test_a_torn_last_line_costs_only_itself(english, tmp_path):
    path = tmp_path / "mine.jsonl"
    session = start(path)
    session.answer("yes")
    session.answer("yes")
    path.write_bytes(path.read_bytes()[:-9])
    start(path).answer("no")
    assert list(answers(path).values()) == [True, False]


def test_other_files_and_second_writers_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(UserError, match="is not an annotation file"):
        Journal(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "precious"
    with open_journal(tmp_path / "a.jsonl"), pytest.raises(UserError, match="another run is writing"):
        ThreadPoolExecutor(1).submit(open_journal(tmp_path / "a.jsonl").__enter__).result()


def test_likeliest_first(detector, tmp_path):
    texts = ["The dogs slept. A cat is ill.", EU]
    assert asked(start(tmp_path / "a.jsonl", texts)) == ("The dogs", "A cat")
    assert asked(start(tmp_path / "b.jsonl", texts, detector)) == ("several EU countries", "the UK")


def test_annotations_train_a_detector(english, tmp_path):
    session = start(tmp_path / "mine.jsonl", [story(number)["text"] for number in range(12)])
    while pair := asked(session):
        session.answer("yes" if pair[0].startswith("twelve") and "meetings" not in pair[1] else "no")
    train_detector([tmp_path / "mine.jsonl"], tmp_path / "detector", workers=Workers(1))
    found = Detector.load(tmp_path / "detector").detect(story(99)["text"])
    assert found and all(pair.set.text.startswith("twelve") for pair in found)


def test_the_three_kappas(tmp_path, textent):
    # Two sets, in sentences 0 and 2, against two items in sentence 1.
    pairs = [Candidate("abcdef", (s, s + 1), (i, i + 1), (s, 1)) for s in (0, 2) for i in (4, 5)]
    for name, said in (("a", [True, False, False, False]), ("b", [False, False, True, False])):
        journal = Journal(tmp_path / name)
        for pair, yes in zip(pairs, said, strict=True):
            journal.add("t", Decision([pair], yes))
    journal.add("t", Decision([pairs[0]._replace(text="unshared")], True))
    result = textent("instantiations", "agreement", tmp_path / "a", tmp_path / "b", "--json")
    assert json.loads(result.stdout) == {
        "phrase_pairs": {"units": 4, "agreement": 0.5, "kappa": pytest.approx(-1 / 3)},
        "candidate_members": {"units": 2, "agreement": 1, "kappa": 1},
        "sentence_pairs": {"units": 2, "agreement": 0, "kappa": -1},
        "not_a_mention": {"units": 4, "agreement": 1, "kappa": None},
    }
    assert "1 pairs that only one file judges" in result.stderr
    with pytest.raises(UserError, match="no pair in common"):
        measure_agreement(tmp_path / "a", Journal(tmp_path / "c").path)


@pytest.mark.slow
def test_the_page_in_chromium(english, browser, tmp_path):  # noqa: F811
    title, out = "<img src=x onerror=alert(1)>", tmp_path / "mine.jsonl"
    (tmp_path / "eu.jsonl").write_text(json.dumps({"title": title, "text": f"😀 <b>\n\n{EU}"}))

    def shows(name, text):
        wait_for(browser, lambda: text in browser.find_element("id", name).text)

    def press(keys):
        browser.find_element("tag name", "body").send_keys(keys)

    command = "instantiations", "annotate", tmp_path / "eu.jsonl", "--out", out
    with served(*command, "--likeliest-first") as url:
        browser.get(url)
        shows("question", "Is the UK a member of several EU countries?")
        assert browser.find_element("id", "title").text == title
        assert browser.find_element("css selector", "#passage .item").text == "the UK"
        assert not browser.find_elements("css selector", "img, b")
        press("nuY")
        wait_for(browser, lambda: answers(out) == {("several EU countries", "the UK"): True})
        shows("count", "1 of")
        assert browser.get_log("browser") == []
    press("n")
    shows("problem", "Not saved")
    with served(*command) as url:
        browser.get(url)
        shows("count", "1 of")
        first = browser.current_window_handle
        browser.switch_to.new_window()
        browser.get(url)
        shows("count", "1 of")
        press("n")
        shows("count", "2 of")
        browser.switch_to.window(first)
        press("y")
        shows("problem", "another window")
        shows("count", "2 of")
        press("irsrr")
        shows("title", "Finished")
    assert sum(answers(out).values()) <= 1 and read_annotations(out).non_mentions()
