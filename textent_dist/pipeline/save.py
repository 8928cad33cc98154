"""What comes of the tables in training: scores on held-out passages, and the saved model."""

import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.corpus.reading import Reading
from textent_dist.corpus.shards import PROBLEMS, Dataset
from textent_dist.io.atomic import PARTIAL
from textent_dist.io.contents import release_pages
from textent_dist.io.outputs import scratch_folder
from textent_dist.io.tensors import Pieces, open_tensors
from textent_dist.kernels.step import Step
from textent_dist.model.encoder import Encoder
from textent_dist.model.postprocessing_fit import postprocess
from textent_dist.model.replacing import copy_monitors, keep_record, records_folder, writing_model
from textent_dist.model.store import CHANGES, MONITORS, write_model
from textent_dist.model.text_index import PRIVATE, can_index, index_corpus, move_index
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.checkpoints import METRICS
from textent_dist.training.config import Config
from textent_dist.training.loop import Monitor
from textent_dist.training.ranks import Ranks
from textent_dist.training.records import DIVERGED, Summary
from textent_dist.training.sharding import join_shards, shard_paths, write_shard
from textent_dist.training.state import named_tables
from textent_dist.training.work import Work

if TYPE_CHECKING:
    from textent_dist.update.continuation import Continuation

SECONDS_BETWEEN_RELEASES = 0.02


def whole_tables(step: Step, ranks: Ranks, folder: Path) -> dict[str, np.ndarray]:
    """On rank 0, and nothing elsewhere. Several ranks' rows are joined on disk, and come as memory maps."""
    if ranks.world == 1:
        return named_tables(step)
    scratch = Path(ranks.run_on_rank0(lambda: tempfile.mkdtemp(prefix=PARTIAL, dir=folder)))
    tables: dict[str, np.ndarray] = {}

    def join() -> None:
        join_shards(shard_paths(scratch, ranks.world), scratch / "whole.safetensors")
        tables.update(open_tensors(scratch / "whole.safetensors"))
        shutil.rmtree(scratch, ignore_errors=True)  # the maps outlive their file

    ranks.run_on_all(lambda: write_shard(step, scratch, with_state=False))
    ranks.run_on_rank0(join)
    return tables


@contextmanager
def few_mapped_pages(ranks: Ranks) -> Iterator[None]:
    """Keep the pages of the joined tables from piling up in rank 0 as it passes over them."""
    ended = threading.Event()

    def release() -> None:
        while not ended.wait(SECONDS_BETWEEN_RELEASES):
            release_pages()

    if ranks.world > 1:
        threading.Thread(target=release, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def held_out_monitor(data: Dataset, config: Config, ranks: Ranks, folder: Path) -> Monitor | None:
    if not (queries := data.queries()):
        return None
    from textent_dist.evaluation.retrieval import rank_metrics

    gold, passages = zip(*queries, strict=True)

    def score(tables: Mapping[str, np.ndarray]) -> dict[str, float]:
        encoded = Encoder(data.vocabulary, tables, asdict(config)).encode(list(passages))
        return rank_metrics(encoded, tables["targets"], np.array(gold))

    def monitor(step: Step) -> dict[str, float]:
        tables = whole_tables(step, ranks, folder)
        with few_mapped_pages(ranks):
            return ranks.run_on_rank0(lambda: score(tables))

    return monitor


def save_model(
    data: Dataset,
    tables: Mapping[str, np.ndarray],
    config: Config,
    summary: Summary,
    work: Work,
    continuation: "Continuation | None",
) -> None:
    for name, table in tables.items():  # before post-processing, whose linear algebra would fail on them
        for chunk in row_chunks(len(table)):
            _check_finite(name, table[chunk])
    saved: Mapping[str, np.ndarray | Pieces] = tables
    vocabulary, reading, earlier = data.vocabulary, Reading.of_dataset(data), None
    if continuation:
        vocabulary, saved = continuation.finish(tables)
        reading = continuation.reading
        if (previous := continuation.previous.stored) and previous.text:
            earlier = previous.text, previous.vocabulary.targets.find_all(vocabulary.targets)
    with scratch_folder(work.out) as scratch, ThreadPoolExecutor(1) as meanwhile:
        indexing = meanwhile.submit(index_corpus, vocabulary, data, scratch, earlier)
        if summary.steps and not continuation:
            saved = postprocess(data, tables, config)
        with writing_model(work.out) as folder:
            checked = {name: _checked(name, table) for name, table in saved.items()}
            public, has_text = reading.save_in_model(folder), can_index(vocabulary, data, earlier)
            write_model(folder, vocabulary, checked, asdict(config), asdict(summary), reading=public, has_text=has_text)
            move_index(indexing.result(), folder, earlier)
            if continuation:
                continuation.check_unchanged()
            shutil.copy(work.run / METRICS, folder)
            copy_monitors(work.monitors, folder / MONITORS)
    if has_text and not (earlier and earlier[0].is_public):
        log.info(f"Search keeps the pages' text in {work.out / PRIVATE}, which uploads leave out")
    # The data set that this run prepared is about to go, and its report with it.
    has_problems = data.summary.get("problems") and Path(data.location) == work.data
    keep_record(work.out, PROBLEMS, data.file(PROBLEMS) if has_problems else None)
    keep_record(work.out, CHANGES, None)
    if has_problems:
        log.info(f"The pages with problems are named in {records_folder(work.out) / PROBLEMS}")


def _check_finite(name: str, chunk: np.ndarray) -> np.ndarray:
    """A row can overflow in its last update, where no loss shows it."""
    if not np.isfinite(chunk).all():
        raise UserError(f"the table of {name} holds values that are not finite, {DIVERGED}")
    return chunk


def _checked(name: str, table: np.ndarray | Pieces) -> Pieces:
    chunks = table.chunks if isinstance(table, Pieces) else (table[rows] for rows in row_chunks(len(table)))
    return Pieces(table.shape, (_check_finite(name, chunk) for chunk in chunks), table.dtype)
