"""Linking files into JSON Lines: in parallel, in input order, and from where a killed run stopped."""

import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO, Any

import orjson

from textent_dist.corpus.readers import ReadOptions
from textent_dist.corpus.readers.parts import workers_for
from textent_dist.io.atomic import atomic_path
from textent_dist.io.cache_keys import cache_key, file_stamp
from textent_dist.io.files import COMPRESSED, as_written, files_in
from textent_dist.io.outputs import check_out_file, claim
from textent_dist.linking.index import LINKER, TENSORS
from textent_dist.linking.linker import Linker
from textent_dist.linking.sources import Record, is_earlier_output, list_files, read_records
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, batched, map_partitions
from textent_dist.runtime.progress import Progress, log
from textent_dist.runtime.settings import require

BATCH_CHARACTERS = 1 << 20
_RECORD_OVERHEAD = 500  # what a record costs beyond its text, in characters
NATIVE_KEYS = ("title", "text", "links", "id", "url", "aliases")


@dataclass(frozen=True)
class LinkTask:
    """What to do with each record."""

    linker: Linker
    min_rho: float | None = None
    spans: bool = False
    """Link only the record's own `spans`, or its `links`. Those that get no entity are listed as `unlinked`."""
    candidates: int = 0
    aliases: bool = True

    def __post_init__(self) -> None:
        require(0 <= (self.min_rho or 0) <= 1, "--min-rho", self.min_rho, "a value from 0 to 1")

    def run(self, records: list[Record]) -> bytes:
        linked = (as_written(record, NATIVE_KEYS) | self._links(place, record) for place, record in records)
        return b"".join([orjson.dumps(record, str, orjson.OPT_APPEND_NEWLINE) for record in linked])

    def _links(self, place: str, record: dict[str, Any]) -> dict[str, Any]:
        text = record["text"]
        result: dict[str, Any] = {}
        if self.spans:
            spans = _given_spans(place, record)
            found, result["unlinked"] = [], []
            for (start, end), annotation in zip(spans, self.linker.link_spans(text, spans), strict=True):
                if annotation and annotation.rho >= (self.min_rho or 0):
                    found.append(annotation)
                else:
                    result["unlinked"].append({"start": start, "end": end})
        else:
            found = self.linker.annotate(text, self.min_rho)
        links = [annotation.to_json(self.aliases) for annotation in found]
        if self.candidates:
            listed = self.linker.span_candidates(text, [annotation[:2] for annotation in found], self.candidates)
            for link, candidates in zip(links, listed, strict=True):
                link["candidates"] = [candidate.to_json() for candidate in candidates]
        return {"links": links, **result}


def link_files(
    task: LinkTask,
    inputs: Sequence[str | Path],
    out: Path | None,
    *,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    lines: bool = False,
    workers: Workers = Workers(),  # noqa: B008
    overwrite: bool = False,
) -> None:
    """Write a line for each text to `out`, which appears only when it is whole, or else to standard output."""
    if out and out.suffix.lower() in (*COMPRESSED, ".csv", ".tsv", ".parquet"):
        raise UserError(f"{out} would hold plain JSON Lines; give --out a name that ends in .jsonl")
    files = list_files(inputs, options)
    if out:
        others = [(path, name) for path, name in files if not (out.exists() and out.samefile(path))]
        if len(others) < len(files) and is_earlier_output(out, others, options, lines):
            files = others
        check_out_file(out, overwrite, [*inputs, *(path for path, _ in files), *stored_files(task.linker)])
    job = _fingerprint(task, [path for path, _ in files], options, lines)
    input_bytes = sum(path.stat().st_size if path.is_file() else math.inf for path, _ in files)
    workers = workers_for(input_bytes, workers)
    output = _resumable(out, job) if out else nullcontext((sys.stdout.buffer, 0))
    with output as (stream, done), Progress("linking", None, "texts", done) as progress:
        records = islice(read_records(files, options, lines), done, None)
        batches = batched(records, lambda record: len(record[1]["text"]) + _RECORD_OVERHEAD, BATCH_CHARACTERS)
        for written in map_partitions(LinkTask.run, batches, shared=task, workers=workers):
            stream.write(written)
            stream.flush()
            progress.advance(written.count(b"\n"))


def stored_files(linker: Linker) -> list[Path]:
    """The files that a linker reads: its own and its model's."""
    files = [linker.path / name for name in (LINKER.file, TENSORS)] if linker.path else []
    model_folder = None if linker.model is None else linker.model.path
    return files + (files_in(model_folder) if model_folder else [])


def _given_spans(place: str, record: dict[str, Any]) -> list[tuple[int, int]]:
    try:
        listed = record["spans"] if "spans" in record else record["links"]
        listed = orjson.loads(listed or "[]") if isinstance(listed, str | None) else listed
        spans = [(span["start"], span["end"]) if isinstance(span, dict) else (span[0], span[1]) for span in listed]
        if all(type(start) is type(end) is int and 0 <= start <= end <= len(record["text"]) for start, end in spans):
            return spans
    except (LookupError, TypeError, ValueError):
        pass
    raise UserError(f'{place}: --spans needs "spans": [[start, end], ...], in code points within the text; check them')


def _fingerprint(task: LinkTask, files: list[Path], options: ReadOptions, lines: bool) -> str:
    """A digest of all that decides the output. A pipe's content cannot be known, so it never matches."""
    linker = task.linker
    files = [*files, linker.path / TENSORS if linker.path else Path(os.devnull)]
    stamps = [file_stamp(file) if file.is_file() else os.urandom(8) for file in files]
    linking = LINKER.version, linker.settings, linker.ignore, linker.model is not None and linker.model.fingerprint
    asked = task.min_rho, task.spans, task.candidates, task.aliases, options, lines
    return cache_key((stamps, linking, asked))


@contextmanager
def _resumable(out: Path, job: str) -> Iterator[tuple[IO[bytes], int]]:
    """A file to append to, and the number of lines that an earlier run of this job left in it."""
    out = out.resolve()
    unfinished = out.with_name(f".{out.name}.{job}")
    with claim(out):
        for other in out.parent.iterdir():
            if other != unfinished and re.fullmatch(rf"\.{re.escape(out.name)}\.[0-9a-f]{{16}}", other.name):
                log.info(f"an unfinished {out.name} was of other inputs or settings; starting again")
                other.unlink()
        try:
            with unfinished.open("a+b") as stream:
                yield stream, _whole_lines(stream)
        except BaseException:
            if unfinished.exists() and not unfinished.stat().st_size:
                unfinished.unlink()
            raise
        with atomic_path(out) as partial:
            unfinished.replace(partial)


def _whole_lines(stream: IO[bytes]) -> int:
    """Cut the file at its first torn line, and count those before it. A crash of the machine can leave zeros."""
    count = size = 0
    stream.seek(0)
    for line in stream:
        if not line.endswith(b"\n") or b"\0" in line:
            break
        count, size = count + 1, size + len(line)
    stream.truncate(size)
    if count:
        log.info(f"resuming after {count:,} texts")
    return count
