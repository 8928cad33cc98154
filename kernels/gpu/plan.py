"""The samples of several steps, in buffers that stay at the same addresses, as CUDA graphs need."""

import math

import numpy as np
import torch
from torch import Tensor

from textent_dist.kernels import interface as k
from textent_dist.kernels.gpu.groups import MAX_KEY, Grouping
from textent_dist.kernels.gpu.sampling import draw_bags, draw_candidates

MAX_STEPS = 32
MAX_ENTRIES = 2**23
"""Over all of a plan's steps. At about 70 bytes each, this bounds the work space."""


def most_ids(examples: np.ndarray, sampling: k.Sampling) -> int:
    """The most ids that any step has before dropout. How many it keeps is known only on the device."""
    return int(k.count_ids(examples, sampling).max(initial=0))


class Plan:
    """`batches` are views of the buffers: each `fill` changes what they hold. `losses` is for their results."""

    def __init__(self, sampling: k.Sampling, size: int, ids: int, id_weights: Tensor) -> None:
        """For batches of `size` examples that have up to `ids` input ids."""
        self.sampling, self.size, self.id_weights = sampling, size, id_weights
        # The spare room makes it rare that later steps need a new plan, and so new graphs.
        self.room = ids + ids // 8 + 1
        device = id_weights.device
        shape = sampling.candidates_shape(size)
        slots = math.prod(shape)
        rows = max(len(id_weights), sampling.targets)
        # `Grouping` sorts by one int32 key that holds both the step and the row.
        steps = max(1, min(MAX_STEPS, MAX_ENTRIES // (self.room + slots), MAX_KEY // (rows + 1)))

        def integers(*shape: int) -> Tensor:
            return torch.zeros(steps, *shape, dtype=torch.int32, device=device)

        self._examples = integers(size, k.EXAMPLE_COLUMNS)
        self._bags = k.Bags(
            offsets=integers(size * sampling.bags + 1),
            rows=integers(self.room),
            weights=id_weights.new_zeros(steps, self.room),
        )
        self._bag_of_entry, self._candidates = integers(self.room), integers(slots)
        slots_per_source = slots // shape[0]
        sources = torch.arange(slots, dtype=torch.int32, device=device) // slots_per_source
        self._source_of_slot = sources.repeat(steps, 1)
        self._input_groups = Grouping(steps, self.room, device)
        self._candidate_groups = Grouping(steps, slots, device)
        self.losses = id_weights.new_zeros(steps, size)
        self.batches = [
            k.Batch(
                k.Bags(*(part[step] for part in self._bags)),
                self._input_groups[step],
                self._candidates[step].view(shape),
                self._candidate_groups[step],
                self._examples[step],
            )
            for step in range(steps)
        ]

    def suits(self, sampling: k.Sampling, size: int, ids: int, id_weights: Tensor) -> bool:
        """Whether the buffers can serve these batches.

        Other weights mean another model, whose tables may lie where freed ones lay. It must get new graphs.
        """
        return id_weights is self.id_weights and (sampling, size) == (self.sampling, self.size) and ids <= self.room

    def fill(self, tokens: k.Tokens, examples: np.ndarray) -> None:
        """Draw and group the first `len(examples)` batches."""
        steps, on_host = len(examples), torch.tensor(examples, dtype=torch.int32)
        # Only a copy from pinned memory lets the host go on while earlier steps still run.
        self._examples[:steps].copy_(on_host.pin_memory() if self.losses.is_cuda else on_host, non_blocking=True)
        bags = k.Bags(*(part[:steps] for part in self._bags))
        draw_bags(tokens, self._examples[:steps], self.id_weights, self.sampling, bags, self._bag_of_entry)
        self._input_groups.fill(bags.rows, self._bag_of_entry)
        draw_candidates(self._examples[:steps], self.sampling, self._candidates[:steps])
        self._candidate_groups.fill(self._candidates[:steps], self._source_of_slot)
