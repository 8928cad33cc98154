"""Made-up news in TNE's format, whose gold pairs are known by construction."""

import json
import random

from textent_dist.instantiations.annotations import read_annotations
from textent_dist.instantiations.candidates import Pairs, Text, Window

EU = "Inflation rose in several EU countries. In the UK, rates fell."
SETS = {
    "countries": ["France", "Germany", "Spain", "Chile"],
    "animals": ["A horse", "A tiger", "A rabbit"],
    "vehicles": ["A truck", "A car", "A tractor"],
}


def story(number):
    draw = random.Random(number)
    noun = draw.choice(list(SETS))
    whole, member, subset = f"twelve {noun}", draw.choice(SETS[noun]), f"three {noun}"
    place = draw.choice(["the report", "a letter", "the film"])
    text = f"Officials counted {whole} in {place}. {member} was late, and {subset} missed {number + 2} meetings."
    nps = [
        {"id": f"np{at}", "first_char": text.index(phrase), "last_char": text.index(phrase) + len(phrase)}
        for at, phrase in enumerate([whole, member, subset, place])
    ]
    relations = [("np1", "member(s) of"), ("np2", "member(s) of"), ("np3", "about")]
    links = [{"anchor": anchor, "complement": "np0", "preposition": word} for anchor, word in relations]
    return {"id": f"r{number}", "text": text, "nps": nps, "np_relations": links}


def write_news(path, count):
    path.write_text("".join(json.dumps(story(number)) + "\n" for number in range(count)))
    return path


def answers(path):
    """An annotation file's answers, by the text of the set and of the item."""
    found = read_annotations(path).answers().items()
    return {(pair.text[slice(*pair.set)], pair.text[slice(*pair.item)]): yes for pair, yes in found}


def pairs_of(text, window=Window()):  # noqa: B008
    return Pairs([text if isinstance(text, Text) else Text("t", text)], window)


def named(pairs):
    """The text of each pair's set and item."""
    return [(pairs.phrases[s].text, pairs.phrases[i].text) for s, i in zip(pairs.sets, pairs.items, strict=True)]
