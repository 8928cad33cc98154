"""`textent prepare` and `textent inspect`."""

import json
from typing import Annotated

import typer

from textent_dist.cli import options


@options.reads_corpus
def prepare(
    inputs: options.Inputs,
    out: options.Out,
    config: options.ConfigName = "default",
    overrides: options.Overrides = None,
    *,
    reading: options.Reading,
    add_links: options.AddLinks = None,
    workers: options.WorkerCount = 0,
    ray: options.Ray = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn a corpus into shards, which are then an INPUT for `textent train`."""
    from textent_dist.corpus import prepare as preparation
    from textent_dist.corpus.shards import DATASET
    from textent_dist.runtime.parallel import Workers
    from textent_dist.training.config import load_config

    corpus = load_config(config, overrides or ()).corpus
    pool, annotate = Workers(workers, ray), None
    with DATASET.claim(out, overwrite, [add_links]):
        if add_links:
            from textent_dist.linking import link_adder

            annotate = link_adder(inputs, reading, add_links, pool, scratch=out.resolve().parent)
        data = preparation.prepare(
            inputs, out, corpus, options=reading, workers=pool, annotate=annotate, overwrite=overwrite
        )
    if as_json:
        print(json.dumps(data.summary))


def inspect(
    location: Annotated[str, typer.Argument(metavar="DATA", help="The output of `textent prepare`.")],
    title: Annotated[str | None, typer.Option("--title", help="Show this document, or say why it is missing.")] = None,
    as_json: options.Json = False,
) -> None:
    """Show a prepared data set's counts and lengths, and a document as the model sees it."""
    from textent_dist.corpus.inspection import inspect_dataset, inspection_lines
    from textent_dist.corpus.shards import Dataset

    findings = inspect_dataset(Dataset(location), title)
    print(json.dumps(findings) if as_json else "\n".join(inspection_lines(findings, location)))
