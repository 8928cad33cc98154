"""The transformer, low-rank changes to its upper layers (LoRA), and a head that scores pairs of phrases."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from textent_dist.arrays.ragged import ranges
from textent_dist.instantiations.encoder.passages import Passage, pair_numbers, phrase_bounds
from textent_dist.instantiations.encoder.pretrained import Pretrained
from textent_dist.instantiations.network import Weights

_LAYERS, _ADAPTED_SHARE = 10, 0.6
"""The highest layers of a text encoder serve whole sentences, and the lowest need no change."""
_RANK, _DROPOUT = 16, 0.1
_PAIR_NUMBERS, _COSINES = 17, 4
_PAIR_OUTPUTS, _PHRASE_OUTPUTS = 4, 3
_PASSAGES_A_CALL, _PAIRS_A_CALL = 4, 4096


class EncodedPhrases(NamedTuple):
    """Each has a row for each phrase."""

    as_set: Tensor
    as_item: Tensor
    directions: Tensor
    """[phrases, _COSINES, width / _COSINES]: unit vectors, whose products are features of a pair."""
    auxiliary_log_odds: Tensor


class PairModel(nn.Module):
    """The names of its parameters are those under which a saved detector holds them."""

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        # In a tuple it is no part of this module, whose weights are then just those that are learnt.
        self._base = (base := pretrained.load(_LAYERS),)
        layers, width = base.config.num_hidden_layers, base.config.hidden_size
        self._adapted = [
            module
            for name, module in base.named_modules()
            if isinstance(module, nn.Linear)
            and (layer := re.search(r"\blayers?\.(\d+)\.", name))
            and layers - int(layer[1]) <= round(_ADAPTED_SHARE * layers)
        ]
        if not self._adapted or width % _COSINES:
            raise pretrained.unfit("its layers are of another kind")
        self.down = nn.ParameterList(torch.randn(m.in_features, _RANK) / m.in_features**0.5 for m in self._adapted)
        self.up = nn.ParameterList(torch.zeros(_RANK, module.out_features) for module in self._adapted)
        self._hooks = [
            module.register_forward_hook(partial(_add_lora, down, up))
            for module, down, up in zip(self._adapted, self.down, self.up, strict=True)
        ]
        half = width // 3
        self.mix = nn.Parameter(torch.zeros(layers + 1))  # how much each layer's output counts
        self.norm = nn.LayerNorm(width)
        self.phrase = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(3 * width, width), nn.GELU(), nn.Dropout(_DROPOUT))
        self.set, self.item = nn.Linear(width, 2 * half), nn.Linear(width, 2 * half)
        self.alone = nn.Linear(width, _PHRASE_OUTPUTS)  # a phrase's auxiliary labels
        self.pair, self.match = nn.Linear(_PAIR_NUMBERS + _COSINES, half), nn.Linear(half, half)
        self.out, self.match_out = nn.Linear(half, _PAIR_OUTPUTS), nn.Linear(half, _PAIR_OUTPUTS)
        self.out.bias.data -= 4  # few pairs are positive

    def weights(self) -> Weights:
        return {name: tensor.numpy().astype(np.float16) for name, tensor in self.state_dict().items()}

    @torch.no_grad()
    def merge_lora(self, weights: Weights) -> None:
        """Load these weights, and add the LoRA matrices to the transformer's own, where they cost no time."""
        self.eval().load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        for module, hook, down, up in zip(self._adapted, self._hooks, self.down, self.up, strict=True):
            module.weight = nn.Parameter(module.weight + (down @ up).T, requires_grad=False)
            hook.remove()

    def encode_phrases(self, passages: Sequence[Passage]) -> EncodedPhrases:
        rows = [torch.from_numpy(passage.tokens).long() for passage in passages]
        tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True)  # [passages, tokens]
        columns = torch.arange(tokens.shape[1])
        mask = columns < torch.tensor([[len(row)] for row in rows])
        layers = self._base[0](input_ids=tokens, attention_mask=mask, output_hidden_states=True).hidden_states
        shares = (3 * self.mix).softmax(0)
        mixed = sum(share * layer for share, layer in zip(shares, layers, strict=True))
        states = self.norm(mixed)  # [passages, tokens, width]

        by_passage = []
        for state, passage in zip(states, passages, strict=True):
            first, head, last = torch.from_numpy(passage.places).T
            inside = (first[:, None] <= columns) & (columns <= last[:, None])  # [phrases, tokens]
            mean = functional.normalize(inside.float(), p=1) @ state
            by_passage.append(torch.stack([state[first], state[head], mean], 1))
        spans = torch.cat(by_passage)  # [phrases, 3, width]
        hidden = self.phrase(spans.flatten(1))
        head_and_mean = spans[:, 1:].sum(1)
        directions = functional.normalize(head_and_mean.unflatten(1, (_COSINES, -1)), dim=2)
        return EncodedPhrases(self.set(hidden), self.item(hidden), directions, self.alone(hidden))

    def score_pairs(
        self, phrases: EncodedPhrases, attributes: np.ndarray, sets: np.ndarray, items: np.ndarray
    ) -> Tensor:
        """[pairs, 4]: the log-odds of each pair's label, then of its auxiliary labels."""
        set_at, item_at = torch.from_numpy(sets), torch.from_numpy(items)
        set_term, set_factor = phrases.as_set.index_select(0, set_at).chunk(2, 1)
        item_term, item_factor = phrases.as_item.index_select(0, item_at).chunk(2, 1)
        cosines = (phrases.directions.index_select(0, set_at) * phrases.directions.index_select(0, item_at)).sum(2)
        numbers = torch.cat([torch.from_numpy(pair_numbers(attributes, sets, items)), cosines], 1)
        match = set_factor * item_factor
        hidden = set_term + item_term + self.match(match) + self.pair(2 * numbers)
        return self.out(hidden.relu()) + self.match_out(match)

    @torch.no_grad()
    def scores(self, passages: Sequence[Passage], sets: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The log-odds of pairs of the passages' phrases."""
        if not len(sets):
            return np.zeros(0, np.float32)
        phrases = self._encode_needed(passages, np.union1d(sets, items))
        attributes = np.concatenate([passage.attributes for passage in passages])
        chunks = (slice(start, start + _PAIRS_A_CALL) for start in range(0, len(sets), _PAIRS_A_CALL))
        log_odds = [self.score_pairs(phrases, attributes, sets[chunk], items[chunk])[:, 0] for chunk in chunks]
        return torch.cat(log_odds).numpy()

    def _encode_needed(self, passages: Sequence[Passage], needed: np.ndarray) -> EncodedPhrases:
        """A row for every phrase, but filled only for the passages that hold one of the `needed` phrases."""
        bounds = phrase_bounds(passages)
        holders = np.unique(np.searchsorted(bounds, needed, "right") - 1)
        order = sorted(holders, key=lambda at: len(passages[at].tokens))  # for little padding
        tables: list[Tensor] = []
        for start in range(0, len(order), _PASSAGES_A_CALL):
            batch = order[start : start + _PASSAGES_A_CALL]
            encoded = self.encode_phrases([passages[at] for at in batch])
            tables = tables or [part.new_empty(bounds[-1], *part.shape[1:]) for part in encoded]
            rows = ranges(bounds[batch], np.diff(bounds)[batch])
            for table, part in zip(tables, encoded, strict=True):
                table[rows] = part
        return EncodedPhrases(*tables)


def _add_lora(down: Tensor, up: Tensor, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    """A linear layer's forward hook: its output plus `input @ down @ up`."""
    return output.flatten(0, -2).addmm(inputs[0].flatten(0, -2) @ down, up).view(output.shape)
