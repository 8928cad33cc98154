"""nDCG@10 of `search` beside BM25 and the vectors alone, and how well an update keeps it.

    python -m benchmarks.search.quality --data ../shared/data --models DIR [--split dev] [--minilm] [--update]

`--minilm` adds BM25 summed with all-MiniLM-L6-v2 on Wikispeedia, which takes several minutes. `--update` trains on nine
tenths of some corpora, and adds the rest with `update`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import orjson

from benchmarks.search.corpora import LANGUAGES, MANUAL, Corpus, open_corpus, parser
from textent_dist import TextEnt, train
from textent_dist.corpus.entities import Entities
from textent_dist.corpus.readers import read_documents
from textent_dist.evaluation import baselines
from textent_dist.evaluation.intervals import ITEMS
from textent_dist.evaluation.retrieval import Ranker
from textent_dist.evaluation.search import Search
from textent_dist.evaluation.tasks import Retrieval
from textent_dist.update import update

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
UPDATED = ("libreoffice-en", "scifact", "debian-ja")


@dataclass(frozen=True)
class Summed:
    """Two rankers' scores, each divided by its best."""

    first: Ranker
    second: Ranker

    @property
    def pages(self) -> Entities:
        return self.first.pages

    def scores(self, texts: Sequence[str], entities: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        for both in zip(self.first.scores(texts, entities), self.second.scores(texts, entities), strict=True):
            yield sum(np.maximum(scores, 0) / max(scores.max(), 1e-9) for scores in both)


def scored(corpus: Corpus, ranker: Ranker) -> list[dict]:
    return [Retrieval(queries, [()] * len(queries.texts)).run(ranker) for queries in corpus.queries.values()]


def ndcg(corpus: Corpus, ranker: Ranker) -> float:
    """The mean over the corpus's sets of queries."""
    return 100 * float(np.mean([result["ndcg_at_10"] for result in scored(corpus, ranker)]))


def first_and_top_five(corpus: Corpus, ranker: Ranker) -> str:
    reciprocal_ranks = np.array(scored(corpus, ranker)[0][ITEMS]["mrr"])
    return f"{np.mean(reciprocal_ranks == 1):.1%} first, {np.mean(reciprocal_ranks >= 1 / 5):.1%} in the top 5"


def updated_model(corpus: Corpus, folder: Path) -> TextEnt:
    """Trained without every tenth page, and then updated with those."""
    lines = [orjson.dumps(page.to_json()) + b"\n" for page in read_documents([corpus.source])]
    (folder / "old.jsonl").write_bytes(b"".join(line for number, line in enumerate(lines) if number % 10))
    (folder / "new.jsonl").write_bytes(b"".join(lines[::10]))
    update(train(folder / "old.jsonl", folder / "old"), folder / "new.jsonl", folder / "updated")
    return TextEnt.load(folder / "updated")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument("--minilm", action="store_true")
    arguments.add_argument("--update", action="store_true")
    options = arguments.parse_args()
    print(f"{'nDCG@10 on ' + options.split:18}{'BM25':>8}{'Vectors':>9}{'search':>8}{'Gain':>7}")
    for name in options.corpora:
        corpus = open_corpus(name, options.split, options)
        bm25 = baselines.bm25(read_documents([corpus.source]), LANGUAGES.get(name.removeprefix("xquad-"), "english"))
        rankers = {"BM25": bm25, "vectors": baselines.of_model(corpus.model), "search": Search(corpus.model)}
        if name == MANUAL:
            print(f"{name}: the page that defines a name, for {len(corpus.queries['names'].texts):,} names")
            print(*(f"  {label:8}{first_and_top_five(corpus, ranker)}" for label, ranker in rankers.items()), sep="\n")
            continue
        theirs, vectors, ours = (ndcg(corpus, ranker) for ranker in rankers.values())
        print(f"{name:18}{theirs:8.1f}{vectors:9.1f}{ours:8.1f}{ours - theirs:+7.1f}", flush=True)
        if options.minilm and name == "wikispeedia":
            minilm = baselines.sentence_transformer(read_documents([corpus.source]), MINILM)
            print(f"{'  BM25 + MiniLM':35}{ndcg(corpus, Summed(bm25, minilm)):8.1f}", flush=True)
        if options.update and name in UPDATED:
            with TemporaryDirectory() as folder:
                after = ndcg(corpus, Search(updated_model(corpus, Path(folder))))
            print(f"{'  a tenth by update':35}{after:8.1f}{after - ours:+7.1f} beside training anew", flush=True)


if __name__ == "__main__":
    main()
