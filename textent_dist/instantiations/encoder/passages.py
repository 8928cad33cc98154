"""Texts as the encoder reads them: runs of tokens, with the places of their phrases."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.ragged import equal_runs, offsets_of
from textent_dist.instantiations.candidates import GROUPINGS, Pairs, Text, Window
from textent_dist.instantiations.encoder.pretrained import LONGEST
from textent_dist.instantiations.hints import find_hints

_MARGIN = 63
"""Tokens of its neighbours that a passage of a long text reads for context."""
_CORE = LONGEST - 2 - 2 * _MARGIN
SENTENCE, PLURAL, TO_PARENT, _GROUPS = range(4)
_SAME = *(GROUPINGS[name] for name in ("lemma", "entity", "list")), lambda phrase: phrase.text.lower()


class Passage(NamedTuple):
    """Each phrase belongs to one passage, so a list of passages holds the phrases of its texts in order."""

    tokens: np.ndarray
    places: np.ndarray
    """For each phrase, the tokens of its start, its head and its end."""
    traits: np.ndarray
    """For each phrase, what `pair_numbers` compares."""


class Lesson(NamedTuple):
    """The labelled pairs within one passage. A singular phrase may be a set too, which gives more to learn from."""

    sets: np.ndarray
    items: np.ndarray
    of_pairs: np.ndarray
    """The label, then the hints."""
    of_phrases: np.ndarray


def find_passages(pairs: Pairs, tokenizer: Any) -> Iterator[Passage]:
    number = {phrase: at for at, phrase in enumerate(pairs.phrases)}
    own = [(p.sentence, p.plural, number[p.parent] - number[p] if p.parent in number else 0) for p in pairs.phrases]
    traits = np.column_stack([np.reshape(own, (-1, _GROUPS)), *map(pairs.groups, _SAME)]).astype(np.int32)
    characters = np.array([(p.start, p.parse.starts[p.head], p.end - 1) for p in pairs.phrases])
    opening, closing = tokenizer.encode("").ids
    for first, end in equal_runs(pairs.owners):
        encoded = tokenizer.encode(pairs.texts[pairs.owners[first]].text, add_special_tokens=False)
        ids = encoded.ids or [closing]  # the tokenizer may drop every character
        places = np.searchsorted([after for _, after in encoded.offsets[:-1]], characters[first:end], "right")
        core = -(-len(ids) // -(-len(ids) // _CORE))
        parts = places[:, 1] // core
        for begin, stop in equal_runs(parts):
            part = parts[begin]
            start = max(part * core - _MARGIN, 0)
            tokens = np.array([opening, *ids[start : (part + 1) * core + _MARGIN], closing], np.int32)
            inside = np.clip(places[begin:stop] - start + 1, 1, len(tokens) - 2)
            yield Passage(tokens, inside, traits[first + begin : first + stop])


def phrase_bounds(passages: Sequence[Passage]) -> np.ndarray:
    return offsets_of(len(passage.places) for passage in passages)


def find_lessons(texts: Sequence[Text], passages: Sequence[Passage], window: Window) -> Iterator[Lesson]:
    pairs = Pairs(texts, window, singular_sets=True)
    labels = pairs.labels()
    hints = find_hints(pairs, labels)
    targets = np.column_stack([labels, hints.pairs])
    for first, end in pairwise(phrase_bounds(passages)):
        rows = np.arange(*np.searchsorted(pairs.sets, [first, end]))
        rows = rows[(first <= pairs.items[rows]) & (pairs.items[rows] < end)]
        sets, items = ((side[rows] - first).astype(np.int32) for side in (pairs.sets, pairs.items))
        yield Lesson(sets, items, targets[rows], hints.phrases[first:end])


def pair_numbers(traits: np.ndarray, sets: np.ndarray, items: np.ndarray) -> np.ndarray:
    """What a parse says of two phrases at a glance, and a transformer would take long to learn."""
    whole, item, steps = traits[sets].T, traits[items].T, items - sets
    apart = item[SENTENCE] - whole[SENTENCE]
    distance = [*(apart == near for near in range(-2, 3)), np.arcsinh(apart) / 2, np.arcsinh(abs(steps)) / 3, steps > 0]
    grammar = [whole[TO_PARENT] == steps, item[TO_PARENT] == -steps, whole[PLURAL], item[PLURAL]]
    same = whole[_GROUPS:] == item[_GROUPS:]
    return np.array([*distance, *grammar, whole[PLURAL] * item[PLURAL], *same], np.float32).T
