"""Texts as the encoder reads them: passages of tokens, with the places of their phrases."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.ragged import equal_runs, offsets_of
from textent_dist.instantiations.auxiliary import auxiliary_labels
from textent_dist.instantiations.candidates import GROUPINGS, Pairs, Text, Window
from textent_dist.instantiations.encoder.pretrained import LONGEST

_MARGIN = 63
"""Tokens of its neighbours that a passage of a long text reads for context."""
_CORE = LONGEST - 2 - 2 * _MARGIN
SENTENCE, PLURAL, TO_PARENT, _GROUPS = range(4)
_SAME = *(GROUPINGS[name] for name in ("lemma", "entity", "list")), lambda phrase: phrase.text.lower()


class Passage(NamedTuple):
    """Each phrase belongs to one passage, so a list of passages holds the phrases of its texts in order."""

    tokens: np.ndarray
    places: np.ndarray
    """[phrases, 3]: the tokens of each phrase's start, its head and its end."""
    attributes: np.ndarray
    """[phrases, 7]: SENTENCE, PLURAL, TO_PARENT (in phrases), and the phrase's group for each key of `_SAME`."""


class PassageLabels(NamedTuple):
    """The labelled pairs within one passage. A singular phrase may be a set too, which gives more to learn from."""

    sets: np.ndarray
    items: np.ndarray
    pair_targets: np.ndarray
    """[pairs, 4]: the label, then the auxiliary labels."""
    phrase_targets: np.ndarray
    """[phrases, 3]: the auxiliary labels."""


def find_passages(pairs: Pairs, tokenizer: Any) -> Iterator[Passage]:
    """Cut each text into passages that the encoder can read at once. Those without a phrase are left out."""
    attributes = _attributes(pairs)
    characters = np.array([(p.start, p.parse.starts[p.head], p.end - 1) for p in pairs.phrases])  # [phrases, 3]
    opening, closing = tokenizer.encode("").ids
    for first, end in equal_runs(pairs.text_ids):
        encoded = tokenizer.encode(pairs.texts[pairs.text_ids[first]].text, add_special_tokens=False)
        ids = encoded.ids or [closing]  # the tokenizer may drop every character
        token_ends = [after for _, after in encoded.offsets[:-1]]
        places = np.searchsorted(token_ends, characters[first:end], "right")  # the same, in tokens
        # The text is cut into cores of equal length, and a phrase belongs to the core that holds its head.
        core_length = math.ceil(len(ids) / math.ceil(len(ids) / _CORE))
        cores = places[:, 1] // core_length
        for begin, stop in equal_runs(cores):
            core_start = cores[begin] * core_length
            start = max(core_start - _MARGIN, 0)
            tokens = np.array([opening, *ids[start : core_start + core_length + _MARGIN], closing], np.int32)
            inside = np.clip(places[begin:stop] - start + 1, 1, len(tokens) - 2)
            yield Passage(tokens, inside, attributes[first + begin : first + stop])


def _attributes(pairs: Pairs) -> np.ndarray:
    places = pairs.places
    own = [(p.sentence, p.plural, places[p.parent] - places[p] if p.parent in places else 0) for p in pairs.phrases]
    return np.column_stack([np.reshape(own, (-1, _GROUPS)), *map(pairs.groups, _SAME)]).astype(np.int32)


def phrase_bounds(passages: Sequence[Passage]) -> np.ndarray:
    """[passages + 1]: where each passage's phrases begin among those of all."""
    return offsets_of(len(passage.places) for passage in passages)


def passage_labels(texts: Sequence[Text], passages: Sequence[Passage], window: Window) -> Iterator[PassageLabels]:
    """The labels of each of these passages, which must be those of `texts`."""
    pairs = Pairs(texts, window, singular_sets=True)
    labels = pairs.labels()
    auxiliary = auxiliary_labels(pairs, labels)
    targets = np.column_stack([labels, auxiliary.pairs])
    for first, end in pairwise(phrase_bounds(passages)):
        rows = np.arange(*np.searchsorted(pairs.sets, [first, end]))
        rows = rows[(first <= pairs.items[rows]) & (pairs.items[rows] < end)]
        sets, items = ((side[rows] - first).astype(np.int32) for side in (pairs.sets, pairs.items))
        yield PassageLabels(sets, items, targets[rows], auxiliary.phrases[first:end])


def pair_numbers(attributes: np.ndarray, sets: np.ndarray, items: np.ndarray) -> np.ndarray:
    """[pairs, 17]: what a parse says of two phrases at a glance, and a transformer would take long to learn."""
    whole, item, steps = attributes[sets].T, attributes[items].T, items - sets
    apart = item[SENTENCE] - whole[SENTENCE]
    distance = [apart == near for near in range(-2, 3)]
    distance += [np.arcsinh(apart) / 2, np.arcsinh(abs(steps)) / 3, steps > 0]
    grammar = [whole[TO_PARENT] == steps, item[TO_PARENT] == -steps, whole[PLURAL], item[PLURAL]]
    same = whole[_GROUPS:] == item[_GROUPS:]
    return np.array([*distance, *grammar, whole[PLURAL] * item[PLURAL], *same], np.float32).T
