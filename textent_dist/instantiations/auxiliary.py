"""Auxiliary labels: what labelled texts say besides whether each pair is an instantiation.

The networks learn to predict them too (multi-task learning), which helps them tell a subset from a repeated mention.
"""

from typing import NamedTuple

import numpy as np

from textent_dist.instantiations.candidates import UNKNOWN, Pairs

COREFERENT, REVERSED, ENTITIES_LINKED = range(3)
"""The phrases corefer; the pair is gold the other way round; some mentions of its two entities are a gold pair."""
MARKED, IS_ITEM, IS_SET = range(3)
"""The corpus marks the phrase; it is the item of a gold pair; it is the set of one, candidate or not."""


class AuxiliaryLabels(NamedTuple):
    """Each entry is 1, 0 or UNKNOWN."""

    pairs: np.ndarray
    """[pairs, 3]: COREFERENT, REVERSED and ENTITIES_LINKED."""
    phrases: np.ndarray
    """[phrases, 3]: MARKED, IS_ITEM and IS_SET."""


def auxiliary_labels(pairs: Pairs, labels: np.ndarray) -> AuxiliaryLabels:
    size, sets, items, places = len(pairs.phrases), pairs.sets, pairs.items, pairs.places
    entity = np.arange(size)  # for each phrase, the first one of its gold coreference cluster
    of_phrases = np.zeros((size, 3), np.int8)
    for number, text in enumerate(pairs.texts):
        for spans in text.clusters or []:
            matches = pairs.gold(number, zip(spans, spans, strict=True))
            mentions = [places[match.set] for match in matches if match.set in places]
            entity[mentions] = mentions[:1]
            of_phrases[mentions, MARKED] = 1
        for gold in pairs.gold(number, text.links):
            for column, phrase in ((IS_ITEM, gold.item), (IS_SET, gold.set)):
                if phrase in places:
                    of_phrases[places[phrase], column] = 1

    # Two places become one number, so that `isin` can look pairs up.
    phrase_codes, entity_codes = sets * size + items, entity[sets] * size + entity[items]
    of_pairs = np.empty((len(pairs), 3), np.int8)
    of_pairs[:, COREFERENT] = entity[sets] == entity[items]
    of_pairs[:, REVERSED] = np.isin(items * size + sets, phrase_codes[labels == 1])
    of_pairs[:, ENTITIES_LINKED] = np.isin(entity_codes, entity_codes[labels == 1])

    no_clusters = np.array([text.clusters is None for text in pairs.texts], bool)[pairs.text_ids]
    of_pairs[no_clusters[sets], COREFERENT] = UNKNOWN
    of_phrases[no_clusters, MARKED] = UNKNOWN
    partly_labelled = np.array([text.rejected is not None for text in pairs.texts], bool)[pairs.text_ids]
    of_pairs[partly_labelled[sets], REVERSED:] = UNKNOWN
    of_phrases[partly_labelled, IS_ITEM:] = UNKNOWN
    return AuxiliaryLabels(of_pairs, of_phrases)
