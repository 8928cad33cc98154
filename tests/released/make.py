"""Write a tiny file of each stored format: python -m tests.released.make tests/released/VERSION

Run it for a release that changes a format. The folders of earlier releases stay as they are.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.instantiations.news import EU, write_news
from tests.instantiations.tiny_encoder import write_encoder
from textent_dist import TextEnt
from textent_dist.instantiations.annotations import Candidate, Decision
from textent_dist.instantiations.journal import Journal

PAGES = Path(__file__).resolve().with_name("pages.jsonl")


def textent(*arguments):
    subprocess.run([sys.executable, "-m", "textent_dist", *map(str, arguments)], check=True)


def make_variants(scratch):
    """A model without W, and a data set with a held-out passage."""
    textent("train", PAGES, "--out", "word-model", "--set", "model.dim=16", "--set", "model.variant=word")
    page = {"title": "Numbers", "text": " ".join(f"n{number}" for number in range(80))}
    (scratch / "long.jsonl").write_text(json.dumps(page))
    textent("prepare", scratch / "long.jsonl", "--out", "held-out-data", "--set", "corpus.holdout=1")


def make(scratch):
    textent("prepare", PAGES, "--out", "data")
    textent("train", "data", "--out", "model", "--work", "work", "--set", "model.dim=16")
    for start in Path("work").glob("start-*"):
        start.unlink()
    textent("index", "model")
    textent("index", "model", "--public-text")  # or git would leave the text index out
    make_variants(scratch)
    textent("linker", "build", PAGES, "--out", "linker")
    textent("instantiations", "index", PAGES, "--out", "knowledge")
    news, encoder = write_news(scratch / "news.jsonl", 40), write_encoder(Path("encoder"))
    textent("instantiations", "train", news, "--out", "detector", "--encoder", encoder)

    pages = [json.loads(line) for line in PAGES.read_text(encoding="utf-8").splitlines()]
    with (scratch / "labelled.csv").open("w", encoding="utf-8") as file:
        rows = [(page["text"], "metal" if " metal" in page["text"] else "sky") for page in pages]
        csv.writer(file).writerows([("text", "label"), *rows])
    textent("eval", "classify", "model", "--data", scratch / "labelled.csv", "--out", "classifier", "--no-baseline")

    (scratch / "queries.tsv").write_text("Saturn\trings of ice\nGold\tyellow coins\n")
    suite = f'[models]\nTextEnt = "{Path("model").resolve()}"\n[retrieval.Passages]\nqueries = "queries.tsv"\n'
    (scratch / "suite.toml").write_text(suite)
    textent("eval", "suite", scratch / "suite.toml", "--out", scratch / "report")
    Path("suite").mkdir()
    Path("suite/results.json").write_bytes((scratch / "report" / "results.json").read_bytes())

    journal = Journal(Path("annotations.jsonl"))
    countries, uk, rates = (18, 38), (43, 49), (51, 56)
    journal.add("eu", Decision([Candidate(EU, countries, uk, (0, 1))], True))
    journal.add("eu", Decision([Candidate(EU, countries, rates, (0, 1))], True))
    journal.undo()
    journal.add("eu", Decision([Candidate(EU, countries, rates, (0, 1))], False))

    model = TextEnt.load("model")
    vectors = {"rings of ice": model.encode("rings of ice").tolist(), "Saturn": model.entity_vector("Saturn").tolist()}
    Path("vectors.json").write_text(json.dumps(vectors) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder))
