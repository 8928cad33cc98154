"""An addition to TAGME: a TextEnt model scores each candidate's similarity to the words around its mention."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from textent_dist.arrays.vectors import unit_rows
from textent_dist.corpus.entities import Entities
from textent_dist.linking.phrases import END, START
from textent_dist.linking.voting import Candidates
from textent_dist.model import TextEnt

CONTEXT_CHARACTERS = 100
"""On each side of the mention."""
ENTITY_WEIGHT, TITLE_WEIGHT = 1.25, 3.0
"""The weights, in the log of a score, of the context's cosine to the entity and to its title. Fitted on dev."""


class Similarity:
    def __init__(self, model: TextEnt | str | Path, entities: Entities) -> None:
        self.model = model if isinstance(model, TextEnt) else TextEnt.load(model)
        self._titles = entities.titles
        self._vector = lru_cache(1 << 15)(self._make_vector)

    def weigh(self, text: str, spots: np.ndarray, candidates: Candidates) -> None:
        """Scale the scores of every spot that has several candidates."""
        sizes = np.diff(candidates.offsets)
        ambiguous = np.flatnonzero(sizes > 1)
        contexts = [
            f"{text[max(start - CONTEXT_CHARACTERS, 0) : start]} {text[end : end + CONTEXT_CHARACTERS]}"
            for start, end in spots[ambiguous][:, [START, END]].tolist()
        ]
        for spot, context in zip(ambiguous.tolist(), unit_rows(self.model.encode(contexts)), strict=True):
            listed = slice(candidates.offsets.item(spot), candidates.offsets.item(spot + 1))
            vectors = [self._vector(entity) for entity in candidates.entities[listed].tolist()]  # [candidates, d]
            candidates.scores[listed] *= np.exp(np.dot(vectors, context))

    def _make_vector(self, entity: int) -> np.ndarray:
        """The weighted sum of the entity's vector and its title's. One without a page has its contextual vector."""
        title = self._titles[entity]
        page = self.model.vocabulary.targets.find(title)
        own = self.model.entity_vectors[page] if page >= 0 else self.model.encode("", [title])
        return np.dot([ENTITY_WEIGHT, TITLE_WEIGHT], unit_rows(np.stack([own, self.model.encode(title)])))
