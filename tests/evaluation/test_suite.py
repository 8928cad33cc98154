import json
import shutil
import statistics

import pytest

from tests.browser import browser  # noqa: F401
from tests.evaluation.world import write_tsv, write_world
from textent_dist import UserError
from textent_dist.evaluation.suite import run_suite
from textent_dist.io.outputs import exclusive
from textent_dist.runtime.parallel import Workers

NAME = "<b>Vectors</b> $1$"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    world = write_world(tmp_path_factory.mktemp("suite"))
    with (world / "types.test.tsv").open("a") as file:
        file.write("Missing\tcomet\n")
    run_suite(world / "suite.toml", world / "out", Workers(1))
    return world


def test_results_hold_each_run_with_mean_and_spread(finished):
    results = json.loads((finished / "out" / "results.json").read_text())["results"]
    typing = results["typing"]["Things"]
    scores = [run["micro_f1"] for run in typing[NAME]["runs"]]
    assert list(typing) == [NAME] and len(scores) == 2
    assert typing[NAME]["mean"]["micro_f1"] == statistics.fmean(scores)
    assert typing[NAME]["spread"]["micro_f1"] == statistics.stdev(scores)
    assert results["retrieval"]["Names"][NAME]["spread"]["mrr"] is None
    assert list(results["classification"]["Topics"]) == [NAME, "TF-IDF SVM"]
    assert results["nearest"]["sentences"][NAME]["runs"][0]["nearest"]["about name1"][0][0] == "River 1"


def test_only_what_is_missing_or_changed_runs_again(finished, tmp_path):
    world = shutil.copytree(finished, tmp_path / "moved")
    kept = {file: file.stat().st_mtime_ns for file in (world / "out" / "finished").iterdir()}
    lost, _ = kept.popitem()
    lost.unlink()
    run_suite(world / "suite.toml", world / "out", Workers(1))
    assert set((world / "out" / "finished").iterdir()) == {lost, *kept}
    write_tsv(world / "queries.tsv", [("Planet 0", "name1")])
    results = run_suite(world / "suite.toml", world / "out", Workers(1))["results"]
    assert results["retrieval"]["Names"][NAME]["mean"]["recall_at_1"] == 0
    assert all(file.stat().st_mtime_ns == time for file, time in kept.items())


@pytest.mark.slow
def test_two_processes_give_the_same_results(finished, tmp_path, textent):
    result = textent("eval", "suite", finished / "suite.toml", "--out", tmp_path, "--workers", 2, "--json")
    assert (
        json.loads(result.stdout)["results"] == json.loads((finished / "out" / "results.json").read_text())["results"]
    )


@pytest.mark.slow
def test_the_report_stands_alone_in_a_browser(finished, tmp_path, browser):  # noqa: F811
    browser.get(shutil.copyfile(finished / "out" / "report.html", tmp_path / "alone.html").as_uri())
    text = browser.execute_script("return document.body.innerText")
    for expected in (
        NAME,
        "30 of 31",
        "Only the entities that each model has",
        "F1 of each class",
        "minus TF-IDF SVM",
        "River 1",
    ):
        assert expected in text
    assert browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)") == [True] * 4


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 2", "seed = 2", "did you mean seeds"),
        ("seeds = 2", 'seeds = "two"', "whole number"),
        ('"vectors.txt"', '"svd"', "corpus ="),
        ('"vectors.txt"', '"absent"', "does not exist"),
        ('dev = "types.dev.tsv"', "", r"typing\.Things\] has no dev"),
        ("[retrieval.Names]", "[retrieval]", "name of its own"),
        ("[models]", "[models", "TOML"),
    ],
)
def test_mistakes_in_the_file_are_named(world, old, new, message):
    (world / "suite.toml").write_text((world / "suite.toml").read_text().replace(old, new))
    with pytest.raises(UserError, match=message):
        run_suite(world / "suite.toml", world / "out")


def test_models_are_compared_in_pairs_and_skips_are_told(finished):
    text = (finished / "out" / "results.json").read_text()
    content, report = json.loads(text), (finished / "out" / "report.html").read_text()
    (pair,) = content["comparisons"]["classification"]["Topics"]
    assert (pair["first"], pair["second"]) == (NAME, "TF-IDF SVM") and "minus TF-IDF SVM" in report
    assert [skip["task"] for skip in content["skipped"]] == ["Things", "Names"] and "skipped this task" in report
    run, qrels = content["results"]["retrieval"]["Names"][NAME]["runs"][0]["trec_files"]
    assert (finished / "out" / run).read_text().startswith("q1 Q0 Planet%200 1 ")
    assert (finished / "out" / qrels).read_text().startswith("q1 0 Planet%200 1\n")
    assert str(finished) not in text + report


def small_suite(world, models, tasks='[retrieval.Names]\nqueries = "queries.tsv"', corpus="corpus.jsonl"):
    (world / "small.toml").write_text(f'seeds = 1\ncorpus = "{corpus}"\n[models]\n{models}\n{tasks}')
    return run_suite(world / "small.toml", world / "out", Workers(1))


def test_every_source_of_a_model_runs_whatever_the_seeds(world):
    results = small_suite(world, 'Both = ["vectors.txt", "bm25"]')["results"]
    assert len(results["retrieval"]["Names"]["Both"]["runs"]) == 2


def test_a_task_that_no_model_can_do_is_an_error(world):
    tasks = (world / "suite.toml").read_text().partition('"vectors.txt"')[2].partition("[classification")[0]
    with pytest.raises(UserError, match=r"no model can do \[typing\.Things\] \(BM25: this baseline has no dense"):
        small_suite(world, 'BM25 = "bm25"', tasks)


def test_a_renamed_page_of_the_corpus_runs_its_baselines_again(world):
    (pages := world / "pages").mkdir()
    (pages / "Saturn.md").write_text("Rings of ice.")
    (pages / "Titan.md").write_text("Lakes of methane.")
    write_tsv(world / "queries.tsv", [("Saturn", "rings"), ("Titan", "lakes")])
    for expected in (1, 0.5):
        results = small_suite(world, 'BM25 = "bm25"', corpus="pages")["results"]
        assert results["retrieval"]["Names"]["BM25"]["mean"]["mrr"] == expected
        max(pages.iterdir()).rename(pages / "Venus.md")


def test_a_suite_holds_its_folder_tidies_it_and_keeps_the_users_files(world):
    with exclusive(world / ".out.lock", "writing"), pytest.raises(UserError, match="another run"):
        small_suite(world, 'BM25 = "bm25"')
    (world / "out" / "finished").mkdir(parents=True)
    for name in ("notes.txt", ".partial-0a0a0a0a-report.html", "finished/.partial-0a0a0a0a-x.json", "results.json"):
        (world / "out" / name).write_text("{}")
    with pytest.raises(UserError, match="something other than a suite's results"):
        small_suite(world, 'BM25 = "bm25"')
    (world / "out" / "results.json").unlink()
    small_suite(world, 'BM25 = "bm25"')
    assert (world / "out" / "notes.txt").exists() and not list(world.rglob(".partial-*"))


def test_a_folder_of_other_files_is_left_alone(world):
    with pytest.raises(UserError, match="choose another --out"):
        run_suite(world / "suite.toml", world)
