import json
import subprocess
import sys
import time

import pytest

from tests.corpus.samples import article, files_of, prepared, random_text, whole, write_jsonl
from tests.isolation import run_isolated
from textent_dist import UserError
from textent_dist.corpus.document import Link
from textent_dist.corpus.inspection import inspect_dataset
from textent_dist.corpus.readers import parts, source_documents
from textent_dist.runtime.parallel import Workers

RECORDS = [
    {
        "title": "Ringed Saturn",
        "text": "Saturn is rare, a planet.\n\nIt is a giant planet",
        "links": [
            {"start": 41, "end": 47, "target": "Planet"},
            {"start": 18, "end": 24, "target": "World"},
            {"start": 35, "end": 40, "target": "Giant"},
            {"start": 0, "end": 6, "target": "Ringed Saturn"},
        ],
    },
    article("Planet", "A planet is", "Ringed Saturn", "Gas", "Gas"),
    {"title": "World", "redirect": "Planet"},
    article("Lonely", "is a", "Planet"),
    article("Mercury (disambiguation)", "planet or metal"),
]


@pytest.fixture
def corpus(tmp_path):
    return write_jsonl(tmp_path / "corpus.jsonl", RECORDS)


def many(path, count, words=150):
    records = (article(f"T{n}", random_text(n, words), f"T{n * 7 % count}", f"X{n % 9}") for n in range(count))
    return write_jsonl(path, records)


def seen(data, title):
    document = inspect_dataset(data, title)["document"]
    return " ".join(document["words"]), document["entities"]


def test_the_default_keeps_every_article_word_and_link(corpus):
    data = prepared(corpus)
    block, vocabulary = whole(data), data.vocabulary
    assert list(vocabulary.targets) == ["Ringed Saturn", "Planet", "Lonely"]
    text = "saturn is rare a planet it is a giant planet"
    assert seen(data, "Ringed Saturn") == (text, ["Ringed Saturn", "Planet", "Giant", "Planet"])
    assert (block.link_positions[:4].tolist(), block.link_targets[:4].tolist()) == ([0, 4, 8, 9], [0, 1, -1, 1])
    assert list(vocabulary.words.take(block.title_words)) == ["ringed", "saturn", "planet", "lonely"]
    word, context = vocabulary.words.find("is"), vocabulary.find_context("World")
    assert (vocabulary.word_counts[word], vocabulary.word_documents[word]) == (4, 3)
    assert (vocabulary.context_counts[context], vocabulary.context_documents[context]) == (3, 2)
    assert vocabulary.target_digests.tolist() == [
        document.digest() for document in source_documents(data) if document.title in vocabulary.targets
    ]


def test_each_filter_accounts_for_what_it_removes(corpus):
    filters = {"min_inlinks": 1, "min_word_count": 3, "min_entity_count": 2, "max_words": 9, "truncate": True}
    data = prepared(corpus, settings=filters)
    assert list(data.vocabulary.targets) == ["Ringed Saturn", "Planet"]
    assert seen(data, "Ringed Saturn") == ("is a is a", ["Ringed Saturn", "Planet", "Planet"])
    assert whole(data).link_positions[:3].tolist() == [0, 2, 4]
    words, links = data.summary["words"], data.summary["links"]
    assert (words["read"], list(words["removed"].values()), words["kept"]) == (22, [6, 0, 1, 6], 9)
    assert (links["read"], list(links["removed"].values()), links["kept"]) == (8, [1, 0, 0, 1], 6)


def test_introduction_truncation_and_case(corpus):
    data = prepared(corpus, settings={"lead_only": True, "lowercase": False})
    assert seen(data, "Ringed Saturn") == ("Saturn is rare a planet", ["Ringed Saturn", "Planet"])
    assert seen(prepared(corpus, settings={"max_entities": 1, "truncate": True}), "Planet")[1] == ["Ringed Saturn"]


def test_a_link_to_itself_is_no_inlink_and_the_whitelist_needs_none(corpus, tmp_path):
    (tmp_path / "keep.txt").write_text("\ufefflonely\r\n\r\nUnknown\r\n")
    data = prepared(corpus, settings={"min_inlinks": 2, "whitelist": str(tmp_path / "keep.txt")})
    assert list(data.vocabulary.targets) == ["Planet", "Lonely"]
    with pytest.raises(UserError, match=r"no document to train on \(3 left out: fewer in-links"):
        prepared(corpus, settings={"min_inlinks": 9})


def test_why_a_title_is_missing(corpus):
    data = prepared(corpus, settings={"min_inlinks": 1})
    for title, reason in [
        ("lonely", "fewer in-links than corpus.min_inlinks = 1 (it has 0)"),
        ("Mercury_(disambiguation)", "a disambiguation page"),
        ("Gas", "has no page in the corpus"),
        ("Planit", "is in no input as a title, redirect, alias, id or URL; near: Planet"),
    ]:
        assert reason in inspect_dataset(data, title)["missing"]
    nothing_left_out = prepared(write_jsonl(corpus, RECORDS[:2]))
    assert "is in no input" in inspect_dataset(nothing_left_out, "Pluto")["missing"]


def test_held_out_passages_reach_no_stage(tmp_path):
    records = [
        article(f"T{n}", " ".join(f"d{n}w{word} t{n}" for word in range(30 if n == 0 else 60)), "T0") for n in range(9)
    ]
    data = prepared(write_jsonl(tmp_path / "c.jsonl", records), settings={"holdout": 4})
    sources = list(source_documents(data))
    assert len(data.queries()) == 4
    for target, query in data.queries():
        words, source = query.split(), sources[target]
        assert len(words) == 20 and all(word.startswith(f"d{target}w") for word in words) and target
        assert not any(word in data.vocabulary.words or word in source.text.split() for word in words)
        assert source.text[source.links[0].start : source.links[0].end] == "link"


def link_first_word(document):
    document.links.append(Link(0, 1, "Added"))
    return document


def test_links_can_be_added_and_data_can_be_prepared_again(corpus, tmp_path):
    prepared(corpus, annotate=link_first_word, settings={"max_words": 1})
    assert seen(prepared(tmp_path / "data", tmp_path / "again"), "Lonely") == ("is a link", ["Added", "Planet"])
    with pytest.raises(UserError, match="holds the input"):
        prepared(tmp_path / "data", tmp_path / "data")


def test_shards_do_not_depend_on_where_the_input_is_cut(tmp_path, monkeypatch):
    corpus = many(tmp_path / "c.jsonl", 1500)
    expected = prepared(corpus, tmp_path / "one", {"holdout": 20})
    monkeypatch.setattr(parts, "PART_BYTES", 1000)
    data = prepared(corpus, tmp_path / "two", {"holdout": 20})
    assert len(data.blocks) == 2 and data.fingerprint == expected.fingerprint and data.queries() == expected.queries()


def test_the_commands(corpus, tmp_path, textent):
    truncation = "--set", "corpus.max_words=9", "--set", "corpus.truncate=true"
    result = textent("prepare", corpus, "--out", tmp_path / "data", *truncation, "--json")
    assert json.loads(result.stdout)["documents"] == {"read": 4, "kept": 3, "redirects": 1}
    assert "1 beyond corpus.max_words = 9" in result.stderr
    assert "--overwrite" in textent("prepare", corpus, "--out", tmp_path / "data", fails=True).stderr
    shown = textent("inspect", tmp_path / "data").stdout
    assert all(part in shown for part in ("kept 3 of 4", "8-15           1 #", "words (6): a planet is link"))


@pytest.mark.slow
def test_processes_ray_and_a_killed_run_give_the_same_bytes(tmp_path, textent):
    corpus = many(tmp_path / "c.jsonl", 1500, 2000)
    prepared(corpus, workers=Workers(1))
    expected = files_of(tmp_path / "data")
    command = [sys.executable, "-m", "textent_dist", "prepare", str(corpus), "--out"]

    # This run stalls in the last part, so the kill cannot come too late.
    stalling = (
        "import time, pathlib; from tests.corpus.samples import *; from textent_dist.corpus import prepare as module\n"
        "from textent_dist.runtime.parallel import Workers; real = module._tokenize_part\n"
        "module._tokenize_part = lambda job, part: time.sleep(600) if part.read.args[0].last else real(job, part)\n"
        f"prepared(pathlib.Path({str(corpus)!r}), pathlib.Path({str(tmp_path / 'killed')!r}), workers=Workers(1))"
    )
    with subprocess.Popen([sys.executable, "-c", stalling]) as process:
        while not list(tmp_path.glob(".killed.parts/*/000001.tokenized")) and process.poll() is None:
            time.sleep(0.05)
        second = textent("prepare", corpus, "--out", tmp_path / "killed", fails=True)
        process.kill()
    assert "another run is writing" in second.stderr and not (tmp_path / "killed").exists()
    assert "continuing after the" in textent("prepare", corpus, "--out", tmp_path / "killed", "--workers", 2).stderr
    assert files_of(tmp_path / "killed") == expected and not (tmp_path / ".killed.parts").exists()

    run_isolated([*command, str(tmp_path / "ray"), "--ray", "local", "--workers", "2"])
    assert files_of(tmp_path / "ray") == expected


@pytest.mark.slow
def test_japanese_trains_and_answers(shared_data, tmp_path, textent):
    textent("train", shared_data / "formats/jawiki-multistream.xml.bz2", "--out", tmp_path / "model")
    best = textent("search", tmp_path / "model", "地図と地域、気候や地形を研究する学問", "-k", 1).stdout
    assert "地理学" in best


@pytest.mark.slow
def test_a_table_without_links_trains(tmp_path, textent):
    rows = "Name;Body\nSaturn;ringed gas giant\nMars;red rocky desert\nEarth;blue living ocean\n"
    (tmp_path / "t.csv").write_text(rows)
    textent("train", tmp_path / "t.csv", "--title-column", "name", "--text-column", "body", "--out", tmp_path / "model")
    assert "Mars" in textent("search", tmp_path / "model", "red desert", "-k", 1).stdout


def test_a_renamed_page_keeps_its_own_aliases_and_id(tmp_path):
    first = [article("Setup", id="one", aliases=["Install"]), {"title": "Old", "redirect": "Setup"}]
    later = [
        article("Draft", draft=True),
        {"title": "Older", "redirect": "Setup"},
        article("Index", "words", "two", "Configure"),
        article("Setup", id="two", aliases=["Configure"]),
    ]
    write_jsonl(tmp_path / "a.jsonl", first), write_jsonl(tmp_path / "b.jsonl", later)
    vocabulary = prepared(tmp_path, tmp_path / "data").vocabulary
    aliases = {entity.title: entity.aliases for entity in map(vocabulary.entity, range(3))}
    assert aliases == {"Setup": ["Install", "Old", "Older"], "Index": [], "Setup (two)": ["Configure"]}
    assert list(vocabulary.contexts) == ["Setup (two)"]


def test_a_title_with_a_tab_or_a_line_end_is_found_as_the_projector_shows_it(tmp_path):
    vocabulary = prepared(write_jsonl(tmp_path / "a.jsonl", [article("A\tb"), article("C\r\nd")])).vocabulary
    assert [vocabulary.find_target(name) for name in ("A b", "C d", "A\tb")] == [0, 1, 0]
