"""How good are vectors from `textent update`? python -m benchmarks.model.update_quality WIKISPEEDIA_FOLDER

A tenth of the articles, all from one typing split, is kept from training and added afterwards. Those same entities
are then scored in a model that was trained on everything. Each model gets typing classifiers of its own.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.evaluation.wikispeedia import cut_documents
from textent_dist import TextEnt, train
from textent_dist.evaluation.entity_typing import evaluate_typing, find_rows
from textent_dist.evaluation.queries import read_queries
from textent_dist.evaluation.retrieval import rank_metrics
from textent_dist.evaluation.task_files import read_types
from textent_dist.update import update

SEEDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--setting", choices=["whole", "lead"], default="whole")
    parser.add_argument("--split", choices=["dev", "test"], default="test")
    parser.add_argument("--work", type=Path, help="keep the models here")
    arguments = parser.parse_args()
    types = {split: read_types(arguments.data / f"types.{split}.tsv") for split in ("train", "dev", arguments.split)}
    documents = list(cut_documents(arguments.data, arguments.setting))
    chosen = np.random.default_rng(0).permutation(sorted(types[arguments.split]))[: len(documents) // 10]
    held_out = {title: types[arguments.split][title] for title in chosen.tolist()}
    dev = {title: names for title, names in types["dev"].items() if title not in held_out}
    queries = read_queries(arguments.data / f"queries.{arguments.setting}.{arguments.split}.tsv")

    def report(label: str, model: TextEnt) -> None:
        find, vectors = model.vocabulary.find_target, model.entity_vectors
        scores = [evaluate_typing(vectors, find, types["train"], dev, held_out, seed) for seed in range(SEEDS)]
        f1, ranks = 100 * np.array([score["micro_f1"] for score in scores]), []
        for added in (True, False):
            titles, passages = zip(*(query for query in queries if (query[0] in held_out) == added), strict=True)
            mrr = rank_metrics(model.encode(passages), vectors, find_rows(titles, find))["mrr"]
            ranks.append(f"{100 * mrr:.1f} on {len(titles)}")
        print(
            f"{label:18} micro F1 {f1.mean():.1f} ± {f1.std(ddof=1):.1f}   MRR {ranks[0]}, others {ranks[1]}",
            flush=True,
        )

    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.work or Path(scratch)
        work.mkdir(exist_ok=True)
        old, new = work / "old.jsonl", work / "new.jsonl"
        for path in (old, new):
            part = (document for document in documents if (document["title"] in held_out) == (path == new))
            path.write_text("".join(json.dumps(document) + "\n" for document in part))

        def trained(name: str, *inputs: Path, **options: Path) -> TextEnt:
            return TextEnt.load(work / name) if (work / name).exists() else train(inputs, work / name, **options)

        report("trained on all", trained("all", old, new))
        before, began = trained("before", old), time.perf_counter()
        update(before, new, work / "updated", overwrite=True)
        print(f"the update added {len(held_out)} entities in {time.perf_counter() - began:.1f} s")
        report("update", TextEnt.load(work / "updated"))
        report("--from, new pages", trained("from-new", new, previous=work / "before"))
        report("--from, all pages", trained("from-all", old, new, previous=work / "before"))


if __name__ == "__main__":
    main()
