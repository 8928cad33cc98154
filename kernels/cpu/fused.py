"""Scoring and the targets' update in one pass, for one rank with each example's own negatives.

In a large table nearly every negative is in the batch only once, so its example alone decides its change. Updating it
at once, from cache, reads each row one time and keeps memory busy throughout.
"""

import numpy as np

from textent_dist.kernels.cpu.fetch import plan_prefetch
from textent_dist.kernels.cpu.lanes import address, lean_kernel, prefetch_line, stack_row
from textent_dist.kernels.cpu.norms import scale_row
from textent_dist.kernels.cpu.score import LOG_SUM, backward_example, score_example
from textent_dist.kernels.cpu.team import END, FIRST, take
from textent_dist.kernels.cpu.update import update_row


@lean_kernel
def split_groups(groups: tuple, is_unique: np.ndarray, out: np.ndarray) -> tuple[int, int]:
    """Mark the entries whose row occurs only once in `is_unique`, and copy the other groups to `out`.

    The rows of `out` [4, entries + 1] are the fields of `Groups`. Returns its numbers of groups and of entries.
    """
    rows, starts, entries, sources = groups
    out_rows, out_starts, out_entries, out_sources = out[0], out[1], out[2], out[3]
    kept_groups = kept_entries = 0
    for group in range(len(rows)):
        if starts[group + 1] - starts[group] == 1:
            is_unique[entries[starts[group]]] = True
            continue
        out_rows[kept_groups] = rows[group]
        out_starts[kept_groups] = kept_entries
        kept_groups += 1
        for j in range(starts[group], starts[group + 1]):
            out_entries[kept_entries] = entries[j]
            out_sources[kept_entries] = sources[j]
            kept_entries += 1
    out_starts[kept_groups] = kept_entries
    return kept_groups, kept_entries


@lean_kernel
def score_and_update_parts(
    worker_state: np.ndarray,
    work: tuple,
    documents: np.ndarray,
    table: tuple,
    is_unique: np.ndarray,
    settings: tuple,
) -> None:
    """Score each example, and update those of its candidates that `is_unique` [batch · candidates] marks.

    `work` is a `ScoreWork`, `table` a `Table`, and `settings` an `Optimizer` followed by `cosine`.
    """
    values, rows, scores, _, softmax, _, _ = work
    _, state, _, _ = table
    adadelta, _, _, _, cosine = settings
    dim, candidates = values.shape[1], rows.shape[1]
    gradient = stack_row(dim)
    while take(worker_state):
        for example in range(worker_state[FIRST], worker_state[END]):
            document = address(documents, example)
            if not adadelta:  # Adagrad's state lies apart from the values
                for slot in range(candidates):
                    prefetch_line(address(state, rows[example, slot]))
            score_example(work, example, document, cosine, rows[example, 0] < 0)
            backward_example(work, example, softmax[LOG_SUM, example])
            for slot in range(candidates):
                entry = example * candidates + slot
                if is_unique[entry]:
                    scale_row(gradient, document, scores[example, slot], dim)
                    # This example's rows are in cache, so prefetch those of the next.
                    ahead = plan_prefetch(values, rows.flat, entry + candidates, values.strides[0], 1)
                    update_row(table, rows[example, slot], gradient, settings, ahead)
