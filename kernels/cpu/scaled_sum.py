"""The products with W where W is [a·I, b·I]: a scaled sum of each example's two bags, and its gradient."""

import numpy as np

from textent_dist.kernels.cpu.lanes import address, lean_kernel
from textent_dist.kernels.cpu.norms import scale_row, weighted_add
from textent_dist.kernels.cpu.team import END, FIRST, take


@lean_kernel
def scaled_sum_parts(worker_state: np.ndarray, pooled: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """From `pooled` [batch, 2d] to `out` [batch, d]."""
    dim = out.shape[1]
    while take(worker_state):
        for example in range(worker_state[FIRST], worker_state[END]):
            words = address(pooled, example)
            entities = words + 4 * dim
            weighted_add(address(out, example), words, scales[0], entities, scales[1], dim)


@lean_kernel
def scaled_sum_backward_parts(
    worker_state: np.ndarray, scales: np.ndarray, gradient: np.ndarray, out: np.ndarray
) -> None:
    """From `gradient` [batch, d] to `out` [batch, 2d]."""
    dim = gradient.shape[1]
    while take(worker_state):
        for example in range(worker_state[FIRST], worker_state[END]):
            grad_document, grad_words = address(gradient, example), address(out, example)
            grad_entities = grad_words + 4 * dim
            scale_row(grad_words, grad_document, scales[0], dim)
            scale_row(grad_entities, grad_document, scales[1], dim)
