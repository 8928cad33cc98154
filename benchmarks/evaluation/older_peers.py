"""Typing and passage retrieval beside Wikipedia2Vec, MiniLM and TF-IDF, and the time of the whole command.

python -m benchmarks.evaluation.older_peers --cache DIR [--settings whole lead short enwiki]
    [--groups peers ours pretrained features known_only time]

Wikipedia2Vec takes a quarter of an hour and MiniLM several minutes, so their vectors are kept in the cache.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

from benchmarks.evaluation import scoring, wikipedia2vec_peer
from benchmarks.evaluation.wikispeedia import write_corpus
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.readers import read_documents, source_documents
from textent_dist.corpus.shards import Dataset
from textent_dist.evaluation import baselines
from textent_dist.evaluation.baselines import Embedding
from textent_dist.evaluation.task_files import read_types
from textent_dist.evaluation.tasks import Retrieval, Typing
from textent_dist.io.atomic import atomic_path
from textent_dist.io.outputs import scratch_folder
from textent_dist.model.transformer import TextEntVectorizer
from textent_dist.pipeline.run import train
from textent_dist.training.config import load_config

MINILM = "sentence-transformers/all-MiniLM-L6-v2"

Row = tuple[str, Callable[[int], Embedding], int]
"""A name, the vectors for a seed, and how many seeds it has."""


@dataclass
class Setting:
    name: str
    options: argparse.Namespace
    scratch: Path

    @property
    def folder(self) -> Path:
        return self.options.data / "wikispeedia"

    @cached_property
    def corpus(self) -> Path:
        return self._cut(self.name)

    @cached_property
    def data(self) -> Dataset:
        if self.name == "enwiki":
            source, overrides = self.options.data / "enwiki-sample" / "pages.xml.bz2", {"corpus.holdout": 1000}
        else:
            lead = self.name == "lead"
            source, overrides = self._cut("whole" if lead else self.name), {"corpus.lead_only": lead}
        return prepare([source], self.scratch / "data", load_config("default", overrides).corpus)

    @cached_property
    def retrieval(self) -> Retrieval:
        if self.name == "enwiki":
            return Retrieval.read(Path(self.data.location))
        cut = "whole" if self.name == "whole" else "lead"
        return Retrieval.read(self.folder / f"queries.{cut}.{self.options.split}.tsv")

    def peers(self) -> Iterator[Row]:
        sparse = baselines.tfidf(
            source_documents(self.data) if self.name == "enwiki" else read_documents([self.corpus])
        )
        yield "Sparse TF-IDF", lambda _: sparse, 1
        yield "TF-IDF with SVD", lambda seed: baselines.truncated_svd(sparse, seed=seed), self.options.seeds
        if self.name in ("whole", "lead"):
            yield "Wikipedia2Vec", lambda _: baselines.word2vec(self._wikipedia2vec()[0]), 1
            yield "MiniLM", lambda _: self._minilm(sparse), 1

    def ours(self) -> Iterator[Row]:
        yield "Default", self._trainer({}), self.options.seeds

    def pretrained(self) -> Iterator[Row]:
        yield (
            "Word vectors from MiniLM",
            self._trainer({"init.method": "file", "init.file": str(_minilm_words(self.options.cache))}),
            1,
        )

    def known_only(self) -> dict[str, float]:
        """Wikipedia2Vec's micro F1 over the entities that it has."""
        task = Typing.read(*(self.folder / f"types.{split}.tsv" for split in ("train", "dev", "test")))
        vectors = baselines.word2vec(self._wikipedia2vec()[0])
        runs = (task.run(vectors, seed) for seed in range(scoring.MLP_SEEDS))
        return {"wikipedia2vec_micro_f1": round(100 * mean(run["known_only"]["micro_f1"] for run in runs), 1)}

    def score(self, vectors: Callable[[int], Embedding], seeds: int) -> dict[str, list[float]]:
        """In percent, for each seed."""
        scores: dict[str, list[float]] = {"micro_f1": [], "mrr": []}
        for seed in range(seeds):
            embedding = vectors(seed)
            scores["mrr"].append(100 * self.retrieval.run(embedding)["mrr"])
            if self.name != "enwiki" and isinstance(embedding.entities, np.ndarray):
                typing = scoring.types(self.folder, self.options.split, embedding, seed)
                scores["micro_f1"].append(100 * typing["micro_f1"][0])
        return scores

    def time(self) -> dict[str, float]:
        """Both read the same cut of the corpus. Numba's cache should be warm."""
        command = [sys.executable, "-m", "textent_dist", "train", self.corpus, "--out", self.scratch / "timed"]
        peer, began = self._wikipedia2vec()[1], time.perf_counter()
        subprocess.run(command, check=True)
        seconds = time.perf_counter() - began
        return {"seconds": seconds, "wikipedia2vec_seconds": peer, "ratio": peer / seconds}

    def features(self) -> dict[str, float]:
        """The texts' own vectors as features for the first type of their entities, plain and topical."""
        from sklearn.linear_model import LogisticRegression
        from sklearn.pipeline import make_pipeline

        model, texts = self._trainer({})(0).model, {page.title: page.text for page in read_documents([self.corpus])}
        splits = (read_types(self.folder / f"types.{split}.tsv") for split in ("train", self.options.split))
        train, test = ({title: types[0] for title, types in split.items()} for split in splits)
        scores = {}
        for name, topical in (("plain", False), ("topical", True)):
            pipeline = make_pipeline(TextEntVectorizer(model, topical=topical), LogisticRegression())
            pipeline.fit([texts[title] for title in train], list(train.values()))
            scores[name] = round(100 * pipeline.score([texts[title] for title in test], list(test.values())), 1)
        return scores

    def _trainer(self, overrides: dict[str, Any]) -> Callable[[int], Embedding]:
        def vectors(seed: int) -> Embedding:
            settings = overrides | {"train.seed": seed, "corpus.lead_only": self.name == "lead"}
            work = self.scratch / "work"
            model = train(self.data.location, self.scratch / "model", "default", settings, work=work, overwrite=True)
            return baselines.of_model(model)

        return vectors

    def _cut(self, name: str) -> Path:
        if not (path := self.options.cache / f"{name}.jsonl").exists():
            with atomic_path(path) as partial:
                write_corpus(self.folder, name, partial)
        return path

    def _wikipedia2vec(self) -> tuple[Path, float]:
        vectors, record = (self.options.cache / f"wikipedia2vec.{self.name}.{kind}" for kind in ("txt", "json"))
        if not record.exists():
            record.write_text(json.dumps({"seconds": wikipedia2vec_peer.train(self.corpus, vectors)}))
        return vectors, json.loads(record.read_text())["seconds"]

    def _minilm(self, same_entities: Embedding) -> Embedding:
        if not (path := self.options.cache / f"minilm.{self.name}.{self.options.split}.npz").exists():
            made = baselines.sentence_transformer(read_documents([self.corpus]), MINILM)
            with atomic_path(path) as partial:
                np.savez(partial, entities=made.entities, queries=made.encode(self.retrieval.queries.texts))
        with np.load(path) as saved:
            entities, queries = saved["entities"], saved["queries"]
        return replace(same_entities, entities=entities, encode=lambda _: queries)


def _minilm_words(cache: Path) -> Path:
    """Word vectors derived from MiniLM: its encoding of each whole word of its vocabulary, cut to 300 by PCA."""
    if not (path := cache / "minilm.words.txt").exists():
        from sentence_transformers import SentenceTransformer
        from sklearn.decomposition import PCA

        model = SentenceTransformer(MINILM)
        words = sorted(filter(str.isalnum, model.tokenizer.get_vocab()))
        vectors = PCA(300).fit_transform(model.encode(words, batch_size=512))
        with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as lines:
            for word, vector in zip(words, vectors, strict=True):
                print(word, *(f"{value:.4f}" for value in vector.tolist()), file=lines)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument(
        "--settings", nargs="+", choices=["whole", "lead", "short", "enwiki"], default=["whole", "lead"]
    )
    groups = ["peers", "ours", "pretrained", "features", "known_only", "time"]
    parser.add_argument("--groups", nargs="+", choices=groups, default=groups[:2])
    parser.add_argument("--rows", nargs="+", help="only the rows of these names")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="tune on dev")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    for name in options.settings:
        with scratch_folder(options.cache / "models") as scratch:
            setting = Setting(name, options, scratch)
            for group in options.groups:
                if group in ("features", "known_only", "time"):
                    print(f"{name:7}", json.dumps(getattr(setting, group)()), flush=True)
                    continue
                for row, vectors, seeds in getattr(setting, group)():
                    if not options.rows or row in options.rows:
                        scores = setting.score(vectors, seeds).items()
                        print(f"{name:7}{row:30}", *(_cell(*score) for score in scores), flush=True)


def _cell(name: str, values: list[float]) -> str:
    spread = f" ({min(values):.1f} to {max(values):.1f})" if len(values) > 1 else ""
    return f"{f'{name} {mean(values):.1f}{spread}' if values else '':30}"


if __name__ == "__main__":
    main()
