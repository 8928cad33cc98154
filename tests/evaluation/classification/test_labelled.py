import io
import json
import tarfile
from collections import Counter

import pytest

from tests.corpus.samples import write_files
from tests.evaluation.world import labelled_rows, write_tsv
from textent_dist import UserError
from textent_dist.evaluation.classification.labelled import Columns, Labelled, read_splits, with_links
from textent_dist.evaluation.task_files import read_type_files


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r8.txt", "1\tcafé, au lait\ntea\tgreen\n"),
        ("a.csv", "\ufeffID;Text;Label\r\n7;café, au lait;1 \r\n;;\r\n8;green;tea\r\n9;unlabelled;\r\n"),
        ("a.csv", 'Drinks of 2020\n\nlabel,text\n1,"café, au lait"\ntea,green\n'),
        ("a.jsonl", '{"text": "café, au lait", "label": 1}\n{"text": "green", "label": "tea"}\n'),
    ],
)
def test_tables_as_people_save_them(tmp_path, name, content):
    (path := tmp_path / name).write_text(content, encoding="utf-8", newline="")
    train, _ = read_splits(path, path)
    assert (train.texts, train.labels) == (["café, au lait", "green"], ["1", "tea"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "review,stars\ngood,5\nbad,1\n", "has no 'label'"),
        ("a.tsv", "".join(f"text number {n}\tgood\n" for n in range(20)), "label of its own"),
        ("a.tsv", "good\tone\ngood\ttwo\n", "the one class"),
        ("a.jsonl", '{"text": "x", "label": ["a", "b"]}\n', "line 1.*one label"),
        ("a.tsv", "", "no labelled text"),
        ("a.zip", "PK", "unpack it"),
        ("a.jsonl", '{"text": ["x"], "label": "a"}\n', "line 1: the text is"),
        ("a.tar.gz", "not an archive", "is corrupt"),
        ("a.tar", "not an archive", "no tar archive"),
    ],
)
def test_bad_files_are_explained(tmp_path, name, content, message):
    (path := tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        read_splits(path, path)


def test_named_columns(tmp_path):
    (path := tmp_path / "a.csv").write_text("Review,Stars\ngood,5\nbad,1\n")
    assert read_splits(path, path, Columns("review", "Stars"))[0].labels == ["5", "1"]


def test_folders_and_their_archive(tmp_path):
    root = tmp_path / "news"
    for name in ("by-train/a/1", "by-train/b/2", "by-train/b/.DS_Store", "by-test/a/3"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(f"café {name[-1]}".encode())
    with tarfile.open(tmp_path / "news.tar.gz", "w:gz") as archive:
        archive.add(root, "news")
    train, test = read_splits(root)
    assert (train.labels, train.texts[1][-1], test.labels) == (["a", "b"], "2", ["a"])
    assert read_splits(tmp_path / "news.tar.gz") == read_splits(root / "by-train", root / "by-test") == (train, test)


def test_a_text_that_is_not_utf8_is_refused_unless_it_is_a_usenet_post(tmp_path):
    write_files(tmp_path, {"rec.autos/1": "", "sci.med/2": "b"})
    (tmp_path / "rec.autos" / "1").write_bytes(b"caf\xe9")
    assert read_splits(tmp_path, tmp_path)[0].texts == ["caf\ufffd", "b"]
    (tmp_path / "rec.autos").rename(tmp_path / "cars")
    with pytest.raises(UserError, match="cars/1 is not UTF-8 text at line 1"):
        read_splits(tmp_path, tmp_path)


def test_a_label_is_one_class_however_it_is_encoded(tmp_path):
    files = {"train/the\u0301 vert/1": "a", "train/eau/1": "b", "train/eau/Thumbs.db": "c"}
    write_files(tmp_path, files | {"test.csv": "label,text\nthé\xa0vert ,d\n"})
    train, test = read_splits(tmp_path / "train", tmp_path / "test.csv")
    assert (train.labels, test.labels) == (["eau", "thé vert"], ["thé vert"])


def test_a_folder_of_tables_gives_one_for_each_split(tmp_path):
    table = "label,text\na,b\nc,d\n"
    write_files(tmp_path, {"train.csv": table, "train.xlsx": b"PK\xff", "._test.csv": b"\xff", "test.csv": table})
    assert [part.texts for part in read_splits(tmp_path)] == [["b", "d"]] * 2
    with pytest.raises(UserError, match="several train files"):
        read_splits(write_files(tmp_path, {"train-2.csv": table}))


def test_a_folder_with_a_huge_file_is_refused_unread(tmp_path):
    with (write_files(tmp_path, {"a/1": "x", "b/film": ""}) / "b" / "film").open("wb") as file:
        file.truncate(65 << 20)
    with pytest.raises(UserError, match="film is larger than a text may be"):
        read_splits(tmp_path)


@pytest.mark.parametrize("cell", ["gas giant, planète", "gas giant;plane\u0300te", "['gas giant', 'planète']"])
def test_all_splits_cut_their_types_alike(tmp_path, cell):
    write_files(tmp_path, {"train": f"Saturn\t{cell}\nTitan\tmoon|icy\n", "dev": "Jupiter\tgas giant\n"})
    train, dev = read_type_files([tmp_path / "train", tmp_path / "dev"])
    assert train == {"Saturn": ["gas giant", "planète"], "Titan": ["moon", "icy"]} and dev == {"Jupiter": ["gas giant"]}


def test_entities_come_from_json_in_a_cell(tmp_path):
    (path := tmp_path / "a.tsv").write_text('label\ttext\tlinks\na\tb\t[{"target": "B"}]\nc\td\thttps://example.org\n')
    assert read_splits(path, path)[0].entities == [["B"], []]


def test_a_held_out_share_is_stratified_and_leaves_every_class(tmp_path):
    rows = [*labelled_rows(300), ("rare", "alone")]
    train, test = read_splits(write_tsv(tmp_path / "all.tsv", rows))
    assert Counter(test.labels) == {"planet": 20, "river": 20, "poet": 20}
    assert sorted([*train.texts, *test.texts]) == sorted(text for _, text in rows)


def test_copies_of_a_text_are_held_out_together(tmp_path):
    train, test = read_splits(write_tsv(tmp_path / "all.tsv", labelled_rows(30) * 3))
    assert (len(train), len(test)) == (72, 18) and set(train.texts).isdisjoint(test.texts)


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME])
def test_an_archive_that_unpacks_to_far_more_than_its_size_is_refused(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("textent_dist.evaluation.classification.labelled.MAX_RECORD", 1 << 20)
    with tarfile.open(tmp_path / "texts.tar.gz", "w:gz") as archive:
        for number in range(8):
            member = tarfile.TarInfo(f"{number % 2}/{number}")
            member.size, member.type = 1 << 19, kind
            archive.addfile(member, io.BytesIO(bytes(member.size)))
    with pytest.raises(UserError, match="unpacks to more than"):
        read_splits(tmp_path / "texts.tar.gz")


def test_entities_come_from_a_linked_file_by_text(tmp_path):
    row = {"title": "x", "text": "Saturn\r\nhas rings", "links": [{"start": 0, "end": 6, "target": "Saturn"}]}
    (path := tmp_path / "linked.jsonl").write_text(json.dumps(row))
    assert with_links([Labelled(["Saturn\nhas rings"], ["a"], [()])], path)[0].entities == [["Saturn"]]
    with pytest.raises(UserError, match=r"lacks 1 texts.*Mars"):
        with_links([Labelled(["Mars"], ["a"], [()])], path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "counts"), [("r8", (5485, 2189, 8)), ("20newsgroups/20news-bydate.tar.xz", (11_314, 7532, 20))]
)
def test_the_papers_data_sets(shared_data, path, counts):
    train, test = read_splits(shared_data / path)
    assert (len(train), len(test), len(set(test.labels))) == counts
