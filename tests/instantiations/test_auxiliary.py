import json

import pytest

from tests.instantiations.news import named, pairs_of
from textent_dist import UserError
from textent_dist.instantiations.auxiliary import auxiliary_labels
from textent_dist.instantiations.candidates import UNKNOWN, Text, Window
from textent_dist.instantiations.readers import read_texts

pytestmark = pytest.mark.usefixtures("english")
TEXT = "Ten ships left the port. The vessels were old. Two tankers sank."
SPANS = {name: (TEXT.index(name), TEXT.index(name) + len(name)) for name in ("Ten ships", "The vessels", "Two tankers")}


def tne(path, clusters):
    row = {
        "id": "a",
        "text": TEXT,
        "nps": [{"id": name, "first_char": start, "last_char": end} for name, (start, end) in SPANS.items()],
        "np_relations": [{"anchor": "Two tankers", "complement": "Ten ships", "preposition": "member(s) of"}],
        "coref": [{"members": members} for members in clusters],
    }
    path.write_text(json.dumps(row))
    return next(read_texts([path]))


def labels_of(text):
    pairs = pairs_of(text, Window(0, 2))
    auxiliary = auxiliary_labels(pairs, pairs.labels())
    return dict(zip(named(pairs), auxiliary.pairs.tolist(), strict=True)), auxiliary.phrases.tolist()


def test_auxiliary_labels_from_tne(tmp_path):
    pairs, phrases = labels_of(tne(tmp_path / "a.jsonl", [["Ten ships", "The vessels"], ["Two tankers"]]))
    assert {pair: found for pair, found in pairs.items() if any(found)} == {
        ("Ten ships", "The vessels"): [1, 0, 0],
        ("The vessels", "Ten ships"): [1, 0, 0],
        ("Two tankers", "Ten ships"): [0, 1, 0],
        ("Ten ships", "Two tankers"): [0, 0, 1],
        ("The vessels", "Two tankers"): [0, 0, 1],
    }
    assert phrases == [[1, 0, 1], [0, 0, 0], [1, 0, 0], [1, 1, 0]]
    with pytest.raises(UserError, match="each cluster in coref"):
        tne(tmp_path / "b.jsonl", [["Nine ships"]])


def test_what_a_file_does_not_say_is_unknown(tmp_path):
    pairs, phrases = labels_of(tne(tmp_path / "a.jsonl", []))
    assert (pairs["Two tankers", "Ten ships"], phrases[0]) == ([UNKNOWN, 1, 0], [UNKNOWN, 0, 1])
    pairs, phrases = labels_of(Text("partly judged", TEXT, None, [(SPANS["Ten ships"], SPANS["Two tankers"])], []))
    assert {value for found in (*pairs.values(), *phrases) for value in found} == {UNKNOWN}
