"""Run models × tasks × seeds in parallel, keep each result as it arrives, and report them all."""

import hashlib
import io
import json
import statistics
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from textent_dist.evaluation import trec
from textent_dist.evaluation.baselines import of_model
from textent_dist.evaluation.report import render_report
from textent_dist.evaluation.sources import (
    SEARCH,
    TRANSFORMER,
    Subject,
    is_baseline,
    model_of,
    needs_corpus,
    open_subject,
)
from textent_dist.evaluation.suite_file import Suite, read_suite
from textent_dist.evaluation.tasks import Nearest, NotApplicableError, Retrieval, Task, Typing, compare, without_items
from textent_dist.io.atomic import PARTIAL, atomic_path, remove
from textent_dist.io.checksums import file_sha256
from textent_dist.io.outputs import claim
from textent_dist.io.stored import StoredFormat
from textent_dist.model import TextEnt
from textent_dist.model.store import MODEL
from textent_dist.model.text_index import TEXT_INDEX, find_text_index
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers, map_partitions
from textent_dist.runtime.progress import Progress, log

RESULTS = StoredFormat("suite", 2, "results.json")
REPORT = "report.html"
FINISHED = "finished"
METHOD_VERSION = 2
"""Part of each finished result's name: raise it when the same model and task come to give another result."""
_SKIPPED, _TREC_FILES = "skipped", "trec_files"


class Source(NamedTuple):
    name: str
    """A path, or a baseline."""
    corpus: tuple[str, ...]
    """What the baseline is built from."""


class Run(NamedTuple):
    source: Source
    task: tuple[str, str]
    seed: int


def run_suite(path: Path, out: Path, workers: Workers = Workers()) -> dict[str, Any]:  # noqa: B008
    """Fill the folder `out`, and return the content of its results file. What is finished there is not run again."""
    _check_folder(out)
    with claim(out):
        for partial in [*out.glob(f"{PARTIAL}*"), *out.glob(f"{FINISHED}/{PARTIAL}*")]:
            remove(partial)
        suite = read_suite(path)
        cells = {(key, model): _runs_of(suite, key, model) for key in suite.tasks for model in suite.models}
        files = _result_files(suite, [run for runs in cells.values() for run in runs], out / FINISHED)
        (out / FINISHED).mkdir(parents=True, exist_ok=True)
        _run_missing(suite, files, out, workers)

        content = {"title": suite.title, "seeds": suite.seeds, "results": {}, "comparisons": {}, _SKIPPED: []}
        for key in suite.tasks:
            outcomes = {model: [_read_result(files[run]) for run in cells[key, model]] for model in suite.models}
            _add_task(content, key, suite.tasks[key], outcomes, path)
        for name, text in ((REPORT, render_report(content)), (RESULTS.file, RESULTS.text(content))):
            _write(out / name, text)
    return content


def _check_folder(out: Path) -> None:
    """A suite writes into its folder in place, so that folder must be new, empty or a suite's."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    has_runs = (out / FINISHED).is_dir()
    try:
        RESULTS.read(out)
    except UserError:
        is_unreported = not (out / RESULTS.file).exists()
        if not (has_runs and is_unreported):
            raise UserError(f"{out} holds something other than a suite's results; choose another --out") from None


def _runs_of(suite: Suite, key: tuple[str, str], model: str) -> list[Run]:
    """Every source of a model runs at least once. A task that has randomness runs at least once for each seed."""
    corpus = tuple(suite.corpora[key])
    sources = [Source(name, corpus if needs_corpus(name) else ()) for name in suite.models[model]]
    count = max(len(sources), suite.seeds if suite.tasks[key].seeded else 1)
    return [Run(sources[seed % len(sources)], key, seed) for seed in range(count)]


def _add_task(
    content: dict[str, Any], key: tuple[str, str], task: Task, outcomes: Mapping[str, Sequence[dict]], path: Path
) -> None:
    """Put one task's scores, comparisons and skipped models in `content`. `outcomes` are each model's runs."""
    kind, name = key
    scored: dict[str, list[dict]] = {}
    reasons: dict[str, str] = {}
    for model, runs in outcomes.items():
        for run in runs:
            if _SKIPPED in run:
                reasons[model] = run[_SKIPPED]
            else:
                scored.setdefault(model, []).append(run)
    if not scored and (not isinstance(task, Nearest) or task.requested):
        why = "; ".join(f"{model}: {reason}" for model, reason in reasons.items())
        raise UserError(f"{path}: no model can do [{kind}.{name}] ({why}); add one that can, or remove the task")
    if scored:
        content["results"].setdefault(kind, {})[name] = {model: _summary(runs) for model, runs in scored.items()}
    if isinstance(task, Nearest):
        return
    content["comparisons"].setdefault(kind, {})[name] = compare(task, scored)
    for model, reason in reasons.items():
        log.info("%s skips [%s.%s]: %s", model, kind, name, reason)
        content[_SKIPPED].append({"kind": kind, "task": name, "model": model, "reason": reason})
    if isinstance(task, Typing | Retrieval):
        for model, runs in scored.items():
            log.info("%s on [%s.%s]: %s", model, kind, name, task.describe_coverage(runs[0]))


def _result_files(suite: Suite, runs: Sequence[Run], folder: Path) -> dict[Run, Path]:
    """Named by content, so that a changed model or data set runs again, and a moved one does not."""
    tasks = {key: _digest(task) for key, task in suite.tasks.items()}

    @cache
    def checksums(name: str) -> Any:
        path = Path(name)
        if (path / MODEL.file).is_file():
            return file_sha256(path / MODEL.file)  # it lists the checksums of the rest
        if not path.is_dir():
            return file_sha256(path) if path.is_file() else None
        # The names count too, since pages take their titles from them.
        files = (file for file in sorted(path.rglob("*")) if file.is_file())
        return {str(file.relative_to(path)): file_sha256(file) for file in files}

    def identity(source: Source) -> Any:
        if source.name.startswith(SEARCH):
            model = source.name.removeprefix(SEARCH)
            text = find_text_index(Path(model))
            return [SEARCH, checksums(model), text and checksums(str(text / TEXT_INDEX.file))]
        if not is_baseline(source.name):
            return checksums(source.name)
        weights = [source.name.removeprefix(TRANSFORMER)] if source.name.startswith(TRANSFORMER) else []
        return [source.name, *map(checksums, filter(None, [*source.corpus, *weights]))]

    method = METHOD_VERSION, version("textent-dist")
    files = {}
    for run in runs:
        key = _digest([method, identity(run.source), tasks[run.task], run.seed])
        files[run] = folder / f"{key}.json"
    return files


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, default=vars).encode()).hexdigest()[:24]


def _run_missing(suite: Suite, files: Mapping[Run, Path], out: Path, workers: Workers) -> None:
    missing = [run for run, file in files.items() if not _is_finished(file, out)]
    if len(missing) < len(files):
        log.info("%d of %d runs are finished already", len(files) - len(missing), len(files))
    if not missing:
        return
    subjects = {source: _open(source, workers) for source in dict.fromkeys(run.source for run in missing)}
    with Progress("Evaluating", len(missing), "runs") as progress:
        outcomes = map_partitions(_run, missing, shared=(subjects, suite.tasks), workers=workers)
        for run, (result, trec_texts) in zip(missing, outcomes, strict=True):
            for suffix, text in trec_texts.items():
                file = files[run].with_suffix(suffix)
                _write(file, text)
                result.setdefault(_TREC_FILES, []).append(file.relative_to(out).as_posix())
            _write(files[run], json.dumps(result))
            progress.advance(1)


def _is_finished(file: Path, out: Path) -> bool:
    return file.exists() and all((out / name).exists() for name in _read_result(file).get(_TREC_FILES, ()))


def _write(file: Path, text: str) -> None:
    with atomic_path(file) as partial:
        partial.write_text(text, encoding="utf-8")


def _open(source: Source, workers: Workers) -> Subject | None:
    """None for a baseline that has no corpus: only the suite's other tasks bring their own."""
    if needs_corpus(source.name) and not source.corpus:
        return None
    subject = open_subject(source.name, source.corpus)
    if workers.ray and (model := model_of(subject)) is not None and model.path:
        # A saved model would travel as its path, which other nodes may not see. Its arrays go to the object store.
        return of_model(TextEnt(model.vocabulary, model.tables, model.config))
    return subject


def _run(
    shared: tuple[Mapping[Source, Subject | None], Mapping[tuple[str, str], Task]], run: Run
) -> tuple[dict, dict[str, str]]:
    """The result, and the texts of its TREC files by suffix: a worker on Ray may not see the suite's folder."""
    subjects, tasks = shared
    subject, task = subjects[run.source], tasks[run.task]
    if subject is None:
        return {_SKIPPED: 'this baseline is built from a knowledge base; name one at the top, as corpus = "FILE"'}, {}
    try:
        if not isinstance(task, Retrieval):
            return task.run(subject, run.seed), {}
        streams = {suffix: io.StringIO() for suffix in trec.SUFFIXES}
        result = task.run(subject, run.seed, trec.TrecFiles(*streams.values()))
        return result, {suffix: stream.getvalue() for suffix, stream in streams.items()}
    except NotApplicableError as error:
        return {_SKIPPED: str(error)}, {}
    except UserError as error:
        raise UserError(f"{run.source.name} on [{'.'.join(run.task)}]: {error}") from None


def _read_result(file: Path) -> dict:
    try:
        return dict(json.loads(file.read_bytes()))
    except (TypeError, ValueError):
        raise UserError(f"{file} is damaged; delete it, and run the suite again") from None


def _summary(runs: Sequence[dict]) -> dict[str, Any]:
    runs = list(map(without_items, runs))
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
