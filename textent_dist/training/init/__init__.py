"""Initialisation: the tables that training begins with, cached in one file from which every rank reads its rows."""

from pathlib import Path

import numpy as np

from textent_dist.corpus.shards import Dataset
from textent_dist.io.cache_keys import cache_key, file_stamp
from textent_dist.io.tensors import Pieces, open_tensors
from textent_dist.io.word2vec import ENTITY_PREFIX, read_word2vec
from textent_dist.runtime.errors import UserError
from textent_dist.training.init.cache import cached_init
from textent_dist.training.init.given import blend_in, given_tables, match
from textent_dist.training.recipe import InitConfig
from textent_dist.training.sections import ModelConfig

VERSION = 5
"""Part of the cache key: raise it when the same inputs come to give other tables."""
FEW_DOCUMENTS = 500
_GIVEN = "given"
"""The name of a marker array in every file whose tables are not spectral."""


def make_init(data: Dataset, model: ModelConfig, init: InitConfig, seed: int, cache: Path) -> Path:
    """Make the initial tables, or find them in the folder `cache`, and return their safetensors file.

    It holds `inputs` [words + contextual entities, dim], `id_weights` [words + contextual entities],
    `targets` [entities, dim] and, for the full variant, `projection` [dim, 2 * dim].
    """
    stamps = [_file_stamps(Path(source)) for source in (init.file, init.corpus) if source]
    key = cache_key((VERSION, data.fingerprint, model, init, seed, stamps))
    return cached_init(cache, key, lambda scratch: _tables(data, model, init, seed, scratch))


def is_spectral(init_file: Path) -> bool:
    """Whether these initial tables are spectral. The config cannot tell, since `init.method=file` gives either kind."""
    return _GIVEN not in open_tensors(init_file)


def source_files(source: Path) -> list[Path]:
    """The file that `init.file` or `init.corpus` names, or all that lies in the folder that it names."""
    return sorted(source.resolve().rglob("*")) if source.is_dir() else [source.resolve()]


def _file_stamps(source: Path) -> list[tuple[str, int, int]]:
    if not source.exists():
        raise UserError(f"{source} does not exist; check init.file and init.corpus")
    return [file_stamp(file) for file in source_files(source)]


def _tables(
    data: Dataset, model: ModelConfig, init: InitConfig, seed: int, scratch: Path
) -> dict[str, np.ndarray | Pieces]:
    vocabulary, dim = data.vocabulary, model.dim
    documents = np.concatenate([vocabulary.word_documents, vocabulary.context_documents])
    idf = (1 + np.log((1 + data.documents) / (1 + documents))).astype(np.float32)
    weights = idf * _rare_id_discount(data) if init.weighting == "idf" else np.ones_like(idf)
    tables: dict[str, np.ndarray | Pieces] = {"id_weights": weights}
    names, vectors = _given_vectors(data, init, dim, seed, scratch)
    has_entities = any(name.startswith(ENTITY_PREFIX) for name in names)
    blended = init.method == "file" and init.blend > 0 and not has_entities
    entity_weight = 1.0
    if init.method == "spectral" or blended:
        from textent_dist.training.init.spectral import spectral_tables

        given_rows = match(vocabulary, names)[0] if blended else None
        spectral = spectral_tables(data, model, init.spectral, idf**init.spectral.idf_power, seed, scratch)
        entity_weight = init.spectral.entity_weight
        if given_rows is not None:
            blend_in(spectral["inputs"], given_rows, vectors, init.blend)
        tables |= spectral
    elif (size := vectors.shape[1]) == dim:
        tables |= given_tables(vocabulary, names, vectors, seed)
        tables[_GIVEN] = np.ones(1, bool)
    else:
        raise UserError(f"{init.file} holds vectors of {size} numbers, and model.dim is {dim}; set model.dim={size}")
    if model.variant == "full":
        # W = [I, entity_weight * I], so a text begins as its mean word plus its weighted mean entity.
        tables["projection"] = np.kron([[1, entity_weight]], np.eye(dim)).astype(np.float32)
    return tables


def _rare_id_discount(data: Dataset) -> np.ndarray | np.float32:
    """Among few documents, most words seen once are ordinary ones, and must not decide a short query alone."""
    if data.documents >= FEW_DOCUMENTS:
        return np.float32(1)
    counts = np.maximum(np.concatenate([data.vocabulary.word_counts, data.vocabulary.context_counts]), 1)
    return (counts / (counts + 1)).astype(np.float32)


def _given_vectors(data: Dataset, init: InitConfig, dim: int, seed: int, scratch: Path) -> tuple[list[str], np.ndarray]:
    """The names and vectors that skip-gram or `init.file` gives. The other methods have none."""
    if init.method == "skipgram":
        from textent_dist.training.init.skipgram import train_skipgram

        return train_skipgram(data, init, dim, seed, scratch)
    if init.method == "file":
        return read_word2vec(Path(init.file))
    return [], np.zeros((0, dim), np.float32)
