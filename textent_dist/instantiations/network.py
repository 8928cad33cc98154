"""A small neural network that scores a pair from the words of both phrases, which boosted trees cannot use.

The layers are written once, for NumPy arrays and torch tensors alike: detection runs them without importing torch, and
`network_training.py` trains them. A network is a dictionary of weights, whose shapes `weight_shapes` gives.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from textent_dist.instantiations.features.table import Table

Weights = dict[str, np.ndarray]
EMBEDDING, HIDDEN = 32, 64
_PAIRS_A_CHUNK = 2048


def weight_shapes(terms: int, phrase_features: int, pair_features: int, outputs: int) -> dict[str, tuple[int, ...]]:
    """By the names under which a saved detector holds them."""
    return {
        "terms": (terms, EMBEDDING),
        "phrase": (phrase_features, HIDDEN),
        "words": (EMBEDDING, HIDDEN),
        "set": (HIDDEN, HIDDEN + EMBEDDING),
        "item": (HIDDEN, HIDDEN + EMBEDDING),
        "set_words": (EMBEDDING, HIDDEN + EMBEDDING),
        "item_words": (EMBEDDING, HIDDEN + EMBEDDING),
        "match": (EMBEDDING, HIDDEN),
        "pair": (pair_features, HIDDEN),
        "out": (HIDDEN, outputs),
        "match_out": (EMBEDDING, outputs),
        "phrase_bias": (HIDDEN,),
        "pair_bias": (HIDDEN,),
        "out_bias": (outputs,),
    }


class PhraseVectors(NamedTuple):
    as_set: Any
    """[phrases, HIDDEN + EMBEDDING]"""
    as_item: Any
    """[phrases, HIDDEN + EMBEDDING]"""
    hidden: Any
    """[phrases, HIDDEN]"""


def compress(features: np.ndarray) -> np.ndarray:
    """Large counts go on a log scale, and missing values become 0."""
    return np.arcsinh(np.nan_to_num(features), order="C")


def normalize_bags(bags: sparse.csr_matrix) -> sparse.csr_matrix:
    """Scale each row of a [phrases, terms] matrix of ones to unit length."""
    sizes = np.diff(bags.indptr)
    values = np.repeat(np.maximum(sizes, 1) ** -0.5, sizes)
    return sparse.csr_matrix((values, bags.indices, bags.indptr), bags.shape, np.float32)


def phrase_layers(weights: Mapping[str, Any], pooled: Any, features: Any) -> PhraseVectors:
    """`pooled` [phrases, EMBEDDING] sums the embeddings of each phrase's terms."""
    hidden = features @ weights["phrase"] + weights["phrase_bias"] + pooled @ weights["words"]
    hidden = hidden.clip(0)  # ReLU
    as_set = hidden @ weights["set"] + pooled @ weights["set_words"]
    as_item = hidden @ weights["item"] + pooled @ weights["item_words"]
    return PhraseVectors(as_set, as_item, hidden)


def pair_layers(weights: Mapping[str, Any], sets: Any, items: Any, features: Any) -> Any:
    """Log-odds [pairs, outputs], from the vectors of each pair's set and item, and the pair's own features."""
    split = len(weights["pair_bias"])
    added = sets[:, :split] + items[:, :split]  # [pairs, HIDDEN]
    # A product, unlike a sum, lets "Chile" match "countries".
    match = sets[:, split:] * items[:, split:]  # [pairs, EMBEDDING]
    hidden = added + match @ weights["match"] + features @ weights["pair"] + weights["pair_bias"]
    return hidden.clip(0) @ weights["out"] + match @ weights["match_out"] + weights["out_bias"]


def network_scores(networks: list[Weights], table: Table, bags: sparse.csr_matrix, rows: np.ndarray) -> np.ndarray:
    """The networks' mean log-odds [rows, outputs]: a column for the label, then one for each auxiliary label."""
    bags, phrase_features = normalize_bags(bags), compress(table.phrase_numbers())
    vectors = [phrase_layers(weights, bags @ weights["terms"], phrase_features) for weights in networks]
    scores = np.zeros((len(rows), len(networks[0]["out_bias"])), np.float32)
    for start in range(0, len(rows), _PAIRS_A_CHUNK):
        chunk = slice(start, start + _PAIRS_A_CHUNK)
        sets, items = table.sets[rows[chunk]], table.items[rows[chunk]]
        pair_features = compress(table.pair_numbers(rows[chunk]))
        for weights, phrases in zip(networks, vectors, strict=True):
            scores[chunk] += pair_layers(weights, phrases.as_set[sets], phrases.as_item[items], pair_features)
    return scores / len(networks)
