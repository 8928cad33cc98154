"""The products with W where W is [a·I, b·I]: a scaled sum of each example's two bags, and its gradient."""

import numpy as np

from textent_dist.kernels.cpu.lanes import address, lean_kernel
from textent_dist.kernels.cpu.norms import combine
from textent_dist.kernels.cpu.team import END, FIRST, take


@lean_kernel
def scaled_sum_parts(seat: np.ndarray, pooled: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    """From `pooled` [batch, 2d] to `out` [batch, d]."""
    dim = out.shape[1]
    while take(seat):
        for example in range(seat[FIRST], seat[END]):
            words = address(pooled, example)
            entities = words + 4 * dim
            combine(address(out, example), words, scales[0], entities, scales[1], dim)


@lean_kernel
def scaled_sum_backward_parts(seat: np.ndarray, scales: np.ndarray, gradient: np.ndarray, out: np.ndarray) -> None:
    """From `gradient` [batch, d] to `out` [batch, 2d]."""
    dim = gradient.shape[1]
    while take(seat):
        for example in range(seat[FIRST], seat[END]):
            grad_document, grad_words = address(gradient, example), address(out, example)
            grad_entities = grad_words + 4 * dim
            combine(grad_words, grad_document, scales[0], grad_document, 0, dim)
            combine(grad_entities, grad_document, scales[1], grad_document, 0, dim)
