"""Every format becomes `Document`s, by way of parts that can be read in any process."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.beir import beir_parts
from textent_dist.corpus.readers.formats import PAGE_FORMATS
from textent_dist.corpus.readers.inputs import Source, find_sources
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.readers.parts import Part
from textent_dist.corpus.readers.rows import jsonl_parts, table_parts
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.runtime.parallel import Workers

__all__ = ["Part", "ReadOptions", "find_sources", "partitions", "read_documents", "read_partition"]

Inputs = Iterable[str | Path | Source]


def partitions(inputs: Inputs, options: ReadOptions = ReadOptions(), workers: Workers = Workers()) -> Iterator[Part]:  # noqa: B008
    """The parts of the inputs, lazily, since a part of a stream carries its bytes.

    The same inputs always give the same parts. `workers` make the first pass that NIF and folders of pages need.
    """
    sources = find_sources(inputs, options)
    data_sets = set(filter(is_dataset, {source.root for source in sources if source.format == "jsonl"}))
    for path, format, root in sources:
        if format == "jsonl":
            # A data set holds drafts only if they were asked for.
            yield from jsonl_parts(path, replace(options, drafts=True) if root in data_sets else options)
        elif format == "beir":
            yield from beir_parts(path)
        elif format in ("csv", "tsv", "parquet"):
            yield from table_parts(path, options, format)
        elif format == "mediawiki":
            from textent_dist.corpus.readers.mediawiki import mediawiki_parts

            yield from mediawiki_parts(path, options)
        elif format == "wikiextractor":
            from textent_dist.corpus.readers.wikiextractor import wikiextractor_parts

            yield from wikiextractor_parts(path)
    # The files of these formats refer to each other.
    if triples := [source.path for source in sources if source.format == "nif"]:
        from textent_dist.corpus.readers.nif import nif_parts

        yield from nif_parts(triples, workers)
    if pages := [source for source in sources if source.format in PAGE_FORMATS.values()]:
        from textent_dist.corpus.readers.pages import page_parts

        yield from page_parts(pages, options, workers)


def read_partition(part: Part) -> Iterator[Document]:
    """The articles and redirects of a part, without the pages that its reader left out."""
    return (document for document in part.read() if document.left_out is None)


def read_documents(inputs: Inputs, options: ReadOptions = ReadOptions()) -> Iterator[Document]:  # noqa: B008
    for part in partitions(inputs, options):
        yield from read_partition(part)


def source_documents(data: Dataset) -> Iterator[Document]:
    """The documents that a data set was prepared from."""
    return read_documents(data.source_files(), ReadOptions(format="jsonl", drafts=True))
