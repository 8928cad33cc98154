"""The script that reproduces the paper, on miniature files of the same formats."""

import json
import subprocess
import sys
from xml.sax.saxutils import escape

import pytest

from tests.evaluation.world import TITLES, TOPICS, labelled_rows, write_tsv, write_world
from tests.isolation import ROOT

NIF = "http://persistence.uni-leipzig.org/nlp2rdf/ontologies/nif-core#"
RESOURCE = "http://dbpedia.org/resource/"
# Links go to the first 30 pages alone, so the others are kept only if they are whitelisted.
LINKED, TYPED = 30, 81


def pages():
    for number, (_, words) in enumerate(labelled_rows(len(TITLES))):
        yield TITLES[number], [TITLES[(number + step) % LINKED] for step in (3, 6, 9)], words


def write_abstracts(path):
    lines = []
    for title, links, words in pages():
        text, page = " ".join([*links, words]), f"{RESOURCE}{title.replace(' ', '_')}/abstract"
        context = f"<{page}#offset_0_{len(text)}>"
        lines += [f"{context} a <{NIF}Context> .", f'{context} <{NIF}isString> "{text}" .']
        for link in links:
            start = text.index(f"{link} ")
            span = f"<{page}#offset_{start}_{start + len(link)}>"
            lines += [
                f"{span} <{NIF}referenceContext> {context} .",
                f'{span} <{NIF}anchorOf> "{link}" .',
                f'{span} <{NIF}beginIndex> "{start}" .',
                f'{span} <{NIF}endIndex> "{start + len(link)}" .',
                f"{span} <http://www.w3.org/2005/11/its/rdf#taIdentRef> <{RESOURCE}{link.replace(' ', '_')}> .",
            ]
    path.write_text("\n".join(lines) + "\n")


def write_dump(path):
    xml = (
        f"<page><title>{title}</title><ns>0</ns><revision><text>"
        f"{escape(' '.join(f'[[{link}]]' for link in links))} {words}</text></revision></page>\n"
        for title, links, words in pages()
    )
    path.write_text(f'<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/">\n{"".join(xml)}</mediawiki>\n')


@pytest.fixture
def world(tmp_path):
    return write_world(tmp_path)


@pytest.fixture
def command(world):
    write_abstracts(world / "abstracts_en.ttl")
    write_dump(world / "dump.xml")
    rows = [(f"/m/{number}", TITLES[number], f"{TOPICS[number % 3]},thing") for number in range(TYPED)]
    for folder in ("figment", "r8"):
        (world / folder).mkdir()
    for number, split in enumerate(("train", "dev", "test")):
        chosen = [row for place, row in enumerate(rows) if place // 3 % 3 == number]
        write_tsv(world / "figment" / f"{split}.tsv", [("freebase_id", "wikipedia_title", "types"), *chosen])
    for seed, split in enumerate(("train", "test")):
        texts = [(label, f"{TITLES[n % 6]} {text}") for n, (label, text) in enumerate(labelled_rows(60, seed))]
        write_tsv(world / "r8" / f"r8-{split}-all-terms.txt", texts)
        for number, (label, text) in enumerate(texts):
            (folder := world / "news" / f"20news-bydate-{split}" / label).mkdir(parents=True, exist_ok=True)
            (folder / str(number)).write_text(text)
    inputs = {"abstracts": "abstracts_en.ttl", "wikipedia": "dump.xml", "figment": "figment", "newsgroups": "news"}
    inputs |= {"r8": "r8", "wikipedia2vec": "vectors.txt", "out": "paper"}
    options = [f"--{name}={world / path}" for name, path in inputs.items()]
    small = ["--seeds=1", "--workers=1", "--set=model.dim=16", "--set=train.epochs=3"]
    return [sys.executable, "-m", "benchmarks.evaluation.paper_tables", *options, *small]


@pytest.mark.slow
def test_other_counts_stop_it_and_the_rehearsal_fills_every_table(command, world):
    refused = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert refused.returncode and "27 here, 93,350 in the paper" in refused.stderr and "--any-counts" in refused.stderr

    run = subprocess.run([*command, "--any-counts"], cwd=ROOT, capture_output=True, text=True)
    assert run.returncode == 0 and f"target entities: {TYPED} here, 702,388" in run.stderr, run.stderr
    results = json.loads((world / "paper" / "report" / "results.json").read_text())["results"]
    vectors = ["TextEnt-full", "TextEnt-word", "TextEnt-entity", "Skip-Gram-Wiki", "Wikipedia2Vec"]
    typing = results["typing"]["FIGMENT"]
    assert list(typing) == vectors
    assert typing["TextEnt-full"]["runs"][0]["coverage"]["test"] == {"known": 27, "total": 27}
    for models in (results["classification"]["20NG"], results["classification"]["R8"]):
        assert list(models) == [*vectors, "BoW-SVM", "BoE", "TF-IDF SVM"]
        assert models["TextEnt-full"]["mean"]["accuracy"] > 0.9
    assert len(results["nearest"]["sentences"]["TextEnt-full"]["runs"][0]["nearest"]) == 5
