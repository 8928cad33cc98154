"""From what the user named to files, each with its format."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from textent_dist.corpus.readers.folders import corpus_files
from textent_dist.corpus.readers.formats import PAGE_FORMATS, format_of
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.io.files import check_name
from textent_dist.runtime.errors import UserError


class Source(NamedTuple):
    path: Path
    format: str
    root: Path
    """The folder that the user named, or else the file's own."""


def find_sources(inputs: Iterable[str | Path | Source], options: ReadOptions) -> list[Source]:
    """The files to read, each once. A Wikipedia that is named is downloaded."""
    sources: dict[str, Source] = {}
    for name in [inputs] if isinstance(inputs, str | Path) else inputs:
        for source in [name] if isinstance(name, Source) else _expand(name, options):
            sources.setdefault(os.path.abspath(source.path), source)  # noqa: PTH100
    for path, format, _ in sources.values():
        check_name(path)
        if format not in PAGE_FORMATS.values() and not path.stat().st_size and len(sources) > 1:
            raise UserError(f"{path} is empty, as a failed export would leave it; make it again, or leave it out")
    return list(sources.values())


def _expand(name: str | Path, options: ReadOptions) -> Iterator[Source]:
    path = Path(name)
    if str(name).startswith("wikipedia:"):
        from textent_dist.corpus.download import download_wikipedia

        yield from (Source(file, "mediawiki", file.parent) for file in download_wikipedia(str(name)))
    elif str(name).startswith(("http://", "https://")) and not str(name).endswith("/") and path.suffix:
        raise UserError(f"{name} is the URL of a file; download it first, or name a Wikipedia as in wikipedia:simple")
    elif is_dataset(name):
        yield from (Source(file, "jsonl", path) for file in Dataset(name).source_files())
    elif path.is_dir():
        yield from (Source(file, format, path) for file, format in corpus_files(path, options))
    elif path.is_file():
        yield Source(path, format_of(path, options), path.parent)
    else:
        raise UserError(f"{name} {'is not a regular file' if path.exists() else 'does not exist'}; check the path")
