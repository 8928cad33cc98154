"""`textent train`, which `launch/train.py` runs too."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textent_dist.cli import options as o

if TYPE_CHECKING:
    from textent_dist.training.config import Config
    from textent_dist.training.ranks import Ranks

Work = Annotated[
    Path | None,
    typer.Option("--work", help="Keep the shards, initial tables and checkpoints here, for later runs."),
]
Restart = Annotated[bool, typer.Option("--restart", help="Discard the checkpoints of an earlier run.")]
Previous = Annotated[
    str | None, typer.Option("--from", metavar="MODEL", help="Start from this model, and keep all that it knows.")
]
PrepareOnly = Annotated[
    bool, typer.Option("--prepare-only", help="Stop once the shards and the initial tables are made.")
]


@o.reads_corpus
def train(
    context: typer.Context,
    inputs: o.Inputs,
    out: o.Out,
    config: o.ConfigName = "default",
    overrides: o.Overrides = None,
    overwrite: o.Overwrite = False,
    work: Work = None,
    restart: Restart = False,
    prepare_only: PrepareOnly = False,
    previous: Previous = None,
    add_links: o.AddLinks = None,
    *,
    reading: o.Reading,
    workers: o.WorkerCount = 0,
    ray: o.Ray = None,
) -> None:
    """Train a model on a corpus, or on prepared shards. The same command resumes a run that was stopped."""
    from textent_dist.pipeline.job import Job
    from textent_dist.pipeline.run import run_job
    from textent_dist.runtime.parallel import Workers

    if previous:
        from textent_dist.cli.update import typed_options
        from textent_dist.update.continuation import continued_reading

        reading, add_links = continued_reading(previous, inputs, typed_options(context, reading), add_links)
    job = Job(
        inputs,
        out,
        config,
        overrides or (),
        work=work,
        overwrite=overwrite,
        restart=restart,
        prepare_only=prepare_only,
        previous=previous,
        add_links=add_links,
        options=reading,
        workers=Workers(workers, ray),
    )
    run_job(job, context.obj)


def launch() -> None:
    """The same command on one rank of a job."""
    from textent_dist.cli.main import run

    run(_train_on_this_rank)


def _train_on_this_rank() -> None:
    from textent_dist.runtime.errors import UserError
    from textent_dist.training.distributed.launcher import join_ranks
    from textent_dist.training.distributed.placement import find_placement

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--local_rank", "--local-rank")  # launchers pass it; the environment has it too
    parser.add_argument("--deepspeed", action="store_true")
    parser.add_argument("--deepspeed_config", "--deepspeed-config", type=Path)
    own, arguments = parser.parse_known_args()
    place, joined = find_placement(), []

    def join(config: "Config") -> "Ranks":
        joined.append(join_ranks(place, own.deepspeed_config, config))
        return joined[0]

    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command(epilog="--deepspeed_config FILE replaces configs/deepspeed.json.")(train)
    try:
        app(arguments, obj=join)
    except UserError:
        # Every rank of a host has this error, and its first reports it. A failure here would have the launcher end
        # that one before it could.
        if place.local_rank == 0:
            raise
    except SystemExit as ending:
        if joined and not ending.code:
            joined[0].close()
        raise
