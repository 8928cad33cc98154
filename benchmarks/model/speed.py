"""Using a paper-size model, beside fastText and gensim in one run: python -m benchmarks.model.speed [--model FOLDER]

fastText is a supervised model of the same words without subwords, its fastest form. gensim holds the same entity
vectors. Contenders take turns, and each figure is the median of the rounds.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fasttext
import numpy as np
from gensim.models import KeyedVectors

from benchmarks.commands import measure
from benchmarks.model.synthetic import TARGETS, synthetic_model, zipf
from textent_dist import TextEnt


def race(label: str, items: int, ours: Callable[[], object], peer: Callable[[], object], rounds: int = 5) -> None:
    seconds: list[list[float]] = [[], []]
    for _ in range(rounds + 1):
        for times, run in zip(seconds, (ours, peer), strict=True):
            began = time.perf_counter()
            run()
            times.append((time.perf_counter() - began) / items)
    mine, theirs = (statistics.median(times[1:]) * 1e6 for times in seconds)
    print(f"{label:46} {mine:10,.1f} µs   peer {theirs:10,.1f} µs   {theirs / mine:5.1f}x", flush=True)


def make_texts(words: list[str], lengths: np.ndarray) -> list[str]:
    drawn = [words[word] for word in zipf(np.random.default_rng(1), len(words), lengths.sum())]
    return [" ".join(drawn[end - length : end]) for length, end in zip(lengths, lengths.cumsum(), strict=True)]


def encoding(model: TextEnt) -> None:
    words = list(model.vocabulary.words)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"__label__{row % 2} {word}\n" for row, word in enumerate(words))
        file.flush()
        # fastText fills a tenth of its table for each thread, and leaves the rest as it finds it.
        peer = fasttext.train_supervised(file.name, dim=model.dim, epoch=1, thread=12, verbose=0).get_sentence_vector
    documents = make_texts(words, np.random.default_rng(2).lognormal(4.7, 0.8, 10_000).clip(5, 2000).astype(int))
    short = make_texts(words, np.full(20_000, 8))
    for label, texts in (("documents of 151 words", documents), ("texts of 8 words", short)):
        race(f"encode in bulk, {label}", len(texts), lambda t=texts: model.encode(t), lambda t=texts: [*map(peer, t)])
    for length in (2, 8):
        texts = make_texts(words, np.full(10_000, length))
        ours, theirs = (lambda t=texts, one=one: [*map(one, t)] for one in (model.encode, peer))
        race(f"encode one text of {length} words", len(texts), ours, theirs)


def searching(model: TextEnt) -> None:
    peer = KeyedVectors(model.dim)
    peer.add_vectors(list(model), np.array(model.entity_vectors))
    texts = make_texts(list(model.vocabulary.words), np.full(512, 5))
    vectors, few = model.encode(texts), 20

    def theirs() -> list[list[tuple[str, float]]]:
        return [peer.most_similar([vector], topn=10) for vector in vectors[:few]]

    def ours() -> list:
        return [model.search(text) for text in texts[:few]]

    same = sum([hit[0] for hit in a] == [hit[0] for hit in b] for a, b in zip(ours(), theirs(), strict=True))
    race(f"search one text (same top 10: {same} of {few})", few, ours, theirs, rounds=3)
    began = time.perf_counter()
    model.search_many(texts)
    print(f"{f'search_many, a text of {len(texts)}':46} {(time.perf_counter() - began) / len(texts) * 1e6:10,.1f} µs")


def run(label: str, *arguments: object, rounds: int = 1, before: Callable[[], None] = lambda: None) -> None:
    seconds = []
    for _ in range(rounds):
        before()
        seconds.append(measure("textent", *arguments).seconds)
    print(f"{label:46} {statistics.median(seconds):10.2f} s", flush=True)


def starting(folder: Path) -> None:
    def forget_files() -> None:
        for path in folder.rglob("*.safetensors"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    query = " ".join(TextEnt.load(folder).vocabulary.words.take(np.array([10, 100, 1000])))
    run("textent --help", "--help", rounds=3)
    run("textent search, model read from disk", "search", folder, query, rounds=3, before=forget_files)
    run("textent search, model in the page cache", "search", folder, query, rounds=3)


def commands(model: TextEnt) -> None:
    texts = make_texts(list(model.vocabulary.words), np.full(10_000, 150))
    with tempfile.TemporaryDirectory() as scratch:
        lines, pages, out = Path(scratch, "texts.txt"), Path(scratch, "pages.jsonl"), Path(scratch, "out")
        lines.write_text("\n".join(texts * 10))
        pages.write_text("".join(json.dumps({"title": f"New {n}", "text": texts[n]}) + "\n" for n in range(1000)))
        run("textent encode, 100,000 texts of 150 words", "encode", model.path, lines, "--out", f"{out}.npy")
        run("textent export, binary word2vec", "export", model.path, "--out", f"{out}.bin")
        run("textent update, 1,000 new pages", "update", model.path, pages, "--out", out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["starting", "encoding", "searching", "commands"])
    parser.add_argument("--model", type=Path, help="a model folder; a synthetic one is made there if it is missing")
    parser.add_argument("--entities", type=int, default=TARGETS)
    arguments = parser.parse_args()
    folder = synthetic_model(arguments.model, arguments.entities)
    # First, since the kernel keeps the pages of a file that a process has mapped.
    if "starting" in arguments.parts:
        starting(folder)
    for part in (encoding, searching, commands):
        if part.__name__ in arguments.parts:
            part(TextEnt.load(folder))


if __name__ == "__main__":
    main()
