"""Fine-tuning the encoder on labelled passages."""

from collections.abc import Sequence

import numpy as np
import torch

from textent_dist.instantiations.encoder.adapter import POSITIVE_WEIGHT
from textent_dist.instantiations.encoder.model import PairModel
from textent_dist.instantiations.encoder.passages import PLURAL, Passage, PassageLabels, phrase_bounds
from textent_dist.instantiations.encoder.pretrained import Pretrained
from textent_dist.instantiations.network import Weights
from textent_dist.instantiations.network_training import masked_loss
from textent_dist.runtime.progress import Progress

_EPOCHS, _PASSAGES_A_STEP, _LEAST_STEPS = 4, 4, 100
_LEARNING_RATE, _WARM_UP, _WEIGHT_DECAY = 2e-3, 0.05, 0.01
_PAIR_LOSSES = np.array([[0.3, 0.3, 0.05, 0.1], [1, 0.3, 0.1, 0.4], [1.7, 1, 0.3, 0.7]])
"""The weights of the label and the auxiliary labels: where the set is singular, for members, and for subsets."""
_PHRASE_LOSS = 0.2


def fine_tune(
    pretrained: Pretrained, passages: Sequence[Passage], labels: Sequence[PassageLabels], seed: int
) -> Weights:
    """Learn the LoRA matrices and the head, with a learning rate that rises and then falls linearly."""
    torch.manual_seed(seed)
    model, random = PairModel(pretrained), np.random.default_rng(seed)
    lengths, batches = np.array([len(passage.tokens) for passage in passages]), list[np.ndarray]()
    while len(batches) < max(_LEAST_STEPS, _EPOCHS * len(passages) // _PASSAGES_A_STEP):
        # Passages of about one length need little padding.
        order = np.argsort(lengths + random.normal(0, 3, len(lengths)))
        epoch = np.split(order, range(_PASSAGES_A_STEP, len(order), _PASSAGES_A_STEP))
        batches += [epoch[at] for at in random.permutation(len(epoch))]
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    with Progress("Fine-tuning", len(batches), "steps") as progress:
        for step, batch in enumerate(batches):
            optimizer.zero_grad()
            _loss(model, [passages[at] for at in batch], [labels[at] for at in batch]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            rising = (step + 1) / len(batches) / _WARM_UP
            falling = (1 - step / len(batches)) / (1 - _WARM_UP)
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(rising, falling)
            optimizer.step()
            progress.advance(1)
    return model.weights()


def _loss(model: PairModel, passages: list[Passage], labels: list[PassageLabels]) -> torch.Tensor:
    sets, items, pair_targets, phrase_targets = map(np.concatenate, zip(*labels, strict=True))
    # Each passage numbers its phrases from 0, and the batch numbers them through.
    offsets = np.repeat(phrase_bounds(passages)[:-1], [len(each.sets) for each in labels])
    sets, items = sets + offsets, items + offsets
    attributes = np.concatenate([passage.attributes for passage in passages])
    kinds = attributes[sets, PLURAL] * (1 + attributes[items, PLURAL])  # rows of _PAIR_LOSSES
    weights = _PAIR_LOSSES[kinds] * np.where(pair_targets == 1, POSITIVE_WEIGHT, 1)  # [pairs, 4]

    phrases = model.encode_phrases(passages)
    pair_loss = masked_loss(model.score_pairs(phrases, attributes, sets, items), pair_targets, weights)
    return pair_loss + masked_loss(phrases.auxiliary_log_odds, phrase_targets, _PHRASE_LOSS)
