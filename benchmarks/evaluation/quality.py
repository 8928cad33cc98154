"""The default recipe's quality on real data, beside its peers, with a paired 95% interval for each difference.

python -m benchmarks.evaluation.quality --data FOLDER --cache DIR [--rows ROW...] [--split dev|test] [--seeds N]
    [--set SECTION.KEY=VALUE]... [--against CHECKOUT]

Each corpus is trained on once a seed, for all the rows that share it. The peers' scores are kept in the cache.
"""

import argparse
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median

import numpy as np

import textent_dist
from benchmarks.evaluation import scoring
from benchmarks.evaluation.wikispeedia import write_corpus
from textent_dist.cli.main import run
from textent_dist.corpus.readers import read_documents
from textent_dist.evaluation import baselines
from textent_dist.evaluation.intervals import Scores, differences, mean_scores
from textent_dist.evaluation.sources import Subject, open_subject
from textent_dist.evaluation.tables import interval_text
from textent_dist.io.cache_keys import cache_key, file_stamp
from textent_dist.io.checksums import file_sha256
from textent_dist.io.outputs import scratch_folder, writing
from textent_dist.linking import Linker, build_linker
from textent_dist.pipeline.run import train

PACKAGE = Path(textent_dist.__file__).parent
CUT_WIKISPEEDIA = "wikispeedia-cut"
"""Its articles' first 2,000 words, without their categories."""
SVD_WITH_NEIGHBOURS = "SVD with neighbours"
TIME_TURNS = 3


@dataclass(frozen=True)
class Recipe:
    config: str = "default"
    overrides: tuple[str, ...] = ()


DEFAULT = Recipe()
# A run of no steps would skip post-processing too, and the ablation is of the gradient steps alone.
ONE_STEP = Recipe(overrides=("train.max_steps=1",))
# The paper keeps only pages with five in-links, which would leave most queries without their page.
PAPER = Recipe("paper", ("corpus.min_inlinks=0",))


@dataclass(frozen=True)
class Row:
    corpus: str
    method: str
    """`search`, `sections`, `types` or `classify`"""
    data: str
    """Under --data: a pattern for files of queries, a folder of types, or a set of labelled texts."""
    score: str
    peer: str | None
    """Without one, the row is compared with the default recipe."""
    recipe: Recipe = DEFAULT
    seeds: int = 3


def _search(corpus: str, files: str = "queries", seeds: int = 3, recipe: Recipe = DEFAULT) -> Row:
    return Row(corpus, "search", f"{corpus}/{files}", "ndcg_at_10", "bm25", recipe, seeds)


ROWS = {
    "libreoffice-en": _search("libreoffice-en"),
    "scifact": _search("scifact"),
    "debian-ja": _search("debian-ja"),
    "wikispeedia": _search("wikispeedia", "questions.*"),
    "20newsgroups": Row("wikispeedia", "classify", "20newsgroups/20news-bydate.tar.xz", "accuracy", "tfidf-svm"),
    "r8": Row("wikispeedia", "classify", "r8", "accuracy", "tfidf-svm"),
    "passages": Row(CUT_WIKISPEEDIA, "search", "wikispeedia/queries.whole", "mrr", "bm25"),
    "types": Row(CUT_WIKISPEEDIA, "types", "wikispeedia", "micro_f1", SVD_WITH_NEIGHBOURS),
    "types-no-steps": Row(CUT_WIKISPEEDIA, "types", "wikispeedia", "micro_f1", None, ONE_STEP),
    "debian-en": _search("debian-en"),
    "sections": Row("debian-en", "sections", "debian-en", "accuracy", SVD_WITH_NEIGHBOURS),
    "sections-no-steps": Row("debian-en", "sections", "debian-en", "accuracy", None, ONE_STEP),
    "simplewiki": _search("simplewiki", "questions.*", seeds=1),
    "paper": _search("debian-en", seeds=1, recipe=PAPER),
    "paper-sections": Row("debian-en", "sections", "debian-en", "accuracy", SVD_WITH_NEIGHBOURS, PAPER, seeds=1),
}
ABLATED = {"types-no-steps": "types", "sections-no-steps": "sections"}


class Bench:
    """`scratch` is a folder for models. `seeds` replaces every row's own number, and `overrides` change the default."""

    def __init__(
        self, data: Path, cache: Path, scratch: Path, split: str, seeds: int | None, overrides: Sequence[str] = ()
    ) -> None:
        self.data, self.cache, self.scratch = data, cache, scratch
        self.split, self.seeds, self.overrides = split, seeds, overrides
        self._texts: dict[str, scoring.Texts] = {}

    def ours(self, names: Sequence[str]) -> Iterator[tuple[str, list[Scores]]]:
        """Each row's name and its scores for each seed, as soon as the row is done."""
        groups: dict[tuple[str, Recipe], list[str]] = {}
        for name in names:
            groups.setdefault((ROWS[name].corpus, ROWS[name].recipe), []).append(name)
        for (corpus, recipe), group in groups.items():
            seeds = {name: self.seeds or ROWS[name].seeds for name in group}
            scores: dict[str, list[Scores]] = {name: [] for name in group}
            for seed in range(max(seeds.values())):
                model = self._train(corpus, recipe, seed)
                for name in (name for name in group if seed < seeds[name]):
                    scores[name].append(self._score(ROWS[name], model, seed))
                    if seed == seeds[name] - 1:
                        yield name, scores[name]

    def peer(self, row: Row) -> Scores:
        """Computed again only after a change to the data, or to the code that the peers run through."""
        code = [Path(scoring.__file__), PACKAGE / "corpus" / "tokenizer.py", *PACKAGE.glob("evaluation/**/*.py")]
        folders = {self.data / Path(row.data).parts[0], self.data / row.corpus}
        stamps = sorted(file_stamp(file) for folder in folders for file in folder.glob("*"))
        key = cache_key([row.corpus, row.data, row.peer, self.split, stamps, sorted(map(file_sha256, code))])
        if not (path := self.cache / f"peer-{key}.npz").exists():
            corpus = [str(self.corpus_file(row.corpus))]
            if row.peer == SVD_WITH_NEIGHBOURS:
                subject: Subject = scoring.svd_with_neighbours(list(read_documents(corpus)))
            else:
                subject = open_subject(str(row.peer), corpus)
            scores = self._score(row, subject, seed=0)
            with writing(path) as partial:
                np.savez(partial, **scores)
        with np.load(path) as saved:
            return dict(saved)

    def corpus_file(self, corpus: str) -> Path:
        if corpus != CUT_WIKISPEEDIA:
            return self.data / corpus / "docs.jsonl.xz"
        if not (path := self.scratch / f"{corpus}.jsonl").exists():
            write_corpus(self.data / "wikispeedia", "whole", path)
        return path

    def _train(self, corpus: str, recipe: Recipe, seed: int) -> Subject:
        own = self.overrides if recipe.config == "default" else ()
        overrides = [*own, *recipe.overrides, f"train.seed={seed}"]
        work = self.scratch / f"{corpus}-{recipe.config}"  # later seeds reuse its shards
        options = {"work": work, "overwrite": True, "restart": True}
        model = train(self.corpus_file(corpus), self.scratch / "model", recipe.config, overrides, **options)
        return baselines.of_model(model)

    def _score(self, row: Row, subject: Subject, seed: int) -> Scores:
        path = self.data / row.data
        if row.method == "search":
            if not (files := sorted(self.data.glob(f"{row.data}.{self.split}.tsv"))):
                raise textent_dist.UserError(f"there is no {path}.{self.split}.tsv; check --data")
            return scoring.search(files, subject)
        if row.method == "sections":
            return scoring.sections(path, self.split, subject)
        if row.method == "types":
            return scoring.types(path, self.split, subject, seed)
        if row.data not in self._texts:
            self._texts[row.data] = scoring.Texts(path, self.split, self._linker)
        return self._texts[row.data].score(subject, seed)

    @cached_property
    def _linker(self) -> Linker:
        return build_linker([self.corpus_file("wikispeedia")], self.scratch / "linker")


def print_rows(bench: Bench, names: Sequence[str]) -> None:
    wanted = {*names, *(ABLATED[name] for name in names if name in ABLATED)}
    print(f"{'Row':18} {'Score':11} {'Ours (range of seeds)':22} {'Beside':26} Difference (95% interval)", flush=True)
    done: dict[str, Scores] = {}
    for name, seeds in bench.ours([name for name in ROWS if name in wanted]):
        row, done[name] = ROWS[name], mean_scores(seeds)
        other = bench.peer(row) if row.peer else done[ABLATED[name]]
        values = [100 * scores[row.score][0] for scores in seeds]
        ours = f"{np.mean(values):.1f}" + (f" ({min(values):.1f} to {max(values):.1f})" if len(values) > 1 else "")
        beside = f"{100 * other[row.score][0]:.1f} {row.peer or 'the whole run'}"
        gap = interval_text(differences(done[name], other)[row.score])
        print(f"{name:18} {row.score:11} {ours:22} {beside:26} {gap}", flush=True)


def print_times(bench: Bench, other: Path, corpus: str) -> None:
    """The whole `textent train` of two checkouts, which take turns so that the machine's drift falls on both."""

    def trainer(checkout: Path, overrides: Sequence[str]) -> Callable[[str], tuple[float, float]]:
        def seconds(corpus: str) -> tuple[float, float]:
            """On the clock, and of CPU."""
            with scratch_folder(bench.scratch / "timed") as folder:
                command = [sys.executable, "-m", "textent_dist", "train", bench.corpus_file(corpus), "--out", "model"]
                command += [f"--set={override}" for override in overrides]
                began, cpu_before = time.perf_counter(), _cpu_of_children()
                subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(checkout)}, check=True)
                return time.perf_counter() - began, _cpu_of_children() - cpu_before

        return seconds

    trainers = {"ours": trainer(PACKAGE.parent, bench.overrides), str(other): trainer(other, ())}
    for seconds in trainers.values():
        seconds("debian-ja")  # fills Numba's cache
    turns = [{name: seconds(corpus) for name, seconds in trainers.items()} for _ in range(TIME_TURNS)]
    for name in trainers:
        clock, cpu = zip(*(turn[name] for turn in turns), strict=True)
        spread = f"{min(clock):.1f} to {max(clock):.1f}"
        print(f"time on {corpus}, {name}: {median(clock):.1f} s ({spread}), CPU {median(cpu):.1f} s", flush=True)


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=path, required=True, help="a folder for each data set")
    parser.add_argument("--cache", type=path, required=True, help="for the peers' scores and temporary files")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS), help="by default, all")
    parser.add_argument("--split", choices=["dev", "test"], default="test", help="tune on dev")
    parser.add_argument("--seeds", type=int, help="by default 3, or 1 for simplewiki and the paper's recipe")
    parser.add_argument("--set", action="append", default=[], metavar="SECTION.KEY=VALUE", help="change the default")
    parser.add_argument("--against", type=path, metavar="CHECKOUT", help="time the whole run beside this checkout's")
    parser.add_argument("--timed-corpus", default="debian-en", metavar="CORPUS")
    options = parser.parse_args()
    if options.against and not (options.against / "textent_dist").is_dir():
        parser.error(f"{options.against} is no checkout: it has no textent_dist")
    options.cache.mkdir(parents=True, exist_ok=True)
    with scratch_folder(options.cache / "models") as scratch:
        bench = Bench(options.data, options.cache, scratch, options.split, options.seeds, options.set)
        if options.rows:
            print_rows(bench, options.rows)
        if options.against:
            print_times(bench, options.against, options.timed_corpus)


if __name__ == "__main__":
    run(main)
