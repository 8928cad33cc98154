"""The sampled softmax and its gradient: one program for each example.

An example has `count` candidates of its own, its target first. Shared negatives are scored by matrix products, and
the kernels only turn those scores into their gradients, dL/dscore.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from textent_dist.kernels import interface as k
from textent_dist.kernels.gpu.norms import gather
from textent_dist.kernels.gpu.tiles import (
    EXAMPLE_COLUMNS,
    TARGET,
    inverse_norm,
    kernel,
    load_row,
    load_rows,
    store_row,
    tile,
    tile_for_loops,
)

SHARED_BLOCK = tl.constexpr(512)
ABSENT = tl.constexpr(float("-inf"))
# A peak is the largest logit so far. It begins finite, so that no difference of two peaks is NaN.
LOWEST_PEAK = tl.constexpr(-3e38)


def score(documents: Tensor, values: Tensor, batch: k.Batch, scoring: k.Scoring, merge: k.MergeLogSums) -> k.Scored:
    size, dim = documents.shape
    candidates = batch.candidates
    if scoring.shared:
        negatives = gather(values, candidates[size:], scoring.cosine)[0]
        scores = documents @ negatives.T  # [batch, shared]
        weights = values.new_ones(len(candidates))
        count, shared = 1, len(negatives)
        options = tile(dim, 1, 16)
    else:
        scores = None
        weights = values.new_empty(candidates.numel())
        count, shared = candidates.shape[1], 0
        options = tile_for_loops(dim, size)
    log_sums, losses, gradient = values.new_empty(size), values.new_empty(size), values.new_empty(size, dim)
    inputs = documents, values, candidates, batch.examples, scores, count, shared, float(scoring.inverse_temperature)

    _forward[(size,)](*inputs, log_sums, COSINE=scoring.cosine, **options)
    _backward[(size,)](*inputs, merge(log_sums), weights, losses, gradient, COSINE=scoring.cosine, **options)
    if scores is None:
        return k.Scored(losses, gradient, weights, documents)
    sources = values.new_empty(len(candidates), dim)
    sources[:size].copy_(documents)
    torch.mm(scores.T, documents, out=sources[size:])
    return k.Scored(losses, gradient.addmm_(scores, negatives), weights, sources)


@triton.jit
def _own_logits(
    document: tl.tensor,
    values: tl.tensor,
    rows: tl.tensor,
    inverse_temperature: tl.tensor,
    COSINE: tl.constexpr,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    vectors = load_rows(values, rows, DIM, COLUMNS)
    if COSINE:
        vectors *= inverse_norm(tl.sum(vectors * vectors, 1))[:, None]
    return tl.where(rows >= 0, tl.sum(vectors * document[None, :], 1) * inverse_temperature, ABSENT), vectors


@triton.jit
def _shared_logits(
    candidates: tl.tensor,
    examples: tl.tensor,
    scores: tl.tensor,
    slots: tl.tensor,
    shared: tl.tensor,
    inverse_temperature: tl.tensor,
) -> tl.tensor:
    example = tl.program_id(0)
    rows = tl.load(candidates + tl.num_programs(0) + slots, slots < shared, -1)
    present = (rows >= 0) & (rows != tl.load(candidates + example))
    present &= tl.load(examples + example * EXAMPLE_COLUMNS + TARGET) >= 0
    logits = tl.load(scores + example.to(tl.int64) * shared + slots, slots < shared, 0.0) * inverse_temperature
    return tl.where(present, logits, ABSENT)


@triton.jit
def _add_logits(peak: tl.tensor, total: tl.tensor, logits: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """A running Σ exp(logit), held as total · exp(peak)."""
    higher = tl.maximum(peak, tl.max(logits, 0))
    return higher, total * tl.exp(peak - higher) + tl.sum(tl.exp(logits - higher), 0)


@triton.jit
def _probabilities(logits: tl.tensor, log_sum: tl.tensor) -> tl.tensor:
    return tl.where(logits == ABSENT, 0.0, tl.exp(logits - log_sum))


@triton.jit
def sum_own_candidates(
    document: tl.tensor,
    values: tl.tensor,
    candidates: tl.tensor,
    count: tl.tensor,
    inverse_temperature: tl.tensor,
    COSINE: tl.constexpr,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """The peak and the total of `_add_logits`, over this program's example."""
    peak, total = tl.full([], LOWEST_PEAK, tl.float32), tl.full([], 0.0, tl.float32)
    first = count * 0  # a zero of the type of `count`, as a loop's variable must keep one type
    while first < count:
        slots = first + tl.arange(0, ROWS)
        rows = tl.load(candidates + tl.program_id(0) * count + slots, slots < count, -1)
        logits, _ = _own_logits(document, values, rows, inverse_temperature, COSINE, DIM, COLUMNS)
        peak, total = _add_logits(peak, total, logits)
        first += ROWS
    return peak, total


@triton.jit
def own_candidates_backward(
    document: tl.tensor,
    values: tl.tensor,
    candidates: tl.tensor,
    count: tl.tensor,
    inverse_temperature: tl.tensor,
    log_sum: tl.tensor,
    weights: tl.tensor,
    losses: tl.tensor,
    COSINE: tl.constexpr,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> tl.tensor:
    """Writes the loss, and the scores' gradients P(e | D) - [e = e_t] as `weights`. Returns the document's gradient."""
    example = tl.program_id(0)
    gradient = tl.full([COLUMNS], 0.0, tl.float32)
    first = count * 0
    while first < count:
        slots = first + tl.arange(0, ROWS)
        rows = tl.load(candidates + example * count + slots, slots < count, -1)
        logits, vectors = _own_logits(document, values, rows, inverse_temperature, COSINE, DIM, COLUMNS)
        is_target = (slots == 0) & (rows >= 0)
        errors = _probabilities(logits, log_sum) - is_target.to(tl.float32)
        grad_scores = errors * inverse_temperature / tl.num_programs(0)
        tl.store(weights + example * count + slots, grad_scores, slots < count)
        tl.store(losses + example + slots, tl.where(is_target, log_sum - logits, 0.0), slots == 0)
        gradient += tl.sum(grad_scores[:, None] * vectors, 0)
        first += ROWS
    return gradient


@kernel("documents", "values")
def _forward(
    documents: tl.tensor,
    values: tl.tensor,
    candidates: tl.tensor,
    examples: tl.tensor,
    scores: tl.tensor,
    count: tl.int32,
    shared: tl.int32,
    inverse_temperature: tl.float32,
    log_sums: tl.tensor,
    COSINE: tl.constexpr,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    document = load_row(documents, tl.program_id(0), DIM, COLUMNS)
    peak, total = sum_own_candidates(
        document, values, candidates, count, inverse_temperature, COSINE, DIM, COLUMNS, ROWS
    )
    if scores is not None:
        first = shared * 0
        while first < shared:
            slots = first + tl.arange(0, SHARED_BLOCK)
            logits = _shared_logits(candidates, examples, scores, slots, shared, inverse_temperature)
            peak, total = _add_logits(peak, total, logits)
            first += SHARED_BLOCK
    tl.store(log_sums + tl.program_id(0), peak + tl.log(total))


@kernel("documents", "values", "gradient")
def _backward(
    documents: tl.tensor,
    values: tl.tensor,
    candidates: tl.tensor,
    examples: tl.tensor,
    scores: tl.tensor,
    count: tl.int32,
    shared: tl.int32,
    inverse_temperature: tl.float32,
    log_sums: tl.tensor,
    weights: tl.tensor,
    losses: tl.tensor,
    gradient: tl.tensor,
    COSINE: tl.constexpr,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """The shared negatives' `scores` are replaced by their gradients."""
    example = tl.program_id(0)
    document, log_sum = load_row(documents, example, DIM, COLUMNS), tl.load(log_sums + example)
    own_gradient = own_candidates_backward(
        document, values, candidates, count, inverse_temperature, log_sum, weights, losses, COSINE, DIM, COLUMNS, ROWS
    )
    store_row(gradient, example, own_gradient, DIM, COLUMNS)
    if scores is not None:
        first = shared * 0
        while first < shared:
            slots = first + tl.arange(0, SHARED_BLOCK)
            logits = _shared_logits(candidates, examples, scores, slots, shared, inverse_temperature)
            grad_scores = _probabilities(logits, log_sum) * inverse_temperature / tl.num_programs(0)
            tl.debug_barrier()  # a score may be read by one thread and overwritten by another
            tl.store(scores + example.to(tl.int64) * shared + slots, grad_scores, slots < shared)
            first += SHARED_BLOCK
