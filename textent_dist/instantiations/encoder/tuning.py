"""Fine-tuning the encoder on labelled passages."""

from collections.abc import Sequence

import numpy as np
import torch

from textent_dist.instantiations.encoder.model import PairModel
from textent_dist.instantiations.encoder.opinion import POSITIVE_WEIGHT
from textent_dist.instantiations.encoder.passages import PLURAL, Lesson, Passage, phrase_bounds
from textent_dist.instantiations.encoder.pretrained import Pretrained
from textent_dist.instantiations.network import Weights, known_loss
from textent_dist.runtime.progress import Progress

_EPOCHS, _PASSAGES_A_STEP, _LEAST_STEPS = 4, 4, 100
_LEARNING_RATE, _WARM_UP, _WEIGHT_DECAY = 2e-3, 0.05, 0.01
_PAIR_LOSSES = np.array([[0.3, 0.3, 0.05, 0.1], [1, 0.3, 0.1, 0.4], [1.7, 1, 0.3, 0.7]])
"""The weights of the label and the hints: where the set is singular, for members, and for subsets."""
_PHRASE_LOSS = 0.2


def fine_tune(pretrained: Pretrained, passages: Sequence[Passage], lessons: Sequence[Lesson], seed: int) -> Weights:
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
            _loss(model, [passages[at] for at in batch], [lessons[at] for at in batch]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            rising, falling = (step + 1) / len(batches) / _WARM_UP, (1 - step / len(batches)) / (1 - _WARM_UP)
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(rising, falling)
            optimizer.step()
            progress.advance(1)
    return model.weights()


def _loss(model: PairModel, passages: list[Passage], lessons: list[Lesson]) -> torch.Tensor:
    sets, items, of_pairs, of_phrases = map(np.concatenate, zip(*lessons, strict=True))
    firsts = np.repeat(phrase_bounds(passages)[:-1], [len(lesson.sets) for lesson in lessons])
    sets, items, traits = sets + firsts, items + firsts, np.concatenate([passage.traits for passage in passages])
    phrases, weights = model.read(passages), _PAIR_LOSSES[traits[sets, PLURAL] * (1 + traits[items, PLURAL])]
    weights = weights * np.where(of_pairs == 1, POSITIVE_WEIGHT, 1)
    scores = model.compare(phrases, traits, sets, items)
    return known_loss(scores, of_pairs, weights) + known_loss(phrases[-1], of_phrases, _PHRASE_LOSS)
