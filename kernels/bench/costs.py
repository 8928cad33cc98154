"""The least work that each stage of a step must do."""

import numpy as np

from textent_dist.kernels import interface as k
from textent_dist.kernels.bench.machine import Cost
from textent_dist.kernels.step import FixedProjection, ScaledSum, Step

PLAN = "sample and group"
UPDATES = ("update targets", "update inputs", "update W")
"""In the order of a step."""


def stage_costs(step: Step, batch: k.Batch) -> dict[str, Cost]:
    """For the full model, whose examples have two bags."""
    download = step.backend.download
    size, dim = len(batch.examples), step.inputs.values.shape[1]
    entries = int(download(batch.inputs.offsets)[-1])
    slots = download(batch.candidates).size
    # The distinct rows of each table.
    inputs = int((download(batch.input_groups.rows) >= 0).sum())
    targets = int((download(batch.candidate_groups.rows) >= 0).sum())
    # Bytes.
    row = 4 * dim
    documents, matrix = size * row, 2 * dim * row
    with_matrix = Cost(3 * documents + matrix, 2 * size * dim * 2 * dim)
    projecting = Cost(3 * documents) if isinstance(step.projection, ScaledSum) else with_matrix
    # Three products: the scores, the documents' gradient and the negatives' gradient.
    score_operations = 3 * 2 * size * dim * (slots - size) if step.sampling.shared else 0
    # A row and its optimizer state are read and written; an entry has a weight and two indices.
    updated = 2 * (3 if step.input_optimizer.adadelta else 1 + 1 / dim)
    update_targets, update_inputs, update_matrix = UPDATES
    costs = {
        PLAN: Cost(20 * (entries + slots)),
        "pool": Cost(inputs * row + 8 * entries + 2 * documents),
        "project": projecting,
        "normalize": Cost(2 * documents),
        "score": Cost(targets * row + 8 * slots + 2 * documents, score_operations),
        update_targets: Cost(updated * targets * row + 12 * slots + documents),
        "normalize backward": Cost(3 * documents),
        "project backward": projecting,
        update_inputs: Cost(updated * inputs * row + 12 * entries + 2 * documents),
        "matrix gradient": with_matrix,
        update_matrix: Cost((updated + 1) * matrix),
    }
    if not step.scoring.cosine:
        del costs["normalize"], costs["normalize backward"]
    if isinstance(step.projection, FixedProjection):
        del costs["matrix gradient"], costs[update_matrix]
    return costs


def mean_costs(step: Step, tokens: k.Tokens, examples: np.ndarray) -> dict[str, Cost]:
    batches = step.backend.plan(tokens, examples, step.id_weights, step.sampling)
    costs = [stage_costs(step, batch) for batch in batches]
    return {stage: Cost(*np.mean([each[stage] for each in costs], 0).tolist()) for stage in costs[0]}
