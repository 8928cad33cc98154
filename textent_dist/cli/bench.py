"""`textent bench`: how fast this machine trains."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import astuple
from pathlib import Path
from tempfile import gettempdir
from typing import Annotated, Any, Literal

import typer

from textent_dist.cli.options import Json, Overrides, check_plot
from textent_dist.runtime.errors import UserError, suggestion

SMALL_TABLES = 0.01

bench = typer.Typer(help="Measure this machine's speed at training.", rich_markup_mode=None)

Scale = Annotated[float, typer.Option(min=1e-5, max=10, help="The tables' size, as a share of the paper's.")]


@bench.command()
def kernels(
    backend: Annotated[Literal["auto", "numba", "triton"], typer.Option()] = "auto",
    threads: Annotated[int, typer.Option(min=0, max=1024, help="CPU threads; 0 is one for each core.")] = 0,
    recipe: Annotated[
        Literal["paper", "shared"] | None, typer.Option(help="shared: shared negatives, cosines and Adagrad.")
    ] = None,
    batch: Annotated[int | None, typer.Option(min=1, max=65536, help="Examples in a step.")] = None,
    negatives: Annotated[int | None, typer.Option(min=1, max=65536)] = None,
    dim: Annotated[int | None, typer.Option(min=1, max=4096)] = None,
    words: Annotated[int | None, typer.Option(min=1, max=10_000, help="Words in an example.")] = None,
    ids: Annotated[Literal["zipf", "uniform"] | None, typer.Option()] = None,
    tables: Annotated[
        Literal["paper", "small"] | None, typer.Option(help="small is a hundredth of the paper's.")
    ] = None,
    scale: Scale = 1.0,
    seconds: Annotated[float, typer.Option(min=0, help="How long each timing goes on.")] = 0.3,
    steps: Annotated[int, typer.Option(min=1, help="The most batches to take turns with.")] = 32,
    plot: Annotated[Path | None, typer.Option(help="Also draw the results, as .png, .svg or .pdf.")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file at --plot.")] = False,
    as_json: Json = False,
) -> None:
    """Time each stage and the whole step, beside the PyTorch reference and the machine's limits.

    By default it sweeps over shapes. Any option from --recipe to --tables picks one shape instead.
    """
    from textent_dist.io.outputs import check_out_file, claim, writing

    if plot:
        check_plot(plot)
        check_out_file(plot, overwrite)
    import torch

    from textent_dist.kernels.backends import open_backend
    from textent_dist.kernels.bench import machine, measure, report, shapes
    from textent_dist.pipeline.workload import Workload
    from textent_dist.runtime.parallel import Workers
    from textent_dist.runtime.progress import log

    options: dict[str, Any] = {"recipe": recipe, "batch": batch, "negatives": negatives, "dim": dim}
    options |= {"words": words, "ids": ids, "tables": tables}
    given = {name: value for name, value in options.items() if value is not None}
    show = log.info if as_json else typer.echo
    torch.set_num_threads(threads := threads or Workers().processes)
    with claim(plot) if plot else nullcontext(), closing(open_backend(backend, threads)) as opened:
        ceilings = machine.measure_ceilings(opened)
        results: dict[str, Any] = {"backend": opened.description, **ceilings._asdict(), "shapes": []}
        show(report.machine_line(results))
        for shape in [shapes.Shape(**given)] if given else shapes.SWEEP:
            workload = Workload().scaled(scale * (SMALL_TABLES if shape.tables == "small" else 1))
            rows = shapes.TableRows(*astuple(workload))
            results["shapes"].append(measure.measure_shape(opened, shape, rows, ceilings, seconds, steps))
            show("\n" + report.shape_table(results["shapes"][-1]))
        if as_json:
            typer.echo(json.dumps(results))
        if plot:
            check_out_file(plot, overwrite)  # the timings took a while
            with writing(plot) as partial:
                report.plot(results, partial)


@bench.command()
def train(
    shape: Annotated[
        list[str] | None, typer.Option(metavar="paper|shared|default", help="Repeatable. By default, all three.")
    ] = None,
    overrides: Overrides = None,
    scale: Scale = 1.0,
    examples: Annotated[int, typer.Option(min=1, help="How many to time, for each shape.")] = 200_000,
    cache: Annotated[Path | None, typer.Option(help="Keep the corpus and initial tables here, for reuse.")] = None,
    as_json: Json = False,
) -> None:
    """Time the real training loop, from the shards on, on a synthetic corpus with the paper's table sizes.

    At full size that takes 2 GB of disk and 6 GB of memory.
    """
    from textent_dist.pipeline.workload import SHAPES, Workload, measure_training, shape_config
    from textent_dist.runtime.settings import by_key

    for name in shape or ():
        if name not in SHAPES:
            raise UserError(f"--shape {name} is unknown; {suggestion(name, SHAPES)}")
    configs = {name: shape_config(name, by_key(overrides or ())) for name in shape or SHAPES}
    with _work_folder(cache) as folder:
        data = Workload().scaled(scale).dataset(folder)
        results = {
            name: measure_training(config, data, folder, -(-examples // config.train.batch_size))
            for name, config in configs.items()
        }
    if as_json:
        typer.echo(json.dumps(results))
        return
    for name, result in results.items():
        rates = f"{result['documents_per_second']:,.0f} documents/s, {result['examples_per_second']:,.0f} examples/s"
        typer.echo(f"{name}: {rates} ({result['steps']:,} steps in {result['seconds']:.1f} s, {result['backend']})")


@contextmanager
def _work_folder(cache: Path | None) -> Iterator[Path]:
    """Hold `cache`, or else a temporary folder whose name is always the same, so that a rerun tidies after a kill."""
    from textent_dist.io.outputs import exclusive, scratch_folder

    if cache is None:
        name = Path(gettempdir(), f"textent-bench-{os.getuid()}")
        with exclusive(name.with_suffix(".lock"), "timing this machine", "--cache"), scratch_folder(name) as folder:
            yield folder
        return
    if cache.exists() and not cache.is_dir():
        raise UserError(f"--cache {cache} is a file; name a folder")
    with exclusive(cache / ".textent-bench.lock", f"using {cache}", "--cache"):
        yield cache
