"""The features of many candidates as arrays. A phrase's features stand once, however many pairs it is in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Self
from zlib import crc32

import numpy as np
from scipy import sparse

from textent_dist.instantiations.candidates import GROUPINGS, Pairs
from textent_dist.instantiations.encoder.passages import Passage
from textent_dist.instantiations.features.block import Block

HASHED_TERMS = 1 << 22


@dataclass(frozen=True)
class Table:
    phrase_columns: dict[str, np.ndarray]
    """By `source.name`."""
    pair_columns: dict[str, np.ndarray]
    terms: dict[str, sparse.csr_matrix]
    """By source: [phrases, HASHED_TERMS]."""
    groups: dict[str, np.ndarray]
    """By grouping: the first phrase of each phrase's group."""
    text_ids: np.ndarray
    """[phrases]: the number of each phrase's text."""
    sets: np.ndarray
    """[pairs]: the phrase that is each pair's set."""
    items: np.ndarray
    kinds: np.ndarray
    """[pairs]: 0 for a member, 1 for a subset."""
    distance: np.ndarray
    """[pairs]: in sentences."""
    passages: list[Passage]
    """Empty without an encoder."""

    @classmethod
    def of(cls, pairs: Pairs, blocks: Mapping[str, Block], passages: list[Passage]) -> Self:
        phrase_columns: dict[str, np.ndarray] = {}
        pair_columns: dict[str, np.ndarray] = {}
        terms = {}
        for source, block in blocks.items():
            phrase_columns |= {f"{source}.{name}": column.astype(np.float32) for name, column in block.phrases.items()}
            pair_columns |= {f"{source}.{name}": column.astype(np.float32) for name, column in block.pairs.items()}
            if block.terms:
                terms[source] = _hash_terms(block.terms, crc32(source.encode()))
        groups = {name: pairs.groups(key) for name, key in GROUPINGS.items()}
        arrays = pairs.text_ids, pairs.sets, pairs.items, pairs.kinds, pairs.distance
        return cls(phrase_columns, pair_columns, terms, groups, *arrays, passages)

    @classmethod
    def join(cls, tables: Sequence[Self]) -> Self:
        """One table of all their rows. Texts get new numbers, which may have gaps."""
        phrases = np.cumsum([0, *(len(table.text_ids) for table in tables)])
        texts = np.cumsum([0, *(table.text_ids[-1] + 1 for table in tables)])

        def joined(arrays: list[np.ndarray], offsets: np.ndarray | None = None) -> np.ndarray:
            return np.concatenate(arrays if offsets is None else list(map(np.add, arrays, offsets)))

        return cls(
            {name: joined([table.phrase_columns[name] for table in tables]) for name in tables[0].phrase_columns},
            {name: joined([table.pair_columns[name] for table in tables]) for name in tables[0].pair_columns},
            {name: sparse.vstack([table.terms[name] for table in tables], "csr") for name in tables[0].terms},
            {name: joined([table.groups[name] for table in tables], phrases) for name in GROUPINGS},
            joined([table.text_ids for table in tables], texts),
            joined([table.sets for table in tables], phrases),
            joined([table.items for table in tables], phrases),
            joined([table.kinds for table in tables]),
            joined([table.distance for table in tables]),
            [passage for table in tables for passage in table.passages],
        )

    def only(self, sources: Collection[str]) -> Self:
        def kept(columns: dict) -> dict:
            return {name: column for name, column in columns.items() if name.partition(".")[0] in sources}

        return replace(
            self, phrase_columns=kept(self.phrase_columns), pair_columns=kept(self.pair_columns), terms=kept(self.terms)
        )

    @property
    def columns(self) -> list[str]:
        """The names of the columns of `numbers`."""
        return [*self.pair_columns, *(f"{side}.{name}" for side in ("set", "item") for name in self.phrase_columns)]

    def phrase_numbers(self) -> np.ndarray:
        return np.array(list(self.phrase_columns.values()), np.float32).reshape(-1, len(self.text_ids)).T

    def pair_numbers(self, rows: np.ndarray) -> np.ndarray:
        return np.array([column[rows] for column in self.pair_columns.values()], np.float32).reshape(-1, len(rows)).T

    def numbers(self, rows: np.ndarray) -> np.ndarray:
        phrases = self.phrase_numbers()
        return np.hstack([self.pair_numbers(rows), phrases[self.sets[rows]], phrases[self.items[rows]]])

    def common_terms(self, least_texts: int) -> np.ndarray:
        """The sorted hashes of the terms that occur in so many texts."""
        found = sparse.vstack(list(self.terms.values())).tocoo()
        uses = np.unique(self.text_ids[found.row % len(self.text_ids)] * HASHED_TERMS + found.col)
        return np.flatnonzero(np.bincount(uses % HASHED_TERMS) >= least_texts).astype(np.int32)

    def bags(self, vocabulary: np.ndarray) -> sparse.csr_matrix:
        """[phrases, vocabulary]: 1 where the phrase has the term."""
        found = sparse.vstack(list(self.terms.values())).tocoo()
        places = np.searchsorted(vocabulary, found.col)
        known = np.append(vocabulary, -1)[places] == found.col
        rows, shape = found.row[known] % len(self.text_ids), (len(self.text_ids), len(vocabulary))
        return sparse.csr_matrix((found.data[known], (rows, places[known])), shape).sign()


def _hash_terms(bags: Sequence[Sequence[str]], seed: int) -> sparse.csr_matrix:
    """The seed keeps the terms of different sources apart."""
    offsets = np.cumsum([0, *map(len, bags)])
    hashes = np.fromiter(map(crc32, map(str.encode, chain.from_iterable(bags)), repeat(seed)), np.int64)
    return sparse.csr_matrix(
        (np.ones(len(hashes), np.float32), hashes % HASHED_TERMS, offsets), (len(bags), HASHED_TERMS)
    )
