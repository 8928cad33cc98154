"""The score stage: a sampled softmax in a forward and a backward half, between which ranks merge their log-sums."""

from typing import NamedTuple

import numpy as np
from numba import njit

from textent_dist.kernels.cpu.fetch import plan_prefetch, prefetch_ahead
from textent_dist.kernels.cpu.lanes import (
    LANES,
    address,
    broadcast,
    inlined,
    lean_kernel,
    load,
    prefetch,
    reduce_sum,
    store,
)
from textent_dist.kernels.cpu.norms import inverse_norm, scale_row, weighted_add
from textent_dist.kernels.cpu.pool import clear
from textent_dist.kernels.cpu.products import multiply
from textent_dist.kernels.cpu.team import END, FIRST, take
from textent_dist.kernels.interface import TARGET

MASKED = np.float32(-1e30)
"""The score of a candidate that does not count: one on another rank, or a negative that is the example's target."""
# A candidate this far below the best one has no weight in float32, and would only breed subnormal numbers.
NEGLIGIBLE = np.float32(-45)
ROWS_AHEAD = 6
# The rows of `ScoreWork.softmax`. SUM is that of exp(logit - the largest logit), and LOG_SUM is the log-sum-exp.
OWN_LOGIT, SUM, LOG_SUM, LOSS = range(4)


class ScoreWork(NamedTuple):
    """What both halves share. Kernels take it as a plain tuple, which Numba dispatches faster."""

    values: np.ndarray
    """[targets, d]"""
    rows: np.ndarray
    """[batch, own]: each example's own candidates, its target first. With shared negatives it has only that one."""
    scores: np.ndarray
    """[batch, own + shared]: dot products, then their exponentials, and at last the loss's gradient by each."""
    inverse_norms: np.ndarray
    """[batch, own]: of the candidates' rows, or 1 where scores are not cosines."""
    softmax: np.ndarray
    """[4, batch]"""
    gradient: np.ndarray
    """[batch, d]: of the documents."""
    inverse_temperature: float


@inlined
def _exp(x: np.float32) -> np.float32:
    """For NEGLIGIBLE <= x <= 0, within 2e-7. Unlike the C library's, it vectorises."""
    f = np.float32
    # exp(x) = 2^n · exp(r), where x = n · ln 2 + r. ln 2 is taken in two pieces, so that r loses no digits.
    n = np.floor(x * f(1.442695041) + f(0.5))
    r = x - n * f(0.693359375) + n * f(2.12194440e-4)
    series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * (f(1 / 24) + r * (f(1 / 120) + r * f(1 / 720))))))
    power_of_two = np.int32((np.int32(n) + 127) << 23).view(f)  # n in the exponent's bits
    return series * power_of_two


@inlined
def _flip_if_negative(bits: np.int32) -> np.int32:
    """Maps the bits of floats to integers in the same order, and back."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@inlined
def _largest(scores: np.ndarray) -> np.float32:
    """The maximum, taken over integers because that vectorises."""
    largest = np.int32(-(2**31))
    for column in range(len(scores)):
        largest = max(largest, _flip_if_negative(np.float32(scores[column]).view(np.int32)))
    return np.int32(_flip_if_negative(largest)).view(np.float32)


@njit(fastmath={"reassoc", "contract"}, error_model="numpy")
def _exponentiate(scores: np.ndarray, largest: np.float32, scale: np.float32) -> np.float32:
    """Replace each score by exp((score - largest) · scale), and return their sum."""
    summed = np.float32(0)
    for column in range(len(scores)):
        x = (scores[column] - largest) * scale
        scores[column] = np.float32(0) if x < NEGLIGIBLE else _exp(x)
        summed += scores[column]
    return summed


@inlined
def score_example(work: tuple, example: int, document: int, cosine: bool, is_padding: bool) -> None:
    """The forward half for one example. The scores of any shared negatives must be in place already."""
    values, rows, all_scores, inverse_norms, softmax, gradient, inverse_temperature = work
    dim, candidates = values.shape[1], rows.shape[1]
    scores = all_scores[example]
    for slot in range(candidates):
        scores[slot] = MASKED
        if rows[example, slot] >= 0:
            row = address(values, rows[example, slot])
            ahead = plan_prefetch(values, rows.flat, example * candidates + slot, 4 * dim, 1)
            products = broadcast(0)
            for column in range(0, dim, LANES):
                prefetch_ahead(ahead, column, False)
                products = products + load(row, column, dim) * load(document, column, dim)
            inverse_norms[example, slot] = inverse_norm(row, dim) if cosine else np.float32(1)
            scores[slot] = reduce_sum(products) * inverse_norms[example, slot]

    scale = np.float32(inverse_temperature)
    softmax[OWN_LOGIT, example] = scores[0] * scale
    largest = _largest(scores)
    summed = _exponentiate(scores, largest, scale)
    no_candidates = is_padding or (rows[example, 0] < 0 and largest == MASKED)
    softmax[SUM, example] = np.float32(0) if no_candidates else summed
    softmax[LOG_SUM, example] = -np.inf if no_candidates else largest * scale + np.log(summed)

    # Begin the document's gradient while the negatives' rows are in cache: their sum, weighted by the exponentials.
    out = address(gradient, example)
    clear(out, dim)
    for slot in range(1, candidates):
        if rows[example, slot] >= 0:
            row = address(values, rows[example, slot])
            weight = broadcast(scores[slot] * inverse_norms[example, slot])
            for column in range(0, dim, LANES):
                store(out, column, dim, load(out, column, dim) + weight * load(row, column, dim))


@inlined
def backward_example(work: tuple, example: int, merged_log_sum: np.float32) -> None:
    """The backward half for one example: its loss, the gradient of its scores, and that of its document.

    dL/dscore = (P(e | D) - [e is the target]) / (temperature · batch)
    """
    values, rows, all_scores, inverse_norms, softmax, gradient, inverse_temperature = work
    dim, scores = values.shape[1], all_scores[example]
    scale = inverse_temperature / len(rows)
    summed = softmax[SUM, example]
    # Turns an exponential into P(e | D) · scale.
    factor = np.float32(0 if summed == 0 else scale * np.exp(softmax[LOG_SUM, example] - merged_log_sum) / summed)
    for slot in range(len(scores)):
        scores[slot] *= factor
    out, target = address(gradient, example), rows[example, 0]
    if target >= 0:
        softmax[LOSS, example] = merged_log_sum - softmax[OWN_LOGIT, example]
        scores[0] -= scale
        weighted_add(out, out, factor, address(values, target), scores[0] * inverse_norms[example, 0], dim)
    else:
        softmax[LOSS, example] = 0
        scale_row(out, out, factor, dim)


@lean_kernel
def gather_parts(worker_state: np.ndarray, values: np.ndarray, rows: np.ndarray, cosine: bool, out: np.ndarray) -> None:
    """Copy the shared negatives' rows to `out` [shared, d], at length 1 if `cosine`."""
    dim = values.shape[1]
    while take(worker_state):
        for slot in range(worker_state[FIRST], worker_state[END]):
            later_row = address(values, rows[min(slot + ROWS_AHEAD, len(rows) - 1)])
            for column in range(0, dim, LANES):
                prefetch(later_row, column)
            row = address(values, rows[slot])
            scale_row(address(out, slot), row, inverse_norm(row, dim) if cosine else np.float32(1), dim)


@lean_kernel
def score_parts(
    worker_state: np.ndarray,
    work: tuple,
    documents: np.ndarray,
    examples: np.ndarray,
    cosine: bool,
    shared: np.ndarray,
    shared_rows: np.ndarray,
) -> None:
    """The forward half. `shared` [shared, d] is from `gather_parts`, and `shared_rows` says which rows it holds."""
    _, rows, scores, _, _, gradient, _ = work
    own = rows.shape[1]
    while take(worker_state):
        first, end = worker_state[FIRST], worker_state[END]
        shared_scores = scores[first:end, own:]
        if len(shared):
            multiply(documents[first:end], shared.T, shared_scores)
        for example in range(first, end):
            target, negatives = rows[example, 0], scores[example][own:]
            for slot in range(len(shared_rows)):
                negatives[slot] = MASKED if shared_rows[slot] == target else negatives[slot]
            score_example(work, example, address(documents, example), cosine, examples[example, TARGET] < 0)
        if len(shared):
            multiply(shared_scores, shared, gradient[first:end])


@lean_kernel
def backward_parts(
    worker_state: np.ndarray,
    work: tuple,
    log_sums: np.ndarray,
    documents: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
) -> None:
    """The backward half. With shared negatives, it also begins `Scored`'s `weights` and `sources`.

    Those first entries are the gradients of the examples' own targets: each a weight times the document.
    """
    _, _, scores, _, _, _, _ = work
    while take(worker_state):
        for example in range(worker_state[FIRST], worker_state[END]):
            backward_example(work, example, log_sums[example])
            if len(weights):
                weights[example] = scores[example, 0]
                scale_row(address(sources, example), address(documents, example), 1, documents.shape[1])
