"""What users hand to a linker: texts from a data frame, lists, gold files and file names."""

import json
import os
from pathlib import Path

import pytest

from tests.corpus.samples import write_files
from tests.fuzzing import mutants, results
from textent_dist import Linker, UserError
from textent_dist.corpus.readers import ReadOptions
from textent_dist.evaluation.linking import evaluate_linking, read_gold
from textent_dist.linking.sources import list_files, read_records

FOLDER = Path(__file__).parents[1] / "released" / "0.1.0" / "linker"


def test_one_phrase_to_ignore_is_not_its_letters():
    assert [found.title for found in Linker.load(FOLDER, ignore="Sun").annotate("Sun and Earth", 0)] == ["Earth"]


def test_a_missing_text_is_named():
    with pytest.raises(UserError, match="a text is nan, not a string"):
        Linker.load(FOLDER).entities(["Sun", float("nan")])


def test_any_text_gives_mentions_at_their_offsets():
    linker, pieces = Linker.load(FOLDER), ["東京", "\u0301", "\u200d", "\u1100\u1161", "ﬃ", "İ", "Sun", "A\u030a"]
    texts = [text.decode(errors="surrogateescape") for text in mutants("Mercury and Terra orbit the Sun.", pieces)]
    found = [(text, annotation) for text in texts for annotation in linker.annotate(text, 0)]
    assert found and all(text[each.start : each.end] == each.mention != "" for text, each in found)


def test_gold_links_of_the_wrong_types_are_refused(tmp_path):
    linker = Linker.load(FOLDER)
    row = json.dumps({"text": "Sun Gold", "index": [[0, 3], [4, 8]], "wikipedia_titles": ["Sun", "Gold"]})
    wrong = [row.replace(*change).encode() for change in (("3]", "3.0]"), ('"Gold"]', "null]"), ("[0", '["0"'))]

    def scores(path):
        return evaluate_linking(linker, read_gold([str(path)], ReadOptions(), linker, None))["mentions"]

    assert list(results(scores, tmp_path / "a.jsonl", [*wrong, row.encode()])) == [2]


def test_a_file_name_that_is_not_utf8_is_named(tmp_path):
    files = list_files([write_files(tmp_path, {os.fsdecode(b"caf\xe9.txt"): "Sun"})], ReadOptions())
    with pytest.raises(UserError, match=r"caf\?\.txt is not UTF-8; rename it"):
        list(read_records(files, ReadOptions(), False))
