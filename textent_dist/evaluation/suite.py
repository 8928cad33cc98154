"""Run models × tasks × seeds in parallel, keep each result as it arrives, and report them all."""

import hashlib
import json
import statistics
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from textent_dist.evaluation.baselines import of_model
from textent_dist.evaluation.report import render_report
from textent_dist.evaluation.sources import Subject, is_baseline, needs_corpus, open_subject
from textent_dist.evaluation.suite_file import Suite, read_suite
from textent_dist.evaluation.tasks import NotApplicableError, Task
from textent_dist.io.atomic import atomic_path
from textent_dist.io.checksums import file_sha256
from textent_dist.io.stored import StoredFormat
from textent_dist.model import TextEnt
from textent_dist.model.store import MODEL
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress, log

RESULTS = StoredFormat("suite", 1, "results.json")
REPORT = "report.html"
FINISHED = "finished"
METHOD_VERSION = 1
"""Part of each finished result's name: raise it when the same model and task come to give another result."""


class Run(NamedTuple):
    source: str
    task: tuple[str, str]
    seed: int


def run_suite(path: Path, out: Path, workers: Workers = Workers()) -> dict[str, Any]:  # noqa: B008
    """Fill the folder `out`, and return the content of its results file. What is finished there is not run again."""
    if out.exists() and not (out / FINISHED).is_dir() and (out.is_file() or any(out.iterdir())):
        raise UserError(f"{out} holds something other than a suite's results; choose another --out")
    suite = read_suite(path)
    cells = {
        (key, name): [
            Run(sources[seed % len(sources)], key, seed)
            for seed in range(suite.seeds if task.seeded else min(suite.seeds, len(sources)))
        ]
        for key, task in suite.tasks.items()
        for name, sources in suite.models.items()
    }
    files = _result_files(suite, [run for runs in cells.values() for run in runs], out / FINISHED)
    (out / FINISHED).mkdir(parents=True, exist_ok=True)
    _run_missing(suite, files, workers)

    results: dict[str, Any] = {}
    for ((kind, task), name), runs in cells.items():
        if outcomes := [outcome for run in runs if (outcome := _read_result(files[run]))]:
            results.setdefault(kind, {}).setdefault(task, {})[name] = _summary(outcomes)
    if not results:
        raise UserError(f"{path}: none of its models is of a kind that can do one of its tasks; add a trained model")
    content = {"title": suite.title, "seeds": suite.seeds, "results": results}
    with atomic_path(out / REPORT) as partial:
        partial.write_text(render_report(content), encoding="utf-8")
    with atomic_path(out / RESULTS.file) as partial:
        partial.write_text(RESULTS.text(content), encoding="utf-8")
    return content


def _result_files(suite: Suite, runs: Sequence[Run], folder: Path) -> dict[Run, Path]:
    """Named by content, so that a changed model or data set runs again, and a moved one does not."""
    tasks = {key: _digest(task) for key, task in suite.tasks.items()}

    @cache
    def identity(source: str) -> Any:
        if is_baseline(source):
            return [source, *map(identity, suite.corpus if needs_corpus(source) else ())]
        path = Path(source)
        # A model's own file lists the checksums of the rest.
        files = [path / MODEL.file] if (path / MODEL.file).is_file() else [path, *sorted(path.rglob("*"))]
        return [file_sha256(file) for file in files if file.is_file()]

    names = {run: _digest([METHOD_VERSION, identity(run.source), tasks[run.task], run.seed]) for run in runs}
    return {run: folder / f"{name}.json" for run, name in names.items()}


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, default=vars).encode()).hexdigest()[:24]


def _run_missing(suite: Suite, files: Mapping[Run, Path], workers: Workers) -> None:
    missing = [run for run, file in files.items() if not file.exists()]
    if len(missing) < len(files):
        log.info("%d of %d runs are finished already", len(files) - len(missing), len(files))
    if not missing:
        return
    subjects = {source: _open(source, suite, workers) for source in dict.fromkeys(run.source for run in missing)}
    with Progress("Evaluating", len(missing), "runs") as progress:
        outcomes = map_partitions(_run, missing, shared=(subjects, suite.tasks), workers=workers)
        for run, outcome in zip(missing, outcomes, strict=True):
            with atomic_path(files[run]) as partial:
                partial.write_text(json.dumps(outcome))
            progress.advance(1)


def _open(source: str, suite: Suite, workers: Workers) -> Subject:
    subject = open_subject(source, suite.corpus)
    if workers.ray and not isinstance(subject, str) and subject.model is not None and subject.model.path:
        # A saved model would travel as its path, which other nodes may not see. Its arrays go to the object store.
        return of_model(TextEnt(subject.model.vocabulary, subject.model.tables, subject.model.config))
    return subject


def _run(shared: tuple[Mapping[str, Subject], Mapping[tuple[str, str], Task]], run: Run) -> dict | None:
    subjects, tasks = shared
    try:
        return tasks[run.task].run(subjects[run.source], run.seed)
    except NotApplicableError:
        return None
    except UserError as error:
        raise UserError(f"{run.source} on [{'.'.join(run.task)}]: {error}") from None


def _read_result(file: Path) -> dict | None:
    try:
        return json.loads(file.read_text())
    except ValueError:
        raise UserError(f"{file} is damaged; delete it, and run the suite again") from None


def _summary(runs: Sequence[dict]) -> dict[str, Any]:
    return {"mean": _over(runs, statistics.fmean), "spread": _over(runs, _spread), "runs": runs}


def _spread(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) if len(values) > 1 else None


def _over(runs: Sequence[dict], statistic: Any) -> dict[str, Any]:
    """The statistic of every score, nested ones included."""
    result = {}
    for key, first in runs[0].items():
        values = [run[key] for run in runs if key in run]
        if isinstance(first, float):
            result[key] = statistic(values)
        elif key in ("known_only", "class_f1"):
            result[key] = _over(values, statistic)
    return result
