"""From what a person typed to weighted terms: quoted phrases, typos and unfinished words."""

import re
from bisect import bisect_left
from itertools import islice
from typing import NamedTuple

import numpy as np

from textent_dist.search.build import SPLITTER, are_compounds
from textent_dist.search.index import TextIndex

MAX_TERMS = 128
"""Of a longer text, only the most telling terms count."""
MAX_GUESSES = 8
"""Only so many unknown words of one query are corrected or completed."""
PART_WEIGHT = 0.5
"""For the parts of an identifier that the corpus has whole."""
COMPLETIONS, SHORTEST_START, LONGEST_UNFINISHED_QUERY = 30, 2, 4
COMPLETION_WEIGHT = 0.5
"""For the completions of a last word that is a word as it stands."""
ONE_TYPO, TWO_TYPOS = 4, 8
"""The shortest words in which so many are corrected."""
ANY_FIRST_LETTER = 6
"""A shorter word with another first letter is another word: "cold" is not "hold"."""
_PHRASE = re.compile(r'(?<![0-9A-Za-z])["“„«]([^"“”„«»]+)["”“»]')
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")


class Phrase(NamedTuple):
    sequence: np.ndarray
    """The terms that must follow each other."""
    terms: np.ndarray
    """Those, and their compounds. An unknown word is -1."""


class Query(NamedTuple):
    terms: np.ndarray
    """int32, distinct, in the order of the text."""
    weights: np.ndarray
    """float32: each term's inverse document frequency, times how much the text asks for it."""
    names_only: np.ndarray
    """Whether a term counts only in titles and aliases."""
    phrases: list[Phrase]
    corrections: dict[str, str]
    """What each misspelt or unfinished word was taken for."""
    unknown_words: list[str]
    """Those that no page has, corrected or not."""
    misspelt: bool
    """Whether one of those is not the start of a name either."""


def parse_query(index: TextIndex, text: str) -> Query:
    quoted = _PHRASE.findall(text)
    words = SPLITTER.split([text])
    terms, spans = index.terms.find_all(words.strings), words.spans
    compounds = are_compounds(words)
    is_part = _are_within(spans, compounds & (terms >= 0))
    shares = np.where(is_part, PART_WEIGHT, 1.0) * _rarity(index, terms)
    wanted: dict[int, float] = {}
    completions: dict[int, float] = {}
    corrections: dict[str, str] = {}
    unknown: dict[str, None] = {}
    guesses = 0
    for number, (term, share) in enumerate(zip(terms.tolist(), shares.tolist(), strict=True)):
        if term >= 0:
            wanted[term] = wanted.get(term, 0) + share
        elif (word := words.strings[number]) not in unknown:
            may_guess = guesses < MAX_GUESSES and not any(word in phrase.lower() for phrase in quoted)
            guesses += may_guess
            if may_guess and (guessed := _guess(index, word)):
                corrections[word] = index.terms[next(iter(guessed))]
                wanted = wanted | {term: weight for term, weight in guessed.items() if term not in wanted}
            if word in corrections or not compounds[number]:
                unknown[word] = None
    if 0 < len(terms) <= LONGEST_UNFINISHED_QUERY and terms[-1] >= 0 and spans[-1, 1] == len(text):
        completed = _complete(index, index.terms.stemming.folded([words.strings[-1]])[0])
        # A common word is seldom the start of another, so its completions weigh no more than it does.
        completions = {term: COMPLETION_WEIGHT * min(weight, shares[-1]) for term, weight in completed.items()}
    if len(wanted) > MAX_TERMS:
        best = set(sorted(wanted, key=wanted.__getitem__)[-MAX_TERMS:])
        wanted = {term: weight for term, weight in wanted.items() if term in best}
    everything = wanted | {term: weight for term, weight in completions.items() if term not in wanted}
    return Query(
        np.array(list(everything), np.int32),
        np.array(list(everything.values()), np.float32),
        np.arange(len(everything)) >= len(wanted),
        [phrase for phrase in (_phrase(index, phrase) for phrase in dict.fromkeys(quoted)) if len(phrase.terms)],
        corrections,
        list(unknown),
        any(not _complete(index, index.terms.stemming.folded([word])[0]) for word in islice(unknown, MAX_GUESSES)),
    )


def inverse_frequency(pages: int, counts: np.ndarray) -> np.ndarray:
    return np.log1p((pages - counts + 0.5) / (counts + 0.5))


def _rarity(index: TextIndex, terms: np.ndarray) -> np.ndarray:
    return inverse_frequency(len(index), index.page_counts(terms))


def _are_within(spans: np.ndarray, wholes: np.ndarray) -> np.ndarray:
    """Whether each word lies within one of the `wholes`. A whole comes after its parts."""
    if not wholes.any():
        return wholes
    starts = np.where(wholes, spans[:, 0], spans[-1, 1])
    earliest_later_start = np.minimum.accumulate(starts[::-1])[::-1]
    return np.append(earliest_later_start[1:] <= spans[:-1, 0], False)


def _guess(index: TextIndex, word: str) -> dict[int, float]:
    """The weighted terms that an unknown word may stand for, likeliest first."""
    if _UNSPACED.match(word):
        return {}
    key = index.terms.stemming.folded([word])[0]
    guessed = _complete(index, key)
    edits = (len(key) >= ONE_TYPO) + (len(key) >= TWO_TYPOS and not guessed)
    near = dict(zip(*index.spellings.within(key, edits), strict=True)) if edits else {}
    if len(key) < ANY_FIRST_LETTER:
        near = {term: distance for term, distance in near.items() if index.terms.stems[term][0] == key[0]}
    if near:
        least = min(near.values())
        nearest = np.array([term for term, distance in near.items() if distance == least])
        commonest = nearest[index.page_counts(nearest).argmax(0, keepdims=True)]
        # The start of a name is likelier than a typo.
        weight = _rarity(index, commonest).item()
        guessed.setdefault(commonest.item(), COMPLETION_WEIGHT * min(weight, *guessed.values()) if guessed else weight)
    return guessed


def _complete(index: TextIndex, start: str) -> dict[int, float]:
    """The commonest words of names that begin with `start`. They are as rare as all of them together."""
    if len(start) < SHORTEST_START or _UNSPACED.match(start):
        return {}
    first = bisect_left(index.name_words, start)
    stop = bisect_left(index.name_words, start + "\U0010ffff", first)
    if first == stop:
        return {}
    terms = np.unique(index.name_word_terms[first:stop])
    counts = index.page_counts(terms)
    best = np.argsort(-counts, kind="stable")[:COMPLETIONS]
    weight = float(inverse_frequency(len(index), np.minimum(counts[best].sum(), len(index))))
    return dict.fromkeys(terms[best].tolist(), weight)


def _phrase(index: TextIndex, text: str) -> Phrase:
    words = SPLITTER.split([text])
    terms = index.terms.find_all(words.strings)
    return Phrase(terms[~are_compounds(words)], terms)
