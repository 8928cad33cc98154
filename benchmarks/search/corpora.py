"""The corpora and the judged queries that search is tuned and scored on."""

import argparse
import zlib
from pathlib import Path
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser

from textent_dist import TextEnt, train
from textent_dist.evaluation.queries import Queries, read_judged_queries
from textent_dist.update import index_text

MANUAL = "python-manual"
LANGUAGES = {"ru": "russian", "ar": "arabic", "zh": "english", "th": "english"}
"""Of XQuAD, with the stemmer that BM25 gets."""
NAMES = ("wikispeedia", "simplewiki", "debian-en", "libreoffice-en", "scifact", "debian-ja")
NAMES += (*(f"xquad-{code}" for code in LANGUAGES), MANUAL)


class Corpus(NamedTuple):
    name: str
    source: Path
    queries: dict[str, Queries]
    """By the name of the set."""
    model: TextEnt


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    arguments.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    arguments.add_argument(
        "--models", type=Path, required=True, help="keeps a model of each corpus; trained if missing"
    )
    arguments.add_argument("--manual", type=Path, default=Path("/usr/share/doc/python3.11/html"))
    arguments.add_argument("--corpora", nargs="+", choices=NAMES, default=NAMES)
    return arguments


def open_corpus(name: str, split: str, options: argparse.Namespace) -> Corpus:
    if name == MANUAL:
        source, queries = options.manual, {"names": manual_names(options.manual, split)}
    elif name.startswith("xquad"):
        code = name.removeprefix("xquad-")
        source = options.data / "xquad" / f"{code}.jsonl.xz"
        queries = {"queries": read_judged_queries(source.with_name(f"queries.{code}.{split}.tsv"))}
    else:
        source = options.data / name / "docs.jsonl.xz"
        files = sorted(source.parent.glob(f"questions.*.{split}.tsv")) or [source.with_name(f"queries.{split}.tsv")]
        queries = {file.name.split(".")[-3]: read_judged_queries(file) for file in files}
    folder = options.models / name
    if not folder.exists():
        train(source, folder)
    elif not TextEnt.load(folder).has_text:
        index_text(folder, source)
    return Corpus(name, source, queries, TextEnt.load(folder))


def manual_names(manual: Path, split: str) -> Queries:
    """The snake_case names that the library's pages define, each with those pages. A name's CRC-32 gives its split."""
    pages: dict[str, dict[str, int]] = {}
    for file in sorted(manual.glob("library/*.html")):
        for definition in LexborHTMLParser(file.read_bytes()).css("dt.sig-object[id]"):
            name = (definition.id or "").rpartition(".")[2]
            is_snake_case = name.isidentifier() and name.islower() and "_" in name.strip("_")
            if is_snake_case and zlib.crc32(name.encode()) % 2 == (split == "test"):
                pages.setdefault(name, {})[f"library/{file.name}"] = 1
    if not pages:
        raise SystemExit(f"{manual} is not Python's manual; install Debian's python3.11-doc, or give --manual")
    return Queries(list(pages), list(pages), list(pages.values()), by_id=True)
