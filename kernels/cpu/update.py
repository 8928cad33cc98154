"""The update stage: sum each touched row's gradient and apply the optimizer in the same pass over memory."""

import numpy as np

from textent_dist.kernels.cpu.fetch import STREAMS, plan_prefetch, prefetch_ahead
from textent_dist.kernels.cpu.lanes import (
    LANES,
    address,
    broadcast,
    inlined,
    lean_kernel,
    load,
    prefetch,
    prefetch_line_for_write,
    sqrt,
    stack_row,
    store,
)
from textent_dist.kernels.cpu.norms import dot, inverse_norm, weighted_add
from textent_dist.kernels.cpu.team import PART, PARTS, take

# A large batch's gradients do not fit in the cache either.
SOURCES_AHEAD = 4
# Updating a row takes about as long as adding this many entries to its gradient.
ROW_COST = 6
# Keeps Adadelta's means out of the subnormal range, where some processors are a hundred times slower.
FLOOR = 1e-30


@inlined
def _first_group(starts: np.ndarray, part: int, parts: int) -> int:
    """Where a part begins. Parts have equal work and not equal numbers of rows: a few rows are in every document."""
    low, high = 0, len(starts) - 1
    work_before = (starts[high] + ROW_COST * high) * part // parts
    while low < high:
        middle = (low + high) // 2
        if starts[middle] + ROW_COST * middle < work_before:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _adadelta(
    row: int, state: int, gradient: int, dim: int, decay: float, rate: float, epsilon: float, rho: float, ahead: tuple
) -> None:
    """`state` is the means of the squared gradients and of the squared changes. `decay` is for the steps missed."""
    changes = state + 4 * dim
    kept, added = broadcast(rho), broadcast(1 - rho)
    for column in range(0, dim, LANES):
        prefetch_ahead(ahead, column, True)
        grad = load(gradient, column, dim)
        squared_grads = broadcast(decay * rho) * load(state, column, dim) + (added * grad * grad + broadcast(FLOOR))
        squared_changes = broadcast(decay) * load(changes, column, dim) + broadcast(FLOOR)
        change = grad * sqrt((squared_changes + broadcast(epsilon)) / (squared_grads + broadcast(epsilon)))
        store(state, column, dim, squared_grads)
        store(changes, column, dim, added * change * change + kept * squared_changes)
        store(row, column, dim, load(row, column, dim) - broadcast(rate) * change)


@inlined
def update_row(table: tuple, index: int, gradient: int, settings: tuple, ahead: tuple) -> None:
    """Apply the optimizer to one row, and meanwhile prefetch `ahead`. This may overwrite `gradient`."""
    values, state, last_step, clock = table
    adadelta, rate, epsilon, rho, cosine = settings
    dim, row = values.shape[1], address(values, index)
    if cosine:
        # From the gradient of the row at length 1 to that of the row. In this order no factor overflows.
        scale = inverse_norm(row, dim)
        row_weight = -scale * (scale * (scale * dot(row, gradient, dim)))
        weighted_add(gradient, gradient, scale, row, row_weight, dim)
    if adadelta:
        decay = rho ** np.uint32(clock[0] - last_step[index])
        _adadelta(row, address(state, index), gradient, dim, decay * (decay > FLOOR), rate, epsilon, rho, ahead)
        last_step[index] = clock[0] + 1
    else:
        state[index, 0] += dot(gradient, gradient, dim) / np.float32(dim)
        step_size = broadcast(rate / np.sqrt(state[index, 0] + epsilon))
        for column in range(0, dim, LANES):
            prefetch_ahead(ahead, column, True)
            store(row, column, dim, load(row, column, dim) - step_size * load(gradient, column, dim))


@inlined
def _sum_gradient(out: int, groups: tuple, group: int, weights: np.ndarray, sources: np.ndarray, dim: int) -> None:
    """out = Σ weight · source over the group's entries, two a pass. An odd last one is repeated with weight 0."""
    _, starts, entries, source_rows = groups
    start, end, last_entry = starts[group], starts[group + 1], len(entries) - 1
    for j in range(start, end, 2):
        other = min(j + 1, end - 1)
        first, second = address(sources, source_rows[j]), address(sources, source_rows[other])
        first_weight = broadcast(weights[entries[j]])
        second_weight = broadcast(weights[entries[other]] if other > j else np.float32(0))
        first_ahead = address(sources, source_rows[min(j + SOURCES_AHEAD, last_entry)])
        second_ahead = address(sources, source_rows[min(j + SOURCES_AHEAD + 1, last_entry)])
        for column in range(0, dim, LANES):
            prefetch(first_ahead, column)
            if other > j:
                prefetch(second_ahead, column)
            pair = first_weight * load(first, column, dim) + second_weight * load(second, column, dim)
            store(out, column, dim, pair if j == start else pair + load(out, column, dim))


@lean_kernel
def update_parts(
    worker_state: np.ndarray,
    table: tuple,
    groups: tuple,
    weights: np.ndarray,
    sources: np.ndarray,
    settings: tuple,
) -> None:
    """`table` is a `Table`, `groups` a `Groups`, and `settings` an `Optimizer` followed by `cosine`."""
    values, state, _, _ = table
    rows, starts, _, _ = groups
    dim = values.shape[1]
    gradient = stack_row(dim)
    while take(worker_state):
        part, parts = worker_state[PART], worker_state[PARTS]
        for group in range(_first_group(starts, part, parts), _first_group(starts, part + 1, parts)):
            later_row = rows[min(group + STREAMS, len(rows) - 1)]
            prefetch_line_for_write(address(state, later_row))  # Adagrad's state lies apart from the values
            _sum_gradient(gradient, groups, group, weights, sources, dim)
            ahead = plan_prefetch(values, rows, group, values.strides[0], 1)
            update_row(table, rows[group], gradient, settings, ahead)
