"""Whether one phrase says more than the other, or counts fewer things: the signs of a subset."""

from functools import cache

import numpy as np

from textent_dist.instantiations.candidates import Pairs
from textent_dist.instantiations.entities import DESCRIBING_PHRASES
from textent_dist.instantiations.features.block import Block
from textent_dist.instantiations.parse import Parse
from textent_dist.instantiations.phrases import Entity, Phrase

_EMPTY_VERBS = {"be", "have", "say"}
_MOST_WORDS = 40
"""Of a description or a sentence, which keeps the time for an endless sentence linear."""


class _Content:
    """The content words of one text."""

    def __init__(self, parse: Parse) -> None:
        self.parse = parse
        self.stems = [
            lemma[:5] if tag[:2] in ("NN", "JJ", "VB") and lemma not in _EMPTY_VERBS else ""
            for lemma, tag in zip(parse.lemmas, parse.tags, strict=True)
        ]
        self.children = parse.children()
        self.sentences: dict[int, set[str]] = {}
        for stem, sentence in zip(self.stems, parse.sentences, strict=True):
            found = self.sentences.setdefault(sentence, set())
            if stem and len(found) < _MOST_WORDS:
                found.add(stem)

    def description(self, phrase: Phrase) -> set[str]:
        """The words below the head, in clauses and prepositional phrases too."""
        below = [phrase.head]
        for token in below:
            if len(below) < _MOST_WORDS:
                below += (child for child in self.children[token] if self.parse.relations[child] != "conj")
        return {self.stems[token] for token in below[1:_MOST_WORDS]} - {""}

    def predicates(self, phrase: Phrase) -> set[str]:
        """What is said of it: `kill` for "people killed" and for "dozens of people were killed"."""
        parse = self.parse
        governor = phrase.parent.governor if phrase.parent and phrase.preposition == "of" else phrase.governor
        tokens = [governor, *(child for child in self.children[phrase.head] if parse.tags[child][:2] == "VB")]
        if phrase.role in ("subject", "passive"):
            said = ("conj", "xcomp", "acomp", "dobj", "obj", "attr")
            tokens += (child for child in self.children[governor][:_MOST_WORDS] if parse.relations[child] in said)
        return {parse.lemmas[token] for token in tokens} - {"be", "have"}


def comparison(pairs: Pairs) -> Block:
    phrases, sets, items = pairs.phrases, pairs.sets, pairs.items
    contents = {id(text.parse): _Content(text.parse) for text in pairs.texts if text.parse}
    description = cache(lambda p: contents[id(p.parse)].description(p))
    predicates = cache(lambda p: contents[id(p.parse)].predicates(p))

    @cache
    def known(entity: Entity) -> tuple[set[str], set[str]]:
        first = entity.phrases[:DESCRIBING_PHRASES]
        return set().union(*map(description, first)), set().union(*map(predicates, first))

    own, said = list(map(description, phrases)), list(map(predicates, phrases))
    all_own, all_said = ([known(p.entity)[part] for p in phrases] for part in (0, 1))
    sentence = [contents[id(p.parse)].sentences[p.sentence] for p in phrases]
    head = [{p.lemma[:5]} for p in phrases]
    sizes = np.array(list(map(len, own)))
    both = {
        "shared_predicates": pairs.overlap(said, said),
        "shared_entity_predicates": pairs.overlap(all_said, all_said),
        "adjacent": pairs.distance == 1,
        "same_sentence": pairs.distance == 0,
        "same_text": pairs.same(lambda p: p.text.lower()),
        "same_word": pairs.same(lambda p: p.word),
        "same_determiner": pairs.same(lambda p: p.determiner),
        "coordinated": pairs.same(lambda p: p.conjunct),
    }
    for name, count in (("count", lambda p: p.count), ("entity_count", lambda p: p.entity.count)):
        more = pairs.difference(count)
        both |= {f"smaller_{name}": more < 0, f"equal_{name}": more == 0, f"larger_{name}": more > 0}
    heads, governors = pairs.each(lambda p: p.head), pairs.each(lambda p: p.governor)

    def shared(side: str, of_side: list[set[str]], of_other_side: list[set[str]]) -> np.ndarray:
        return pairs.overlap(of_side, of_other_side) if side == "set" else pairs.overlap(of_other_side, of_side)

    for side, this, other in (("set", sets, items), ("item", items, sets)):
        repeated = shared(side, own, all_own)
        both |= {
            f"{side}_repeated": repeated,
            f"{side}_says_more": sizes[this] - repeated,
            f"{side}_echoed": shared(side, own, sentence),
            f"{side}_head_echoed": shared(side, head, sentence),
            f"{side}_head_describes": shared(side, head, all_own),
            f"{side}_governs": heads[this] == governors[other],
        }
    return Block(pairs=both, terms=list(map(_terms, phrases, said, all_said)))


def _terms(p: Phrase, said: set[str], all_said: set[str]) -> list[str]:
    mentions = p.entity.phrases
    return [
        *(f"said={word}" for word in said),
        *(f"ever said={word}" for word in all_said),
        f"size={np.log2(p.count + 1) // 1.5}",
        f"sentence={min(p.sentence, 6)}",
        f"mentions={min(len(mentions), 5)} {mentions[0] is p}",
        f"determiner={p.determiner}",
        f"first determiner={mentions[0].determiner}",
    ]
