"""Base noun phrases and their grammar, from a parse with spaCy's relations or Universal Dependencies'."""

import math
import re
from dataclasses import dataclass, field

from textent_dist.instantiations import words
from textent_dist.instantiations.parse import Parse

_ROLES = {
    "nsubj": "subject", "nsubjpass": "passive", "nsubj:pass": "passive", "dobj": "object", "obj": "object",
    "dative": "object", "iobj": "object", "pobj": "oblique", "obl": "oblique", "nmod": "oblique", "poss": "possessor",
    "nmod:poss": "possessor", "npadvmod": "adverbial", "obl:unmarked": "adverbial", "nmod:unmarked": "adverbial",
    "obl:tmod": "adverbial", "obl:npmod": "adverbial", "root": "root", "appos": "apposition", "attr": "predicate",
    "oprd": "predicate",
}  # fmt: skip
ROLES = ("other", *dict.fromkeys(_ROLES.values()))
_BEFORE_HEAD = {"det", "predet", "amod", "compound", "nummod", "poss", "nmod", "quantmod"}
_INSIDE_PHRASE = {"det", "predet", "amod", "compound", "nummod", "quantmod", "flat", "fixed", "goeswith", "expl"}
_AFTER_HEAD = {
    "appos": "apposition", "conj": "conjunction", "prep": "preposition", "nmod": "preposition", "relcl": "clause",
    "acl": "clause",
}  # fmt: skip
_SINGLE_THINGS = "GPE", "ORG", "PERSON", "FAC", "EVENT", "WORK_OF_ART"
"""Types of name that stand for one thing even in the plural, as "the United States" does."""
_NUMERAL = re.compile(r"\d[\d,]{0,14}(\.\d+)?", re.ASCII)


@dataclass(slots=True, eq=False)
class Phrase:
    """Token numbers and what the features need. `entity` is filled in by `entities.py`."""

    parse: Parse
    head: int
    """The token that carries the phrase's relation."""
    first: int
    last: int
    start: int
    end: int
    text: str
    """With white space collapsed."""
    sentence: int
    word: str
    """The head noun in lower case; of a name, its last word."""
    lemma: str
    form: str
    """`common`, `name`, `pronoun`, or `headless` as in "two" and "the rest of them"."""
    plural: bool
    name_type: str
    role: str
    governor: int
    preposition: str
    conjunct: int
    """The head of the first phrase of its coordination, or its own."""
    verb: str
    determiner: str
    count: float
    """The number in "three ships"; NaN if there is none."""
    modifiers: frozenset[str]
    before: frozenset[str]
    """The kinds of modifier on the left."""
    after: frozenset[str]
    dependents: list["Phrase"] = field(default_factory=list)
    parent: "Phrase | None" = None
    entity: "Entity" = None  # type: ignore[assignment]

    @property
    def is_mention(self) -> bool:
        return self.role not in ("apposition", "predicate")


@dataclass(slots=True, eq=False)
class Entity:
    """Phrases that seem to corefer, and what they say about their referent."""

    phrases: list[Phrase] = field(default_factory=list)
    nouns: dict[str, None] = field(default_factory=dict)
    """Common nouns that describe it, in order of appearance."""
    modifiers: set[str] = field(default_factory=set)
    contexts: set[str] = field(default_factory=set)
    """The words that govern its phrases."""
    name_type: str = ""
    count: float = math.nan


def find_phrases(parse: Parse) -> list[Phrase]:
    """In text order, appositions and predicates included."""
    tree = _Tree(parse)
    phrases = {token: tree.phrase(token) for token in range(len(parse.words)) if tree.heads_phrase(token)}
    for phrase in phrases.values():
        if phrase.governor != phrase.head and (parent := phrases.get(phrase.governor)):
            phrase.parent = parent
            parent.dependents.append(phrase)
            if phrase.preposition == "of" and parent.word in words.AMOUNTS and math.isnan(phrase.count):
                phrase.count = parent.count  # "hundreds of protesters"
    return list(phrases.values())


def _form(tag: str, word: str) -> str:
    if word in ("one", "ones", "other", "others", "rest"):
        return "headless"
    if tag == "PRP":
        return "pronoun"
    if tag.startswith("NNP"):
        return "name"
    return "common" if tag.startswith("N") and word.removesuffix("s") not in words.NUMBERS else "headless"


class _Tree:
    """The dependency trees of one text. Methods take and return token numbers."""

    def __init__(self, parse: Parse) -> None:
        self.parse = parse
        self.relations = [relation.partition(":")[0].lower() for relation in parse.relations]
        self.children = parse.children()

    def child(self, token: int, relation: str) -> int | None:
        return next((child for child in self.children[token] if self.relations[child] == relation), None)

    def heads_phrase(self, token: int) -> bool:
        parse, relation, tag = self.parse, self.relations[token], self.parse.tags[token]
        if not (tag.startswith("NN") or tag in ("PRP", "CD", "DT", "JJ", "JJS")) or relation in _INSIDE_PHRASE:
            return False
        if relation == "nmod" and parse.heads[token] > token and self.child(token, "case") is None:
            return False
        if tag in ("DT", "JJ", "JJS"):
            nominal = relation in ("nsubj", "nsubjpass", "dobj", "obj", "pobj", "obl", "nmod", "conj")
            quantifier = parse.lemmas[token] in words.QUANTIFIERS
            return nominal and (quantifier or self.child(token, "det") is not None)
        return any(map(str.isalnum, parse.words[token]))

    def span(self, head: int) -> tuple[int, int]:
        """The first and last token of the base noun phrase with this head."""
        first = last = head
        for child in reversed([child for child in self.children[head] if child < head]):
            if self.relations[child] in _BEFORE_HEAD:
                first = child
            elif self.relations[child] not in ("punct", "advmod", "cc"):
                break
        while first != head and self.children[first] and self.children[first][0] < first:
            first = self.children[first][0]
        for child in self.children[head]:
            if child == last + 1 and self.relations[child] in ("flat", "nummod", "goeswith"):
                last = child
        return first, last

    def attachment(self, head: int) -> tuple[int, str, int, str]:
        """First conjunct, role, governor and preposition. All conjuncts share the place of the first."""
        parse, top = self.parse, head
        while self.relations[top] == "conj" and parse.tags[parse.heads[top]][:2] in ("NN", "PR", "CD"):
            top = parse.heads[top]
        governor, preposition = parse.heads[top], ""
        role = _ROLES.get(parse.relations[top]) or _ROLES.get(self.relations[top], "other")
        if self.relations[top] == "pobj":
            governor, preposition = parse.heads[governor], parse.words[governor].lower()
        elif role != "possessor" and (case := self.child(top, "case")) is not None:
            preposition = parse.words[max([case, *self.children[case]])].lower()
        if role == "predicate" and self.child(governor, "expl") is not None:
            role = "subject"
        elif not preposition and self.child(top, "cop") is not None:
            role = "predicate"
        if role == "predicate":
            subject = self.child(governor if self.relations[top] in ("attr", "oprd") else top, "nsubj")
            governor = governor if subject is None else subject
        elif role == "apposition" and self.is_list_item(top):
            top, role, governor, preposition = self.attachment(governor)
        return top, role, governor, preposition

    def is_list_item(self, token: int) -> bool:
        """Parsers often take B in "A, B and C" for an apposition."""
        tags, anchor = self.parse.tags, self.parse.heads[token]
        like_anchor = tags[token] == tags[anchor] and self.relations[anchor] != "appos"
        return like_anchor and self.child(token, "conj") is not None

    def verb(self, token: int) -> str:
        parse = self.parse
        while not parse.tags[token].startswith("VB"):
            if self.child(token, "cop") is not None:
                return "be"
            if parse.heads[token] == token:
                return ""
            token = parse.heads[token]
        return parse.lemmas[token]

    def phrase(self, head: int) -> Phrase:
        parse = self.parse
        first, last = self.span(head)
        noun = last if self.relations[last] == "flat" and parse.tags[last] != "CD" else head
        tag, word = parse.tags[noun], parse.words[noun].lower()
        form = _form(tag, word)
        left = [child for child in self.children[head] if first <= child < head]
        numerals = [child for child in left if self.relations[child] == "nummod" or parse.lemmas[child] == "both"]
        count = self.number(numerals[-1] if numerals else head)
        plural_word = tag in ("NNS", "NNPS") or (word in words.PLURAL_WORDS and form != "name")
        bare_number = form == "headless" and count > 1 and parse.names[head] in ("", "CARDINAL")
        names_one_thing = tag == "NNPS" and parse.names[noun] in _SINGLE_THINGS
        lemma = parse.lemmas[noun].removesuffix("s") if tag == "NNPS" else parse.lemmas[noun]
        lemmas = parse.lemmas[first : last + 1]
        determiners = [words.DETERMINERS[lemma] for lemma in lemmas if lemma in words.DETERMINERS]
        before = {"poss" if parse.relations[child].endswith("poss") else self.relations[child] for child in left}
        conjunct, role, governor, preposition = self.attachment(head)
        return Phrase(
            parse=parse,
            head=head,
            first=first,
            last=last,
            start=parse.starts[first],
            end=parse.end(last),
            text=self.text(first, last),
            sentence=parse.sentences[head],
            word=word,
            lemma="person" if lemma == "people" else lemma,
            form=form,
            plural=(plural_word or bare_number) and not names_one_thing,
            name_type=parse.names[noun],
            role=role,
            governor=governor,
            preposition=preposition,
            conjunct=conjunct,
            verb=self.verb(head),
            determiner=determiners[-1] if determiners else "possessive" if "poss" in before else "bare",
            count=count,
            modifiers=frozenset(
                parse.lemmas[token]
                for token in range(first, last + 1)
                if token != noun and parse.tags[token][:2] in ("NN", "JJ", "VB")
            ),
            before=frozenset(before & _BEFORE_HEAD),
            after=frozenset(
                _AFTER_HEAD[self.relations[child]]
                for child in self.children[head]
                if child > last and self.relations[child] in _AFTER_HEAD
            ),
        )

    def text(self, first: int, last: int) -> str:
        """These tokens, with one space wherever the text has white space."""
        parse = self.parse
        rest = (" " * (parse.starts[at] > parse.end(at - 1)) + parse.words[at] for at in range(first + 1, last + 1))
        return parse.words[first] + "".join(rest)

    def number(self, token: int) -> float:
        word = self.parse.words[token].lower()
        if _NUMERAL.fullmatch(word):
            return float(word.replace(",", ""))
        return words.NUMBERS.get(word.removesuffix("s"), math.nan)
