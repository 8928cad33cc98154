"""The approximate index beside the exact scan: python -m benchmarks.model.approximate_search [--model FOLDER]

The synthetic model's vectors are clustered. Recall depends on that, so `textent index` measures it for each model.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from benchmarks.model.synthetic import synthetic_model
from textent_dist import TextEnt
from textent_dist.model.approximate import FOLDER, build_index

QUERIES = 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="a model folder; a synthetic one is made there if it is missing")
    parser.add_argument("--entities", type=int, default=2_000_000)
    arguments = parser.parse_args()
    exact = TextEnt.load(folder := synthetic_model(arguments.model, arguments.entities))
    if not (folder / FOLDER).exists():
        began = time.perf_counter()
        print(build_index(exact), f"built in {time.perf_counter() - began:.0f} s")
    rows = np.random.default_rng(1).integers(len(exact), size=QUERIES)
    titles, answers = [exact.vocabulary.targets[row] for row in rows], []
    for label, model in (("exact", exact), ("approximate", TextEnt.load(folder, approximate=True))):
        model.search_many(titles)  # brings the pages in
        began = time.perf_counter()
        answers.append([dict(model.search(title, names=False)) for title in titles])
        milliseconds = (time.perf_counter() - began) / QUERIES * 1e3
        recall = np.mean([len(a.keys() & b.keys()) / len(a) for a, b in zip(answers[0], answers[-1], strict=True)])
        print(f"{label:12} {len(model):,} entities   {milliseconds:6.2f} ms a search   recall@10 {recall:.3f}")


if __name__ == "__main__":
    main()
