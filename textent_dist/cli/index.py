"""`textent index`."""

import json
from typing import Annotated

import typer

from textent_dist.cli import options as o
from textent_dist.cli.model import Model
from textent_dist.cli.update import typed_options
from textent_dist.runtime.errors import UserError


@o.reads_corpus
def index(
    context: typer.Context,
    model: Model,
    corpus: Annotated[
        list[str] | None, typer.Argument(metavar="[CORPUS]...", help="Add a text index, from the model's corpus.")
    ] = None,
    rebuild_text: Annotated[
        bool, typer.Option("--rebuild-text", help="Make the text index again, from the pages that it holds.")
    ] = False,
    public: Annotated[
        bool | None,
        typer.Option("--public-text/--private-text", help="Whether an upload of the model includes the pages' text."),
    ] = None,
    recall: Annotated[
        float | None, typer.Option(help="The share of the exact top 10 that a search should find.  [default: 0.95]")
    ] = None,
    *,
    reading: o.Reading,
    workers: o.WorkerCount = 0,
    as_json: o.Json = False,
) -> None:
    """Add an index to a model.

    With a CORPUS, it is the text index that `train` makes, for a model that lacks it. With the model alone, it is an
    approximate index of the vectors, for millions of entities.
    """
    options = typed_options(context, reading)
    if options and not corpus:
        raise UserError("the options for reading need a CORPUS; name the one that the model was trained on")
    if not (corpus or rebuild_text or public is not None):
        return _index_vectors(model, recall, as_json)
    if recall is not None:
        raise UserError("--recall is for the approximate index; make that with a command of its own")
    from textent_dist.runtime.parallel import Workers
    from textent_dist.update import index_text, publish_text

    report, lines = {}, []
    if corpus or rebuild_text:
        report["pages"] = index_text(model, corpus or (), options=options, workers=Workers(workers))
        lines.append(f"Indexed the text of {report['pages']:,} pages.")
    if public is not None:
        place, report["public"] = publish_text(model, public), public
        lines.append(f"The pages' text is in {place}, which an upload {'includes' if public else 'leaves out'}.")
    print(json.dumps(report) if as_json else "\n".join(lines))


def _index_vectors(model: str, recall: float | None, as_json: bool) -> None:
    from textent_dist.model import TextEnt
    from textent_dist.model.approximate import DEFAULT_RECALL, build_index

    report = build_index(TextEnt.load(model), DEFAULT_RECALL if recall is None else recall)
    recalls = " and ".join(f"{value:.3f} for {kind}" for kind, value in report["recall_at_10"].items())
    summary = f"Probing {report['probes']:,} of {report['lists']:,} lists, recall@10 is {recalls}. Use --approximate."
    print(json.dumps(report) if as_json else summary)
