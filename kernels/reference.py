"""The step in plain PyTorch: slow, and the oracle for the other back ends."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from textent_dist.kernels import interface as k
from textent_dist.kernels.draws import ENTITY_STREAM, NEGATIVE_STREAM, WORD_STREAM, draw, shuffle_square


class TorchArrays(k.Backend):
    """Arrays and matrix products, for the back ends that keep their data in torch."""

    device = torch.device("cpu")

    def zeros(self, shape: tuple[int, ...], dtype: type = np.float32) -> Tensor:
        return torch.zeros(shape, dtype=getattr(torch, np.dtype(dtype).name), device=self.device)

    def upload(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(array, requirements=("C", "W"))).to(self.device)

    def download(self, array: Tensor) -> np.ndarray:
        return array.cpu().numpy()

    def project(self, pooled: Tensor, matrix: Tensor) -> Tensor:
        return pooled @ matrix.T  # v_D = W [v_Dw, v_De]

    def project_backward(self, matrix: Tensor, gradient: Tensor) -> Tensor:
        return gradient @ matrix

    def matrix_gradient(self, pooled: Tensor, gradient: Tensor) -> Tensor:
        return gradient.T @ pooled

    def scaled_sum(self, pooled: Tensor, scales: Tensor) -> Tensor:
        words, entities = pooled.chunk(2, 1)  # each [batch, d]
        return torch.addcmul(scales[0] * words, scales[1], entities)

    def scaled_sum_backward(self, scales: Tensor, gradient: Tensor) -> Tensor:
        grad_bags = scales[:, None] * gradient[:, None, :]  # [batch, 2, d]
        return grad_bags.flatten(1)


class ReferenceBackend(TorchArrays):
    name = "reference"

    def __init__(self, device: str = "cpu") -> None:
        self.device = torch.device(device)
        self.description = f"the PyTorch reference on {device}"

    def plan(
        self, tokens: k.Tokens, examples: np.ndarray, id_weights: Tensor, sampling: k.Sampling
    ) -> Iterator[k.Batch]:
        for batch in self.upload(examples).long():
            bags = _draw_bags(tokens, batch, id_weights, sampling)
            candidates = _own_rows(_draw_candidates(batch, sampling), sampling)
            slots = torch.arange(candidates.numel(), device=self.device)
            sources = slots if sampling.shared else slots // candidates.shape[1]
            yield k.Batch(bags, self.group(bags), candidates, _group(candidates.flatten(), sources), batch)

    def group(self, bags: k.Bags) -> k.Groups:
        return _group(bags.rows, _segment_numbers(bags.offsets))

    def pool(self, values: Tensor, bags: k.Bags) -> Tensor:
        # v_Dw = Σ_n a_wn / N, and v_De likewise. The weights hold the division.
        return _segment_sums(bags.weights[:, None] * values[bags.rows], bags.offsets)

    def normalize(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        squared = vectors.square().sum(-1, keepdim=True)
        inverse_norms = torch.where(squared <= k.MIN_SQUARED_NORM, 0, squared.rsqrt())
        return vectors * inverse_norms, inverse_norms

    def normalize_backward(self, units: Tensor, inverse_norms: Tensor, gradient: Tensor) -> Tensor:
        return (gradient - units * (units * gradient).sum(-1, keepdim=True)) * inverse_norms

    def score(
        self, documents: Tensor, values: Tensor, batch: k.Batch, scoring: k.Scoring, merge: k.MergeLogSums
    ) -> k.Scored:
        size, rows = len(documents), batch.candidates
        vectors = values.new_zeros(*rows.shape, values.shape[1])
        vectors[rows >= 0] = values[rows[rows >= 0]]
        if scoring.cosine:
            vectors = self.normalize(vectors)[0]
        if scoring.shared:
            own, own_vectors = rows[:size], vectors[:size]  # [batch], [batch, d]
            others, other_vectors = rows[size:], vectors[size:]  # [k], [k, d]
        else:
            own, own_vectors = rows[:, 0], vectors[:, 0]
            others, other_vectors = rows[:, 1:], vectors[:, 1:]  # [batch, k], [batch, k, d]
        axes = "kd" if scoring.shared else "bkd"

        # P(e_t | D) = exp(c_et · v_D) / Σ_e exp(c_e · v_D), over the target and the negatives
        own_scores = (documents * own_vectors).sum(1, keepdim=True)
        scores = torch.cat([own_scores, torch.einsum(f"bd,{axes}->bk", documents, other_vectors)], 1)
        present = torch.cat([own[:, None] >= 0, (others >= 0) & (others != own[:, None])], 1)
        present &= batch.examples[:, k.TARGET, None] >= 0
        logits = torch.where(present, scores * scoring.inverse_temperature, -torch.inf)
        log_probabilities = torch.where(present, logits - merge(logits.logsumexp(1))[:, None], -torch.inf)
        losses = torch.where(own >= 0, -log_probabilities[:, 0], 0)

        # dL/dscore_e = P(e | D) - [e = e_t]
        grad_scores = log_probabilities.exp()
        grad_scores[:, 0] -= (own >= 0).to(grad_scores.dtype)
        grad_scores *= scoring.inverse_temperature / size
        gradient = grad_scores[:, :1] * own_vectors + torch.einsum(f"bk,{axes}->bd", grad_scores[:, 1:], other_vectors)
        if not scoring.shared:
            return k.Scored(losses, gradient, grad_scores.flatten(), documents)
        weights = torch.cat([grad_scores[:, 0], grad_scores.new_ones(len(others))])
        return k.Scored(losses, gradient, weights, torch.cat([documents, grad_scores[:, 1:].T @ documents]))

    def update(
        self,
        table: k.Table,
        groups: k.Groups,
        weights: Tensor,
        sources: Tensor,
        optimizer: k.Optimizer,
        cosine: bool = False,
    ) -> None:
        rows = groups.rows.long()
        _, rate, epsilon, rho = optimizer
        gradient = _segment_sums(weights[groups.entries, None] * sources[groups.sources], groups.starts)
        if cosine:
            gradient = self.normalize_backward(*self.normalize(table.values[rows]), gradient)
        if optimizer.adadelta:
            # In a step that misses a row, dense Adadelta only multiplies both of its means by rho.
            missed = (table.clock - table.last_step[rows]).to(gradient.dtype)
            squared_gradients, squared_changes = (table.state[rows] * rho ** missed[:, None]).chunk(2, 1)
            squared_gradients = rho * squared_gradients + (1 - rho) * gradient.square()
            change = gradient * ((squared_changes + epsilon) / (squared_gradients + epsilon)).sqrt()
            table.state[rows] = torch.cat([squared_gradients, rho * squared_changes + (1 - rho) * change.square()], 1)
        else:
            table.state[rows] += gradient.square().mean(1, keepdim=True)
            change = gradient / (table.state[rows] + epsilon).sqrt()
        table.values[rows] -= rate * change
        table.clock.add_(1)
        table.last_step[rows] = table.clock


def _draw_bags(tokens: k.Tokens, examples: Tensor, id_weights: Tensor, sampling: k.Sampling) -> k.Bags:
    kinds = []
    if sampling.words:
        kinds.append((tokens.words, k.WORD_START, WORD_STREAM, 0))
    if sampling.entities:
        kinds.append((tokens.entities, k.ENTITY_START, ENTITY_STREAM, sampling.first_entity))
    rows, weights = [], []
    for example in examples.tolist():
        for source, column, stream, first_id in kinds:
            ids = source[example[column] : example[column + 1]].long()
            chances = draw(draw(example[k.KEY], stream), torch.arange(len(ids), device=ids.device))
            ids = ids[(ids >= 0) & (chances >= sampling.drop_below)] + first_id
            own = _own_rows(ids, sampling)
            rows.append(own[own >= 0])
            weights.append((id_weights[ids] / id_weights[ids].sum()).nan_to_num(0)[own >= 0])
    offsets = torch.tensor([0, *map(len, rows)], device=examples.device).cumsum(0)
    return k.Bags(offsets, torch.cat(rows), torch.cat(weights))


def _draw_candidates(examples: Tensor, sampling: k.Sampling) -> Tensor:
    targets = examples[:, k.TARGET]
    drawing = examples[:1] if sampling.shared else examples
    keys = draw(drawing[:, k.KEY, None], NEGATIVE_STREAM)
    negatives = shuffle_square(keys, torch.arange(sampling.negatives, device=keys.device), sampling.side)
    while (outside := negatives >= sampling.pool_size).any():
        negatives = torch.where(outside, shuffle_square(keys, negatives, sampling.side), negatives)
    if sampling.shared:
        return torch.cat([targets, negatives[0], targets[: sampling.batch_negatives]])
    negatives += negatives >= targets[:, None]  # skips the example's own target
    return torch.where(targets[:, None] >= 0, torch.cat([targets[:, None], negatives], 1), -1)


def _own_rows(ids: Tensor, sampling: k.Sampling) -> Tensor:
    return torch.where((ids >= 0) & (ids % sampling.world == sampling.rank), ids // sampling.world, -1)


def _group(rows: Tensor, sources: Tensor) -> k.Groups:
    entries = rows.argsort(stable=True)
    entries = entries[rows[entries] >= 0]
    distinct, sizes = rows[entries].unique_consecutive(return_counts=True)
    return k.Groups(distinct, torch.cat([sizes.new_zeros(1), sizes.cumsum(0)]), entries, sources[entries])


def _segment_numbers(offsets: Tensor) -> Tensor:
    return torch.repeat_interleave(offsets.diff().long())


def _segment_sums(vectors: Tensor, offsets: Tensor) -> Tensor:
    return vectors.new_zeros(len(offsets) - 1, vectors.shape[1]).index_add_(0, _segment_numbers(offsets), vectors)
