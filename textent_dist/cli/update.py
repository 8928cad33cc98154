"""`textent update`."""

import json
from typing import Annotated

import typer

from textent_dist.cli import options as o
from textent_dist.cli.model import Model


@o.reads_corpus
def update(
    model: Model,
    inputs: o.Inputs,
    out: o.Out,
    full: Annotated[
        bool, typer.Option("--full", help="The input is the whole knowledge base: apply renames and deletions too.")
    ] = False,
    overwrite: o.Overwrite = False,
    add_links: o.AddLinks = None,
    *,
    reading: o.Reading,
    workers: o.WorkerCount = 0,
    as_json: o.Json = False,
) -> None:
    """Give new and edited pages vectors, without training. All other vectors stay as they are."""
    from textent_dist.runtime.parallel import Workers
    from textent_dist.update import update as update_model

    changes = update_model(
        model,
        inputs,
        out,
        full=full,
        overwrite=overwrite,
        add_links=add_links,
        options=reading,
        workers=Workers(workers),
    )
    if as_json:
        print(json.dumps(vars(changes)))
