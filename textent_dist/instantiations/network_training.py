"""Training one of the networks of `network.py` with torch."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy import sparse
from torch import Tensor

from textent_dist.instantiations.auxiliary import AuxiliaryLabels
from textent_dist.instantiations.candidates import UNKNOWN
from textent_dist.instantiations.features.table import Table
from textent_dist.instantiations.network import (
    HIDDEN,
    Weights,
    compress,
    normalize_bags,
    pair_layers,
    phrase_layers,
    weight_shapes,
)

_NEGATIVE_SHARES = np.array([0.12, 0.3])
"""The share of negative pairs that an epoch draws, for members and for subsets."""
_EPOCHS, _TEXTS_A_STEP, _LEAST_STEPS = 10, 24, 100
_LEARNING_RATE, _WARM_UP_STEPS, _WEIGHT_DECAY = 0.01, 30, 0.02
_PAIR_LOSS_WEIGHTS = 1, 0.5, 0.3, 0.3
"""Of the label, then of each auxiliary label of a pair."""
_PHRASE_LOSS_WEIGHT = 0.3
_COMMON_TERM = 0.015
"""A term is dropped half the time if this share of phrases has it; "other" hardly ever is, a rare word mostly."""


def masked_loss(log_odds: Tensor, targets: np.ndarray, weights: ArrayLike) -> Tensor:
    """The weighted binary cross-entropy, summed over the targets that are not UNKNOWN."""
    gold = torch.from_numpy(targets == 1).float()
    mask = torch.from_numpy((targets != UNKNOWN) * np.array(weights)).float()
    return torch.nn.functional.binary_cross_entropy_with_logits(log_odds, gold, mask, reduction="sum") / 100


def train_network(
    table: Table, bags: sparse.csr_matrix, rows: np.ndarray, labels: np.ndarray, auxiliary: AuxiliaryLabels, seed: int
) -> Weights:
    """`rows` are the pairs to learn from, in order. `bags` [phrases, terms] marks the terms of each phrase."""
    random = np.random.default_rng(seed)
    weights = _initial_weights(table, bags.shape[1], auxiliary.phrases.shape[1], random)
    optimizer = torch.optim.AdamW(weights.values(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)

    targets = np.column_stack([labels, auxiliary.pairs])  # [pairs, outputs]
    pair_features = compress(table.pair_numbers(rows))  # [rows, features]
    phrase_features = compress(table.phrase_numbers())  # [phrases, features]
    mean, scale = phrase_features.mean(0), phrase_features.std(0) + 0.3
    phrase_features = (phrase_features - mean) / scale
    bags = normalize_bags(bags)
    frequency = bags.getnnz(0) / bags.shape[0]
    keep_chance = (0.05 + 0.9 * frequency / (frequency + _COMMON_TERM)).astype(np.float32)  # [terms]

    for drawn, learning_rate in _batches(table, rows, labels, random):
        batch = rows[drawn]
        # All phrases of the batch's texts, since each has auxiliary labels of its own.
        phrases = np.flatnonzero(np.isin(table.text_ids, table.text_ids[table.sets[batch]], kind="table"))
        set_at, item_at = torch.from_numpy(np.searchsorted(phrases, [table.sets[batch], table.items[batch]]))
        batch_bags = _drop_terms(bags[phrases], keep_chance, random)

        # SciPy pools, as it does in detection, so the gradient of the embeddings is taken by hand below.
        pooled = torch.from_numpy(batch_bags @ weights["terms"].detach().numpy()).requires_grad_()
        vectors = phrase_layers(weights, pooled, torch.from_numpy(phrase_features[phrases]))
        sets, items = vectors.as_set.index_select(0, set_at), vectors.as_item.index_select(0, item_at)
        pair_log_odds = pair_layers(weights, sets, items, torch.from_numpy(pair_features[drawn]))
        phrase_log_odds = vectors.hidden @ weights["auxiliary"] + weights["auxiliary_bias"]
        phrase_loss = masked_loss(phrase_log_odds, auxiliary.phrases[phrases], _PHRASE_LOSS_WEIGHT)
        pair_loss = masked_loss(pair_log_odds, targets[batch], _PAIR_LOSS_WEIGHTS)

        optimizer.zero_grad()
        (pair_loss + phrase_loss).backward()
        assert pooled.grad is not None
        weights["terms"].grad = torch.from_numpy(batch_bags.T @ pooled.grad.numpy())
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.step()
    return _for_detection(weights, mean, scale)


def _initial_weights(table: Table, terms: int, phrase_outputs: int, random: np.random.Generator) -> dict[str, Tensor]:
    shapes = weight_shapes(terms, len(table.phrase_columns), len(table.pair_columns), len(_PAIR_LOSS_WEIGHTS))
    shapes |= {"auxiliary": (HIDDEN, phrase_outputs), "auxiliary_bias": (phrase_outputs,)}
    weights = {}
    for name, shape in shapes.items():
        deviation = 0.1 if name == "terms" else 0.5 / max(shape[0], 16) ** 0.5
        weights[name] = torch.tensor(random.normal(0, deviation, shape)).float()
    weights["out_bias"] -= 4  # few pairs are positive
    return {name: tensor.requires_grad_() for name, tensor in weights.items()}


def _batches(
    table: Table, rows: np.ndarray, labels: np.ndarray, random: np.random.Generator
) -> Iterator[tuple[np.ndarray, float]]:
    """Each step's pairs, as places in `rows`, and its learning rate. A step takes whole texts, less some negatives."""
    text_starts = np.flatnonzero(np.diff(table.text_ids[table.sets[rows]])) + 1
    by_text = np.split(np.arange(len(rows)), text_starts)
    steps = max(_LEAST_STEPS, _EPOCHS * len(by_text) // _TEXTS_A_STEP)
    epochs = steps * _TEXTS_A_STEP // len(by_text) + 1
    order = np.concatenate([random.permutation(len(by_text)) for _ in range(epochs)])
    for step in range(steps):
        texts = np.unique(order[step * _TEXTS_A_STEP : (step + 1) * _TEXTS_A_STEP])
        places = np.concatenate([by_text[text] for text in texts])
        sampled = random.random(len(places)) < _NEGATIVE_SHARES[table.kinds[rows[places]]]
        drawn = places[sampled | (labels[rows[places]] == 1)]
        if len(drawn):
            yield drawn, _LEARNING_RATE * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps)


def _drop_terms(bags: sparse.csr_matrix, keep_chance: np.ndarray, random: np.random.Generator) -> sparse.csr_matrix:
    """Dropout, in place, with a rate for each term."""
    chance = keep_chance[bags.indices]
    bags.data *= (random.random(bags.nnz, np.float32) < chance) / chance
    bags.eliminate_zeros()
    return bags


def _for_detection(weights: dict[str, Tensor], mean: np.ndarray, scale: np.ndarray) -> Weights:
    """Without the phrases' auxiliary head, and with the standardisation of the features folded into the first layer."""
    learnt = {name: tensor.detach().numpy() for name, tensor in weights.items() if not name.startswith("auxiliary")}
    learnt["phrase"] /= scale[:, None]
    learnt["phrase_bias"] -= mean @ learnt["phrase"]
    # Rounded as they will be stored, so that a saved detector scores as the one in memory does.
    return {name: array.astype(np.float16).astype(np.float32) for name, array in learnt.items()}
