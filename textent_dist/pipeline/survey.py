"""Find the facts that a run's plan rests on. That may mean preparing shards, but nothing is discarded here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textent_dist.corpus.document import Document
from textent_dist.corpus.shards import Dataset, is_dataset
from textent_dist.model import TextEnt
from textent_dist.pipeline.dumps import DumpRecord, Dumps
from textent_dist.pipeline.job import Job
from textent_dist.pipeline.plan import Facts, Plan, make_plan
from textent_dist.runtime.settings import by_key
from textent_dist.training.checkpoints import Checkpoint
from textent_dist.training.config import Config, Settings
from textent_dist.training.data import Corpus, InheritedFilter, open_prepared, prepare_or_reuse
from textent_dist.training.identity import FINGERPRINT, data_identity
from textent_dist.training.init import source_files
from textent_dist.training.ranks import Ranks
from textent_dist.training.recipe import FinishConfig
from textent_dist.training.work import Work

if TYPE_CHECKING:
    from textent_dist.update.continuation import Continuation


@dataclass(frozen=True)
class Inputs:
    """What a run trains on."""

    data: Dataset
    continuation: "Continuation | None"
    """What `--from` brings."""
    dumps: Dumps

    @property
    def identity(self) -> dict[str, Any]:
        previous = self.continuation.identity if self.continuation else None
        return data_identity(self.data) | {"the model of --from": previous}


def survey(
    job: Job, settings: Settings, checkpoint: Checkpoint | None, work: Work, ranks: Ranks
) -> tuple[Plan, Inputs]:
    """Plan once without the shards, so that a changed setting is refused before hours of preparing, and once with."""
    config = settings.config()
    prepared = ranks.run_on_all(lambda: _open_if_prepared(job, config))
    previous = ranks.run_on_all(lambda: TextEnt.load(job.previous) if job.previous else None)
    facts = Facts(
        checkpoint=checkpoint,
        changed_init_file=ranks.run_on_rank0(lambda: _changed_init_file(config, checkpoint)),
        prepared_with=prepared.config if prepared else None,
        previous_tokenizer=previous.vocabulary.tokenizer if previous is not None else None,
    )
    draft = make_plan(settings, facts, job.overwrite)

    if previous is not None:
        from textent_dist.update.continuation import check_previous

        ranks.run_on_all(lambda: check_previous(previous, draft.config))
    if prepared:
        inputs = ranks.run_on_all(lambda: with_previous(prepared, previous, {}))
    else:
        location, dumps = ranks.run_on_rank0(lambda: _prepare(job, draft, work, _filter_of(previous, settings)))
        inputs = ranks.run_on_all(lambda: with_previous(Dataset(location), previous, dumps))
    finish = FinishConfig(**previous.config["finish"]) if previous is not None else None
    plan = make_plan(settings, replace(facts, data=inputs.identity, previous_finish=finish), job.overwrite)

    if (plan.config.corpus, plan.config.model) != (draft.config.corpus, draft.config.model):
        # The shards were made by the checkpoint's recipe, and the run now starts anew with today's.
        fresh, inputs = survey(job, settings, None, work, ranks)
        return replace(fresh, note=plan.note), inputs
    return plan, inputs


def with_previous(data: Dataset, previous: TextEnt | None, dumps: Dumps) -> Inputs:
    """With a `previous` model, the data gets a vocabulary that holds that model's too."""
    if previous is None:
        return Inputs(data, None, dumps)
    from textent_dist.update.continuation import Continuation

    continuation = Continuation(previous, data)
    return Inputs(continuation.data, continuation, dumps)


def _open_if_prepared(job: Job, config: Config) -> Dataset | None:
    if len(job.inputs) != 1 or not is_dataset(job.inputs[0]) or job.add_links:
        return None
    set_keys = [key.strip().lower() for key in by_key(job.overrides)]
    return open_prepared(job.inputs[0], config.corpus, set_keys)


def _changed_init_file(config: Config, checkpoint: Checkpoint | None) -> str | None:
    """A checkpoint records only the names of `init.file` and `init.corpus`, so their times must tell."""
    if checkpoint is None:
        return None
    saved = checkpoint.folder.stat().st_mtime_ns
    for source in filter(None, (config.init.file, config.init.corpus)):
        for file in source_files(Path(source)):
            if file.exists() and file.stat().st_mtime_ns > saved:
                return str(file)
    return None


def _filter_of(previous: TextEnt | None, settings: Settings) -> InheritedFilter | None:
    if previous is None:
        return None
    from textent_dist.update.source import inherited_filter

    return inherited_filter(previous, settings.chosen)


def _prepare(job: Job, plan: Plan, work: Work, inherited: InheritedFilter | None) -> tuple[str, Dumps]:
    """The folder of the corpus's shards, and the dumps that they were made from."""
    record = DumpRecord(work.run)
    dumps = record.choose(job.inputs, job.restart, plan.resumes_training)
    if not work.has_checkpoints(of_this_run=True):  # or their record must stand until they are discarded
        record.begin(dumps)
    corpus = Corpus(job.inputs, dumps, job.options, plan.config.corpus, job.add_links, inherited)
    resumed = plan.resume.provenance.identity[FINGERPRINT] if plan.resume else None
    return str(prepare_or_reuse(corpus, work, job.workers, partial(_link_adder, job, work), resumed)), dumps


def _link_adder(job: Job, work: Work, files: list[str]) -> Callable[[Document], Document]:
    from textent_dist.linking.adding import link_adder

    assert job.add_links
    return link_adder(files, job.options, job.add_links, job.workers, scratch=work.folder)
