"""The transformer, low-rank changes to its upper layers (LoRA), and a head that scores pairs of phrases."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from textent_dist.arrays.ragged import ranges
from textent_dist.instantiations.encoder.passages import Passage, pair_numbers, phrase_bounds
from textent_dist.instantiations.encoder.pretrained import Pretrained
from textent_dist.instantiations.network import Weights

_LAYERS, _CHANGED_SHARE = 10, 0.6
"""The highest layers of a text encoder serve whole sentences, and the lowest need no change."""
_RANK, _DROPOUT = 16, 0.1
_PAIR_NUMBERS, _COSINES = 17, 4
_PAIR_OUTPUTS, _PHRASE_OUTPUTS = 4, 3
_PASSAGES_A_CALL, _PAIRS_A_CALL = 4, 4096


class PairModel(nn.Module):
    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        # In a tuple it is no part of this module, whose weights are then just those that are learnt.
        self._base = (base := pretrained.load(_LAYERS),)
        layers, width = base.config.num_hidden_layers, base.config.hidden_size
        self._changed = [
            module
            for name, module in base.named_modules()
            if isinstance(module, nn.Linear)
            and (layer := re.search(r"\blayers?\.(\d+)\.", name))
            and layers - int(layer[1]) <= round(_CHANGED_SHARE * layers)
        ]
        if not self._changed or width % _COSINES:
            raise pretrained.unfit("its layers are of another kind")
        self.down = nn.ParameterList(torch.randn(m.in_features, _RANK) / m.in_features**0.5 for m in self._changed)
        self.up = nn.ParameterList(torch.zeros(_RANK, module.out_features) for module in self._changed)
        self._hooks = [
            module.register_forward_hook(partial(_add_change, down, up))
            for module, down, up in zip(self._changed, self.down, self.up, strict=True)
        ]
        half = width // 3
        self.mix, self.norm = nn.Parameter(torch.zeros(layers + 1)), nn.LayerNorm(width)
        self.phrase = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(3 * width, width), nn.GELU(), nn.Dropout(_DROPOUT))
        self.set, self.item = nn.Linear(width, 2 * half), nn.Linear(width, 2 * half)
        self.alone = nn.Linear(width, _PHRASE_OUTPUTS)
        self.pair, self.match = nn.Linear(_PAIR_NUMBERS + _COSINES, half), nn.Linear(half, half)
        self.out, self.match_out = nn.Linear(half, _PAIR_OUTPUTS), nn.Linear(half, _PAIR_OUTPUTS)
        self.out.bias.data -= 4

    def weights(self) -> Weights:
        return {name: tensor.numpy().astype(np.float16) for name, tensor in self.state_dict().items()}

    @torch.no_grad()
    def settle(self, weights: Weights) -> None:
        """Take these weights for good. The changes go into the transformer's own, and then cost no time."""
        self.eval().load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        for module, hook, down, up in zip(self._changed, self._hooks, self.down, self.up, strict=True):
            module.weight = nn.Parameter(module.weight + (down @ up).T, requires_grad=False)
            hook.remove()

    def read(self, passages: Sequence[Passage]) -> tuple[Tensor, ...]:
        """Each phrase as a set, as an item, as directions to compare, and as log-odds of its hints."""
        rows = [torch.from_numpy(passage.tokens).long() for passage in passages]
        tokens = nn.utils.rnn.pad_sequence(rows, batch_first=True)
        columns = torch.arange(tokens.shape[1])
        mask = columns < torch.tensor([[len(row)] for row in rows])
        layers = self._base[0](input_ids=tokens, attention_mask=mask, output_hidden_states=True).hidden_states
        states = self.norm(sum(share * layer for share, layer in zip((3 * self.mix).softmax(0), layers, strict=True)))
        spans = []
        for state, passage in zip(states, passages, strict=True):
            first, head, last = torch.from_numpy(passage.places).T
            inside = (first[:, None] <= columns) & (columns <= last[:, None])
            spans.append(torch.stack([state[first], state[head], functional.normalize(inside.float(), 1) @ state], 1))
        span = torch.cat(spans)
        hidden = self.phrase(span.flatten(1))
        directions = functional.normalize(span[:, 1:].sum(1).unflatten(1, (_COSINES, -1)), dim=2)
        return self.set(hidden), self.item(hidden), directions, self.alone(hidden)

    def compare(self, phrases: Sequence[Tensor], traits: np.ndarray, sets: np.ndarray, items: np.ndarray) -> Tensor:
        """The log-odds of each pair's label, then of its hints."""
        as_set, as_item, directions, _ = phrases
        set_at, item_at = torch.from_numpy(sets), torch.from_numpy(items)
        whole, item = as_set.index_select(0, set_at).chunk(2, 1), as_item.index_select(0, item_at).chunk(2, 1)
        cosines = (directions.index_select(0, set_at) * directions.index_select(0, item_at)).sum(2)
        numbers, match = (
            torch.cat([torch.from_numpy(pair_numbers(traits, sets, items)), cosines], 1),
            whole[1] * item[1],
        )
        hidden = whole[0] + item[0] + self.match(match) + self.pair(2 * numbers)
        return self.out(hidden.relu()) + self.match_out(match)

    @torch.no_grad()
    def scores(self, passages: Sequence[Passage], sets: np.ndarray, items: np.ndarray) -> np.ndarray:
        """The log-odds of pairs of the passages' phrases. Only the passages that hold one of them are read."""
        if not len(sets):
            return np.zeros(0, np.float32)
        bounds = phrase_bounds(passages)
        needed = np.unique(np.searchsorted(bounds, np.union1d(sets, items), "right") - 1)
        order = sorted(needed, key=lambda at: len(passages[at].tokens))  # for little padding
        phrases: list[Tensor] = []
        for start in range(0, len(order), _PASSAGES_A_CALL):
            batch = order[start : start + _PASSAGES_A_CALL]
            views, rows = self.read([passages[at] for at in batch]), ranges(bounds[batch], np.diff(bounds)[batch])
            phrases = phrases or [view.new_empty(bounds[-1], *view.shape[1:]) for view in views]
            for whole, view in zip(phrases, views, strict=True):
                whole[rows] = view
        traits = np.concatenate([passage.traits for passage in passages])
        parts = (slice(start, start + _PAIRS_A_CALL) for start in range(0, len(sets), _PAIRS_A_CALL))
        return torch.cat([self.compare(phrases, traits, sets[part], items[part])[:, 0] for part in parts]).numpy()


def _add_change(down: Tensor, up: Tensor, _: nn.Module, inputs: tuple[Tensor], output: Tensor) -> Tensor:
    return output.flatten(0, -2).addmm(inputs[0].flatten(0, -2) @ down, up).view(output.shape)
