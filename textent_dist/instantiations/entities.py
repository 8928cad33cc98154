"""Coreference by a few rules: enough for "he" and "Koizumi" to share what "the prime minister" says."""

import math
from itertools import chain

from textent_dist.instantiations import wordnet, words
from textent_dist.instantiations.phrases import Entity, Phrase

DESCRIBING_PHRASES = 20
"""Only so many phrases describe an entity, which keeps the time for a long text linear."""
_TOP_ANIMATES = ("person", "individual", "animal", "creature")
"""WordNet files these with its most general nouns."""
_LOOK_BACK = 30
"""How many phrases back an antecedent may stand."""


def group_entities(phrases: list[Phrase]) -> None:
    """Give each phrase its `entity`."""
    latest: dict[tuple[str, bool], Entity] = {}
    for at, phrase in enumerate(phrases):
        earlier = phrases[max(at - _LOOK_BACK, 0) : at]
        phrase.entity = entity = _antecedent(phrase, earlier, latest) or Entity()
        _describe(entity, phrase)
        if (phrase.form == "headless" or phrase.word in words.AMOUNTS) and (noun := _elided_noun(phrase, earlier)):
            entity.nouns.setdefault(noun)
        latest[_key(phrase)] = entity
        if phrase.form == "name":
            acronym = "".join(filter(str.isupper, phrase.text.removeprefix("The ")))
            latest[acronym.lower(), False] = entity


def is_animate(phrase: Phrase) -> bool | None:
    """By pronoun, then by the type of a name, then by WordNet; None if none of them knows."""
    if phrase.word in words.ANIMATE_PRONOUNS or phrase.word in words.INANIMATE_PRONOUNS:
        return phrase.word in words.ANIMATE_PRONOUNS and phrase.form != "name"
    if phrase.form == "name" and phrase.name_type:
        return phrase.name_type in ("PERSON", "NORP")
    known = wordnet.noun(phrase.lemma if phrase.form in ("common", "name") else "")
    if not known.senses:
        return None
    return known.category in (wordnet.PERSON, wordnet.ANIMAL) or phrase.lemma in _TOP_ANIMATES


def _key(phrase: Phrase) -> tuple[str, bool]:
    """Phrases with the same key may corefer: "he" and "him", or two with one head noun."""
    word = words.PRONOUN_FAMILIES.get(phrase.word, phrase.lemma) if phrase.form == "pronoun" else phrase.lemma
    return word, phrase.plural


def _antecedent(phrase: Phrase, earlier: list[Phrase], latest: dict[tuple[str, bool], Entity]) -> Entity | None:
    """The entity that the phrase seems to mention again. `latest` has the last entity of each `_key`."""
    parent, known = phrase.parent, latest.get(_key(phrase))
    if not phrase.is_mention and parent and parent.entity and parent.plural == phrase.plural:
        # Two names side by side, as in "Paris, Texas", are seldom one thing, unless the second is an acronym.
        return parent.entity if {phrase.form, parent.form} != {"name"} or phrase.text.isupper() else known
    if phrase.form == "pronoun":
        return _pronoun_antecedent(phrase, earlier) or known
    if phrase.form == "headless":
        return None
    if known and (phrase.form == "name" and not phrase.plural):
        return known
    if known:
        anaphoric = phrase.determiner in ("definite", "demonstrative", "bare", "possessive")
        says_more = phrase.modifiers - known.modifiers or not (math.isnan(phrase.count) or phrase.count == known.count)
        repeated = phrase.text.lower() == known.phrases[-1].text.lower()
        return known if repeated or (anaphoric and not says_more) else None
    if phrase.form == "common" and phrase.determiner == "definite" and not phrase.modifiers:
        described = (other for other in reversed(earlier) if phrase.lemma in other.entity.nouns)
        return next((other.entity for other in described if other.plural == phrase.plural), None)
    return None


def _pronoun_antecedent(pronoun: Phrase, earlier: list[Phrase]) -> Entity | None:
    family = words.PRONOUN_FAMILIES.get(pronoun.word)
    if family in ("we", "you", None):
        return None

    def agrees(other: Phrase) -> bool:
        return other.plural == pronoun.plural and (family == "they" or is_animate(other) is (family != "it"))

    def prominence(other: Phrase) -> float:
        return 2 * other.sentence + 3 * (other.role in ("subject", "passive")) + bool(is_animate(other))

    best = max(filter(agrees, reversed(earlier)), key=prominence, default=None)
    return best.entity if best else None


def _elided_noun(phrase: Phrase, earlier: list[Phrase]) -> str | None:
    """What "two" or "those" leaves out: the noun after its "of", else the last one counted, else a plural subject."""
    if phrase.name_type not in ("", "CARDINAL", "ORDINAL"):
        return None
    nouns = [other for other in reversed(earlier) if other.form == "common" and other.name_type not in ("DATE", "TIME")]
    sources = chain(
        (other for other in phrase.dependents if other.preposition == "of" and other.form == "common"),
        (other for other in nouns if other.count > 1),
        (other for other in nouns if phrase.plural and other.plural and other.role in ("subject", "passive")),
    )
    return next((source.lemma for source in sources), None)


def _describe(entity: Entity, phrase: Phrase) -> None:
    entity.phrases.append(phrase)
    if len(entity.phrases) > DESCRIBING_PHRASES:
        return
    if phrase.form == "common" or (phrase.form == "name" and phrase.name_type not in ("PERSON", "GPE")):
        entity.nouns.setdefault(phrase.lemma)
    if phrase.form == "name":
        entity.name_type = entity.name_type or phrase.name_type
        # The word just before a name is often a title, as in "chief executive Noel Forgeard".
        parse = phrase.parse
        titles = [at for at in range(phrase.first, phrase.last) if parse.tags[at][0] == "N" and not parse.names[at]]
        if titles and phrase.name_type != "GPE":
            entity.nouns.setdefault(parse.lemmas[titles[-1]])
    entity.modifiers |= phrase.modifiers
    entity.contexts.add(phrase.parse.lemmas[phrase.governor])
    if math.isnan(entity.count):
        entity.count = phrase.count
