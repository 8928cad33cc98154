"""A corpus with known structure: each page mixes common words, its topic's words and a few of its own."""

import json

import numpy as np

from textent_dist.corpus.prepare import prepare
from textent_dist.runtime.parallel import Workers
from textent_dist.training.config import load_config, recipe_of_0_2_0

TOPICS = 6
IN_PLACE = {key: value for key, value in recipe_of_0_2_0("default").items() if key.startswith("finish.")}
IN_PLACE |= {"finish.layout": "in_place", "finish.idf_power": 1, "finish.title_weight": 0}


def passage(page, random, length):
    kinds = [("c", 0, 30), ("t", page % TOPICS, 40), ("p", page, 6)]
    chosen = random.choice(3, length, p=[0.45, 0.35, 0.2])
    return " ".join(f"{kinds[kind][1]:03}{kinds[kind][0]}{random.integers(kinds[kind][2]):02}" for kind in chosen)


def pages(count=120):
    """Each links to the next two pages of its topic."""
    random = np.random.default_rng(0)
    for page in range(count):
        links = [{"start": 70 * n, "end": 70 * n + 6, "target": f"Page {(page + n * TOPICS) % count}"} for n in (1, 2)]
        yield {"title": f"Page {page}", "text": passage(page, random, 80), "links": links}


def prepared(folder, documents):
    (corpus := folder / "corpus.jsonl").write_text("".join(json.dumps(page) + "\n" for page in documents))
    return prepare([corpus], folder / "data", load_config().corpus, workers=Workers(1))


def fresh_passages(count=120):
    random = np.random.default_rng(1)
    return [passage(page, random, 30) for page in range(count)]
