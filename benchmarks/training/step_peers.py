"""The training step as one would write it with PyTorch or FBGEMM, timed on batches built beforehand.

Both get the batches that our own sampler draws, so they touch the same rows, and they pay nothing for sampling.
"""

import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from textent_dist.corpus.shards import Dataset
from textent_dist.kernels.backends import open_backend
from textent_dist.kernels.interface import Sampling
from textent_dist.training.config import Config
from textent_dist.training.order import windows

WARM_UP_STEPS = 3


class PeerBatch(NamedTuple):
    rows: Tensor
    offsets: Tensor
    weights: Tensor
    candidates: Tensor


def draw_batches(config: Config, data: Dataset, steps: int, device: str = "cpu") -> tuple[list[PeerBatch], float]:
    """Full batches, and how many documents an example stands for."""
    train, vocabulary = config.train, data.vocabulary
    words, targets = len(vocabulary.words), len(vocabulary.targets)
    negatives = min(train.negatives, targets - 1), train.shared_negatives, min(train.batch_negatives, train.batch_size)
    sampling = Sampling(True, True, words, targets, int(train.dropout * 2**32), *negatives)
    window = next(windows(data, train, config.examples, 1))
    examples = window.examples[: min(steps, window.size // train.batch_size)]
    id_weights, batches = np.ones(words + len(vocabulary.contexts), np.float32), []
    with closing(open_backend("numba", 1)) as backend:
        for (offsets, rows, weights), _, candidates, *_ in backend.plan(window.tokens, examples, id_weights, sampling):
            arrays = rows.astype(np.int64), offsets.astype(np.int64), weights.copy(), candidates.astype(np.int64)
            batches.append(PeerBatch(*(torch.from_numpy(array).to(device) for array in arrays)))
    return batches, window.documents / window.size


class Head(nn.Module):
    """W, the scores and the loss. Where our step holds W = [I, I] fixed and adds the bags, so does this."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.settings = config.train
        self.fixed = config.train.optimizer == "adagrad" and config.train.adagrad.projection_rate == 0
        self.projection = nn.Linear(2 * config.model.dim, config.model.dim, bias=False)

    def forward(self, pooled: Tensor, targets: Tensor) -> Tensor:
        size = self.settings.batch_size
        documents = pooled.view(size, 2, -1).sum(1) if self.fixed else self.projection(pooled.view(size, -1))
        if self.settings.score == "cosine":
            documents, targets = functional.normalize(documents, dim=-1), functional.normalize(targets, dim=-1)
        documents = documents / self.settings.temperature
        if self.settings.shared_negatives:
            own, others = targets.split([size, len(targets) - size])
            logits = torch.cat([(documents * own).sum(1, keepdim=True), documents @ others.T], 1)
        else:
            logits = torch.bmm(targets.view(size, -1, documents.shape[1]), documents[:, :, None])[:, :, 0]
        return functional.cross_entropy(logits, logits.new_zeros(size, dtype=torch.long))


def pytorch_step(
    config: Config, data: Dataset, device: str = "cpu", compiled: bool = False
) -> Callable[[PeerBatch], None]:
    """Sparse gradients and Adagrad. Sparse lookups do not compile, so `compiled` covers the rest."""
    torch.sparse.check_sparse_tensor_invariants.disable()
    inputs, targets = (
        torch.empty(rows, config.model.dim, device=device).uniform_(-0.05, 0.05).requires_grad_()
        for rows in _table_rows(data)
    )
    head = Head(config).to(device)
    optimizer = torch.optim.Adagrad([inputs, targets, *head.parameters()], lr=0.01)
    loss_of = torch.compile(head) if compiled else head

    def step(batch: PeerBatch) -> None:
        bags = {"mode": "sum", "sparse": True, "per_sample_weights": batch.weights, "include_last_offset": True}
        pooled = functional.embedding_bag(batch.rows, inputs, batch.offsets, **bags)
        loss_of(pooled, functional.embedding(batch.candidates.flatten(), targets, sparse=True)).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def fbgemm_step(config: Config, data: Dataset) -> Callable[[PeerBatch], None]:
    """Table-batched bags with row-wise Adagrad fused into their backward pass."""
    from fbgemm_gpu.split_embedding_configs import EmbOptimType
    from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation, PoolingMode
    from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
        ComputeDevice,
        SplitTableBatchedEmbeddingBagsCodegen,
    )

    weighted = config.init.weighting != "uniform"
    modes = PoolingMode.SUM if weighted else PoolingMode.MEAN, PoolingMode.SUM
    # Without this, FBGEMM spends half of its time on a gradient for the weights.
    no_weight_gradient = torch.zeros(1, dtype=torch.int32)
    inputs, targets = (
        SplitTableBatchedEmbeddingBagsCodegen(
            [(rows, config.model.dim, EmbeddingLocation.HOST, ComputeDevice.CPU)],
            optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD,
            learning_rate=0.01,
            pooling_mode=mode,
        )
        for rows, mode in zip(_table_rows(data), modes, strict=True)
    )
    head = Head(config)
    optimizer = torch.optim.Adagrad(head.parameters(), lr=0.01, fused=True)

    def step(batch: PeerBatch) -> None:
        candidates = batch.candidates.flatten()
        pooled = inputs(batch.rows, batch.offsets, *((batch.weights, no_weight_gradient) if weighted else ()))
        head(pooled, targets(candidates, torch.arange(len(candidates) + 1))).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def examples_per_second(step: Callable[[PeerBatch], None], batches: list[PeerBatch], batch_size: int) -> float:
    wait = torch.cuda.synchronize if batches[0].rows.is_cuda else lambda: None
    for batch in batches[:WARM_UP_STEPS]:
        step(batch)
    wait()
    began = time.perf_counter()
    for batch in batches:
        step(batch)
    wait()
    return len(batches) * batch_size / (time.perf_counter() - began)


def _table_rows(data: Dataset) -> tuple[int, int]:
    return len(data.vocabulary.words) + len(data.vocabulary.contexts), len(data.vocabulary.targets)
