"""Seeded inputs, unlike the synthetic workload that the product was tuned on.

Five scripts, one without spaces; lengths with a Pareto tail; a vocabulary that keeps growing; a few pages that most
others link to; ambiguous names; and many classes and types of very uneven size.
"""

import bz2
import json
import random
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.model.synthetic import zipf
from tests.corpus.samples import dump, page, write_files
from tests.instantiations.news import story
from textent_dist.instantiations.annotations import ANNOTATIONS
from textent_dist.io.atomic import atomic_path
from textent_dist.io.rows import write_rows

CLASSES, TYPES, QUERIES = 60, 150, 200
SHORTEST, LONGEST = 60, 30_000
"""Words of a page. The mean is about 200."""
PAGES_A_STORY = 40
_SYLLABLES = [
    [consonant + vowel for consonant in consonants for vowel in vowels]
    for consonants, vowels in (
        ("bčdfgłmňřsţvž", "aéiöůy"),
        ("бвгджзклмнпрст", "аеиоуя"),
        ("βγδθκλμνπρτ", "αέιουω"),
        ("कगचजतदनपमरलस", "ािीुेो"),
    )
] + [[chr(code) for code in range(0x4E00, 0x4E00 + 900)]]

Record = dict[str, Any]


def spelling(number: int) -> str:
    rest, script = divmod(number, len(_SYLLABLES))
    syllables, word = _SYLLABLES[script], ""
    while rest or not word:
        rest, last = divmod(rest, len(syllables))
        word += syllables[last]
    return word


def title(number: int) -> str:
    """Every fourth page shares its name with up to seven others."""
    if number % 4:
        return f"{spelling(50_000 + number)} {spelling(number % 1009)}".title()
    return f"{spelling(20_000 + number // 32).title()} ({spelling(number)})"


class World:
    """A knowledge base of so many pages, and the files that the rows read, each written when it is first named."""

    def __init__(self, pages: int) -> None:
        self.size = pages

    def make(self, path: Path) -> None:
        if path.name == "encoder" and not path.exists():
            # A tiny random one, so that its rows time our own work. `benchmarks.search.second_encoder` has a real one.
            from tests.instantiations.tiny_encoder import write_encoder

            with atomic_path(path) as partial:
                write_encoder(partial)
        if path.name in FILES and not path.exists():
            content = FILES[path.name](self)
            with atomic_path(path) as partial:
                if isinstance(content, dict):
                    write_files(partial, content)
                elif isinstance(content, str | bytes):
                    partial.write_bytes(content.encode() if isinstance(content, str) else content)
                else:
                    write_rows(partial, content)

    @cached_property
    def topics(self) -> list[int]:
        return zipf(np.random.default_rng(0), TYPES, self.size, 0.8).tolist()

    @cached_property
    def pages(self) -> list[Record]:
        draw, pages = np.random.default_rng(1), []
        # Evenly spaced quantiles, so that ten times the pages are close to ten times the words.
        lengths = SHORTEST * ((draw.permutation(self.size) + 0.5) / self.size) ** (-1 / 1.4)
        lengths = np.minimum(lengths, LONGEST).astype(int)
        words = zipf(draw, 100 * self.size, lengths.sum(), 1.05)
        topical = 500 + np.repeat(self.topics, lengths) + TYPES * zipf(draw, 40, len(words))
        words = np.where(draw.random(len(words)) < 0.25, topical, words)
        # A third of the targets have no page.
        targets = np.where(draw.random(len(words)) < 0.04, zipf(draw, 3 * self.size // 2, len(words), 1.1), -1)
        spelled = {word: spelling(word) + (" " if word % 5 < 4 else "") for word in np.unique(words).tolist()}
        for number, end in enumerate(lengths.cumsum().tolist()):
            own = slice(end - lengths[number], end)
            pieces = [spelled[word] for word in words[own].tolist()]
            pieces[17::18] = [f"{piece.rstrip()}. " for piece in pieces[17::18]]
            linked = {at: title(targets[own][at].item()) for at in np.flatnonzero(targets[own] >= 0).tolist()}
            for at, target in linked.items():
                pieces[at] = f" {target.partition(' (')[0]} "
            starts = [0, *accumulate(map(len, pieces))]
            links = [{"start": starts[at] + 1, "end": starts[at + 1] - 1, "target": to} for at, to in linked.items()]
            names = {"id": str(number + 1), "url": f"https://example.org/part{number % 7}/{number}"}
            pages.append({"title": title(number), "text": "".join(pieces), "links": links, **names})
        return pages

    def marked_up(self, link: Callable[[str, str], str], count: int) -> Iterator[tuple[str, str]]:
        """So many titles with their texts, in which `link(anchor, target)` writes the links."""
        for record in self.pages[:count]:
            text, pieces, done = record["text"], [], 0
            for start, end, target in map(dict.values, record["links"]):
                pieces += [text[done:start], link(text[start:end], target)]
                done = end
            yield record["title"], "".join(pieces) + text[done:]

    def edited(self, count: int) -> list[Record]:
        """So many pages with other words, and as many new ones."""
        changed = [record | {"text": f"{record['text']} {spelling(7)}"} for record in self.pages[:count]]
        return changed + [{"title": f"{record['title']} 2", "text": record["text"]} for record in changed]

    def types(self, part: range) -> Iterator[Record]:
        for number, topic in enumerate(self.topics):
            if number % 10 in part:
                yield {"title": title(number), "types": f"{spelling(topic)},{spelling(TYPES + topic % 12)}"}

    def news(self) -> Iterator[Record]:
        """English in TNE's format. The first text has a third of the stories, and the others up to five."""
        stories, draw = [story(number) for number in range(12 + self.size // PAGES_A_STORY)], random.Random(0)
        count = len(stories) // 3
        while stories:
            joined: Record = {"id": str(len(stories)), "text": "", "nps": [], "np_relations": []}
            for part in stories[:count]:
                shift, prefix = len(joined["text"]), part["id"]
                joined["text"] += f"{part['text']} "
                for phrase in part["nps"]:
                    span = {key: phrase[key] + shift for key in ("first_char", "last_char")}
                    joined["nps"].append({"id": prefix + phrase["id"], **span})
                for link in part["np_relations"]:
                    joined["np_relations"].append(link | {key: prefix + link[key] for key in ("anchor", "complement")})
            yield joined
            stories, count = stories[count:], draw.choice([1, 1, 1, 2, 5])

    def judgements(self, seed: int) -> Iterator[Record]:
        yield {"format": f"textent-{ANNOTATIONS.name}", "version": ANNOTATIONS.version}
        draw = random.Random(seed)
        for number, record in enumerate(self.pages[: self.size // 10]):
            yield {"title": record["title"], "text": record["text"]}
            for item in range(10, 30):
                pair = {"set": [0, 5], "item": [item, item + 5], "sentences": [0, 1 + item % 2]}
                yield {"pairs": [pair], "yes": draw.random() < 0.2, "text": number}


def _wiki_link(anchor: str, target: str) -> str:
    return f"[[{target}|{anchor}]]"


def _dump(world: World) -> bytes:
    pages = [page(name, "{{Infobox|a={{b|c}}}}\n" + text) for name, text in world.marked_up(_wiki_link, world.size)]
    return bz2.compress(dump(pages).encode(), 1)


def _site(world: World) -> dict[str, str]:
    texts = world.marked_up(lambda anchor, target: f'<a href="{target}.html">{anchor}</a>', world.size // 4)
    return {f"{name}.html": f'<meta charset="utf-8"><main><h1>{name}</h1><p>{text}</p></main>' for name, text in texts}


def _beir(world: World) -> dict[str, str]:
    asked = world.pages[:QUERIES]
    corpus = ({"_id": record["id"], "title": record["title"], "text": record["text"]} for record in world.pages)
    queries = ({"_id": f"q{record['id']}", "text": record["text"][-200:]} for record in asked)
    judgements = (f"q{record['id']}\t{record['id']}\t1" for record in asked)
    return {
        "corpus.jsonl": "\n".join(map(json.dumps, corpus)),
        "queries.jsonl": "\n".join(map(json.dumps, queries)),
        "qrels/test.tsv": "\n".join(["query-id\tcorpus-id\tscore", *judgements]),
    }


_SUITE = """seeds = 1
[models]
TextEnt = "model"
[typing.Types]
train = "train.tsv"
dev = "dev.tsv"
test = "test.tsv"
[retrieval.Passages]
queries = "queries.tsv"
"""

FILES: dict[str, Callable[[World], Any]] = {
    "pages.jsonl": lambda world: world.pages,
    "renamed.jsonl": lambda world: ({"name": p["title"], "body": p["text"], "links": p["links"]} for p in world.pages),
    "array.json": lambda world: json.dumps(world.pages, indent=1),
    "beir": _beir,
    "repeats.jsonl": lambda world: (record | {"title": title(int(record["id"]) // 4)} for record in world.pages),
    "drafts.jsonl": lambda world: (record | {"draft": record["id"].endswith("7")} for record in world.pages),
    "pages.csv": lambda world: (record | {"links": json.dumps(record["links"])} for record in world.pages),
    "pages.xml.bz2": _dump,
    "site": _site,
    "notes": lambda world: {f"{name}.md": text for name, text in world.marked_up(_wiki_link, world.size // 4)},
    "edits.jsonl": lambda world: world.edited(10),
    "later.jsonl": lambda world: world.edited(world.size // 20) + world.pages[world.size // 10 :],
    "texts.txt": lambda world: "".join(f"{record['text']}\n" for record in world.pages),
    "labelled.csv": lambda world: (
        {"text": record["text"], "label": spelling(topic % min(CLASSES, world.size // 10))}
        for record, topic in zip(world.pages[: world.size // 2], world.topics, strict=False)
    ),
    "train.tsv": lambda world: world.types(range(2)),
    "dev.tsv": lambda world: world.types(range(2, 3)),
    "test.tsv": lambda world: world.types(range(3, 10)),
    "queries.tsv": lambda world: ({"title": p["title"], "text": p["text"][-200:]} for p in world.pages[:QUERIES]),
    "suite.toml": lambda _: _SUITE,
    "news.jsonl": World.news,
    "mine.jsonl": lambda world: world.judgements(0),
    "yours.jsonl": lambda world: world.judgements(1),
}
