"""The features of McKinlay and Markert (2011) that need only a parse, WordNet and word lists."""

from collections.abc import Callable, Mapping
from itertools import accumulate

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cpdist

from textent_dist.instantiations import wordnet, words
from textent_dist.instantiations.candidates import Pairs
from textent_dist.instantiations.entities import is_animate
from textent_dist.instantiations.features.block import Block
from textent_dist.instantiations.parse import Parse
from textent_dist.instantiations.phrases import ROLES, Phrase

_QUOTES = {"“": True, "”": False, "``": True, "''": False}


def unigrams(pairs: Pairs) -> Block:
    return Block(terms=[[word.lower() for word in p.parse.words[p.first : p.last + 1]] for p in pairs.phrases])


def surface(pairs: Pairs) -> Block:
    def lemmas(phrase: Phrase) -> list[str]:
        return phrase.parse.lemmas[phrase.first : phrase.last + 1]

    def edits(string: Callable[[Phrase], str]) -> np.ndarray:
        strings = list(map(string, pairs.phrases))
        return cpdist(
            pairs.per_pair(strings, pairs.sets), pairs.per_pair(strings, pairs.items), scorer=Levenshtein.distance
        )

    numbers = {
        "set_first": pairs.sets < pairs.items,
        "edits_words": edits(lambda p: p.text.lower()),
        "edits_lemmas": edits(lambda p: " ".join(lemmas(p))),
        "edits_head": edits(lambda p: p.word),
        "edits_head_lemma": edits(lambda p: p.lemma),
    }
    parses = [text.parse for text in pairs.texts if text.parse]
    sizes = {
        "characters": {id(parse): [end - start for start, end in parse.sentence_spans()] for parse in parses},
        "words": {id(parse): np.bincount(np.array(parse.sentences, int)).tolist() for parse in parses},
    }
    for unit, position in (("characters", lambda p: p.start), ("words", lambda p: p.first)):
        length = pairs.each(lambda p, size=sizes[unit]: size[id(p.parse)][p.sentence])  # type: ignore[misc]
        numbers[unit] = abs(pairs.difference(position))
        numbers[f"relative_{unit}"] = numbers[unit] / (length[pairs.sets] + length[pairs.items])
    terms = [
        [f"head={p.word}", f"head lemma={p.lemma}", *p.parse.tags[p.first : p.last + 1], *lemmas(p)]
        for p in pairs.phrases
    ]
    return Block(pairs=numbers, terms=terms)


def salience(pairs: Pairs) -> Block:
    """As in the paper, phrases with the same head count as one entity."""
    entities = pairs.groups(lambda p: p.word)
    order = np.argsort(entities, kind="stable")
    earlier = np.empty_like(entities)
    earlier[order] = np.arange(len(order)) - np.searchsorted(entities[order], entities[order])
    numbers = {
        "role": pairs.each(lambda p: ROLES.index(p.role)),
        "first_in_sentence": pairs.groups(lambda p: (p.word, p.sentence)) == np.arange(len(entities)),
        "first_in_text": earlier == 0,
        "earlier_mentions": earlier,
        "mentions": np.bincount(entities)[entities],
    }
    return Block(phrases=numbers, terms=[[p.role] for p in pairs.phrases])


def syntactic(pairs: Pairs) -> Block:
    terms = [
        [*(f"before={kind}" for kind in p.before or ["bare"]), *(f"after={kind}" for kind in p.after or ["bare"])]
        for p in pairs.phrases
    ]
    return Block(pairs={"parallel": pairs.same(lambda p: (p.role, p.preposition))}, terms=terms)


def contextual(pairs: Pairs) -> Block:
    """WordNet's broad classes of verbs; Levin's are a source of their own."""
    quoted = {id(text.parse): _in_quotation(text.parse) for text in pairs.texts if text.parse}
    return Block(
        phrases={"quoted": pairs.each(lambda p: quoted[id(p.parse)][p.head])},
        pairs={
            "same_verb": pairs.same(lambda p: p.verb or p),
            "same_verb_class": pairs.same(lambda p: wordnet.verb_category(p.verb) or p),
        },
        terms=[[p.verb, f"class={wordnet.verb_category(p.verb)}"] for p in pairs.phrases],
    )


def connectives(pairs: Pairs, senses: Mapping[str, str] = words.CONNECTIVES) -> Block:
    """The usual sense of each connective in the phrase's sentence."""
    openers = {connective.split()[0] for connective in senses}
    longest = max(len(connective.split()) for connective in senses)
    found: dict[tuple[int, int], list[str]] = {}
    for parse in (text.parse for text in pairs.texts if text.parse):
        lowered = [word.lower() for word in parse.words]
        for at in (at for at, word in enumerate(lowered) if word in openers):
            matches = (senses.get(" ".join(lowered[at : at + length])) for length in range(longest, 0, -1))
            if sense := next(filter(None, matches), None):
                found.setdefault((id(parse), parse.sentences[at]), []).append(sense)
    return Block(terms=[found.get((id(p.parse), p.sentence), ()) for p in pairs.phrases])


def knowledge(pairs: Pairs) -> Block:
    nouns = [wordnet.noun(p.lemma if p.form == "common" else "") for p in pairs.phrases]
    senses = [noun.senses for noun in nouns]
    synonym = pairs.overlap(senses, senses) > 0
    mismatch = abs(pairs.difference(lambda p: {True: 1, False: 0, None: np.nan}[is_animate(p)]))
    return Block(
        pairs={
            "synonym": synonym,
            "hyponym": (pairs.overlap(senses, (noun.ancestors for noun in nouns)) > 0) & ~synonym,
            "animacy_matches": mismatch == 0,
            "animacy_differs": mismatch == 1,
        }
    )


def _in_quotation(parse: Parse) -> list[bool]:
    """A straight mark opens a quotation if a space precedes it, so one unpaired mark does not invert the rest."""

    def after(inside: bool, at: int) -> bool:
        if parse.words[at] == '"':
            return at == 0 or parse.starts[at] > parse.end(at - 1)
        return _QUOTES.get(parse.words[at], inside)

    return list(accumulate(range(len(parse.words)), after, initial=False))[1:]
