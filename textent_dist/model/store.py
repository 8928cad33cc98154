"""The model folder: writing it, and opening it with its sizes and checksums checked."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.checksums import check_files, describe_files
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import Pieces, open_tensors, write_tensors
from textent_dist.model.card import model_card
from textent_dist.model.encoder import Encoder
from textent_dist.model.names import index_names
from textent_dist.model.nearest import Directions, quantize

VOCABULARY = "vocabulary"
ENCODER = "encoder.safetensors"
ENTITIES = "entities.safetensors"
DERIVED = "derived.safetensors"
"""What could be computed from the others, but not quickly: projected words, 8-bit directions and name keys."""
MODEL = StoredFormat(
    "model",
    2,
    "model.json",
    owned=(
        ENCODER,
        ENTITIES,
        DERIVED,
        "README.md",
        "metrics.jsonl",
        "problems.jsonl",
        "changes.jsonl",
        "monitors",
        f"{VOCABULARY}/vocabulary.*",
        "index/index.json",
        "index/lists.faiss",
    ),
)


class Stored(NamedTuple):
    vocabulary: Vocabulary
    tables: dict[str, np.ndarray]
    derived: dict[str, np.ndarray]
    config: dict[str, Any]
    summary: dict[str, Any]
    fingerprint: str


class Predecessor(NamedTuple):
    """A model with the same encoder, whose work need not be done again."""

    fingerprint: str
    word_vectors: np.ndarray
    directions: Directions
    same: np.ndarray
    """Whether each of the new model's entities has the same row and vector."""


def write_model(
    folder: Path,
    vocabulary: Vocabulary,
    tables: Mapping[str, np.ndarray | Pieces],
    config: Mapping[str, Any],
    summary: Mapping[str, Any],
    before: Predecessor | None = None,
) -> None:
    """Fill an existing, empty folder. The caller makes that atomic. No table needs to fit in memory."""
    (folder / VOCABULARY).mkdir()
    vocabulary.save(folder / VOCABULARY)
    write_tensors(folder / ENCODER, {name: table for name, table in tables.items() if name != "targets"})
    write_tensors(folder / ENTITIES, {"targets": tables["targets"]})
    saved = open_tensors(folder / ENCODER) | open_tensors(folder / ENTITIES)
    encoder, paths = Encoder(vocabulary, saved, config), [ENCODER, ENTITIES]
    paths += sorted(f"{VOCABULARY}/{path.name}" for path in (folder / VOCABULARY).iterdir())
    with ThreadPoolExecutor(1) as meanwhile:
        fingerprint = meanwhile.submit(lambda: before.fingerprint if before else encoder.fingerprint())
        files = meanwhile.submit(describe_files, folder, paths)
        write_tensors(folder / DERIVED, _derive(encoder, saved, before))
        derived_file = describe_files(folder, [DERIVED])
    header = {
        "fingerprint": fingerprint.result(),
        "encoder": encoder.settings,
        "counts": {name: len(getattr(vocabulary, name)) for name in ("words", "contexts", "targets")},
        "config": config,
        "summary": summary,
        "files": files.result() | derived_file,
    }
    MODEL.write(folder, header)
    (folder / "README.md").write_text(model_card(header), encoding="utf-8")


def _derive(
    encoder: Encoder, tables: Mapping[str, np.ndarray], before: Predecessor | None
) -> dict[str, np.ndarray | Pieces]:
    codes = quantize(tables["targets"], before.directions, before.same) if before else quantize(tables["targets"])
    derived: dict[str, np.ndarray | Pieces] = {**codes, **index_names(encoder.vocabulary)}
    if encoder.variant == "full":
        words = tables["inputs"][: len(encoder.vocabulary.words)]
        projected = (encoder.project(words[run], 0) for run in row_chunks(len(words)))
        derived["word_vectors"] = before.word_vectors if before else Pieces(words.shape, projected)
    return derived


def read_model(folder: Path, verify: bool = False) -> Stored:
    with MODEL.opening(folder) as header:
        check_files(folder, header["files"])
        tables = open_tensors(folder / ENCODER) | open_tensors(folder / ENTITIES)
        vocabulary, config = Vocabulary.load(folder / VOCABULARY), header["config"]
        if Encoder(vocabulary, tables, config).settings != header["encoder"]:
            raise ValueError("its config is not the one that the model was trained with")
        derived = open_tensors(folder / DERIVED)
        return Stored(vocabulary, tables, derived, config, header["summary"], header["fingerprint"])
