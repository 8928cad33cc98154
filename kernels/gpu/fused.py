"""From the bags through W and the sampled softmax to the loss and the bags' gradients, in one kernel.

One program takes one example all the way, with the same device functions as the separate stages.
"""

import triton
import triton.language as tl
from torch import Tensor

from textent_dist.kernels.gpu.pool import pool_bag
from textent_dist.kernels.gpu.score import own_candidates_backward, sum_own_candidates
from textent_dist.kernels.gpu.tiles import (
    FEW_PROGRAMS,
    inverse_norm,
    kernel,
    load_row,
    load_rows,
    store_row,
    through_norm,
    tile_for_loops,
)
from textent_dist.kernels.interface import Batch
from textent_dist.kernels.step import ScaledSum, Step

MAX_PROJECTED_DIM = 640


def suits_fusion(step: Step, size: int) -> bool:
    """Whether to take `fused_step` for batches of `size` examples.

    Every program reads all of W. With more examples, a larger W or shared negatives, matrix products do less work.
    """
    if step.sampling.shared or step.sampling.world > 1:
        return False
    if step.projection is None or isinstance(step.projection, ScaledSum):
        return True
    return size <= FEW_PROGRAMS and step.inputs.values.shape[1] <= MAX_PROJECTED_DIM


def fused_step(step: Step, batch: Batch) -> Tensor:
    """The same as `step(batch)`."""
    values, scoring, update = step.targets.values, step.scoring, step.backend.update
    (size, count), dim = batch.candidates.shape, values.shape[1]
    pooled, grad_bags = (values.new_empty(size * step.sampling.bags, dim) for _ in range(2))
    projected, documents, gradient = (values.new_empty(size, dim) for _ in range(3))
    weights, losses = values.new_empty(size * count), values.new_empty(size)
    matrix = scales = None
    if isinstance(step.projection, ScaledSum):
        scales = step.projection.scales
    elif step.projection:
        matrix = step.projection.table.values

    _forward_and_backward[(size,)](
        step.inputs.values,
        *batch.inputs,
        matrix,
        scales,
        values,
        batch.candidates,
        count,
        float(scoring.inverse_temperature),
        *(pooled, projected, documents, weights, losses, gradient, grad_bags),
        COSINE=scoring.cosine,
        **tile_for_loops(dim, size),
    )
    update(step.targets, batch.candidate_groups, weights, documents, step.target_optimizer, scoring.cosine)
    if step.projection:
        step.projection.learn(pooled.view(size, 2 * dim), gradient)
    update(step.inputs, batch.input_groups, batch.inputs.weights, grad_bags, step.input_optimizer)
    return losses


@triton.jit
def _halves(
    matrix: tl.tensor, rows: tl.tensor, DIM: tl.constexpr, COLUMNS: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Rows of W: the halves that multiply the words' mean, and the entities'."""
    left = tl.where(rows < DIM, 2 * rows, -2)
    return load_rows(matrix, left, DIM, COLUMNS), load_rows(matrix, left + 1, DIM, COLUMNS)


@kernel("inputs", "matrix", "targets", "pooled", "projected", "documents", "gradients", "grad_bags")
def _forward_and_backward(
    inputs: tl.tensor,
    offsets: tl.tensor,
    input_rows: tl.tensor,
    input_weights: tl.tensor,
    matrix: tl.tensor,
    scales: tl.tensor,
    targets: tl.tensor,
    candidates: tl.tensor,
    count: tl.int32,
    inverse_temperature: tl.float32,
    pooled: tl.tensor,
    projected: tl.tensor,
    documents: tl.tensor,
    weights: tl.tensor,
    losses: tl.tensor,
    gradients: tl.tensor,
    grad_bags: tl.tensor,
    COSINE: tl.constexpr,
    DIM: tl.constexpr,
    COLUMNS: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """An example with two bags needs either W's `matrix` or the `scales` of a `ScaledSum`. The other is None.

    A vector cannot be built or read in slices in registers, so W's products pass through memory and a barrier.
    """
    example = tl.program_id(0)
    if scales is not None:
        words = pool_bag(inputs, offsets, input_rows, input_weights, 2 * example, DIM, COLUMNS, ROWS)
        entities = pool_bag(inputs, offsets, input_rows, input_weights, 2 * example + 1, DIM, COLUMNS, ROWS)
        document = tl.load(scales) * words + tl.load(scales + 1) * entities
    elif matrix is None:
        document = pool_bag(inputs, offsets, input_rows, input_weights, example, DIM, COLUMNS, ROWS)
    else:
        words = pool_bag(inputs, offsets, input_rows, input_weights, 2 * example, DIM, COLUMNS, ROWS)
        entities = pool_bag(inputs, offsets, input_rows, input_weights, 2 * example + 1, DIM, COLUMNS, ROWS)
        store_row(pooled, 2 * example, words, DIM, COLUMNS)
        store_row(pooled, 2 * example + 1, entities, DIM, COLUMNS)
        for first in range(0, DIM, ROWS):
            rows = first + tl.arange(0, ROWS)
            left, right = _halves(matrix, rows, DIM, COLUMNS)
            products = tl.sum(left * words[None, :] + right * entities[None, :], 1)
            tl.store(projected + example * DIM + rows, products, rows < DIM)
        tl.debug_barrier()
        document = load_row(projected, example, DIM, COLUMNS)
    if COSINE:
        inverse = inverse_norm(tl.sum(document * document, 0))
        document *= inverse
    store_row(documents, example, document, DIM, COLUMNS)

    peak, total = sum_own_candidates(
        document, targets, candidates, count, inverse_temperature, COSINE, DIM, COLUMNS, ROWS
    )
    log_sum = peak + tl.log(total)
    gradient = own_candidates_backward(
        document, targets, candidates, count, inverse_temperature, log_sum, weights, losses, COSINE, DIM, COLUMNS, ROWS
    )

    if COSINE:
        gradient = through_norm(document, inverse, gradient)
    if scales is not None:
        store_row(grad_bags, 2 * example, tl.load(scales) * gradient, DIM, COLUMNS)
        store_row(grad_bags, 2 * example + 1, tl.load(scales + 1) * gradient, DIM, COLUMNS)
    elif matrix is None:
        store_row(grad_bags, example, gradient, DIM, COLUMNS)
    else:
        store_row(gradients, example, gradient, DIM, COLUMNS)
        tl.debug_barrier()
        grad_words, grad_entities = tl.full([COLUMNS], 0.0, tl.float32), tl.full([COLUMNS], 0.0, tl.float32)
        for first in range(0, DIM, ROWS):
            rows = first + tl.arange(0, ROWS)
            left, right = _halves(matrix, rows, DIM, COLUMNS)
            grad_rows = tl.load(gradients + example * DIM + rows, rows < DIM, 0.0)[:, None]
            grad_words += tl.sum(grad_rows * left, 0)
            grad_entities += tl.sum(grad_rows * right, 0)
        store_row(grad_bags, 2 * example, grad_words, DIM, COLUMNS)
        store_row(grad_bags, 2 * example + 1, grad_entities, DIM, COLUMNS)
