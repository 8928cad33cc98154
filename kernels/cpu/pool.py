"""The pool stage: weighted sums of table rows."""

import numpy as np

from textent_dist.kernels.cpu.fetch import plan_prefetch, prefetch_ahead
from textent_dist.kernels.cpu.lanes import LANES, address, broadcast, inlined, lean_kernel, load, store
from textent_dist.kernels.cpu.team import END, FIRST, Team, take
from textent_dist.kernels.interface import Bags


@inlined
def add_rows(out: int, values: np.ndarray, rows: np.ndarray, weights: np.ndarray, start: int, end: int) -> None:
    """The row at `out` += Σ weights[j] · values[rows[j]] for j in range(start, end), two rows a pass."""
    dim = values.shape[1]
    for j in range(start, end, 2):
        other = min(j + 1, end - 1)
        first, second = address(values, rows[j]), address(values, rows[other])
        first_weight = broadcast(weights[j])
        second_weight = broadcast(weights[other] if other > j else np.float32(0))  # an odd last row is read twice
        ahead = plan_prefetch(values, rows, j, 4 * dim, 2)
        for column in range(0, dim, LANES):
            prefetch_ahead(ahead, column, False)
            partial = load(out, column, dim) + first_weight * load(first, column, dim)
            store(out, column, dim, partial + second_weight * load(second, column, dim))


@inlined
def clear(out: int, dim: int) -> None:
    for column in range(0, dim, LANES):
        store(out, column, dim, broadcast(0))


@lean_kernel
def pool_parts(
    worker_state: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill `out` [bags, d] from the table's `values` and the fields of `Bags`."""
    while take(worker_state):
        for bag in range(worker_state[FIRST], worker_state[END]):
            clear(address(out, bag), values.shape[1])
            add_rows(address(out, bag), values, rows, weights, offsets[bag], offsets[bag + 1])


def pool(values: np.ndarray, bags: Bags) -> np.ndarray:
    """Each bag's weighted sum, as a new array [bags, d]. It uses only the calling thread."""
    out = np.empty((len(bags.offsets) - 1, values.shape[1]), np.float32)
    Team(1).run(pool_parts, len(out), 1, values, *bags, out)
    return out
