"""Features beyond the paper's. Most describe the entity behind a phrase, so that a name or pronoun has a type."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from textent_dist.instantiations import wordnet, words
from textent_dist.instantiations.candidates import Pairs
from textent_dist.instantiations.entities import DESCRIBING_PHRASES
from textent_dist.instantiations.features.block import Block
from textent_dist.instantiations.phrases import Entity, Phrase

_FORMS = ("common", "name", "pronoun", "headless")
_DETERMINERS = ("bare", "possessive", *dict.fromkeys(words.DETERMINERS.values()))
_NAME_NOUNS = {
    "PERSON": "person", "NORP": "person", "ORG": "organization", "GPE": "country", "LOC": "location",
    "FAC": "facility", "PRODUCT": "product", "WORK_OF_ART": "work", "EVENT": "event", "LAW": "law",
    "LANGUAGE": "language",
}  # fmt: skip
_NAME_TYPES = ("", *_NAME_NOUNS, "CARDINAL", "ORDINAL", "QUANTITY", "MONEY", "PERCENT", "TIME", "DATE")


class _Meaning(NamedTuple):
    nouns: frozenset[str]
    category: int
    senses: frozenset[str]
    ancestors: frozenset[str]
    lineage: frozenset[str]
    related: frozenset[str]
    terms: tuple[str, ...]


@lru_cache(maxsize=1 << 15)
def _meaning(nouns: tuple[str, ...], name: str, name_type: str) -> _Meaning:
    """WordNet's view of an entity, from the nouns that describe it, its name, and else the type of its name."""
    lemmas = [*nouns, name] if name_type != "PERSON" else list(nouns)
    known = [noun for noun in map(wordnet.noun, lemmas) if noun.senses]
    if name_type == "PERSON":
        known.sort(key=lambda noun: noun.category != wordnet.PERSON)
    if not known or (name_type == "PERSON" and known[0].category != wordnet.PERSON):
        known.insert(0, wordnet.noun(_NAME_NOUNS.get(name_type, "")))
    lineage = known[0].lineage.union(*(noun.lineage for noun in known[1:2]))
    return _Meaning(
        frozenset(nouns),
        known[0].category,
        frozenset().union(*(noun.senses for noun in known)),
        frozenset().union(*(noun.ancestors for noun in known)),
        known[0].lineage,
        frozenset().union(*(noun.related for noun in known)),
        (*lineage, *(f"noun={noun}" for noun in nouns), f"category={known[0].category}", f"entity={name_type}"),
    )


def _entity_meaning(entity: Entity) -> _Meaning:
    named = next((phrase for phrase in entity.phrases if phrase.form == "name"), None)
    name = named.text.lower().removeprefix("the ").replace(" ", "_") if named else ""
    if named and not wordnet.noun(name).senses:
        name = named.lemma
    speaks = entity.phrases[0].word in words.ANIMATE_PRONOUNS
    return _meaning(tuple(entity.nouns)[:4], name, entity.name_type or "PERSON" * speaks)


def _terms(p: Phrase, meaning: _Meaning) -> list[str]:
    parse = p.parse
    terms = [
        *meaning.terms,
        f"governor={parse.lemmas[p.governor]}",
        f"place={p.role} {p.preposition}",
        f"left={parse.lemmas[p.first - 1] if p.first else ''}",
        f"right={''.join(parse.lemmas[p.last + 1 : p.last + 2])}",
        f"shape={p.determiner} {p.form} {p.plural}",
        f"name={p.name_type}",
    ]
    terms += (f"under={other.preposition} {other.plural}" for other in p.dependents)
    terms += (f"of={other.lemma}" for other in p.dependents if other.preposition == "of")
    return terms


def _wholes(phrase: Phrase) -> list[Phrase]:
    """The sets that the phrase's own sentence puts it in: "X such as it", "one of X", "it and other X"."""
    wholes = [other for other in phrase.dependents if other.preposition in ("of", "among") and other.plural]
    if phrase.parent and (phrase.preposition in words.EXEMPLIFIERS or not phrase.is_mention):
        wholes.append(phrase.parent)
    if phrase.parent and phrase.preposition == "of" and phrase.parent.plural:
        wholes.append(phrase.parent)
    return wholes


def extended(pairs: Pairs) -> Block:
    phrases, sets, items = pairs.phrases, pairs.sets, pairs.items
    entities = dict.fromkeys(p.entity for p in phrases)

    def of_entity(value: Callable[[Entity], object]) -> list:
        values = {entity: value(entity) for entity in entities}
        return [values[p.entity] for p in phrases]

    def group_size(key: Callable[[Phrase], Hashable]) -> np.ndarray:
        groups = pairs.groups(key)
        return np.bincount(groups)[groups]

    meanings: list[_Meaning] = of_entity(_entity_meaning)
    nouns, _, senses, ancestors, lineage, related, _ = zip(*meanings, strict=True) if meanings else [()] * 7
    category = np.array([meaning.category for meaning in meanings])
    modifiers = of_entity(lambda e: e.modifiers.union(*map(wordnet.pertains_to, e.modifiers)))
    own = [p.modifiers for p in phrases]
    lemma = [{p.lemma} for p in phrases]
    itself = [{p.entity} for p in phrases]
    wholes = of_entity(lambda e: {whole.entity for p in e.phrases[:DESCRIBING_PHRASES] for whole in _wholes(p)})
    around = of_entity(
        lambda e: {other.lemma for p in e.phrases[:DESCRIBING_PHRASES] for other in (*p.dependents, p.parent) if other}
    )
    contexts = of_entity(lambda e: e.contexts - {"be", "have", "say"})
    sentences = of_entity(lambda e: {p.sentence for p in e.phrases[:DESCRIBING_PHRASES]})
    lists = of_entity(lambda e: {p.conjunct for p in e.phrases[:DESCRIBING_PHRASES]})
    examples: dict[Entity, set[str]] = {}
    for p, found in zip(phrases, wholes, strict=True):
        for whole in found:
            examples.setdefault(whole, set()).add(p.entity.name_type or p.lemma)
    topics: dict[tuple[int, int], set[str]] = {}
    for p in phrases:
        topics.setdefault((id(p.parse), p.sentence), set()).update(p.modifiers, (p.lemma, p.verb))
    topic = [topics[id(p.parse), p.sentence] for p in phrases]
    count = pairs.each(lambda p: p.entity.count)
    listed = group_size(lambda p: p.conjunct)
    alike = _entities_alike(pairs, meanings)
    depth = np.array([len(names) for names in lineage])
    shared = pairs.overlap(lineage, lineage)
    each = {
        "form": pairs.each(lambda p: _FORMS.index(p.form)),
        "plural": pairs.each(lambda p: p.plural),
        "determiner": pairs.each(lambda p: _DETERMINERS.index(p.determiner)),
        "name_type": pairs.each(lambda p: _NAME_TYPES.index(p.entity.name_type or p.name_type)),
        "category": category,
        "person": category == wordnet.PERSON,
        "depth": depth,
        "count": pairs.each(lambda p: p.count),
        "ordinal": pairs.each(lambda p: not words.ORDINALS.isdisjoint(p.modifiers)),
        "modifiers": pairs.each(lambda p: len(p.modifiers)),
        "dependents": pairs.each(lambda p: len(p.dependents)),
        "sentence": pairs.each(lambda p: min(p.sentence, 10)),
        "place_in_sentence": np.arange(len(phrases)) - pairs.groups(lambda p: p.sentence),
        "entity_mentions": pairs.each(lambda p: min(len(p.entity.phrases), 10)),
        "entity_is_new": pairs.each(lambda p: p.entity.phrases[0] is p),
        "lemma_mentions": np.minimum(group_size(lambda p: p.lemma), 10),
        "listed": listed,
        "entities_alike": np.minimum(alike, 10),
        "has_examples": pairs.each(lambda p: p.entity in examples),
        "partitive": pairs.each(lambda p: p.preposition == "of" and getattr(p.parent, "form", "") == "headless"),
        "amount": pairs.each(lambda p: p.preposition == "of" and getattr(p.parent, "word", "") in words.AMOUNTS),
        "restricted": pairs.each(lambda p: "clause" in p.after),
        "has_apposition": pairs.each(lambda p: "apposition" in p.after),
        "first_determiner": pairs.each(lambda p: _DETERMINERS.index(p.entity.phrases[0].determiner)),
        "first_sentence": pairs.each(lambda p: min(p.entity.phrases[0].sentence, 10)),
        "entity_count": count,
        "has_whole": np.array([bool(found) for found in wholes]),
    }
    both = {
        "sentences": np.clip(pairs.difference(lambda p: p.sentence), -3, 3),
        "same_entity": pairs.same(lambda p: p.entity),
        "same_lemma": pairs.same(lambda p: p.lemma),
        "same_stem": pairs.same(lambda p: p.lemma[:4]),
        "same_category": category[sets] == category[items],
        "same_list": pairs.overlap(lists, lists),
        "same_governor": pairs.same(lambda p: p.parse.lemmas[p.governor]),
        "shared_nouns": pairs.overlap(nouns, nouns),
        "synonym": pairs.overlap(senses, senses) > 0,
        "hyponym": pairs.overlap(senses, ancestors) > 0,
        "hypernym": pairs.overlap(ancestors, senses) > 0,
        "shared_lineage": shared,
        "wu_palmer": 2 * shared / np.maximum(depth[sets] + depth[items], 1),
        "shared_ancestors": pairs.overlap(ancestors, ancestors),
        "defined_by_set": pairs.overlap(nouns, related),
        "defined_by_item": pairs.overlap(related, nouns),
        "defined_by_modifier": pairs.overlap(modifiers, related),
        "shared_definitions": pairs.overlap(related, related),
        "shared_modifiers": pairs.overlap(own, own),
        "shared_entity_modifiers": pairs.overlap(modifiers, modifiers),
        "set_modifies_item": pairs.overlap(lemma, modifiers),
        "item_modifies_set": pairs.overlap(modifiers, lemma),
        "set_beside_item": pairs.overlap(lemma, around),
        "item_beside_set": pairs.overlap(around, lemma),
        "shared_neighbours": pairs.overlap(around, around),
        "shared_contexts": pairs.overlap(contexts, contexts),
        "shared_sentences": pairs.overlap(sentences, sentences),
        "shared_topics": pairs.overlap(topic, topic),
        "set_topics": pairs.overlap(own, topic),
        "item_topics": pairs.overlap(topic, modifiers),
        "like_examples": pairs.overlap(
            (examples.get(p.entity, set()) for p in phrases), ({p.entity.name_type or p.lemma} for p in phrases)
        ),
        "first_sense_hyponym": pairs.overlap(senses, lineage) > 0,
        "same_name_type": pairs.same(lambda p: p.entity.name_type or p),
        "stated": pairs.overlap(itself, wholes),
        "stated_reversed": pairs.overlap(wholes, itself),
        "more_modifiers": pairs.difference(lambda p: len(p.modifiers)),
        "earlier_entity": np.sign(pairs.difference(lambda p: p.entity.phrases[0].head)),
        "count_ratio": np.log1p(count[items]) - np.log1p(count[sets]),
        "count_less_listed": count[sets] - listed[items],
        "count_less_alike": count[sets] - alike[items],
    }
    return Block(each, both, list(map(_terms, phrases, meanings)))


def _entities_alike(pairs: Pairs, meanings: list[_Meaning]) -> np.ndarray:
    """How many entities of its kind the text has: for "the two countries", two is the best answer."""
    kinds = [
        (text_id, p.plural, p.entity.name_type or meaning.lineage)
        for text_id, p, meaning in zip(pairs.text_ids.tolist(), pairs.phrases, meanings, strict=True)
    ]
    counts = Counter(dict(zip((p.entity for p in pairs.phrases), kinds, strict=True)).values())
    return np.array([counts[kind] for kind in kinds])
