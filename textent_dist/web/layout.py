"""A 2-D map of entities: neighbours attract and random pairs repel, as in LargeVis and UMAP.

scikit-learn's t-SNE draws much the same picture, but takes longer than training the model did.
"""

import numpy as np

from textent_dist.arrays.vectors import unit_rows
from textent_dist.kernels.cpu.lanes import kernel
from textent_dist.model import TextEnt
from textent_dist.model.nearest import Directions

MAX_POINTS, NEIGHBOURS, EPOCHS, REPULSIONS = 10_000, 10, 100, 4


def entity_map(model: TextEnt) -> list[tuple[str, float, float]]:
    """Title, x and y, with both from -1 to 1 but for a few outliers."""
    vocabulary = model.vocabulary
    context_rows = vocabulary.contexts.find_all(vocabulary.targets)  # -1 for an entity that nothing links to
    links = np.append(vocabulary.context_counts, 0)[context_rows]
    rows = np.argsort(-links, kind="stable")[:MAX_POINTS]
    points = lay_out(model.entity_vectors[rows]).round(4).tolist()
    return [(title, x, y) for title, (x, y) in zip(vocabulary.targets.take(rows), points, strict=True)]


def lay_out(vectors: np.ndarray) -> np.ndarray:
    """Points [n, 2] for vectors [n, d]."""
    units = unit_rows(vectors)
    neighbours = np.ascontiguousarray(Directions(units).nearest(units, NEIGHBOURS + 1)[0])
    # The two main axes give the large shape. The noise parts equal vectors.
    centred, random = units - units.mean(0), np.random.default_rng(0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -2:]
    points = 10 * _scaled(centred @ axes) + random.normal(0, 0.01, (len(units), 2))
    for epoch in range(EPOCHS):
        negatives = random.integers(len(points), size=(*neighbours.shape, REPULSIONS))
        _gradient_pass(points, neighbours, negatives, 1 - epoch / EPOCHS)
    return _scaled(points)


def _scaled(points: np.ndarray) -> np.ndarray:
    low, high = np.quantile(points, [0.002, 0.998], axis=0)
    return (points - (low + high) / 2) / max((high - low).max() / 2, 1e-9)


@kernel
def _gradient_pass(points: np.ndarray, neighbours: np.ndarray, negatives: np.ndarray, rate: float) -> None:
    """One pass down the gradient of the likelihood, where two points are joined with chance 1 / (1 + distance²)."""
    for i in range(len(points)):
        for n in range(neighbours.shape[1]):
            j = neighbours[i, n]
            x, y = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
            pull = rate * 0.5 / (1 + x * x + y * y)
            points[i, 0], points[i, 1] = points[i, 0] - pull * x, points[i, 1] - pull * y
            points[j, 0], points[j, 1] = points[j, 0] + pull * x, points[j, 1] + pull * y
            for r in range(negatives.shape[2]):
                j = negatives[i, n, r]
                x, y = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1]
                push = rate * 2 / ((0.05 + x * x + y * y) * (1 + x * x + y * y))
                points[i, 0], points[i, 1] = points[i, 0] + push * x, points[i, 1] + push * y
