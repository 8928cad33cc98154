import gzip
import json
import re
import tarfile

import pytest

from tests.instantiations.news import EU, named, pairs_of, story
from textent_dist import UserError
from textent_dist.instantiations.candidates import Window
from textent_dist.instantiations.readers import read_texts
from textent_dist.io.limits import MAX_RECORD

CONLLU = """\
# newdoc id = strike
1 Some some DET DT _ 2 det _ _
2 workers worker NOUN NNS Number=Plur 5 nsubj _ _
3-4 aren't _ _ _ _ _ _ _ _
3 are be AUX VBP _ 5 cop _ _
4 n't not PART RB _ 5 advmod _ _
5 strikers striker NOUN NNS Number=Plur 0 root _ SpaceAfter=No
6 . . PUNCT . _ 5 punct _ _

1 John John PROPN NNP _ 4 nsubj _ SetRel=set-member:1.1-2<2.1-2
2 Smith Smith PROPN NNP _ 1 flat _ _
3 junior junior NOUN NN _ 1 appos _ _
3.1 also also ADV RB _ _ _ _ _
4 works work VERB VBZ _ 0 root _ _
5 in in ADP IN _ 7 case _ _
6 two two NUM CD _ 7 nummod _ _
7 mills mill NOUN NNS Number=Plur 4 obl _ _
"""
CONLLU = re.sub(r"(?m)^\d.*", lambda line: line[0].replace(" ", "\t"), CONLLU)


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_texts([path], **options))


@pytest.mark.parametrize(
    "content",
    [CONLLU, "\ufeff" + CONLLU.replace("\n", "\r\n"), re.sub(r"(?m)^((?:[^\t\n]*\t){4})[^\t]*", r"\1_", CONLLU)],
    ids=["clean", "windows", "universal tags alone"],
)
def test_conllu(tmp_path, english, content):
    (text,) = read(tmp_path, "a.conllu", content)
    assert (text.title, text.text) == (
        "strike",
        "Some workers aren't strikers.\nJohn Smith junior works in two mills\n",
    )
    pairs = pairs_of(text)
    assert dict(zip(named(pairs), pairs.labels(), strict=True)) == {
        ("Some workers", "John Smith"): 1,
        ("Some workers", "two mills"): 0,
        ("two mills", "Some workers"): 0,
    }
    _, smith, mills = pairs.phrases
    assert (smith.word, smith.name_type, mills.preposition, mills.count, mills.verb) == (
        "smith",
        "PERSON",
        "in",
        2,
        "work",
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t2\tdet", "\t9\tdet", "line 2: the head is '9'"),
        ("\t2\tdet", "\t_\tdet", "give a parsed file"),
        ("\t2\tdet\t_", "\t2\tdet", "line 2 has 9 fields"),
        ("Plur\t5\tnsubj", "Plur\t1\tnsubj", "cycle"),
        ("6\ttwo", "8\ttwo", "out of order"),
        ("<2.1-2", "<3.1-2", "line 10: SetRel names 3.1-2"),
    ],
)
def test_bad_conllu(tmp_path, english, old, new, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, "a.conllu", CONLLU.replace(old, new))


def test_tne_phrases_as_list_or_object(tmp_path):
    row = story(1)
    keyed = row | {"nps": {phrase["id"]: phrase for phrase in row["nps"]}}
    (listed,) = read(tmp_path, "a.jsonl", json.dumps(row), labelled=True)
    assert read(tmp_path, "b.jsonl.gz", gzip.compress(json.dumps(keyed).encode()), labelled=True) == [listed]
    assert [(listed.text[slice(*whole)], listed.text[slice(*item)]) for whole, item in listed.links] == [
        ("twelve countries", "France"),
        ("twelve countries", "three countries"),
    ]


@pytest.mark.parametrize("change", [{"nps": []}, {"nps": 3}, {"text": "short"}, {"np_relations": [{}]}])
def test_bad_tne(tmp_path, change):
    with pytest.raises(UserError, match="line 2 is not a TNE document"):
        read(tmp_path, "a.jsonl", f"{json.dumps(story(0))}\n{json.dumps(story(1) | change)}")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("eu.txt", f"\ufeff{EU}"),
        ("a.jsonl", json.dumps({"title": "eu", "text": EU}) + '\n{"title": "EU", "redirect": "eu"}'),
        ("a.jsonl", json.dumps({"id": "eu", "text": EU})),
        ("a.csv", f"Title;Text\r\neu;{EU}\r\n"),
        ("eu.md", EU),
    ],
)
def test_unlabelled_formats(tmp_path, name, content):
    assert [(text.title, text.text.strip()) for text in read(tmp_path, name, content)] == [("eu", EU)]
    with pytest.raises(UserError, match="holds no gold pairs"):
        read(tmp_path, name, content, labelled=True)


def test_folder_of_texts(tmp_path):
    for name in ("b.txt", "a.TXT", "picture.png"):
        (tmp_path / name).write_text(EU)
    assert [text.title for text in read_texts([tmp_path])] == ["a", "b"]


@pytest.mark.parametrize("names", [["a.txt", "b.md", "c.md"], ["a.txt", "b.txt", "c.md"]])
def test_a_folder_of_texts_and_pages_is_read_whole(tmp_path, names):
    (tmp_path / "table.jsonl").write_text(json.dumps({"title": "d", "text": EU}))
    for name in names:
        (tmp_path / name).write_text(f"---\ndraft: true\n---\n{EU}" if name == "c.md" else EU)
    assert sorted(text.title for text in read_texts([tmp_path])) == ["a", "b", "c", "d"]


def test_no_advice_names_an_option_of_another_command(tmp_path):
    for unreadable in (tmp_path, tmp_path / "picture.png"):
        (tmp_path / "picture.png").write_bytes(b"\x89PNG\0")
        with pytest.raises(UserError, match="textent prepare") as refusal:
            list(read_texts([unreadable]))
        assert " --" not in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.txt", ""),
        ("a.conllu", CONLLU),
        ("a.tar", CONLLU),
        ("a.jsonl", json.dumps(story(0)) + "\n"),
        ("a.jsonl", '{"format": "textent-annotation-file", "version": 1}\n'),
    ],
    ids=["text", "conllu", "archive", "tne", "annotations"],
)
def test_a_line_past_the_limit_is_refused(tmp_path, name, start):
    content = start.encode() + b"a" * (MAX_RECORD + 1)
    with gzip.open(tmp_path / f"{name}.gz", "wb", 1) as file:
        if name == "a.tar":
            member = tarfile.TarInfo("a.conllu")
            member.size = len(content)
            file.write(member.tobuf())
        file.write(content)
    with pytest.raises(UserError, match="larger than the limit"):
        list(read_texts([tmp_path / f"{name}.gz"]))


@pytest.mark.slow
def test_gum_transfers(shared_data, english):
    texts = read_texts([shared_data / "gumbridge" / "conllu.tar.xz"], labelled=True)
    art = next(texts)
    assert art.title == "GUM_academic_art"
    pairs = pairs_of(art, Window(0, 0))
    found = [pair for pair, label in zip(named(pairs), pairs.labels(), strict=True) if label]
    assert ("the 13 Zurbarán artworks", "only 12 Zurbarán artworks") in found
