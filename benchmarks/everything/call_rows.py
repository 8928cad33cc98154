"""Python calls. A group shares one process, and its first row runs from that process's start to an answer."""

import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.commands import measure
from benchmarks.everything.command_rows import QUERY
from benchmarks.everything.inputs import title
from benchmarks.everything.results import Timing
from benchmarks.training.launching import ROOT


class Group(NamedTuple):
    needs: list[str]
    start: str
    """Statements that bind `it`."""
    rows: list[str]


# A row is a call on `it`, with the names of `session.arguments`.
CALLS = [
    Group(
        ["pages.jsonl", "model"],
        "from textent_dist import TextEnt; it = TextEnt.load('model'); it.search(query)",
        [
            "TextEnt.search(query)",
            "TextEnt.search(query, vectors_only=True)",
            "TextEnt.search(query, 100, offset=100).to_json()",
            "TextEnt.search(query, folder='part1')",
            "TextEnt.search(query[:-1])",
            "TextEnt.search(name.join(['\"', '\"']))",
            "TextEnt.passages(name)",
            "TextEnt.search_many(texts[:50])",
            "TextEnt.search_vector(it.entity_vectors[1])",
            "TextEnt.neighbours(name)",
            "TextEnt.encode(query)",
            "TextEnt.encode(texts)",
            "TextEnt.encode(texts, entities)",
            "TextEnt.encode_stream(texts)",
            "TextEnt.topical(it.entity_vectors)",
            "TextEnt.explain(query, name)",
            "TextEnt.complete(name[:2])",
            "TextEnt.similarity(query, name)",
            "TextEnt.nearest_words(name)",
            "TextEnt.entity(name.upper())",
            "TextEnt.entity_row(name)",
            "TextEnt.entity_vector(name)",
            "TextEnt.word_vector(query.split()[0])",
            "TextEnt.unknown_words(book)",
            "TextEnt.why_empty(query)",
            "TextEnt.export('vectors.bin', 'word2vec-binary')",
            "TextEnt.export('vectors.parquet', 'parquet')",
            "TextEnt.load('model')",
            "TextEnt.load('model', in_memory=True)",
        ],
    ),
    Group(
        ["pages.jsonl", "model", "encoder"],
        "from textent_dist import TextEnt; it = TextEnt.load('model', second_encoder='encoder'); it.search(query)",
        # It encodes only a query of which it knows a word.
        ["TextEnt.search(query + ' a')", "TextEnt.load('model', second_encoder='encoder')"],
    ),
    Group(
        ["pages.jsonl", "model"],
        "from textent_dist import TextEntVectorizer; it = TextEntVectorizer('model'); it.transform([query])",
        [
            "TextEntVectorizer.fit(texts)",
            "TextEntVectorizer.transform(texts)",
            "TextEntVectorizer.get_feature_names_out()",
        ],
    ),
    Group(
        ["pages.jsonl", "linker"],
        "from textent_dist import Linker; it = Linker.load('linker'); it.annotate(name)",
        [
            "Linker.annotate(book)",
            "Linker.spot(book)",
            "Linker.entities(texts)",
            "Linker.link_spans(book, spans)",
            "Linker.span_candidates(book, spans)",
            "Linker.candidates(name, query)",
            "Linker.commonest_senses([book[start:end] for start, end in spans])",
            "Linker.relatedness(name, entities[0][0])",
            "Linker.alias_table()",
            "Linker.load('linker')",
            "Linker.load('linker', in_memory=True)",
        ],
    ),
    Group(
        ["pages.jsonl", "classifier"],
        "import textent_dist.evaluation.classifier as c; it = c.Classifier.load('classifier'); it.predict([name])",
        ["Classifier.predict(texts)", "Classifier.load('classifier')"],
    ),
    Group(
        ["pages.jsonl", "news.jsonl"],
        "from textent_dist.instantiations import Detector; it = Detector.load(); it.detect('Cars met. A van left.')",
        ["Detector.detect(json.loads(next(open('news.jsonl')))['text'])", "Detector.load()"],
    ),
]


def time_calls(start: str, rows: list[str], folder: Path) -> dict[str, Timing]:
    order = json.dumps([time.monotonic(), start, rows, {"query": QUERY, "name": title(1)}])
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    answer = measure("python", "-m", "benchmarks.everything.session", order, cwd=folder, env=environment).output
    return {row: Timing(*figures) for row, figures in json.loads(answer).items()}
