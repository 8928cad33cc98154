import csv
import json
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from filelock import FileLock
from typer.testing import CliRunner

from tests.isolation import run_isolated
from tests.linking.wiki import ELEMENT, PLANET, SCIENCE, page, write
from tests.model.planets import make_model, save
from textent_dist import UserError
from textent_dist.cli.main import build_app
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.readers import ReadOptions, read_documents
from textent_dist.linking import build, build_linker, job, link_adder
from textent_dist.runtime.parallel import Workers
from textent_dist.training.config import load_config


def run(*arguments):
    app = build_app(["linker", "link", "eval"])
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(lines):
    return [json.loads(line) for line in lines.splitlines()]


def targets(lines):
    return [[link["target"] for link in row["links"]] for row in rows(lines)]


@pytest.fixture(scope="module")
def linker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linking")
    run("linker", "build", write(folder / "wiki.jsonl", SCIENCE), "--out", folder / "linker")
    return folder / "linker"


def test_folders_tables_and_lines_become_a_corpus(linker, tmp_path):
    (folder := tmp_path / "texts" / "sub").mkdir(parents=True)
    (folder / "a.txt").write_bytes("\ufeff😀 Mercury\r\n\r\nand Venus".encode())
    (folder / "b.csv").write_text('Label;Text\nx;"Mercury; Zinc"\ny;\n')
    (folder / "c.jsonl").write_text('{"title": "Own", "text": "Mars", "year": 3}\n')
    (folder / ".hidden").write_bytes(b"\xff")
    run("link", linker, folder.parent, "--out", out := tmp_path / "out.jsonl")
    assert targets(out.read_text()) == [[PLANET, "Venus"], [ELEMENT, "Zinc"], [], ["Mars"]]
    first, second, _, last = rows(out.read_text())
    assert (first["links"][0]["id"], second["Label"], last["year"]) == ("11", "x", 3)
    documents = list(read_documents([out]))
    assert [document.title for document in documents] == ["sub/a.txt", "sub/b.csv:1", "sub/b.csv:2", "Own"]
    assert [documents[0].text[start:end] for start, end, _ in documents[0].links] == ["Mercury", "Venus"]
    assert targets(run("link", linker, folder / "a.txt", "--lines")) == [[PLANET], [], ["Venus"]]
    assert targets(run("link", linker, folder / "a.txt", "--min-rho", 1)) == [[]]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.jsonl", "texts"]


def test_any_column_can_be_linked_and_none_is_lost(linker, tmp_path):
    (table := tmp_path / "news.csv").write_text("title,text\nMars,Venus\n")
    (row,) = rows(run("link", linker, table, "--text-column", "title"))
    assert (row["title"], row["text"], row["original_text"]) == ("Mars", "Mars", "Venus")
    assert [link["target"] for link in row["links"]] == ["Mars"]


def test_a_corpus_keeps_its_redirects_and_a_folder_leaves_out_the_output(linker, tmp_path):
    (tmp_path / "in.jsonl").write_text('{"title": "A", "Text": "Mars", "byId": 1}\n{"title": "B", "redirect": "A"}\n')
    for _ in range(2):
        run("link", linker, tmp_path, "--out", out := tmp_path / "out.jsonl", "--overwrite")
    assert [(page.title, page.redirect) for page in read_documents([out])] == [("A", None), ("B", "A")]
    assert rows(out.read_text())[0].keys() == {"title", "text", "links", "byId"}
    with pytest.raises(UserError, match=r"ends in \.jsonl"):
        run("link", linker, out, "--out", tmp_path / "out.csv")


def test_given_spans_candidates_and_the_alias_table(linker, tmp_path):
    (tagged := tmp_path / "tagged.jsonl").write_text('{"text": "Mercury or Zinc", "spans": [[0, 7], [8, 10]]}\n')
    (row,) = rows(run("link", linker, tagged, "--spans", "--candidates", 2))
    assert [[candidate["title"] for candidate in link["candidates"]] for link in row["links"]] == [[ELEMENT, PLANET]]
    assert row["unlinked"] == [{"start": 8, "end": 10}]
    assert json.loads(run("linker", "candidates", linker, "Mercury", "--context", "Zinc", "--json"))[0]["id"] == "12"
    run("linker", "aliases", linker, "--out", tmp_path / "aliases.tsv")
    table = csv.DictReader((tmp_path / "aliases.tsv").read_text().splitlines(), delimiter="\t")
    priors = {row["title"]: float(row["prior"]) for row in table if row["alias"] == "Mercury"}
    assert list(priors) == [PLANET, ELEMENT, "Hermes"] and sum(priors.values()) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", b"caf\xe9", [], r"a\.txt is not UTF-8"),
        ("a.csv", b"body\nMars\n", [], "has no 'text'"),
        ("a.jsonl", b'{"text": "Mars"}\n{"text": [1]}\n', [], "line 2: text is not a string"),
        ("a.jsonl", b'{"text": "Mars", "spans": [[0, 5]]}\n', ["--spans"], "line 1: --spans needs"),
        ("a.txt", b"", ["--min-rho", "2"], "from 0 to 1"),
        ("a.txt", b"", ["--set", "windw=3"], "did you mean window"),
    ],
)
def test_bad_input_is_named(linker, tmp_path, name, content, options, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        run("link", linker, tmp_path / name, "--out", tmp_path / "out.jsonl", *options)
    assert not (tmp_path / "out.jsonl").exists()


def test_an_interrupted_job_continues_unless_it_has_changed(linker, tmp_path, monkeypatch):
    (texts := tmp_path / "texts.txt").write_text("".join(f"Mars {number}\n" for number in range(9)))
    command = "link", linker, texts, "--lines", "--workers", 1, "--overwrite"
    expected, out, linked, real = run(*command), tmp_path / "out.jsonl", [], job.LinkTask.run

    def run_five_at_most(task, records):
        if len(linked) == 5:
            raise InterruptedError
        linked.extend(record["text"] for _, record in records)
        return real(task, records)

    def interrupted(*options):
        linked.clear()
        with pytest.raises(InterruptedError):
            run(*command, "--out", out, *options)
        assert linked[0] == "Mars 0" and not out.exists()
        linked.clear()

    monkeypatch.setattr(job, "BATCH_CHARACTERS", 1)
    monkeypatch.setattr(job.LinkTask, "run", run_five_at_most)
    interrupted("--min-rho", 1)
    interrupted()
    (unfinished,) = tmp_path.glob(".out.jsonl.????????????????")
    unfinished.write_bytes(unfinished.read_bytes() + b'{"torn')
    with FileLock(tmp_path / ".out.jsonl.lock"), pytest.raises(UserError, match="another run is writing"):
        run(*command, "--out", out)
    run(*command, "--out", out)
    assert out.read_text() == expected and linked == [f"Mars {number}" for number in range(5, 9)]


def test_evaluation_by_hand(linker, tmp_path):
    gold = [
        page("A", f"[[{ELEMENT}|Mercury]], [[Zinc]], Zinc and Cadmium"),
        page("B", f"[[{ELEMENT}|Mercury]], [[Pluto]], [[Sol|the star]]"),
        page("Mars", f"Mars, [[{PLANET}|Mercury]]"),
    ]
    scores = json.loads(run("eval", "linking", linker, write(tmp_path / "gold.jsonl", gold), "--json"))
    counts = "mentions", "known_mentions", "reachable_mentions", "gold_entities", "known_entities"
    assert [scores[name] for name in counts] == [6, 5, 4, 5, 4]
    assert (scores["accuracy"], scores["accuracy_reachable"], scores["recall_at"]["2"]) == (3 / 6, 3 / 4, 4 / 6)
    ambiguous = scores["ambiguous"]
    assert [ambiguous[name] for name in ("mentions", "accuracy", "most_common_sense")] == [3, 2 / 3, 1 / 3]
    assert scores["curve"][0] == {"min_rho": 0, "precision": 3 / 5, "recall": 3 / 6, "f1": 6 / 11}

    zelda = {"id": "A", "text": "Zinc Mercury", "index": [[5, 14]], "wikipedia_titles": ["Mercury_(element)"]}
    (tmp_path / "zelda.jsonl").write_text(json.dumps(zelda))
    assert "accuracy 100.0%" in run("eval", "linking", linker, tmp_path / "zelda.jsonl")


def test_held_out_articles_are_unread_and_split_in_two(linker, tmp_path):
    corpus = write(tmp_path / "wiki.jsonl", [page(f"P{n}", f"[[E{n}]] [[Sun]]") for n in range(60)])
    run("linker", "build", corpus, "--out", held := tmp_path / "linker", "--holdout", 50)
    dev, test = (
        json.loads(run("eval", "linking", held, corpus, "--split", name, "--json")) for name in ("dev", "test")
    )
    assert dev["known_entities"] == test["known_entities"] == 1
    assert dev["documents"] + test["documents"] + json.loads((held / "linker.json").read_text())["texts"] == 60
    with pytest.raises(UserError, match="--holdout"):
        run("eval", "linking", linker, corpus, "--split", "dev")


@pytest.mark.slow
def test_ray_and_killed_processes(tmp_path):
    run_isolated([sys.executable, Path(__file__).with_name("on_ray.py"), tmp_path])


@pytest.mark.slow
def test_beats_the_most_common_sense_on_real_articles(shared_data, tmp_path):
    corpus = write(tmp_path / "wiki.jsonl", read_documents([shared_data / "enwiki-sample" / "pages.xml.bz2"]))
    run("linker", "build", corpus, "--out", tmp_path / "linker", "--holdout", 20)
    scores = json.loads(run("eval", "linking", tmp_path / "linker", corpus, "--split", "dev", "--json"))
    assert scores["ambiguous"]["gain_interval"][0] > 0
    assert scores["end_to_end"]["f1"] > scores["best"]["f1"] - 0.005


def test_only_unread_texts_are_scored(linker, tmp_path):
    def scores(documents, *options):
        return json.loads(run("eval", "linking", linker, write(tmp_path / "gold.jsonl", documents), "--json", *options))

    copies = [replace(old, title=f"Copy {n}", text=old.text + "\r\n\r\n", id=None) for n, old in enumerate(SCIENCE[:9])]
    with pytest.raises(UserError, match="built from all 9 gold documents"):
        scores(copies)
    fresh = [page("New", "[[Mars]] is red"), page("Saturn", "[[Venus]] is nearer")]
    mixed = scores(copies + fresh)
    assert (mixed["documents"], mixed["mentions"], mixed["left_out"]["read_by_linker"]) == (2, 2, 9)
    model = save(make_model(), tmp_path / "model")  # it has a page on Saturn
    assert scores(fresh, "--model", model)["left_out"] == {"read_by_linker": 0, "read_by_model": 1}
    with pytest.raises(UserError, match="the model was trained on every"):
        scores(fresh[1:], "--model", model)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_released_linker_and_model_know_their_pages_under_any_title(release, linker, tmp_path):
    released = Path(__file__).parents[1] / "released"
    pages = [document for document in read_documents([released / "pages.jsonl"]) if document.links]
    for prefix in ("", "Copy of "):
        gold = write(tmp_path / "gold.jsonl", [replace(old, title=prefix + old.title) for old in pages])
        with pytest.raises(UserError, match="seems to have read all"):
            run("eval", "linking", released / release / "linker", gold)
        with pytest.raises(UserError, match="the model was trained on"):
            run("eval", "linking", linker, gold, "--model", released / release / "model")


def test_an_output_that_is_an_input_is_refused(linker, tmp_path):
    own = Path(shutil.copytree(linker, tmp_path / "linker"))
    (texts := tmp_path / "texts").mkdir()
    corpus, phrases = write(texts / "b.jsonl", SCIENCE), own / "ignore.txt"
    (texts / "a.txt").write_text("Mars")
    phrases.write_text("Mars\n")
    before = {file: file.read_bytes() for file in tmp_path.rglob("*.*")}
    for command in (
        ["link", own, corpus, "--out", corpus],
        ["link", own, texts, "--out", corpus],
        ["link", own, corpus, "--ignore", phrases, "--out", phrases],
        ["link", own, corpus, "--out", own / "linker.json"],
        ["linker", "aliases", own, "--out", own / "linker.json"],
        ["linker", "build", corpus, "--out", texts],
    ):
        with pytest.raises(UserError, match="would be lost"):
            run(*command, "--overwrite")
    assert {file: file.read_bytes() for file in tmp_path.rglob("*.*")} == before


def test_outputs_are_claimed_before_anything_is_read(tmp_path):
    with FileLock(tmp_path / ".out.jsonl.lock"):
        for command in (
            ["link", "missing", "missing"],
            ["linker", "aliases", "missing"],
            ["linker", "build", "missing"],
        ):
            with pytest.raises(UserError, match="another run is writing"):
                run(*command, "--out", tmp_path / "out.jsonl")


def test_pages_of_one_title_stay_apart_and_are_named_as_in_a_model(tmp_path):
    first = [page("Setup", "For [[Linux]]", id="a"), page("Setup", "For [[Mac]]", id="b", aliases=["Mac setup"])]
    second = [page("Setup", "For BSD", id="c", url="https://wiki.test/c"), page("Setup (c)", "See [[Setup]]", id="d")]
    corpus = [write(tmp_path / "first.jsonl", first), write(tmp_path / "second.jsonl", second)]
    built = build_linker(corpus, tmp_path / "linker")
    titles = list(prepare(corpus, tmp_path / "data", load_config("default").corpus).vocabulary.targets)
    entities = built.index.entities
    assert [entities[entities.find(key)].title for key in "abcd"] == titles and len(entities) == 6
    assert built.entities(["Mac setup", "Setup"]) == [["Setup (b)"], ["Setup"]]
    with pytest.raises(UserError, match="line 2: the title 'Setup' is repeated"):
        build_linker([write(tmp_path / "bare.jsonl", [page("Setup", "a"), page("Setup", "b")])], tmp_path / "other")


def test_the_alias_table_reads_back_and_a_linker_holds_no_path(tmp_path):
    (notes := tmp_path / "private-notes").mkdir()
    (notes / "a.md").write_text("# @types/node\n\nSee [[=SUM x]] and [b](b.md).\n")
    (notes / "b.md").write_text("# +1 button\n\nApproval.\n")
    built = build_linker([notes], tmp_path / "linker")
    for suffix in ("tsv", "csv", "jsonl"):
        run("linker", "aliases", built.path, "--out", table := tmp_path / f"aliases.{suffix}")
        again = build_linker([notes], tmp_path / suffix, aliases=table)
        assert set(again.index.anchor_names) == set(built.index.anchor_names)
        assert not any(b"private-notes" in file.read_bytes() for file in again.path.iterdir())


def test_building_keeps_no_named_temporary_file(tmp_path, monkeypatch):
    """So a kill at any moment leaves no copy of the corpus."""
    corpus, listings, real = write(tmp_path / "wiki.jsonl", SCIENCE), [], build.weigh
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(build, "weigh", lambda *given: listings.append(set(tmp_path.iterdir())) or real(*given))
    link_adder([corpus], ReadOptions(), "titles", Workers(1), tmp_path)
    build_linker([corpus], tmp_path / "linker", workers=Workers(1))
    assert listings == [{corpus}, {corpus, tmp_path / ".linker.lock"}]
