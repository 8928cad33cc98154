import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.instantiations.news import EU, answers, story
from textent_dist import UserError
from textent_dist.instantiations import Detector
from textent_dist.instantiations.agreement import measure_agreement
from textent_dist.instantiations.annotations import Candidate, Decision, read_annotations
from textent_dist.instantiations.candidates import Text, Window
from textent_dist.instantiations.journal import Journal, open_journal
from textent_dist.instantiations.session import NeedsConfirmation, Session
from textent_dist.instantiations.training import train_detector
from textent_dist.runtime.parallel import Workers

RELEASED = Path(__file__).parents[1] / "released" / "0.2.0" / "annotations.jsonl"
DOGS = "The dogs slept. A cat is ill."
UK, RATES = ("several EU countries", "the UK"), ("several EU countries", "rates")


def start(path, texts=(EU,), ranker=None, window=Window()):  # noqa: B008
    return Session([Text("t", text) for text in texts], window, Journal(path), ranker)


def asked(session):
    pair = session.view()["pair"]
    return pair and (pair["set"], pair["item"])


def press(session, answer, confirmed=False):
    return session.answer(answer, session.view()["id"], confirmed)


def test_answers_survive_a_restart_and_can_be_undone(english, tmp_path):
    path = tmp_path / "mine.jsonl"
    press(start(path), "yes")
    session = start(path)
    assert asked(session) == ("several EU countries", "rates")
    press(session, "item_is_no_mention")
    assert asked(session) is None and len(answers(path)) == 4
    press(start(path), "undo")
    assert answers(path) == {("several EU countries", "the UK"): True}
    press(start(path), "no")
    press(start(path), "no_to_rest")
    assert list(answers(path).values()) == [True, False, False, False]


def test_a_torn_last_line_costs_only_itself(english, tmp_path):
    path = tmp_path / "mine.jsonl"
    session = start(path)
    press(session, "yes")
    press(session, "yes")
    path.write_bytes(path.read_bytes()[:-9])
    press(start(path), "no")
    assert list(answers(path).values()) == [True, False]


def test_other_files_and_second_writers_are_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    with pytest.raises(UserError, match="is not an annotation file"):
        Journal(tmp_path / "notes.txt")
    assert (tmp_path / "notes.txt").read_text() == "precious"
    with open_journal(tmp_path / "a.jsonl"), pytest.raises(UserError, match="another run is writing"):
        ThreadPoolExecutor(1).submit(open_journal(tmp_path / "a.jsonl").__enter__).result()


def test_likeliest_first(detector, tmp_path):
    texts = [DOGS, EU]
    assert asked(start(tmp_path / "a.jsonl", texts)) == ("The dogs", "A cat")
    assert asked(start(tmp_path / "b.jsonl", texts, detector)) == ("several EU countries", "the UK")


def test_annotations_train_a_detector(english, tmp_path):
    session = start(tmp_path / "mine.jsonl", [story(number)["text"] for number in range(12)])
    while pair := asked(session):
        press(session, "yes" if pair[0].startswith("twelve") and "meetings" not in pair[1] else "no")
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


def test_an_answer_names_its_pair(english, tmp_path):
    path = tmp_path / "mine.jsonl"
    on_screen = start(path).view()["id"]
    with pytest.raises(UserError, match="out of date"):
        start(path, [DOGS, EU]).answer("no", on_screen)
    session = start(path, [EU, DOGS])
    assert session.answer("yes", on_screen) == "Saved: Yes for “the UK” among “several EU countries” (t)"
    for again in ("yes", "undo"):
        with pytest.raises(UserError, match="out of date"):
            session.answer(again, on_screen)
    assert answers(path) == {UK: True}


def test_undo_spares_other_texts(english, tmp_path):
    path = Path(shutil.copy(RELEASED, tmp_path))
    with pytest.raises(UserError, match="no answer to undo"):
        press(start(path, [DOGS]), "undo")
    press(start(path, [DOGS]), "yes")
    session = start(path)
    assert press(session, "undo").startswith("Undone: No for “rates”") and asked(session) == RATES
    assert answers(path) == {UK: True, ("The dogs", "A cat"): True}
    assert json.loads(path.read_text().splitlines()[0])["version"] == 2


def test_an_undone_pair_is_asked_again_whatever_the_order(english, tmp_path):
    press(start(tmp_path / "mine.jsonl"), "yes")
    session = start(tmp_path / "mine.jsonl", [DOGS, EU])
    press(session, "undo")
    assert asked(session) == UK


def test_a_yes_is_reversed_only_when_confirmed(english, tmp_path):
    session = start(path := tmp_path / "mine.jsonl")
    press(session, "yes")
    with pytest.raises(NeedsConfirmation) as question:
        press(session, "set_is_no_mention")
    assert question.value.pairs == ["“the UK” among “several EU countries”"] and answers(path) == {UK: True}
    assert "1 changed from Yes" in press(session, "set_is_no_mention", confirmed=True)
    assert answers(path)[UK] is False
    press(session, "undo")
    assert answers(path) == {UK: True} and asked(session) == RATES


@pytest.mark.parametrize(
    "resave",
    [lambda text: text.replace("\n", "\r\n"), lambda text: text + "\n\n", lambda text: "\ufeff\n" + text],
    ids=["line ends", "final blank line", "byte order mark"],
)
def test_a_text_keeps_its_answers_when_its_white_space_changes(english, tmp_path, resave):
    text, mine, yours = f"A heading\n\n{EU}\n", tmp_path / "mine.jsonl", tmp_path / "yours.jsonl"
    for path, copy in ((mine, text), (yours, resave(text))):
        session = start(path, [copy])
        while (pair := asked(session)) != RATES:
            press(session, "yes" if pair == UK else "no")
    report = measure_agreement(mine, yours)["phrase_pairs"]
    assert (report["units"], report["agreement"]) == (len(answers(mine)), 1)
    session = start(mine, [resave(text), text])
    assert asked(session) == RATES and session.view()["total"] == start(yours, [text]).view()["total"]
    press(session, "no")
    assert answers(mine) == answers(yours) | {RATES: False} and len(read_annotations(mine).titles) == 1


def test_copies_that_an_earlier_release_kept_apart_are_one_text(tmp_path):
    records = [{"title": "eu", "text": f"\n{EU}"}]
    records += [{"pairs": [{"set": [19, 39], "item": [52, 57], "sentences": [1, 2]}], "yes": True, "text": 1}]
    path = tmp_path / "mine.jsonl"
    path.write_text(RELEASED.read_text() + "".join(json.dumps(record) + "\n" for record in records))
    (text,) = read_annotations(path).texts()
    assert (text.links, text.rejected) == ([((18, 38), (43, 49)), ((18, 38), (51, 56))], [])


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r"])
def test_a_file_that_an_editor_saved_again(english, tmp_path, line_end):
    path = tmp_path / "mine.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + RELEASED.read_bytes().strip().replace(b"\n", line_end))
    press(start(path, [DOGS]), "no")
    assert answers(path) == {UK: True, RATES: False, ("The dogs", "A cat"): False}


@pytest.mark.parametrize(
    "remove",
    [
        Path.unlink,
        lambda path: path.rename(path.with_name("moved")),
        lambda path: path.write_text(""),
        lambda path: shutil.rmtree(path.parent),
    ],
    ids=["deleted", "moved", "emptied", "folder deleted"],
)
def test_an_output_that_is_gone_is_written_again(english, tmp_path, remove):
    session = start(path := tmp_path / "work" / "mine.jsonl")
    path.chmod(0o600)
    press(session, "yes")
    remove(path)
    press(session, "no")
    assert answers(path) == {UK: True, RATES: False} and path.stat().st_mode & 0o777 == 0o600


def test_an_output_that_was_replaced_is_left_alone(english, tmp_path):
    session = start(path := tmp_path / "mine.jsonl")
    press(session, "yes")
    Path(shutil.copy(path, tmp_path / "same")).replace(path)
    press(session, "no")
    shutil.copy(RELEASED, path)
    with pytest.raises(UserError, match="another program has changed"):
        press(session, "undo")
    assert path.read_bytes() == RELEASED.read_bytes()
    path.rename(tmp_path / "theirs")
    press(session, "undo")
    assert answers(path) == {UK: True}
