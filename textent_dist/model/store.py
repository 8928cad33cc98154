"""The model folder: writing it, and opening it with its sizes and checksums checked."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.corpus import vocabulary as vocabularies
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.checksums import damaged, describe_files
from textent_dist.io.contents import VerifiedFiles
from textent_dist.io.private import PRIVATE_FOLDER
from textent_dist.io.storage import crc32
from textent_dist.io.stored import StoredFormat
from textent_dist.io.tensors import Pieces, open_tensors, parse_tensors, write_tensors
from textent_dist.model.card import model_card
from textent_dist.model.encoder import Encoder
from textent_dist.model.names import index_names
from textent_dist.model.nearest import Directions, quantize
from textent_dist.model.text_index import PUBLIC, TEXT_INDEX, StoredText, open_text
from textent_dist.runtime.errors import UserError

VOCABULARY = "vocabulary"
ENCODER = "encoder.safetensors"
ENTITIES = "entities.safetensors"
DERIVED = "derived.safetensors"
"""What could be computed from the others, but not quickly: projected words, 8-bit directions and name keys."""
CARD, METRICS, CHANGES, MONITORS = "README.md", "metrics.jsonl", "changes.jsonl", "monitors"
MODEL = StoredFormat(
    "model",
    2,
    "model.json",
    owned=(
        ENCODER,
        ENTITIES,
        DERIVED,
        METRICS,
        CHANGES,
        MONITORS,
        f"{VOCABULARY}/vocabulary.json",
        f"{VOCABULARY}/vocabulary.safetensors",
        "index/index.json",
        "index/lists.faiss",
        ".index.lock",
        f".{PUBLIC}.lock",
        *(f"{PUBLIC}/{name}" for name in (TEXT_INDEX.file, *TEXT_INDEX.owned)),
        PRIVATE_FOLDER,
        "problems.jsonl",  # of release 0.2.0
    ),
    merged=(CARD,),
)
LOCAL_FILE = "<local file>"
"""Stands for a path in the saved config, which is published with the model."""
_PATH_SETTINGS = (("corpus", "whitelist"), ("init", "file"), ("init", "corpus"))


class Stored(NamedTuple):
    """What a model folder holds."""

    vocabulary: Vocabulary
    encoder: Encoder
    tables: dict[str, np.ndarray]
    derived: dict[str, np.ndarray]
    config: dict[str, Any]
    summary: dict[str, Any]
    fingerprint: str
    files: VerifiedFiles
    reading: dict[str, Any] | None
    """The public part of how its corpus was read, which release 0.2.0 did not record."""
    text: StoredText | None
    had_text: bool
    """Whether it was saved with a text index, which a copy may lack."""

    @property
    def paths(self) -> list[Path]:
        """The files that the model is read from."""
        paths = [self.files.folder / name for name in (MODEL.file, *self.files.manifest)]
        if self.text:
            paths += [self.text.files.folder / name for name in (TEXT_INDEX.file, *self.text.files.manifest)]
        return paths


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
    reading: Mapping[str, Any] | None = None,
    has_text: bool = False,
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
        "config": _without_paths(config),
        "reading": reading or {},
        "text_index": has_text,
        "summary": summary,
        "files": files.result() | derived_file,
    }
    MODEL.write(folder, header | {"crc32": _header_checksum(header)})
    (folder / CARD).write_text(model_card(header), encoding="utf-8")


def _without_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    public = dict(config)
    for section, key in _PATH_SETTINGS:
        if public.get(section, {}).get(key):
            public[section] = public[section] | {key: LOCAL_FILE}
    return public


def _header_checksum(header: Mapping[str, Any]) -> int:
    """Of the values, so that line ends and indentation may change."""
    values = {key: value for key, value in header.items() if key not in ("format", "version", "crc32")}
    return crc32(json.dumps(values, sort_keys=True).encode())


def _derive(
    encoder: Encoder, tables: Mapping[str, np.ndarray], before: Predecessor | None
) -> dict[str, np.ndarray | Pieces]:
    codes = quantize(tables["targets"], before.directions, before.same) if before else quantize(tables["targets"])
    derived: dict[str, np.ndarray | Pieces] = {**codes, **index_names(encoder.vocabulary)}
    if encoder.variant == "full":
        words = tables["inputs"][: len(encoder.vocabulary.words)]
        projected = (encoder.project(words[chunk], 0) for chunk in row_chunks(len(words)))
        derived["word_vectors"] = before.word_vectors if before else Pieces(words.shape, projected)
    return derived


def read_model(folder: Path, in_memory: bool = False, with_text: bool = True) -> Stored:
    """Every file is checked against one header, so the result is never a mixture of two models."""
    header = MODEL.read(folder)
    while True:
        try:
            return _read_files(folder, header, in_memory, with_text)
        except UserError:
            before, header = header, MODEL.read(folder)
            if header == before:  # or else the folder was replaced meanwhile, and is not damaged
                raise


def _read_files(folder: Path, header: dict[str, Any], in_memory: bool, with_text: bool) -> Stored:
    def tensors(name: str) -> dict[str, np.ndarray]:
        return parse_tensors(files.contents[name], files.folder / name)

    with MODEL.naming_damage(folder):
        files = VerifiedFiles(folder, header["files"], in_memory)
        vocabulary, tables = _vocabulary(files), tensors(ENCODER) | tensors(ENTITIES)
        config, derived = header["config"], tensors(DERIVED)
        encoder = Encoder(vocabulary, tables, config)
        if encoder.settings != header["encoder"]:
            raise ValueError("its config is not the one that the model was trained with")
        if "crc32" in header and header["crc32"] != _header_checksum(header):
            raise damaged(folder / MODEL.file, "its checksum is wrong")
        if "word_vectors" in derived:
            encoder.word_vectors = derived["word_vectors"]
        summary, fingerprint = header["summary"], header["fingerprint"]
        text, had_text = open_text(folder, vocabulary, in_memory) if with_text else None, bool(header.get("text_index"))
        if had_text and not text and MODEL.read(folder) != header:
            raise UserError(f"{folder} changed while it was being read")
        about = config, summary, fingerprint
        return Stored(vocabulary, encoder, tables, derived, *about, files, header.get("reading"), text, had_text)


def _vocabulary(files: VerifiedFiles) -> Vocabulary:
    settings, arrays = (f"{VOCABULARY}/{name}" for name in (vocabularies.VOCABULARY.file, vocabularies.TENSORS))
    header = vocabularies.VOCABULARY.parse(files.contents[settings].tobytes(), str(files.folder / settings))
    tensors = parse_tensors(files.contents[arrays], files.folder / arrays)
    return Vocabulary.from_stored(header, tensors)
