"""What a second encoder adds to `search`, and what it costs, beside a reranker.

    OMP_NUM_THREADS=1 python -m benchmarks.search.second_encoder --data ../shared/data --models DIR [--reranker]

Gains are in nDCG@10, with a paired 95% bootstrap interval, and costs are CPU time. The queries in `paraphrases/` were
written by a language model that had seen no result for them. They avoid the words of their page's title.
"""

import os
import random
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from benchmarks.search.corpora import MANUAL, open_corpus, parser
from textent_dist import TextEnt
from textent_dist.evaluation.intervals import bootstrap, differences, weighted_means
from textent_dist.evaluation.queries import Queries, read_judged_queries
from textent_dist.evaluation.retrieval import query_metrics
from textent_dist.model.pretrained import PretrainedFiles
from textent_dist.model.second_encoder import TOKENS, SentenceEncoder

PARAPHRASES = Path(__file__).with_name("paraphrases")
CORPORA = (MANUAL, "wikispeedia", "libreoffice-en")
RERANKED, RERANKER_WEIGHT = 20, 0.04
"""The weight of its logit beside the first score did best on dev. Its own order did worse than no reranking."""

System = Callable[[str], list[int]]
"""From a query to the rows of its first results."""


class Reranker(PretrainedFiles):
    """A cross-encoder, which reads the query together with each result's title and excerpt."""

    option, extra, example = "--reranker", "paraphrases", "cross-encoder/ms-marco-MiniLM-L6-v2"

    def __init__(self) -> None:
        super().__init__(self.example)
        self.pairs = AutoTokenizer.from_pretrained(self.folder)
        self.network = AutoModelForSequenceClassification.from_pretrained(self.folder).eval()

    def first_rows(self, model: TextEnt, query: str) -> list[int]:
        if not (hits := model.search_many([query], RERANKED)[0]):
            return []
        texts = [f"{hit.title}. {hit.excerpt.text}" for hit in hits]
        batch = self.pairs([query] * len(hits), texts, truncation=True, max_length=TOKENS, padding=True)
        with torch.inference_mode():
            logits = self.network(**batch.convert_to_tensors("pt")).logits[:, 0].tolist()
        keys = [(hit.named, hit.score + RERANKER_WEIGHT * logit) for hit, logit in zip(hits, logits, strict=True)]
        return [hits[place].row for place in sorted(range(len(hits)), key=keys.__getitem__, reverse=True)]


def first_rows(model: TextEnt, query: str) -> list[int]:
    return [hit.row for hit in model.search_many([query])[0]]


def sample(sets: dict[str, Queries], model: TextEnt, count: int) -> list[tuple[str, dict[int, int]]]:
    """About `count` queries, as many from each set, with the grades of their pages by row."""
    chosen = []
    for queries in sets.values():
        rows, pairs = (
            queries.rows_in(model.vocabulary.target_entities),
            zip(queries.texts, queries.judgements, strict=True),
        )
        graded = [(text, {rows[name]: grade for name, grade in judged.items()}) for text, judged in pairs]
        chosen += random.Random(0).sample(graded, min(count // len(sets), len(graded)))
    return chosen


def measure(system: System, query: str, grades: dict[int, int], pages: int) -> dict[str, float]:
    began = time.process_time()
    rows = system(query)
    seconds = time.process_time() - began
    scores = np.full(pages, -np.inf, np.float32)
    scores[rows] = -np.arange(len(rows))
    metrics = query_metrics(scores, grades)
    return {"ndcg": 100 * metrics["ndcg_at_10"], "top 5": 100 * (metrics["mrr"] >= 1 / 5), "ms": 1000 * seconds}


def report(label: str, by_system: dict[str, list[dict[str, float]]]) -> None:
    print(f"{label}, {len(by_system['search'])} queries")
    samples = {
        name: bootstrap([{key: [item[key] for item in items] for key in items[0]}], weighted_means)
        for name, items in by_system.items()
    }
    for name, scores in samples.items():
        gain = differences(scores, samples["search"])["ndcg"]
        interval = "" if name == "search" else "  {difference:+.1f} ({low:+.1f} to {high:+.1f})".format(**gain)
        milliseconds = np.median([item["ms"] for item in by_system[name]])
        figures = f"{milliseconds:7.1f} ms  top 5 {scores['top 5'][0]:3.0f}%  nDCG@10 {scores['ndcg'][0]:.1f}"
        print(f"  {name:16}{figures}{interval}", flush=True)


def main() -> None:
    arguments = parser(__doc__)
    arguments.set_defaults(corpora=CORPORA)
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument("--queries", type=int, default=400, help="of each corpus's own, at most")
    arguments.add_argument("--encoder", default=SentenceEncoder.example)
    arguments.add_argument("--reranker", action="store_true", help="compare with a cross-encoder, which is slow")
    arguments.add_argument("--cache", type=Path, help="keeps the pages' vectors for later runs")
    options = arguments.parse_args()
    reranker = Reranker() if options.reranker else None
    pooled: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    with TemporaryDirectory() as empty:
        os.environ["XDG_CACHE_HOME"] = str(options.cache or empty)  # the Hub's client has read it already
        for name in options.corpora:
            corpus = open_corpus(name, options.split, options)
            model, began = corpus.model, time.process_time()
            both = TextEnt.load(model.path, second_encoder=options.encoder)
            print(
                f"{name}: {len(model):,} pages were ready for the second encoder in {time.process_time() - began:.0f} s"
            )
            systems: dict[str, System] = {
                "search": partial(first_rows, model),
                "second encoder": partial(first_rows, both),
            }
            if reranker:
                systems["reranker"] = partial(reranker.first_rows, model)
            kinds = {"own queries": corpus.queries}
            if (file := PARAPHRASES / f"{name}.{options.split}.tsv").exists():
                kinds["paraphrases"] = {name: read_judged_queries(file)}
            for kind, sets in kinds.items():
                queries = sample(sets, model, options.queries)
                found = {key: [measure(run, *query, len(model)) for query in queries] for key, run in systems.items()}
                report(f"{name}, {kind}", found)
                for key, items in found.items():
                    pooled[kind][key] += items
    for kind, found in pooled.items():
        report(f"all {kind}", found)


if __name__ == "__main__":
    main()
