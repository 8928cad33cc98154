"""An approximate index for millions of entities: Faiss's inverted lists of 8-bit directions, then exact cosines."""

import math
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from textent_dist.arrays.vectors import unit_rows
from textent_dist.io.cache_keys import cache_key
from textent_dist.io.checksums import describe_files
from textent_dist.io.contents import VerifiedFiles
from textent_dist.io.outputs import claim
from textent_dist.io.stored import StoredFormat
from textent_dist.model.nearest import Directions
from textent_dist.model.store import ENTITIES, MODEL, Stored
from textent_dist.runtime.errors import UserError, import_extra
from textent_dist.runtime.progress import Progress
from textent_dist.runtime.settings import require

FOLDER, LISTS = "index", "lists.faiss"
INDEX = StoredFormat("index", 2, "index.json", owned=(LISTS,))
DEFAULT_RECALL = 0.95
K, QUERIES = 10, 500
_SAMPLES_A_LIST, _SPARE, _ROWS_A_CHUNK = 40, 10, 1 << 15


class LoadedModel(Protocol):
    """What indexing needs of a `TextEnt`."""

    path: Path | None
    stored: Stored | None


class ApproximateIndex:
    def __init__(self, vectors: np.ndarray, lists: Any, files: VerifiedFiles | None = None) -> None:
        """`lists` is the Faiss index. If it was read from `files`, it points into their contents."""
        self._vectors, self.lists, self._files = vectors, lists, files

    def nearest(self, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        """As `Directions.nearest`, but where the probed lists hold fewer than `k` entities, the rest are row -1."""
        if self._files:
            self._files.check_often()
        units = unit_rows(queries)
        rows = self.lists.search(_padded(units), min(k + _SPARE, len(self._vectors)))[1]
        scores = np.array([unit_rows(self._vectors[found]) @ unit for found, unit in zip(rows, units, strict=True)])
        scores[rows < 0] = -np.inf
        order = np.arange(len(rows))[:, None], np.lexsort((rows, -scores))[:, :k]
        return rows[order], scores[order]


def open_index(model: Stored) -> ApproximateIndex:
    """The index in a model's folder. It is mapped or copied as the model is."""
    faiss, folder = import_extra("faiss", "index"), model.files.folder
    header = INDEX.read(folder / FOLDER) if (folder / FOLDER / INDEX.file).exists() else {}
    if header.get("entities") != _entities_key(model):
        raise UserError(f"{folder} has no approximate index of its entities; run: textent index {folder}")
    with INDEX.naming_damage(folder / FOLDER):
        files = VerifiedFiles(folder / FOLDER, header["files"], model.files.in_memory)
        content = files.contents[LISTS]
    lists = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(content), content.size))
    return ApproximateIndex(model.tables["targets"], lists, files)


def build_index(model: LoadedModel, recall: float = DEFAULT_RECALL) -> dict[str, Any]:
    """Add an index to a loaded model's folder, probing as few lists as reach `recall`. Returns what was measured."""
    require(0 < recall <= 1, "--recall", recall, "a value above 0 and at most 1")
    if model.stored is None or model.path is None:
        raise UserError("an index is kept in the model's folder; load the model from one")
    with claim(model.path):
        if MODEL.read(model.path)["files"] != model.stored.files.manifest:
            raise UserError(f"{model.path} has been replaced since it was opened; open it again")
        with INDEX.writing(model.path / FOLDER) as folder:
            return write_index(folder, model.stored, recall)


def write_index(folder: Path, model: Stored, recall: float) -> dict[str, Any]:
    """Fill an empty folder with an index of the model's entities."""
    faiss, vectors, random = import_extra("faiss", "index"), model.tables["targets"], np.random.default_rng(0)
    lists = _fill_lists(vectors, random)
    index = ApproximateIndex(vectors, lists)
    tuning, held_out = _Probe(model, random), _Probe(model, random)
    while lists.nprobe < lists.nlist and min(tuning.recall(index).values()) < recall:
        lists.nprobe = min(math.ceil(lists.nprobe * 1.5), lists.nlist)
    report = {"lists": lists.nlist, "probes": lists.nprobe, f"recall_at_{K}": held_out.recall(index)}
    model.files.check_unchanged()
    with (folder / LISTS).open("wb") as file:
        faiss.write_index(lists, faiss.PyCallbackIOWriter(file.write))
    about = {"wanted_recall": recall, "entities": _entities_key(model), "files": describe_files(folder, [LISTS])}
    INDEX.write(folder, report | about)
    return report


def wanted_recall(model_folder: Path) -> float | None:
    """What a model's index was built for, if it has one. Release 0.2.0 did not record it."""
    if not (model_folder / FOLDER / LISTS).is_file():
        return None
    try:
        header = INDEX.read(model_folder / FOLDER)
        return float(header.get("wanted_recall") or max(DEFAULT_RECALL, min(header[f"recall_at_{K}"].values())))
    except (UserError, LookupError):  # a damaged index is built again as well
        return DEFAULT_RECALL


def _fill_lists(vectors: np.ndarray, random: np.random.Generator) -> Any:
    """Cluster a sample of the directions, and put every row in the list of its nearest centre."""
    faiss = import_extra("faiss", "index")
    add_preassigned = import_extra("faiss.contrib.ivf_tools", "index").add_preassigned
    count = max(min(math.isqrt(len(vectors)), len(vectors) // _SAMPLES_A_LIST), 1)
    width = _padded(vectors[:1]).shape[1]
    lists = faiss.index_factory(width, f"IVF{count},SQ8", faiss.METRIC_INNER_PRODUCT)
    lists.cp.min_points_per_centroid = 1
    with Progress("Indexing", len(vectors), "entities") as progress:
        sample = np.sort(random.permutation(len(vectors))[: count * _SAMPLES_A_LIST])
        lists.train(_padded(unit_rows(vectors[sample])))
        # The exact scan finds each row's list several times faster than Faiss's own float32 product does.
        centres = Directions(lists.quantizer.reconstruct_n(0, count))
        for first in range(0, len(vectors), _ROWS_A_CHUNK):
            units = _padded(unit_rows(vectors[first : first + _ROWS_A_CHUNK]))
            add_preassigned(lists, units, centres.nearest(units, 1)[0].ravel())
            progress.advance(len(units))
    return lists


class _Probe:
    """Queries of both kinds that a model answers, with their exact answers. Titles stand in for users' texts."""

    def __init__(self, model: Stored, random: np.random.Generator) -> None:
        entities = model.tables["targets"]
        rows = random.integers(len(entities), size=QUERIES)
        titles = model.encoder.encode([model.vocabulary.targets[row] for row in rows])
        queries = {"entities": entities[rows], "titles": titles[titles.any(1)]}
        exact = Directions(entities, model.derived)
        self._cases = {
            kind: (vectors, exact.nearest(vectors, K)[0]) for kind, vectors in queries.items() if len(vectors)
        }

    def recall(self, index: ApproximateIndex) -> dict[str, float]:
        """By kind of query, the share of the exact answers that the index finds."""
        recalls = {}
        for kind, (vectors, exact) in self._cases.items():
            found = index.nearest(vectors, K)[0]  # [queries, K], as is `exact`
            recalls[kind] = float((found[:, None, :] == exact[:, :, None]).any(2).mean())
        return recalls


def _padded(units: np.ndarray) -> np.ndarray:
    """Faiss scans 8-bit codes with SIMD only if their length is a multiple of its registers' width."""
    return np.pad(units, ((0, 0), (0, -units.shape[1] % 16)))


def _entities_key(model: Stored) -> str:
    """Tells whether an index is of these entity vectors."""
    entry = model.files.manifest[ENTITIES]
    return entry.get("sha256") or cache_key(entry)
