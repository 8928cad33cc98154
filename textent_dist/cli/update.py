"""`textent update`."""

import json
from typing import Annotated, Any

import typer

from textent_dist.cli import options as o
from textent_dist.cli.model import Model


@o.reads_corpus
def update(
    context: typer.Context,
    model: Model,
    inputs: o.Inputs,
    out: o.Out,
    full: Annotated[
        bool, typer.Option("--full", help="The input is the whole knowledge base: apply renames and deletions too.")
    ] = False,
    overwrite: o.Overwrite = False,
    force: Annotated[
        bool, typer.Option("--force", help="Go on even if most of the model's entities are lost.")
    ] = False,
    add_links: Annotated[
        str | None,
        typer.Option("--add-links", metavar="titles|LINKER|none", help="Add other links than in training, or none."),
    ] = None,
    overrides: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change corpus.min_inlinks or corpus.whitelist. Repeatable."),
    ] = None,
    *,
    reading: o.Reading,
    workers: o.WorkerCount = 0,
    as_json: o.Json = False,
) -> None:
    """Give new and edited pages vectors, without training. All other vectors stay as they are.

    The input is read as the model's corpus was, except for the options given here. Patterns to exclude add to the
    model's own, and an empty one clears those.
    """
    from textent_dist.runtime.parallel import Workers
    from textent_dist.update import update as update_model

    changes = update_model(
        model,
        inputs,
        out,
        full=full,
        overwrite=overwrite,
        add_links=add_links,
        force=force,
        options=typed_options(context, reading),
        overrides=overrides or (),
        workers=Workers(workers),
    )
    if as_json:
        print(json.dumps(vars(changes)))


def typed_options(context: typer.Context, reading: o.Reading) -> dict[str, Any]:
    """The reading options that stood on the command line, even with their default values."""
    sources = {name: context.get_parameter_source(name) for name in vars(reading)}
    return {name: getattr(reading, name) for name, source in sources.items() if source and source.name != "DEFAULT"}
