"""A model's `search` as something that the retrieval task can score."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from textent_dist.corpus.entities import Entities
from textent_dist.model import TextEnt

DEPTH = 1000
"""A page that comes later counts as not found, as in a TREC run."""


@dataclass(frozen=True)
class Search:
    """A `Ranker` with the results that users get."""

    model: TextEnt

    @property
    def pages(self) -> Entities:
        return self.model.vocabulary.target_entities

    def scores(self, texts: Sequence[str], entities: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        """Scores go by rank, since `search` puts pages with equal scores in an order too."""
        for text, named in zip(texts, entities, strict=True):
            rows = [hit.row for hit in self.model.search_many([text], DEPTH, entities=[named] if named else None)[0]]
            scores = np.full(len(self.model), -np.inf, np.float32)
            scores[rows] = 1 - np.arange(len(rows)) / DEPTH
            yield scores
