"""Each tutorial's `sh` blocks, run in one shell as a reader would run them."""

import csv
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.isolation import ROOT, run_isolated

pytestmark = pytest.mark.slow


@pytest.fixture
def follow(tmp_path):
    """Gives the tutorial's folder and what it printed. In isolation, Ray reaches nothing and every port is free."""
    for name, target in {".venv": sys.prefix, "docs": ROOT / "docs", "launch": ROOT / "launch"}.items():
        (tmp_path / name).symlink_to(target)

    def run(name):
        page = (ROOT / "docs" / "tutorials" / f"{name}.md").read_text(encoding="utf-8")
        script = "".join(re.findall(r"^```sh\n(.*?)^```$", page, re.M | re.S))
        result = run_isolated(["bash", "-euo", "pipefail", "-c", script], cwd=tmp_path)
        assert "Traceback" not in result.stderr, result.stderr
        return tmp_path / "out" / name, result.stdout

    return run


def test_a_dump_becomes_a_report_through_two_ranks_and_ray(follow):
    folder, printed = follow("wikipedia")
    assert re.search(r"^0\.\d+ +Apollo 11$", printed, re.M)
    scores = json.loads((folder / "report" / "results.json").read_text())["results"]["retrieval"]["Passages"]
    assert scores.keys() == {"TextEnt", "TF-IDF", "TF-IDF with SVD"}
    assert scores["TextEnt"]["mean"]["mrr"] > 0.6  # chance is 0.05
    assert "Agriculture" in (folder / "report" / "report.html").read_text(encoding="utf-8")


def test_pages_become_a_service_that_follows_their_changes(follow):
    if not (Path("/usr/share/doc/git-doc/git.html").exists() and shutil.which("curl")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Debian's git-doc and curl")
    folder, printed = follow("documentation")
    found, linked, found_later, linked_later = map(json.loads, re.findall(r'^(?:\{"results"|\[\{).*', printed, re.M))
    assert found["results"][0]["title"] == "git-bisect(1)"
    assert [link["title"] for link in linked + linked_later] == ["git-rebase(1)", "Release Checklist"]
    assert found_later["results"][0]["title"] == "Release Checklist"
    changes = map(json.loads, (folder / ".model.records" / "changes.jsonl").read_text().splitlines())
    assert {(change["change"], change["title"]) for change in changes} >= {
        ("added", "Release Checklist"),
        ("edited", "git-stash(1)"),
        ("deleted", "git-cvsimport(1)"),
    }


def test_a_spreadsheet_gets_its_labels(follow):
    folder, _ = follow("spreadsheet")
    with (folder / "labelled.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [(row["Ticket"], row["predicted"]) for row in rows] == [
        ("1061", "Billing"),
        ("1062", "Delivery"),
        ("1063", "Accounts"),
    ]
    assert rows[1]["Message"] == "The courier has lost my parcel.\nTracking stops in Köln."
    assert (folder / "confusion.png").read_bytes().startswith(b"\x89PNG")
