"""Arithmetic on single rows, which are given as addresses; and scaling rows to length 1, with its gradient."""

import numpy as np

from textent_dist.kernels.cpu.lanes import LANES, address, broadcast, inlined, lean_kernel, load, reduce_sum, store
from textent_dist.kernels.cpu.team import END, FIRST, take
from textent_dist.kernels.interface import MIN_SQUARED_NORM


@inlined
def dot(left: int, right: int, dim: int) -> np.float32:
    products = broadcast(0)
    for column in range(0, dim, LANES):
        products = products + load(left, column, dim) * load(right, column, dim)
    return reduce_sum(products)


@inlined
def inverse_norm(row: int, dim: int) -> np.float32:
    squared = dot(row, row, dim)
    return np.float32(0) if squared <= MIN_SQUARED_NORM else np.float32(1) / np.sqrt(squared)


@inlined
def weighted_add(out: int, left: int, left_weight: float, right: int, right_weight: float, dim: int) -> None:
    """out = left_weight · left + right_weight · right. `out` may be one of the two."""
    for column in range(0, dim, LANES):
        left_term = broadcast(left_weight) * load(left, column, dim)
        right_term = broadcast(right_weight) * load(right, column, dim)
        store(out, column, dim, left_term + right_term)


@inlined
def scale_row(out: int, row: int, weight: float, dim: int) -> None:
    """out = weight · row"""
    for column in range(0, dim, LANES):
        store(out, column, dim, broadcast(weight) * load(row, column, dim))


@lean_kernel
def normalize_parts(
    worker_state: np.ndarray, vectors: np.ndarray, units: np.ndarray, inverse_norms: np.ndarray
) -> None:
    """From `vectors` [n, d], fill `units` [n, d] and `inverse_norms` [n]."""
    dim = vectors.shape[1]
    while take(worker_state):
        for row in range(worker_state[FIRST], worker_state[END]):
            vector = address(vectors, row)
            inverse_norms[row] = inverse_norm(vector, dim)
            scale_row(address(units, row), vector, inverse_norms[row], dim)


@lean_kernel
def normalize_backward_parts(
    worker_state: np.ndarray, units: np.ndarray, inverse_norms: np.ndarray, gradient: np.ndarray, out: np.ndarray
) -> None:
    """From the gradient g of a unit vector u = v / |v| to that of v, which is (g - u (u · g)) / |v|."""
    dim = units.shape[1]
    while take(worker_state):
        for row in range(worker_state[FIRST], worker_state[END]):
            unit, grad_unit = address(units, row), address(gradient, row)
            scale = inverse_norms[row]
            weighted_add(address(out, row), grad_unit, scale, unit, -scale * dot(unit, grad_unit, dim), dim)
