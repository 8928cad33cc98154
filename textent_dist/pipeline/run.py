"""From a corpus to a saved model: prepare, start, train, finish. One rank or many run the same code."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.model import TextEnt
from textent_dist.model.store import MODEL
from textent_dist.pipeline.save import few_mapped_pages, held_out_monitor, save_model, whole_tables
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import by_key
from textent_dist.training.checkpoints import METRICS, Checkpoint, Checkpoints, Schedule
from textent_dist.training.config import Config, load_config
from textent_dist.training.data import check_variant, open_prepared, prepare_or_reuse
from textent_dist.training.identity import data_identity, differences, overshoots, recipe_identity
from textent_dist.training.init import is_spectral, make_start, source_files
from textent_dist.training.loop import fit
from textent_dist.training.ranks import ONE_RANK, Ranks
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.records import Position
from textent_dist.training.resources import check_room, find_device, start_backend
from textent_dist.training.signals import StopRequests
from textent_dist.training.state import build_step
from textent_dist.training.work import Work

if TYPE_CHECKING:
    from textent_dist.update.continuation import Continuation

SPECTRAL = "a spectral start"


@dataclass(frozen=True)
class Job:
    """The arguments of `textent train`."""

    inputs: Sequence[str]
    out: Path
    config: str | Path = "default"
    overrides: Sequence[str] | Mapping[str, Any] = ()
    work: Path | None = None
    overwrite: bool = False
    restart: bool = False
    prepare_only: bool = False
    previous: str | None = None
    add_links: str | None = None
    options: ReadOptions = ReadOptions()  # noqa: RUF009
    workers: Workers = Workers()  # noqa: RUF009


def train(
    inputs: str | Path | Sequence[str | Path],
    out: str | Path,
    config: str | Path = "default",
    overrides: Iterable[str] | Mapping[str, Any] = (),
    *,
    work: str | Path | None = None,
    overwrite: bool = False,
    restart: bool = False,
    previous: str | Path | None = None,
    add_links: str | Path | None = None,
    options: ReadOptions = ReadOptions(),  # noqa: B008
    workers: Workers = Workers(),  # noqa: B008
) -> TextEnt:
    """Train on corpus files, or on one prepared data set, and save the model at `out`.

    Shards, the start and checkpoints go to the folder `work`. Without one they go beside `out`, until the model is
    saved. The same call resumes a run that was stopped. `previous` is a model to start from.
    """
    job = Job(
        [str(inputs)] if isinstance(inputs, str | os.PathLike) else list(map(str, inputs)),
        Path(out),
        config,
        overrides if isinstance(overrides, Mapping) else list(overrides),
        work=Path(work) if work else None,
        overwrite=overwrite,
        restart=restart,
        previous=str(previous) if previous else None,
        add_links=str(add_links) if add_links else None,
        options=options,
        workers=workers,
    )
    run_job(job)
    return TextEnt.load(job.out)


def run_job(job: Job, join: Callable[[Config], Ranks] | None = None) -> None:
    """`join` meets the other ranks, if there are any."""
    config, work = load_config(job.config, job.overrides), Work(job.out, job.work)
    named = [*job.inputs, job.config, job.add_links, config.init.file, config.init.corpus, config.corpus.whitelist]
    if job.previous and Path(job.previous).resolve() != work.out:  # a model may be replaced by its continuation
        named.append(job.previous)
    work.check_overlaps(filter(None, named))
    MODEL.check_destination(job.out, job.overwrite, named)  # before the seconds that DeepSpeed takes to start
    ranks = join(config) if join else ONE_RANK
    with ExitStack() as claim:
        ranks.run_on_rank0(lambda: claim.enter_context(work.claimed()))
        ranks.run_on_rank0(lambda: MODEL.check_destination(job.out, job.overwrite))
        ranks.run_on_all(work.check_shared)
        _Run(job, config, work, ranks).go()


class _Run:
    def __init__(self, job: Job, config: Config, work: Work, ranks: Ranks) -> None:
        self.job, self.config, self.work, self.ranks = job, config, work, ranks
        self.checkpoints = Checkpoints(work.run, ranks, config.checkpoint.keep)
        self.train_configs = {True: config.train, False: load_config(job.config, job.overrides, spectral=False).train}
        """By whether the start is spectral."""
        self.resumed: Checkpoint | None = None
        self.continuation: Continuation | None = None
        self.identity: dict[str, Any] = {}

    def go(self) -> None:
        job, ranks = self.job, self.ranks
        device = None if job.prepare_only else ranks.run_on_all(lambda: find_device(self.config.run, ranks))
        previous = ranks.run_on_all(self._open_previous)
        self.resumed = None if job.restart else self.checkpoints.newest()
        if (
            self.resumed
            and self.resumed.final
            and job.overwrite
            and (newer := ranks.run_on_rank0(self._newer_start_source))
        ):
            log.info("Starting anew, since %s has changed", newer)
            self.resumed = None
        if self.resumed:
            self._choose_rates(self.resumed.identity.get(SPECTRAL, True))
        data = self._open_data()
        if previous is not None:
            data = ranks.run_on_all(partial(self._continue_from, previous, data))
        self._insist_on(data_identity(data) | {"the model of --from": self.continuation and self.continuation.identity})
        ranks.run_on_all(lambda: check_variant(data, self.config.model))
        if device:
            ranks.run_on_all(lambda: check_room(device, data.vocabulary, self.config, ranks))
        start = self.resumed.files if self.resumed else Path(ranks.run_on_rank0(lambda: self._make_start(data)))
        if isinstance(start, Path):
            self._choose_rates(ranks.run_on_rank0(partial(is_spectral, start)))
        if job.prepare_only:
            log.info("Ready to train from %s; run the same command without --prepare-only", self.work.folder)
            return
        with StopRequests() as stops:
            self._fit_and_save(data, start, stops)

    def _open_data(self) -> Dataset:
        job, corpus = self.job, self.config.corpus
        if len(job.inputs) == 1 and is_dataset(job.inputs[0]) and not job.add_links:
            set_keys = [key.strip().lower() for key in by_key(job.overrides)]
            data = self.ranks.run_on_all(lambda: open_prepared(job.inputs[0], corpus, set_keys))
            self.config = replace(self.config, corpus=data.config)
            self._insist_on(recipe_identity(self.config))
            return data
        self._insist_on(recipe_identity(self.config))
        arguments = job.inputs, self.work.data, corpus, job.options, job.workers, job.add_links, self._link_adder
        self.ranks.run_on_rank0(lambda: prepare_or_reuse(*arguments))
        return self.ranks.run_on_all(lambda: Dataset(self.work.data))

    def _link_adder(self, source: str) -> Callable[[Document], Document]:
        from textent_dist.linking.adding import link_adder

        return link_adder(self.job.inputs, self.job.options, source, self.job.workers)

    def _open_previous(self) -> TextEnt | None:
        if not self.job.previous:
            return None
        from textent_dist.update.continuation import open_previous

        return open_previous(self.job.previous, self.config)

    def _continue_from(self, previous: TextEnt, data: Dataset) -> Dataset:
        from textent_dist.update.continuation import Continuation

        self.continuation = Continuation(previous, data)
        # The old model's finish is kept, so the new model must record its settings.
        self.config = replace(self.config, finish=FinishConfig(**previous.config["finish"]))
        return self.continuation.data

    def _insist_on(self, identity: Mapping[str, Any]) -> None:
        """Refuse to resume from a checkpoint of other data or another recipe."""
        self.identity |= identity
        if not (checkpoint := self.resumed):
            return
        changes = differences(checkpoint.identity, identity) + overshoots(checkpoint.position, self.config.train)
        if changes and checkpoint.final and self.job.overwrite:
            log.info("Starting anew, since %s", changes[0])
            self.resumed = None
        elif changes:
            raise UserError(
                f"cannot resume from {checkpoint.folder}: {'; '.join(changes)}. "
                "Undo the change, or discard the checkpoints with --restart"
            )

    def _choose_rates(self, spectral: bool) -> None:
        self.config = replace(self.config, train=self.train_configs[spectral])
        self.identity |= recipe_identity(self.config) | {SPECTRAL: spectral}

    def _newer_start_source(self) -> str | None:
        """A finished run's checkpoint knows `init.file` and `init.corpus` by name alone."""
        assert self.resumed is not None
        saved, init = self.resumed.folder.stat().st_mtime_ns, self.config.init
        files = (file for source in (init.file, init.corpus) if source for file in source_files(Path(source)))
        return next((str(file) for file in files if file.exists() and file.stat().st_mtime_ns > saved), None)

    def _make_start(self, data: Dataset) -> str:
        config = self.config
        if self.continuation:
            return str(self.continuation.start(self.work.folder))
        return str(make_start(data, config.model, config.init, config.train.seed, self.work.folder))

    def _fit_and_save(self, data: Dataset, start: Path | list[Path], stops: StopRequests) -> None:
        config, ranks, work, checkpoints = self.config, self.ranks, self.work, self.checkpoints
        position = self.resumed.position if self.resumed else Position()
        ranks.run_on_rank0(self._begin_records)
        with ExitStack() as stack:
            backend = stack.enter_context(closing(ranks.run_on_all(lambda: start_backend(config.run, ranks))))
            step = build_step(backend, data.vocabulary, config.model, config.train, start, ranks)
            summary = fit(
                step,
                data,
                config.train,
                config.examples,
                stack.enter_context((Path(os.devnull) if ranks.rank else checkpoints.metrics).open("a")),
                ranks.run_on_all(lambda: held_out_monitor(data, config, ranks, work.run)),
                ranks=ranks,
                position=position,
                schedule=Schedule(checkpoints, config.checkpoint, self.identity, stops, position),
                monitors=stack.enter_context(ranks.monitors(work.monitors, checkpoints.metrics)),
            )
            if work.kept and position.steps:
                checkpoints.save(step, position, self.identity, final=True)
            tables = whole_tables(step, ranks, work.run)
            del step
        # Frees the optimizer's state, which may lie between a table's rows. One at a time, to keep the peak low.
        for name in tables:
            tables[name] = np.ascontiguousarray(tables[name])
        with few_mapped_pages(ranks):
            ranks.run_on_rank0(lambda: save_model(data, tables, config, summary, work, self.continuation))
        log.info("Saved the model in %s", self.job.out)
        ranks.run_on_rank0(lambda: None if work.kept else work.remove())

    def _begin_records(self) -> None:
        if self.resumed:
            log.info("Resuming from %s", self.resumed.folder)
            shutil.copy(self.resumed.folder / METRICS, self.checkpoints.metrics)
            shutil.rmtree(self.work.monitors, ignore_errors=True)  # they may have run past the checkpoint
        else:
            self.checkpoints.clear()
