"""From what a person typed to weighted terms: quoted phrases, typos and unfinished words."""

import re
from bisect import bisect_left
from itertools import islice
from typing import NamedTuple

import numpy as np

from textent_dist.search.index import TextIndex
from textent_dist.search.phrases import Phrase, find_phrase
from textent_dist.search.tokens import COMPOUND, SPLITTER, as_tokens

MAX_TERMS = 128
"""Of a longer text, only the most telling terms count."""
MAX_GUESSES = 8
"""Only so many unknown words of one query are corrected or completed."""
MAX_PHRASES, LONGEST_TYPED_QUERY = 8, 300
"""The latter is in characters outside the quotes."""
SHORTEST_SENTENCE = 3
"""In words outside the quotes."""
PART_WEIGHT = 0.3
"""For the parts of an identifier that the corpus has whole."""
LEAST_NAME_SHARE, FULL_NAME_SHARE, NAME_SHARE_POWER = 0.002, 0.1, 0.15
"""With these, a word that is in no name keeps a little over half of its weight."""
COMPLETIONS, SHORTEST_START, LONGEST_UNFINISHED_QUERY = 30, 2, 4
COMPLETION_WEIGHT = 0.5
"""For the completions of a last word that is a word as it stands."""
ONE_TYPO, TWO_TYPOS = 4, 8
"""The shortest words in which so many are corrected."""
ANY_FIRST_LETTER = 6
"""A shorter word with another first letter is another word: "cold" is not "hold"."""
_PHRASE = re.compile(r'(?<![0-9A-Za-z])["“„«]([^"“”„«»]+)["”“»]')
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]")


class Query(NamedTuple):
    terms: np.ndarray
    """int32, distinct, in the order of the text."""
    weights: np.ndarray
    """float32: each term's importance, times how much the text asks for it."""
    names_only: np.ndarray
    """Whether a term counts only in titles and aliases."""
    phrases: list[Phrase]
    corrections: dict[str, str]
    """What each misspelt or unfinished word was taken for, and each quote that was given up."""
    unknown_words: list[str]
    """Those that no page has, corrected or not."""
    misspelt: bool
    """Whether one of those is not the start of a name either."""


def parse_query(index: TextIndex, text: str) -> Query:
    words = SPLITTER.split([text])
    terms = index.terms.find_all(words.strings)
    compounds = as_tokens(words, terms) & COMPOUND > 0
    shares = np.where(_are_within(words.spans, compounds & (terms >= 0)), PART_WEIGHT, 1.0) * _importance(index, terms)
    quoted = _quoted(text)
    phrases, given_up = _phrases(index, text, quoted)
    quoted = [quote for quote in quoted if quote not in given_up]
    wanted: dict[int, float] = {}
    corrections = {f'"{quote}"': quote for quote in given_up}
    unknown: dict[str, None] = {}
    tried: set[str] = set()
    for number, (term, share) in enumerate(zip(terms.tolist(), shares.tolist(), strict=True)):
        if term >= 0:
            wanted[term] = wanted.get(term, 0) + share
        elif (word := words.strings[number]) not in tried:
            tried.add(word)
            may_guess = len(tried) <= MAX_GUESSES and not any(word in phrase.lower() for phrase in quoted)
            if may_guess and (guessed := _guess(index, word)):
                corrections[word] = index.terms[next(iter(guessed))]
                wanted |= {term: weight for term, weight in guessed.items() if term not in wanted}
            if word in corrections or not compounds[number]:
                unknown[word] = None
    if len(wanted) > MAX_TERMS:
        best = set(sorted(wanted, key=wanted.__getitem__)[-MAX_TERMS:])
        wanted = {term: weight for term, weight in wanted.items() if term in best}

    everything = dict(wanted)
    if 0 < len(terms) <= LONGEST_UNFINISHED_QUERY and terms[-1] >= 0 and words.spans[-1, 1] == len(text):
        # A common word is seldom the start of another, so its completions weigh no more than it does.
        for term, weight in _complete(index, _folded(index, words.strings[-1])).items():
            everything.setdefault(term, COMPLETION_WEIGHT * min(weight, shares[-1]))
    return Query(
        terms=np.array(list(everything), np.int32),
        weights=np.array(list(everything.values()), np.float32),
        names_only=np.arange(len(everything)) >= len(wanted),
        phrases=phrases,
        corrections=corrections,
        unknown_words=list(unknown),
        misspelt=any(not _complete(index, _folded(index, word)) for word in islice(unknown, MAX_GUESSES)),
    )


def inverse_frequency(pages: int, counts: np.ndarray) -> np.ndarray:
    return np.log1p((pages - counts + 0.5) / (counts + 0.5))


def _importance(index: TextIndex, terms: np.ndarray) -> np.ndarray:
    """A term's inverse document frequency, lowered if names seldom use it: "what" is rare, but says little."""
    counts = index.field_counts(terms)
    in_text, in_names, _, in_anchors = counts
    share = np.minimum(np.maximum((in_names + in_anchors + 0.1) / (in_text + 1), LEAST_NAME_SHARE) / FULL_NAME_SHARE, 1)
    return inverse_frequency(len(index), counts.max(0)) * share**NAME_SHARE_POWER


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
    key = _folded(index, word)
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
        weight = _importance(index, commonest).item()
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


def _folded(index: TextIndex, word: str) -> str:
    return index.terms.stemming.folded([word])[0]


def _quoted(text: str) -> list[str]:
    """In a pasted text, or in a question with its mark, quotation marks are only punctuation."""
    quoted = _PHRASE.findall(text)
    is_typed = len(quoted) <= MAX_PHRASES and len(text) - sum(map(len, quoted)) <= LONGEST_TYPED_QUERY
    return quoted if is_typed and not text.rstrip().endswith(("?", "？", "؟")) else []


def _phrases(index: TextIndex, text: str, quoted: list[str]) -> tuple[list[Phrase], list[str]]:
    """The required phrases, and the quotes that are given up: a sentence may quote what no page says in those words."""
    if not quoted:
        return [], []
    found = {quote: phrase for quote in quoted if (phrase := find_phrase(index, quote))}
    is_sentence = len(SPLITTER.spans(_PHRASE.sub(" ", text))) >= SHORTEST_SENTENCE
    given_up = [quote for quote, phrase in found.items() if is_sentence and phrase.passages.max() < 0]
    return [phrase for quote, phrase in found.items() if quote not in given_up], given_up
