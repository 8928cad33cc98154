"""A prepared data set: WebDataset tars of blocks, the vocabulary, and a manifest of counts and checksums.

A sample is one int32 `.npy` array: the lengths of the fields of a `Block`, then the fields end to end. It holds
records, and all records of a page are in one sample.
"""

import hashlib
import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from textent_dist.corpus.block import Block, join_blocks, join_records, page_bounds, slice_block
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.vocabulary import TENSORS, VOCABULARY, Vocabulary
from textent_dist.io.atomic import atomic_path
from textent_dist.io.checksums import describe_file
from textent_dist.io.storage import crc32, is_url, read_range
from textent_dist.io.stored import StoredFormat
from textent_dist.runtime.errors import UserError

SOURCE, QUERIES, READING = "source", "queries.json", "reading.json"
LEFT_OUT, PROBLEMS = "left-out.jsonl.zst", "problems.jsonl"
DATASET = StoredFormat(
    "dataset",
    2,
    "manifest.json",
    owned=(
        "shard-[0-9]*.tar",
        "source-[0-9]*.jsonl.zst",
        "vocabulary.json",
        "vocabulary.safetensors",
        LEFT_OUT,
        PROBLEMS,
        QUERIES,
        READING,
    ),
)
BLOCK_DOCUMENTS, BLOCK_WORDS = 1000, 130_000
SHARD_BYTES = 256 << 20
_PIECE = 32 << 20


class BlockEntry(NamedTuple):
    documents: int
    """Pages, however many records each has."""
    words: int
    links: int
    shard: str
    offset: int
    size: int
    crc32: int


def is_dataset(location: str | Path) -> bool:
    """A URL can be nothing else."""
    manifest = Path(location) / DATASET.file
    return is_url(location) or (manifest.is_file() and b"textent-dataset" in manifest.read_bytes()[:100])


class Dataset:
    def __init__(self, location: str | Path) -> None:
        self.location = str(location).rstrip("/") if is_url(location) else str(Path(location).absolute())
        if is_url(location):
            manifest = DATASET.parse(self._read(DATASET.file), f"{self.location}/{DATASET.file}")
        else:
            manifest = DATASET.read(Path(location))
        try:
            self.config = CorpusConfig(**manifest["config"])
            self.fingerprint: str = manifest["fingerprint"]
            self.summary: dict[str, Any] = manifest["summary"]
            self.blocks = [BlockEntry(**entry) for entry in manifest["blocks"]]
            self._files: dict[str, dict[str, int]] = manifest["files"]
            intact = self.fingerprint == _fingerprint(self.blocks, self._files)
        except (KeyError, TypeError):
            intact = False
        if not intact:
            raise UserError(f"{self.location}/{DATASET.file} is damaged; copy or prepare the data again")
        self.documents = sum(entry.documents for entry in self.blocks)

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Dataset, (self.location,)  # a worker maps the vocabulary and does not get a copy

    @cached_property
    def vocabulary(self) -> Vocabulary:
        self.file(VOCABULARY.file)
        return Vocabulary.load(self.file(TENSORS).parent)

    def read_block(self, number: int) -> Block:
        """A block's pages, each as one document."""
        records = self.read_records(number)
        return records if len(records.targets) == self.blocks[number].documents else join_records(records)

    def read_records(self, number: int) -> Block:
        """A block as its shard holds it, with a long page in several records."""
        entry = self.blocks[number]
        data = self._read(entry.shard, entry.offset, entry.size, entry.crc32)
        header_end = 10 + int.from_bytes(data[8:10], "little")  # an .npy file gives its header's length there
        values = np.frombuffer(data, np.int32, offset=header_end).copy()  # writable
        fields = len(Block._fields)
        lengths, content = values[:fields], values[fields:]
        return Block(*np.split(content, np.cumsum(lengths[:-1])))

    def queries(self) -> list[tuple[int, str]]:
        """The passages that `corpus.holdout` kept from training, each with its document's target."""
        return list(map(tuple, json.loads(self.file(QUERIES).read_bytes()))) if QUERIES in self._files else []

    @property
    def has_source(self) -> bool:
        """One that was made of blocks, and not of a corpus, has no documents."""
        return any(name.startswith(SOURCE) for name in self._files)

    def source_files(self) -> list[Path]:
        """The documents as they were read, redirects and filtered ones too, without the held-out passages."""
        names = [name for name in self._files if name.startswith(SOURCE)]
        return list(map(self.file, names or [SOURCE]))

    def file(self, name: str) -> Path:
        """A checked local path to one of the files beside the shards. A remote file is fetched into the cache."""
        if name not in self._files:
            raise UserError(f"{self.location} has no {name}; prepare the data from its corpus")
        size, crc = self._files[name]["size"], self._files[name]["crc32"]
        path = Path(self.location, name)
        if is_url(self.location):
            from platformdirs import user_cache_path

            path = user_cache_path("textent") / "datasets" / self.fingerprint / name
            if not path.is_file() or describe_file(path) != self._files[name]:
                with atomic_path(path) as partial, partial.open("wb") as copy:
                    for start in range(0, size, _PIECE):
                        copy.write(self._read(name, start, min(_PIECE, size - start)))
        if not path.is_file() or describe_file(path) != {"size": size, "crc32": crc}:
            raise UserError(f"{self.location}/{name} is missing or damaged; copy or prepare the data again")
        return path

    def _read(self, name: str, start: int = 0, size: int | None = None, crc: int | None = None) -> bytes:
        try:
            return read_range(f"{self.location}/{name}", start, size, crc)
        except FileNotFoundError:
            raise UserError(f"{self.location}/{name} is missing; check the path, or prepare the data again") from None
        except PermissionError as error:
            raise UserError(f"{self.location}/{name} may not be read ({error}); check the credentials") from None


def write_dataset(out: Path, blocks: Iterable[Block], vocabulary: Vocabulary, config: CorpusConfig) -> Dataset:
    """Blocks may be of any size."""
    with DATASET.writing(Path(out)) as folder:
        vocabulary.save(folder)
        write_manifest(folder, write_shards(folder, blocks), config, {})
    return Dataset(out)


def write_shards(folder: Path, blocks: Iterable[Block]) -> list[BlockEntry]:
    """WebDataset's format is a plain tar of files named KEY.EXTENSION. Its own writer would import torch."""
    entries: list[BlockEntry] = []
    samples = _recut(blocks)
    for number, first in enumerate(samples):
        shard = f"shard-{number:05}.tar"
        with (folder / shard).open("wb", 1 << 20) as file, tarfile.TarFile(mode="w", fileobj=file) as tar:
            for block in chain([first], samples):
                sample = io.BytesIO()
                np.save(sample, np.concatenate([list(map(len, block)), *block], dtype=np.int32))
                member = tarfile.TarInfo(f"{len(entries):08}.npy")
                member.size = sample.tell()
                counts = len(page_bounds(block)) - 1, len(block.words), len(block.link_targets)
                offset = file.tell() + tarfile.BLOCKSIZE  # after the member's header
                entries.append(BlockEntry(*counts, shard, offset, member.size, crc32(sample.getbuffer())))
                sample.seek(0)
                tar.addfile(member, sample)
                if file.tell() >= SHARD_BYTES:
                    break
    return entries


def write_manifest(folder: Path, blocks: list[BlockEntry], config: CorpusConfig, summary: dict[str, Any]) -> None:
    """Describes the shards, and every other file that is in the folder by now."""
    files = {path.name: describe_file(path) for path in sorted(folder.iterdir()) if path.suffix != ".tar"}
    content = {"fingerprint": _fingerprint(blocks, files), "config": asdict(config), "summary": summary}
    DATASET.write(folder, content | {"files": files, "blocks": [entry._asdict() for entry in blocks]})


def _recut(blocks: Iterable[Block]) -> Iterator[Block]:
    """Blocks of the standard size, which do not depend on how the input was divided. No page is divided."""
    rest = None
    for block in blocks:
        joined, start = block if rest is None else join_blocks([rest, block]), 0
        bounds = page_bounds(joined)
        word_offsets = joined.word_offsets[bounds]
        while True:
            by_words = np.searchsorted(word_offsets, word_offsets[start] + BLOCK_WORDS)
            stop = min(start + BLOCK_DOCUMENTS, int(by_words))
            if stop >= len(bounds):
                break
            yield slice_block(joined, bounds[start], bounds[stop])
            start = stop
        rest = slice_block(joined, bounds[start], bounds[-1])
    if rest is not None and len(rest.targets):
        yield rest


def _fingerprint(blocks: list[BlockEntry], files: dict[str, dict[str, int]]) -> str:
    """Of what training reads. The report is left out, since it names the paths of the input."""
    read = [files.get(name) for name in (VOCABULARY.file, TENSORS)]
    return hashlib.sha256(json.dumps([blocks, read]).encode()).hexdigest()[:32]
