import json
import shutil
import statistics

import pytest

from tests.browser import browser  # noqa: F401
from tests.evaluation.world import write_tsv, write_world
from textent_dist import UserError
from textent_dist.evaluation.suite import run_suite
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
    for expected in (NAME, "30 of 31", "Only the entities that each model has", "F1 of each class", "River 1"):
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


def test_a_folder_of_other_files_is_left_alone(world):
    with pytest.raises(UserError, match="choose another --out"):
        run_suite(world / "suite.toml", world)
