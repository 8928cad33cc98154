"""What comes of the tables in training: scores on held-out passages, and the saved model."""

import shutil
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from textent_dist.arrays.chunks import row_chunks
from textent_dist.corpus.shards import Dataset
from textent_dist.io.contents import release_pages
from textent_dist.io.tensors import Pieces, open_tensors
from textent_dist.kernels.step import Step
from textent_dist.model.encoder import Encoder
from textent_dist.model.store import MODEL, write_model
from textent_dist.runtime.errors import UserError
from textent_dist.training.checkpoints import METRICS
from textent_dist.training.config import Config
from textent_dist.training.loop import Monitor
from textent_dist.training.postprocessing import postprocess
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
    scratch, tables = Path(ranks.run_on_rank0(lambda: tempfile.mkdtemp(prefix=".partial-", dir=folder))), {}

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
    for name, table in tables.items():  # before the finish, whose linear algebra would fail on them
        for run in row_chunks(len(table)):
            _check_finite(name, table[run])
    finished: Mapping[str, np.ndarray | Pieces] = tables
    vocabulary = data.vocabulary
    if continuation:
        vocabulary, finished = continuation.finish(tables)
    elif summary.steps:
        finished = postprocess(data, tables, config.model, config.finish)
    with MODEL.writing(work.out) as folder:
        checked = {name: _checked(name, table) for name, table in finished.items()}
        write_model(folder, vocabulary, checked, asdict(config), asdict(summary))
        shutil.copy(work.run / METRICS, folder)
        if work.monitors.exists():
            shutil.copytree(work.monitors, folder / work.monitors.name)
        if data.summary.get("problems") and Path(data.location) == work.data:
            shutil.copy(data.file("problems.jsonl"), folder)


def _check_finite(name: str, run: np.ndarray) -> np.ndarray:
    """A row can overflow in its last update, where no loss shows it."""
    if not np.isfinite(run).all():
        raise UserError(f"the table of {name} holds values that are not finite, {DIVERGED}")
    return run


def _checked(name: str, table: np.ndarray | Pieces) -> Pieces:
    runs = table.runs if isinstance(table, Pieces) else (table[run] for run in row_chunks(len(table)))
    return Pieces(table.shape, (_check_finite(name, run) for run in runs), table.dtype)
