"""The linker's variants on held-out dev articles, then the chosen one on the test articles and on WNED-wiki.

python -m benchmarks.linking.quality CORPUS WNED.jsonl FOLDER
"""

import json
import sys
from pathlib import Path
from typing import Any

from textent_dist import train
from textent_dist.corpus.document import Document
from textent_dist.corpus.readers import ReadOptions, read_documents
from textent_dist.evaluation.linking import describe, evaluate_linking, read_gold
from textent_dist.linking import Linker, build_linker
from textent_dist.linking.seen import held_out_split

HOLDOUT = 20
TAGME = {"score": "votes", "min_shared": 2, "voter_tau": 0}
PAPER = TAGME | {"epsilon": 0.3, "tau": 0.02, "min_lp": 0.001, "overlap": "paper", "divide_votes": True}
CODE = TAGME | {"epsilon": 0.15, "tau": 0.002, "min_lp": 0.001, "overlap": "code"}
CHANGES: list[dict[str, Any]] = [
    *({"score": "votes", "epsilon": epsilon} for epsilon in (0.15, 0.3, 0.7)),
    {"min_shared": 2},
    {"divide_votes": True},
    {"tau": 0.002},
    {"voter_tau": 0},
    *({"window": window} for window in (4, 30)),
    *({"min_lp": min_lp} for min_lp in (0.001, 0.1)),
    *({"overlap": overlap} for overlap in ("paper", "code")),
]


def write(path: Path, documents: list[Document]) -> Path:
    path.write_text("".join(json.dumps(document.to_json()) + "\n" for document in documents))
    return path


def main(corpus: Path, wned: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    documents = list(read_documents([corpus]))
    whole = write(folder / "corpus.jsonl", documents)
    read = write(folder / "read.jsonl", [d for d in documents if not held_out_split(d.title, HOLDOUT)])
    linker = build_linker([whole], folder / "linker", holdout=HOLDOUT, overwrite=True)
    with_model: dict[str, Any] = {"model": train([read], folder / "model", overwrite=True)}
    dev, test = (list(read_gold([str(whole)], ReadOptions(), linker, split)) for split in ("dev", "test"))

    def row(name: object, gold: list[Document], options: dict[str, Any]) -> dict[str, Any]:
        scores = evaluate_linking(Linker.load(folder / "linker", **options), gold)
        ambiguous, best = scores["ambiguous"]["accuracy"], scores["best"]
        print(f"{name!s:45} ambiguous {ambiguous:.1%}, best F1 {best['f1']:.1%} at rho {best['min_rho']}")
        return scores

    print("dev")
    for change in CHANGES:
        row(change, dev, change)
    for name, gold in {
        "dev": dev,
        "test": test,
        "WNED": list(read_gold([str(wned)], ReadOptions(), linker, None)),
    }.items():
        print(f"\n{name}")
        for variant, options in {"paper": PAPER, "code": CODE, "default with a model": with_model}.items():
            row(variant, gold, options)
        print(describe(row("default", gold, {})))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
