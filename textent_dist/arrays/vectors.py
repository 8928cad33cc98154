"""The lengths and directions of vectors, along an array's last axis."""

import numpy as np


def row_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...d,...d->...", vectors, vectors))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1. A zero row stays zero."""
    return vectors / np.maximum(row_lengths(vectors), 1e-12)[..., None]
