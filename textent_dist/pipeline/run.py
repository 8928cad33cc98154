"""From a corpus to a saved model: plan, initialise, train, post-process. One rank or many run the same code.

`survey` finds the facts and `plan` decides from them. Only `_commit` discards anything of an earlier run, and it comes
after every check, once the tables are in memory.
"""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.shards import Dataset
from textent_dist.io.atomic import remove
from textent_dist.io.outputs import explaining_full_disk
from textent_dist.kernels.step import Step
from textent_dist.model import TextEnt
from textent_dist.model.store import MODEL
from textent_dist.pipeline.dumps import DumpRecord
from textent_dist.pipeline.job import Job
from textent_dist.pipeline.plan import Plan
from textent_dist.pipeline.save import few_mapped_pages, held_out_monitor, save_model, whole_tables
from textent_dist.pipeline.survey import Inputs, survey, with_previous
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.training.checkpoints import METRICS, Checkpoints
from textent_dist.training.config import Config, Settings, load_settings
from textent_dist.training.data import check_variant
from textent_dist.training.init import is_spectral, make_init
from textent_dist.training.loop import fit
from textent_dist.training.ranks import ONE_RANK, Ranks
from textent_dist.training.records import Position, Summary
from textent_dist.training.resources import check_room, find_device, start_backend
from textent_dist.training.schedule import Schedule
from textent_dist.training.signals import StopRequests
from textent_dist.training.state import build_step
from textent_dist.training.work import Work, remove_shards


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

    Shards, initial tables and checkpoints go to the folder `work`. Without one they go beside `out`, until the model
    is saved. The same call resumes a run that was stopped. `previous` is a model to start from.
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
    if job.previous:
        from textent_dist.update.continuation import continued_reading

        options, add_links = continued_reading(job.previous, job.inputs, job.options, job.add_links)
        job = replace(job, options=options, add_links=add_links)
    run_job(job)
    return TextEnt.load(job.out)


def run_job(job: Job, join: Callable[[Config], Ranks] | None = None) -> None:
    """Claim the output and the work folder, and run. `join` meets the other ranks, if there are any."""
    settings, work = load_settings(job.config, job.overrides), Work(job.out, job.work)
    config = settings.config()
    named = [*job.inputs, job.config, job.add_links, config.init.file, config.init.corpus, config.corpus.whitelist]
    if job.previous and Path(job.previous).resolve() != work.out:  # a model may be replaced by its continuation
        named.append(job.previous)
    work.check_overlaps(filter(None, named))
    MODEL.check_destination(job.out, job.overwrite, named)  # before the seconds that DeepSpeed takes to start
    ranks = join(config) if join else ONE_RANK
    with ExitStack() as claims:
        ranks.run_on_rank0(lambda: claims.enter_context(MODEL.claim(job.out, job.overwrite)))
        ranks.run_on_rank0(lambda: claims.enter_context(work.claimed()))
        ranks.run_on_all(work.check_shared)
        _run(job, settings, work, ranks)


def _run(job: Job, settings: Settings, work: Work, ranks: Ranks) -> None:
    asked = settings.config()
    device = None if job.prepare_only else ranks.run_on_all(lambda: find_device(asked.run, ranks))
    checkpoints = Checkpoints(work.run, ranks, asked.checkpoint.keep)
    plan, inputs = survey(job, settings, None if job.restart else checkpoints.newest(), work, ranks)
    if plan.note:
        log.info(plan.note)
    ranks.run_on_all(lambda: check_variant(inputs.data, plan.config.model))
    if device:
        ranks.run_on_all(lambda: check_room(device, inputs.data.vocabulary, plan.config, ranks))

    if plan.resume:
        saved_tables = plan.resume.files
    else:
        saved_tables = [Path(ranks.run_on_rank0(lambda: str(_initialise(inputs, plan.config, work))))]
        plan = replace(plan, spectral=ranks.run_on_rank0(lambda: is_spectral(saved_tables[0])))
    if job.prepare_only:
        log.info("Ready to train from %s; run the same command without --prepare-only", work.folder)
        return
    with StopRequests() as stops:
        _train_and_save(plan, inputs, saved_tables, work, checkpoints, stops)
        log.info("Saved the model in %s", job.out)
        ranks.run_on_rank0(lambda: _tidy_up(work, checkpoints))


def _initialise(inputs: Inputs, config: Config, work: Work) -> Path:
    if inputs.continuation:
        return inputs.continuation.make_init(work.folder)
    return make_init(inputs.data, config.model, config.init, config.train.seed, work.folder)


def _train_and_save(
    plan: Plan, inputs: Inputs, saved_tables: list[Path], work: Work, checkpoints: Checkpoints, stops: StopRequests
) -> None:
    config, ranks = plan.config, checkpoints.ranks
    with closing(ranks.run_on_all(lambda: start_backend(config.run, ranks))) as backend:
        step = build_step(backend, inputs.data.vocabulary, config.model, config.train, saved_tables, ranks)
        if ranks.run_on_rank0(lambda: _commit(plan, inputs, work, checkpoints)):
            previous = inputs.continuation.previous if inputs.continuation else None
            inputs = ranks.run_on_all(lambda: with_previous(Dataset(work.data), previous, inputs.dumps))
        summary = _fit(step, plan, inputs.data, work, checkpoints, stops)
        tables = whole_tables(step, ranks, work.run)
        del step
    # Frees the optimizer's state, which may lie between a table's rows. One at a time, to keep the peak low.
    for name in tables:
        tables[name] = np.ascontiguousarray(tables[name])
    with few_mapped_pages(ranks):
        ranks.run_on_rank0(lambda: save_model(inputs.data, tables, config, summary, work, inputs.continuation))


def _commit(plan: Plan, inputs: Inputs, work: Work, checkpoints: Checkpoints) -> bool:
    """Discard what the plan replaces. Returns whether the shards have moved, and so must be opened again."""
    work.run.mkdir(parents=True, exist_ok=True)
    remove(work.monitors)  # they may have run past the checkpoint
    if plan.resume:
        log.info("Resuming from %s", plan.resume.folder)
        shutil.copy(plan.resume.folder / METRICS, checkpoints.metrics)
    else:
        checkpoints.clear()
        checkpoints.metrics.write_text("")
    DumpRecord(work.run).begin(inputs.dumps)
    location = Path(inputs.data.location)
    if location == work.data:
        remove_shards(work.new_data)  # left by a run that was refused
    elif location == work.new_data:
        work.adopt_new_data()
    return location == work.new_data


def _fit(step: Step, plan: Plan, data: Dataset, work: Work, checkpoints: Checkpoints, stops: StopRequests) -> Summary:
    config, ranks = plan.config, checkpoints.ranks
    position = plan.resume.position if plan.resume else Position()
    metrics_file = Path(os.devnull) if ranks.rank else checkpoints.metrics
    monitor = ranks.run_on_all(lambda: held_out_monitor(data, config, ranks, work.run))
    schedule = Schedule(checkpoints, config.checkpoint, plan.provenance, stops, position)
    with (
        explaining_full_disk(metrics_file),
        metrics_file.open("a") as metrics,
        ranks.monitors(work.monitors, checkpoints.metrics) as monitors,
    ):
        summary = fit(
            step,
            data,
            config.train,
            config.examples,
            metrics,
            monitor,
            ranks=ranks,
            position=position,
            schedule=schedule,
            monitors=monitors,
        )
    if work.kept and position.steps:  # so that the run can be made longer
        checkpoints.save(step, position, plan.provenance, final=True)
    return summary


def _tidy_up(work: Work, checkpoints: Checkpoints) -> None:
    DumpRecord(work.run).finish()
    if not work.kept:
        checkpoints.clear()
        work.remove()
