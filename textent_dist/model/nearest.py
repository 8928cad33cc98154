"""Exact nearest rows by cosine, reading a quarter of the bytes.

Each row's direction is also kept in 8 bits a number, with the length of its rounding error. By Cauchy-Schwarz that
length bounds the error of a score, so the scan reads a full row only where the bound could reach the best k.
"""

from collections.abc import Mapping

import numpy as np
from numba import njit

from textent_dist.arrays.chunks import row_chunks
from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.vectors import row_lengths, unit_rows
from textent_dist.kernels.cpu.lanes import inlined, kernel
from textent_dist.kernels.cpu.tiles import TILE_ROWS, as_pairs, as_tiles, multiply
from textent_dist.runtime.threads import map_ranges

QUERY_SCALE = 32767
QUERIES_AT_ONCE = 4
QUERIES_A_PASS = 512
BYTES_A_THREAD = 1 << 24


def quantize(
    vectors: np.ndarray, before: "Directions | None" = None, same: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """`codes` in tiles, and `code_bounds` [2, rows]: the size of a row's step, and the length of its error.

    Tiles whose rows are all the `same` as in `before` are copied from there.
    """
    tiles = -(-len(vectors) // TILE_ROWS)
    codes = np.zeros((tiles, (vectors.shape[1] + 1) // 2, TILE_ROWS, 2), np.int8)
    bounds = np.zeros((2, tiles * TILE_ROWS), np.float32)
    stale = np.arange(len(vectors))
    if before is not None and same is not None:
        kept = np.bincount(stale[same] // TILE_ROWS, minlength=tiles) == TILE_ROWS
        common = min(tiles, len(before.codes))
        codes[:common], bounds[:, : common * TILE_ROWS] = before.codes[:common], before.bounds[:, : common * TILE_ROWS]
        bounds[:, len(vectors) :] = 0
        stale = stale[~kept[stale // TILE_ROWS]]
    for rows in (stale[chunk] for chunk in row_chunks(len(stale))):
        units = unit_rows(vectors[rows])
        steps = np.maximum(units.max(1), -units.min(1)) / 127
        units /= np.maximum(steps, 1e-30)[:, None]
        rounded = np.rint(units)
        units -= rounded
        bounds[:, rows] = steps, row_lengths(units) * steps
        codes[rows[::TILE_ROWS] // TILE_ROWS] = as_tiles(rounded.astype(np.int8))
    return {"codes": codes, "code_bounds": bounds}


class Directions:
    """Vectors with what `quantize` made of them."""

    def __init__(self, vectors: np.ndarray, quantized: Mapping[str, np.ndarray] | None = None) -> None:
        quantized = quantized or quantize(vectors)
        self._vectors = read_only(vectors)
        self.codes, self.bounds = read_only(quantized["codes"]), read_only(quantized["code_bounds"])

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The rows and cosines of each query's best `k`, [queries, k]. Of equal scores the lower row comes first."""
        units, shape = unit_rows(queries), (len(queries), min(k, len(self._vectors)))
        pairs = as_pairs(np.rint(units * QUERY_SCALE))

        def scan(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
            rows, scores = np.zeros(shape, np.int64), np.full(shape, -np.inf, np.float32)
            for first in range(0, len(units), QUERIES_A_PASS):
                part = (array[first : first + QUERIES_A_PASS] for array in (units, pairs, rows, scores))
                _scan(self._vectors, self.codes, self.bounds, start, stop, *part)
            return rows, scores

        parts = map_ranges(scan, len(self.codes), threads=self.codes.size * len(units) // BYTES_A_THREAD)
        rows, scores = (np.concatenate(halves, 1) for halves in zip(*parts, strict=True))
        order = np.arange(len(rows))[:, None], np.lexsort((rows, -scores))[:, : shape[1]]
        return rows[order], scores[order]


def nearest_among(vectors: np.ndarray, rows: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As `Directions.nearest`, but of some rows only."""
    units = unit_rows(queries)
    scores = np.concatenate([units @ unit_rows(vectors[rows[chunk]]).T for chunk in row_chunks(len(rows))], axis=1)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return rows[order], np.take_along_axis(scores, order, axis=1)


@kernel
def _scan(
    vectors: np.ndarray,
    codes: np.ndarray,
    bounds: np.ndarray,
    start: int,
    stop: int,
    units: np.ndarray,
    pairs: np.ndarray,
    rows: np.ndarray,
    scores: np.ndarray,
) -> None:
    # For the query's own rounding, and for that of float32.
    slack = np.float32(np.sqrt(units.shape[1]) / QUERY_SCALE + 1e-5)
    products = np.empty((len(units), TILE_ROWS), np.int32)
    grouped = len(units) - len(units) % QUERIES_AT_ONCE
    for tile in range(start, stop):
        for query in range(0, grouped, QUERIES_AT_ONCE):
            multiply(codes, tile, pairs, query, QUERIES_AT_ONCE, products)
        for query in range(grouped, len(units)):
            multiply(codes, tile, pairs, query, 1, products)
        first = tile * TILE_ROWS
        for query in range(len(units)):
            hopeful, floor = 0, scores[query, 0] - slack
            for j in range(TILE_ROWS):
                hopeful += _ceiling(products[query, j], bounds, first + j) >= floor
            for j in range(min(TILE_ROWS, len(vectors) - first) if hopeful else 0):
                if _ceiling(products[query, j], bounds, first + j) >= scores[query, 0] - slack:
                    _offer(rows[query], scores[query], first + j, _cosine(vectors[first + j], units[query]))


@inlined
def _ceiling(product: int, bounds: np.ndarray, row: int) -> np.float32:
    place = np.uint64(row)  # unsigned, so that the caller's loop is vectorised
    return np.float32(product) * np.float32(1 / QUERY_SCALE) * bounds[0, place] + bounds[1, place]


@njit(cache=True, fastmath=True)
def _cosine(vector: np.ndarray, unit: np.ndarray) -> np.float32:
    product, square = np.float32(0), np.float32(0)
    for j in range(len(unit)):
        product += vector[j] * unit[j]
        square += vector[j] * vector[j]
    return np.float32(product / np.sqrt(square) if square > 0 else 0)


@njit(cache=True)
def _offer(rows: np.ndarray, scores: np.ndarray, row: int, score: np.float32) -> None:
    """`scores` is a heap with the worst at its root. Rows arrive in rising order, so a tie does not enter."""
    if not score > scores[0]:
        return
    place = 0
    while 2 * place + 1 < len(rows):
        child, right = 2 * place + 1, 2 * place + 2
        if right < len(rows) and (scores[right], -rows[right]) < (scores[child], -rows[child]):
            child = right
        if scores[child] >= score:
            break
        rows[place], scores[place], place = rows[child], scores[child], child
    rows[place], scores[place] = row, score
