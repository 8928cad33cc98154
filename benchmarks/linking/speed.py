"""The linker's speed beside Wikipedia2Vec's mention detection, on one thread, through the Python interface.

python -m benchmarks.linking.speed real LINKER 20news-bydate.tar.xz    real text; also time against length
python -m benchmarks.linking.speed synthetic FOLDER                    builds a linker of Wikipedia's size there, once
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.linking import synthetic as linking_synthetic
from textent_dist.evaluation.classification.labelled import read_splits
from textent_dist.linking import Linker
from textent_dist.linking.relatedness import InLinks, relatedness

ROUNDS = 3
PEER_MAX_LENGTH = 20  # its default, in characters


def peer_detector(linker: Linker, texts: Sequence[str]) -> Callable[[int], list]:
    """`detect_mentions` at its fastest: tokens are made beforehand, nothing is lower-cased, and its dictionary holds
    only the mentions that we spot in these texts, each with one sense."""
    from marisa_trie import RecordTrie, Trie
    from wikipedia2vec.dictionary import Dictionary
    from wikipedia2vec.mention_db import MentionDB
    from wikipedia2vec.utils.tokenizer import get_tokenizer

    names = {spot.mention for text in texts for spot in linker.spot(text)}
    senses = RecordTrie("<IIII", [(name, (0, 1, 1, 1)) for name in names])
    dictionary = Dictionary(Trie(), Trie(), RecordTrie("<I"), np.zeros((0, 2), np.int32), np.zeros((0, 2), np.int32))
    database = MentionDB(Trie(names), senses, dictionary, True, PEER_MAX_LENGTH, {}, "")
    tokens = list(map(get_tokenizer("regexp").tokenize, texts))
    return lambda number: database.detect_mentions(texts[number], tokens[number])


def compare(path: Path, texts: Sequence[str]) -> dict[str, Any]:
    began = time.perf_counter()
    linker = Linker.load(path)
    opened = time.perf_counter() - began
    detect = peer_detector(linker, texts)
    linker.annotate(texts[0])
    tasks: dict[str, Callable[[int], list]] = {
        "wikipedia2vec": detect,
        "spot": lambda number: linker.spot(texts[number]),
        "annotate": lambda number: linker.annotate(texts[number]),
        "annotate_all": lambda number: linker.annotate(texts[number], 0),
    }
    rounds: dict[str, list[float]] = {name: [] for name in tasks}
    found = {}
    for _ in range(ROUNDS):
        for name, task in tasks.items():
            linker = Linker(linker.index)  # with empty caches
            began = time.perf_counter()
            found[name] = sum(len(task(number)) for number in range(len(texts)))
            rounds[name].append(time.perf_counter() - began)
    seconds = {name: float(np.median(times)) for name, times in rounds.items()}
    return {
        "texts": len(texts),
        "characters": sum(map(len, texts)),
        "open_seconds": opened,
        "found": found,
        "seconds": seconds,
        "times_the_peer's_speed": {name: seconds["wikipedia2vec"] / taken for name, taken in seconds.items()},
    }


def nanoseconds_a_character(linker: Linker, book: str) -> dict[int, float]:
    """The same book, in pieces of each length."""

    def timed(length: int) -> float:
        began = time.perf_counter()
        for start in range(0, len(book), length):
            linker.annotate(book[start : start + length])
        return (time.perf_counter() - began) / len(book) * 1e9

    return {length: timed(length) for length in (len(book) // 1000, len(book) // 100, len(book) // 10, len(book))}


def sampling_error(linker: Linker, pairs: int = 2000) -> dict[str, float]:
    """Of relatedness, between popular entities of one topic, where the sample is smallest beside the sets."""
    index, topics = linker.index, linking_synthetic.TOPICS
    graph = InLinks(index.inlink_sets, index.inlink_slots, index.about["texts"], linker.settings.min_shared)
    drawn = (np.random.default_rng(0).integers(1000, size=(pairs, 2)) * topics).tolist()
    exact = np.array([linker.relatedness(a, b) for a, b in drawn])
    errors = np.abs([relatedness(graph, a, b, False) for a, b in drawn] - exact)
    return {"mean_relatedness": exact.mean(), "mean_error": errors.mean(), "largest_error": errors.max()}


def real(path: Path, newsgroups: Path) -> dict[str, Any]:
    texts = read_splits(newsgroups)[1].texts
    book = "\n\n".join(texts)[:5_000_000]
    return compare(path, texts) | {"nanoseconds_a_character": nanoseconds_a_character(Linker.load(path), book)}


def synthetic(path: Path) -> dict[str, Any]:
    if not path.exists():
        linking_synthetic.build(path)
    linker = Linker.load(path)
    index, texts = linker.index, linking_synthetic.texts(len(linker.index.lp), 3000)
    size = {"entities": len(index.entities), "anchors": len(index.lp), "links": index.about["links"]}
    size["entities_with_100000_inlinks"] = int((index.inlink_sets[:, 1] >= 100_000).sum())
    return size | compare(path, texts) | {"sampling": sampling_error(linker)}


if __name__ == "__main__":
    benchmark: Any = {"real": real, "synthetic": synthetic}[sys.argv[1]]
    print(json.dumps(benchmark(*map(Path, sys.argv[2:])), indent=1))
