"""Corpus to shards. Parts are tokenized in parallel and kept on disk, so a killed run continues where it was."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, count, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.corpus.census import Census
from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.hiding import hide_contexts, unread_names
from textent_dist.corpus.holdout import hold_out
from textent_dist.corpus.numbering import Numbering
from textent_dist.corpus.readers import Inputs, Part, ReadOptions, find_sources, partitions
from textent_dist.corpus.readers.inputs import Source
from textent_dist.corpus.readers.parts import SMALL_INPUT, map_inputs
from textent_dist.corpus.reading import Reading
from textent_dist.corpus.report import count_kept, summary_lines, write_report
from textent_dist.corpus.shards import (
    DATASET,
    QUERIES,
    READING,
    SOURCE,
    Dataset,
    is_dataset,
    write_manifest,
    write_shards,
)
from textent_dist.corpus.titles import title_key
from textent_dist.corpus.tokenized import Annotate, TokenizedPart, source_path, tokenize_part
from textent_dist.io.cache_keys import cache_key, file_stamp
from textent_dist.io.files import read_list
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import Progress, log

PART_VERSION = 3


def prepare(
    inputs: Inputs,
    out: Path | str,
    config: CorpusConfig,
    *,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    workers: Workers = Workers(),  # noqa: B008
    annotate: Annotate | None = None,
    overwrite: bool = False,
    exempt: Callable[[Census], np.ndarray] | None = None,
    reported_as: Path | None = None,
) -> Dataset:
    """Write the data set `out`. The shards do not depend on `workers`.

    `annotate` may change each article's links. `exempt` says for each article whether it is kept whatever its
    in-links. The log names `reported_as` as the folder of the reports, for a caller that moves them there.
    """
    out = Path(out)
    if config.whitelist and not Path(config.whitelist).is_file():
        raise UserError(f"corpus.whitelist is {config.whitelist}, which is not a file; check the path")
    with DATASET.claim(out, overwrite, [config.whitelist]):
        sources = find_sources(inputs, options)
        DATASET.check_destination(out, overwrite, [source.path for source in sources])
        with _work_folder(out, _job_key(sources, options, config, annotate)) as work:
            census = Census(_tokenize_all(sources, options, config, annotate, workers, work))
            queries: dict[int, str] = {}
            if config.holdout:
                paths, queries = hold_out(census, config)
                census = Census(paths)
            kept = census.select(config)
            if exempt and config.min_inlinks:
                kept = kept | exempt(census)
            with DATASET.writing(out) as folder:
                reading = _reading(sources, options, config, annotate, census, kept)
                summary = _write_records(folder, census, kept, reading, queries)
                _write_data(folder, sources, options, config, census, kept, summary)
        data = Dataset(out)
    log.info("\n".join(summary_lines(data.summary, str(reported_as or out))))
    return data


def _job_key(sources: list[Source], options: ReadOptions, config: CorpusConfig, annotate: Annotate | None) -> str:
    """All that a tokenized part depends on."""
    files = [(source, file_stamp(source.path)) for source in sources]
    word_settings = config.lowercase, config.tokenizer, config.lead_only, config.page_words
    settings = (PART_VERSION, Path.cwd(), files, options, word_settings)
    annotator = hashlib.sha256()
    if annotate:
        import cloudpickle

        pickled = cloudpickle.dumps(annotate, protocol=5, buffer_callback=lambda array: annotator.update(array.raw()))
        annotator.update(pickled)
    return cache_key((settings, annotator.hexdigest()))


@contextmanager
def _work_folder(out: Path, key: str) -> Iterator[Path]:
    """A folder beside `out`, which must be claimed. It outlives a killed run, and the next run resumes or clears it."""
    root = out.resolve().with_name(f".{out.resolve().name}.parts")
    (root / key).mkdir(parents=True, exist_ok=True)
    for stale in [path for path in root.iterdir() if path.is_dir() and path.name != key]:
        shutil.rmtree(stale)
    try:
        yield root / key
    except UserError:
        # Much work is worth keeping for a run with other filters; a little is only litter.
        if sum(path.stat().st_size for path in (root / key).iterdir()) < SMALL_INPUT:
            shutil.rmtree(root)
        raise
    shutil.rmtree(root)


def _tokenize_all(
    sources: list[Source],
    options: ReadOptions,
    config: CorpusConfig,
    annotate: Annotate | None,
    workers: Workers,
    work: Path,
) -> Iterator[Path]:
    def path(number: int) -> Path:
        return work / f"{number:06}.tokenized"

    finished = list(takewhile(lambda part: part.exists() and source_path(part).exists(), map(path, count())))
    parts, total = partitions(sources, options, workers), sum(source.path.stat().st_size for source in sources)
    if finished:
        log.info(f"continuing after the {len(finished):,} parts that an earlier run finished")
    done = sum(next(parts).size for _ in finished)
    yield from finished
    parts = chain(list(islice(parts, 1)), parts)  # a reader's own first pass shows its own progress
    with Progress("reading", total, "bytes", done) as progress:
        results = map_inputs(_tokenize_part, parts, total, workers, shared=(config, annotate))
        for number, (result, source, size) in enumerate(results, len(finished)):
            result.save(path(number), source)
            progress.advance(size)
            yield path(number)


def _tokenize_part(shared: tuple[CorpusConfig, Annotate | None], part: Part) -> tuple[TokenizedPart, bytes, int]:
    return *tokenize_part(part, *shared), part.size


def _reading(
    sources: list[Source],
    options: ReadOptions,
    config: CorpusConfig,
    annotate: Annotate | None,
    census: Census,
    kept: np.ndarray,
) -> Reading:
    linker = getattr(annotate, "linker", None)  # as `link_adder` gives one; that of the titles has no path
    add_links = None if linker is None else str(linker.path or "titles")
    reading = Reading.of_options(options, add_links, (source.path for source in sources))
    roots = {source.root for source in sources}
    if len(roots) == 1 and is_dataset(root := roots.pop()):  # its pages come from a corpus that was read before
        reading = replace(Reading.of_dataset(Dataset(root)), **reading.to_json())
    filtered = census.names.take(census.titles[~kept & ~census.disambiguation])
    return replace(
        reading,
        min_inlinks=config.min_inlinks,
        whitelist=read_list(Path(config.whitelist), "title") if config.whitelist else [],
        filtered=list(map(title_key, filtered)),
    )


def _write_records(
    folder: Path, census: Census, kept: np.ndarray, reading: Reading, queries: dict[int, str]
) -> dict[str, Any]:
    """Write the reports, how the corpus was read, and the held-out passages. Returns their part of the summary."""
    summary = write_report(folder, census, kept, reading.min_inlinks)
    if record := reading.to_json():
        (folder / READING).write_text(json.dumps(record), encoding="utf-8")
        summary["reading"] = READING
    targets = np.cumsum(kept) - 1
    held_out = [(int(targets[article]), query) for article, query in sorted(queries.items()) if kept[article]]
    if held_out:
        (folder / QUERIES).write_text(json.dumps(held_out), encoding="utf-8")
    return summary | {"queries": len(held_out)}


def _write_data(
    folder: Path,
    sources: list[Source],
    options: ReadOptions,
    config: CorpusConfig,
    census: Census,
    kept: np.ndarray,
    summary: dict[str, Any],
) -> None:
    """Write the shards, the vocabulary, the documents as they were read, and last the manifest."""
    names = ", ".join(dict.fromkeys(str(source.path) for source in sources[:3]))
    if not kept.any():
        reasons = [f"{count:,} left out: {reason}" for reason, count in summary["left_out"].items()]
        details = "; ".join(reasons + summary["first_problems"]) or "the corpus is empty"
        raise UserError(f"{names}: no document to train on ({details}); check the input and the filters")
    numbering = Numbering(census, kept, config)
    blocks = write_shards(folder, numbering.blocks())
    if not any(block.words or block.links for block in blocks):
        raise UserError(
            f"{names}: no word or link to train on in the {kept.sum():,} of {len(kept):,} pages kept; "
            "check the text, and lower corpus.min_inlinks or corpus.min_word_count"
        )
    hide_contexts(numbering.vocabulary, unread_names(sources, options, census)).save(folder)
    for number, path in enumerate(census.paths):
        source_path(path).replace(folder / f"{SOURCE}-{number:06}.jsonl.zst")
    write_manifest(folder, blocks, config, count_kept(numbering, blocks) | summary)
