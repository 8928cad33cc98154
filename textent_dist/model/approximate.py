"""An approximate index for millions of entities: Faiss's inverted lists of 8-bit directions, then exact cosines."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from textent_dist.arrays.vectors import unit_rows
from textent_dist.io.atomic import atomic_path
from textent_dist.io.cache_keys import cache_key
from textent_dist.io.checksums import check_files, describe_files
from textent_dist.io.files import check_name
from textent_dist.io.stored import StoredFormat
from textent_dist.model.nearest import Directions
from textent_dist.model.store import ENTITIES, MODEL
from textent_dist.runtime.errors import UserError, import_extra
from textent_dist.runtime.progress import Progress
from textent_dist.runtime.settings import require

if TYPE_CHECKING:
    from textent_dist.model.textent import TextEnt

INDEX = StoredFormat("index", 2, "index.json")
FOLDER, LISTS = "index", "lists.faiss"
K, QUERIES = 10, 500
_SAMPLES_A_LIST, _SPARE, _ROWS_A_RUN = 40, 10, 1 << 15


class ApproximateIndex:
    def __init__(self, vectors: np.ndarray, lists: Any) -> None:
        self._vectors, self.lists = vectors, lists

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """As `Directions.nearest`, but where the probed lists hold fewer than `k` entities, the rest are row -1."""
        units = unit_rows(queries)
        rows = self.lists.search(_padded(units), min(k + _SPARE, len(self._vectors)))[1]
        scores = np.array([unit_rows(self._vectors[found]) @ unit for found, unit in zip(rows, units, strict=True)])
        scores[rows < 0] = -np.inf
        order = np.arange(len(rows))[:, None], np.lexsort((rows, -scores))[:, :k]
        return rows[order], scores[order]


def open_index(folder: Path, vectors: np.ndarray, verify: bool) -> ApproximateIndex:
    faiss = import_extra("faiss", "index")
    if not (folder / FOLDER).exists() or INDEX.read(folder / FOLDER).get("entities") != _entities(folder):
        raise UserError(f"{folder} has no approximate index of its entities; run: textent index {folder}")
    check_name(folder)  # Faiss takes no other path
    with INDEX.opening(folder / FOLDER) as header:
        check_files(folder / FOLDER, header["files"])
    return ApproximateIndex(vectors, faiss.read_index(str(folder / FOLDER / LISTS), faiss.IO_FLAG_MMAP_IFC))


def build_index(model: "TextEnt", recall: float = 0.95) -> dict[str, Any]:
    """Add an index to a saved model's folder, probing as few lists as reach `recall`. Returns what was measured."""
    require(0 < recall <= 1, "--recall", recall, "a value above 0 and at most 1")
    if model.path is None:
        raise UserError("an index is kept in the model's folder; load the model from one")
    faiss, vectors, random = import_extra("faiss", "index"), model.entity_vectors, np.random.default_rng(0)
    count = max(min(math.isqrt(len(vectors)), len(vectors) // _SAMPLES_A_LIST), 1)
    add_preassigned = import_extra("faiss.contrib.ivf_tools", "index").add_preassigned
    lists = faiss.index_factory(_padded(vectors[:1]).shape[1], f"IVF{count},SQ8", faiss.METRIC_INNER_PRODUCT)
    lists.cp.min_points_per_centroid = 1
    with Progress("Indexing", len(vectors), "entities") as progress:
        sample = np.sort(random.permutation(len(vectors))[: count * _SAMPLES_A_LIST])
        lists.train(_padded(unit_rows(vectors[sample])))
        # The exact scan finds each row's list several times faster than Faiss's own float32 product does.
        centres = Directions(lists.quantizer.reconstruct_n(0, count))
        for first in range(0, len(vectors), _ROWS_A_RUN):
            units = _padded(unit_rows(vectors[first : first + _ROWS_A_RUN]))
            add_preassigned(lists, units, centres.nearest(units, 1)[0].ravel())
            progress.advance(len(units))
    index = ApproximateIndex(vectors, lists)
    tuning, held_out = _Probe(model, random), _Probe(model, random)
    while lists.nprobe < count and min(tuning.recall(index).values()) < recall:
        lists.nprobe = min(math.ceil(lists.nprobe * 1.5), count)
    report = {"lists": count, "probes": lists.nprobe, f"recall_at_{K}": held_out.recall(index)}
    with atomic_path(model.path / FOLDER) as partial:
        partial.mkdir()
        with (partial / LISTS).open("wb") as file:
            faiss.write_index(lists, faiss.PyCallbackIOWriter(file.write))
        files = describe_files(partial, [LISTS])
        INDEX.write(partial, report | {"entities": _entities(model.path), "files": files})
    return report


class _Probe:
    """Queries of both kinds that a model answers, with their exact answers. Titles stand in for users' texts."""

    def __init__(self, model: "TextEnt", random: np.random.Generator) -> None:
        rows = random.integers(len(model), size=QUERIES)
        titles = model.encode([model.vocabulary.targets[row] for row in rows])
        queries = {"entities": model.entity_vectors[rows], "titles": titles[titles.any(1)]}
        self._cases = {
            kind: (vectors, model.directions.nearest(vectors, K)[0])
            for kind, vectors in queries.items()
            if len(vectors)
        }

    def recall(self, index: ApproximateIndex) -> dict[str, float]:
        return {
            kind: float((index.nearest(vectors, K)[0][:, None, :] == exact[:, :, None]).any(2).mean())
            for kind, (vectors, exact) in self._cases.items()
        }


def _padded(units: np.ndarray) -> np.ndarray:
    """Faiss scans 8-bit codes with SIMD only if their length is a multiple of its registers' width."""
    return np.pad(units, ((0, 0), (0, -units.shape[1] % 16)))


def _entities(folder: Path) -> str:
    entry = MODEL.read(folder)["files"][ENTITIES]
    return entry.get("sha256") or cache_key(entry)
