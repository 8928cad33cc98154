"""Features that need the user's own resources: lexicons, a corpus, a linker, a TextEnt model."""

from functools import lru_cache
from itertools import groupby

import numpy as np
from rapidfuzz.distance import Levenshtein

from textent_dist.instantiations import wordnet
from textent_dist.instantiations.candidates import Pairs
from textent_dist.instantiations.features import paper
from textent_dist.instantiations.features.block import Block
from textent_dist.instantiations.phrases import Phrase
from textent_dist.instantiations.resources import Resources


def levin(pairs: Pairs, resources: Resources) -> Block:
    classes = [resources.classes_of_verbs.get(p.verb, set()) for p in pairs.phrases]
    return Block(pairs={"same_class": pairs.overlap(classes, classes) > 0}, terms=list(map(list, classes)))


def connective_table(pairs: Pairs, resources: Resources) -> Block:
    return paper.connectives(pairs, resources.senses_of_connectives)


def pmi(pairs: Pairs, resources: Resources) -> Block:
    heads = [p.word for p in pairs.phrases]
    ratio = resources.loaded_knowledge.pmi(pairs.per_pair(heads, pairs.items), pairs.per_pair(heads, pairs.sets))
    # The same order, on a scale that a network can read; 0 still means that the pattern never occurs.
    return Block(pairs={"and_other": np.log1p(1e9 * ratio)})


def types(pairs: Pairs, resources: Resources) -> Block:
    """Whether a type of the item's entity is the set's head, a synonym of it, or one edit away."""
    listed = [tuple(resources.loaded_knowledge.types(title)) if title else () for title in _link(pairs, resources)]
    lemmas = pairs.per_pair((p.lemma for p in pairs.phrases), pairs.sets)
    matches = np.fromiter(map(_has_type, lemmas, pairs.per_pair(listed, pairs.items)), bool, len(pairs))
    return Block(phrases={"typed": np.array(list(map(bool, listed)))}, pairs={"matches": matches})


def textent(pairs: Pairs, resources: Resources) -> Block:
    """Cosines of the two phrases, of their heads and of their sentences."""
    sentences = {
        id(text.parse): [text.text[start:end] for start, end in text.parse.sentence_spans()]
        for text in pairs.texts
        if text.parse
    }
    views = {
        "phrases": [p.text for p in pairs.phrases],
        "heads": [f"{p.word} {p.lemma}" for p in pairs.phrases],
        "sentences": [sentences[id(p.parse)][p.sentence] for p in pairs.phrases],
    }
    vectors = {name: resources.loaded_textent.encode(texts) for name, texts in views.items()}
    return Block(pairs={name: _cosines(pairs, rows, rows) for name, rows in vectors.items()})


def textent_entities(pairs: Pairs, resources: Resources) -> Block:
    """How well the set's words describe the item's entity, which is what TextEnt is trained to say."""
    model = resources.loaded_textent
    described = model.encode([f"{p.text} {p.lemma}" for p in pairs.phrases])
    entities = np.zeros_like(described)
    for row, title in enumerate(_link(pairs, resources)):
        if title and title in model:
            entities[row] = model.entity_vector(title)
    return Block(pairs={"described": _cosines(pairs, described, entities)})


def _link(pairs: Pairs, resources: Resources) -> list[str | None]:
    """The title that the linker gives each phrase that is a name."""
    titles: dict[Phrase, str] = {}
    names = (
        (text_id, p) for text_id, p in zip(pairs.text_ids.tolist(), pairs.phrases, strict=True) if p.form == "name"
    )
    for text_id, group in groupby(names, lambda named: named[0]):
        phrases = [phrase for _, phrase in group]
        found = resources.loaded_linker.link_spans(pairs.texts[text_id].text, list(map(_name_span, phrases)))
        titles |= {phrase: link.title for phrase, link in zip(phrases, found, strict=True) if link}
    return [titles.get(phrase) for phrase in pairs.phrases]


def _name_span(phrase: Phrase) -> tuple[int, int]:
    """Without the article and titles before it."""
    parse, first = phrase.parse, phrase.head
    while first > phrase.first and parse.tags[first - 1][:3] == "NNP" and parse.names[first - 1] == parse.names[first]:
        first -= 1
    return parse.starts[first], phrase.end


@lru_cache(maxsize=1 << 12)
def _has_type(lemma: str, listed: tuple[str, ...]) -> bool:
    synonyms = wordnet.noun(lemma).synonyms
    return any(word in synonyms or Levenshtein.distance(word, lemma) <= 1 for word in listed)


def _cosines(pairs: Pairs, of_set: np.ndarray, of_item: np.ndarray) -> np.ndarray:
    """NaN, not 0, where the model knows nothing of a side."""
    products = np.empty(len(pairs), np.float32)
    for start in range(0, len(pairs), 4096):
        part = slice(start, start + 4096)
        products[part] = np.einsum("ij,ij->i", of_set[pairs.sets[part]], of_item[pairs.items[part]])
    lengths = np.linalg.norm(of_set, axis=1)[pairs.sets] * np.linalg.norm(of_item, axis=1)[pairs.items]
    return products / np.where(lengths > 0, lengths, np.nan)
