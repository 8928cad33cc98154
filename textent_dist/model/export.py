"""Vectors in other programs' formats. Words are projected, so that words and entities share one space."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol
from urllib.parse import quote

import numpy as np
import orjson
from xopen import xopen

from textent_dist.arrays.chunks import row_chunks
from textent_dist.corpus.entities import Entity
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.files import plain_suffix
from textent_dist.io.formulas import guarded
from textent_dist.io.outputs import check_out_file, writing
from textent_dist.io.word2vec import ENTITY_PREFIX, entity_name
from textent_dist.model.encoder import Encoder
from textent_dist.model.store import Stored
from textent_dist.runtime.errors import UserError, import_extra, suggestion
from textent_dist.runtime.progress import Progress, log

FORMATS = ("word2vec", "word2vec-binary", "wikipedia2vec", "tsv", "parquet")
ROWS = ("entities", "words", "all")
_BY_SUFFIX = {".tsv": "tsv", ".parquet": "parquet"}
_CELL_BREAKS = re.compile(r"[\t\r\n]+")
_ROWS_A_GROUP = 1 << 15


class Model(Protocol):
    """What an export needs of a `TextEnt`."""

    vocabulary: Vocabulary
    encoder: Encoder
    stored: Stored | None
    dim: int

    @property
    def entity_vectors(self) -> np.ndarray: ...

    @property
    def fingerprint(self) -> str: ...


class Chunk(NamedTuple):
    """Consecutive rows of the table of words or of entities."""

    kind: str
    rows: slice
    vectors: np.ndarray


def output_paths(out: Path, format: str | None) -> list[Path]:
    """The projector takes its labels from a second file."""
    return [out, out.with_suffix(".metadata.tsv")] if _format(out, format) == "tsv" else [out]


def export_vectors(model: Model, out: Path, format: str | None, rows: str | None) -> None:
    format = _format(out, format)
    rows = _choice("--rows", rows or ("entities" if format in ("tsv", "parquet") else "all"), ROWS)
    tables = {}
    if rows != "entities" and model.encoder.variant != "entity":
        tables["word"] = model.encoder.word_vectors
    if rows != "words":
        tables["entity"] = model.entity_vectors
    if not (total := sum(map(len, tables.values()))):
        raise UserError("this model has no word vectors; export its entities")
    for path in output_paths(out, format):
        check_out_file(path, overwrite=True, inputs=model.stored.paths if model.stored else ())
    with ExitStack() as stack:
        paths = [stack.enter_context(writing(path)) for path in output_paths(out, format)]
        files = [stack.enter_context(xopen(path, "wb", threads=0)) for path in paths]
        chunks = _chunks(tables, stack.enter_context(Progress("Exporting", total, "vectors")))
        if format == "parquet":
            _write_parquet(files[0], model, chunks)
        elif format == "tsv":
            _write_projector(files[0], files[1], model, chunks)
        elif format == "wikipedia2vec":
            _write_named(files[0], model, chunks, "\t", binary=False)
        else:
            files[0].write(f"{total} {model.dim}\n".encode())
            _write_named(files[0], model, chunks, " ", binary=format == "word2vec-binary")
        if model.stored:
            model.stored.files.check_unchanged()
    log.info(f"Wrote {total:,} vectors to {' and '.join(map(str, output_paths(out, format)))}")


def _format(out: Path, asked: str | None) -> str:
    suffix = plain_suffix(out)
    format = _choice("--format", asked or _BY_SUFFIX.get(suffix, "word2vec"), FORMATS)
    if format in ("tsv", "parquet") and out.suffix.lower() != suffix:
        raise UserError(f"the readers of {format} take no compressed file; leave {out.suffix} off --out")
    return "word2vec-binary" if (format, suffix) == ("word2vec", ".bin") else format


def _choice(option: str, value: str, choices: tuple[str, ...]) -> str:
    if value.lower() not in choices:
        raise UserError(f"{option} {value} is unknown; {suggestion(value, choices)}")
    return value.lower()


def _chunks(tables: dict[str, np.ndarray], progress: Progress) -> Iterator[Chunk]:
    for kind, table in tables.items():
        for rows in row_chunks(len(table)):
            yield Chunk(kind, rows, table[rows])
            progress.advance(rows.stop - rows.start)


def _numbers(vectors: np.ndarray, separator: str) -> list[bytes]:
    """Each row in the fewest digits that read back exactly."""
    text = orjson.dumps(vectors, option=orjson.OPT_SERIALIZE_NUMPY)
    return [row.replace(b",", separator.encode()) for row in text[2:-2].split(b"],[")]


def _write_named(file: IO[bytes], model: Model, chunks: Iterator[Chunk], separator: str, binary: bool) -> None:
    names = {
        "word": list(model.vocabulary.words),
        "entity": _entity_names(list(model.vocabulary.targets), spaces=separator == "\t"),
    }
    for kind, rows, vectors in chunks:
        values = [vector.tobytes() for vector in vectors] if binary else _numbers(vectors, " ")
        pairs = zip(names[kind][rows], values, strict=True)
        file.write(b"".join(b"%s%s\n" % ((name + separator).encode(), value) for name, value in pairs))


def _entity_names(titles: list[str], spaces: bool) -> list[str]:
    """Where titles would share a name (`max size`, `max_size`), all but the plainly spaced one are percent-encoded."""
    plain = [" ".join(title.split()) for title in titles]
    names = [ENTITY_PREFIX + title for title in plain] if spaces else list(map(entity_name, titles))
    uses = Counter(names)
    for row, title in enumerate(titles):
        if uses[names[row]] > 1 and (title != plain[row] or ("_" in title and not spaces)):
            names[row] = ENTITY_PREFIX + quote(title).replace("_", "%5F")
            log.warning(f"{title!r} is exported as {names[row]}, since another title has its usual name")
    return names


def _labels(model: Model, chunk: Chunk) -> list[Entity]:
    rows = range(chunk.rows.start, chunk.rows.stop)
    if chunk.kind == "word":
        return [Entity(model.vocabulary.words[row]) for row in rows]
    return list(map(model.vocabulary.entity, rows))


def _write_projector(vectors: IO[bytes], metadata: IO[bytes], model: Model, chunks: Iterator[Chunk]) -> None:
    metadata.write(b"title\tkind\tid\turl\n")
    for chunk in chunks:
        vectors.write(b"\n".join(_numbers(chunk.vectors, "\t")) + b"\n")
        for title, id, url, _ in _labels(model, chunk):
            cells = map(_projector_cell, (title, chunk.kind, id or "", url or ""))
            metadata.write("\t".join(cells).encode() + b"\n")


def _projector_cell(text: str) -> str:
    """The projector splits at every tab and line end, and shows quotes as they are, so as few are used as can be."""
    text = guarded(_CELL_BREAKS.sub(" ", text).strip())
    return '"' + text.replace('"', '""') + '"' if text.startswith('"') else text


def _write_parquet(file: IO[bytes], model: Model, chunks: Iterator[Chunk]) -> None:
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    types = dict.fromkeys(("title", "id", "url"), arrow.string()) | {"aliases": arrow.list_(arrow.string())}
    types |= {"kind": arrow.string(), "vector": arrow.list_(arrow.float32(), model.dim)}
    schema = arrow.schema(types, {"fingerprint": model.fingerprint})
    group: list[Any] = []
    with parquet.ParquetWriter(file, schema, use_dictionary=["kind"]) as writer:
        for chunk in chunks:
            if sum(map(len, group)) >= _ROWS_A_GROUP:
                writer.write_table(arrow.Table.from_batches(group))
                group = []
            vectors = arrow.FixedSizeListArray.from_arrays(chunk.vectors.reshape(-1), model.dim)
            columns = [*zip(*_labels(model, chunk), strict=True), [chunk.kind] * len(vectors), vectors]
            group.append(arrow.record_batch(columns, schema=schema))
        writer.write_table(arrow.Table.from_batches(group))
