"""The TOML file that describes a suite. Its paths are relative to itself."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textent_dist.evaluation.classification.finetune import tuning_config
from textent_dist.evaluation.classification.labelled import Columns
from textent_dist.evaluation.queries import baseline_corpus
from textent_dist.evaluation.sources import SEARCH, is_baseline, needs_corpus
from textent_dist.evaluation.tasks import Classification, Nearest, Retrieval, Task, Typing
from textent_dist.io.files import read_toml
from textent_dist.model.textent import EntityLinker
from textent_dist.runtime.errors import UserError, suggestion

DEFAULT_SEEDS, MAX_SEEDS = 3, 1000
_SHOWN_QUERIES = 5
_TYPE_NAMES = {str: "text in quotes", int: "a whole number", bool: "true or false", dict: "a [table]", list: "text"}
_TOP = {"title": str, "seeds": int, "corpus": list, "linker": str, "nearest": list, "models": dict}
# Each task's first dictionary is required.
_TASKS: dict[str, tuple[dict[str, type], dict[str, type]]] = {
    "typing": ({"train": str, "dev": str, "test": str}, {"rescale": bool}),
    "retrieval": ({"queries": str}, {"split": str}),
    "classification": (
        {"data": str},
        {"test": str, "links": str, "text_column": str, "label_column": str, "recipe": str, "set": list},
    ),
}


@dataclass(frozen=True)
class Suite:
    title: str
    seeds: int
    models: dict[str, list[str]]
    """By name. Seeds take a name's sources in turn, so that these can be several runs of training."""
    tasks: dict[tuple[str, str], Task]
    """By kind and name."""
    corpora: dict[tuple[str, str], list[str]]
    """For each task, the files that its baselines are built from."""


def read_suite(path: Path) -> Suite:
    top = _checked(read_toml(path), str(path), {"models": dict}, _TOP | dict.fromkeys(_TASKS, dict))
    seeds, folder = top.get("seeds", DEFAULT_SEEDS), path.parent
    if not 1 <= seeds <= MAX_SEEDS:
        raise UserError(f"{path}: seeds is {seeds}; choose from 1 to {MAX_SEEDS:,}")
    corpus = [_existing(folder, name, f"{path}: corpus") for name in top.get("corpus", [])]
    models = {}
    for name, written in top["models"].items():
        place = f"{path}: the model {name}"
        sources = _typed(written, list, place)
        models[name] = [_source(folder, source, place) for source in sources]
    settings = {
        (kind, name): _checked(values, f"{path}: [{kind}.{name}]", *keys)
        for kind, keys in _TASKS.items()
        for name, values in top.get(kind, {}).items()
    }
    if not models or not (settings or "nearest" in top):
        raise UserError(f"{path} needs a model under [models], and a task such as [typing.NAME]")
    # A plain SVM is hard to beat, so no table of classifiers goes without it.
    if top.get("classification") and ["tfidf-svm"] not in models.values():
        models.setdefault("TF-IDF SVM", ["tfidf-svm"])

    corpora = {
        key: baseline_corpus(_beside(folder, values["queries"]), corpus) if key[0] == "retrieval" else corpus
        for key, values in settings.items()
    }
    for name, sources in models.items():
        if any(map(needs_corpus, sources)) and not (corpus or any(corpora.values())):
            raise UserError(
                f'{path}: the model {name} is built from a knowledge base; name one at the top, as corpus = "FILE"'
            )

    linker = None
    if "linker" in top:
        from textent_dist.linking import Linker

        linker = Linker.load(_beside(folder, top["linker"]))
    tasks = {key: _read_task(key[0], values, folder, linker) for key, values in settings.items()}
    queries = [text for task in tasks.values() if isinstance(task, Retrieval) for text in task.queries.texts]
    if texts := top.get("nearest", queries[:_SHOWN_QUERIES]):
        tasks["nearest", "sentences"] = Nearest.read(texts, linker, requested="nearest" in top)
        corpora["nearest", "sentences"] = corpus
    return Suite(top.get("title", path.stem), seeds, models, tasks, corpora)


def _read_task(kind: str, values: dict[str, Any], folder: Path, linker: EntityLinker | None) -> Task:
    if kind == "typing":
        train, dev, test = (_beside(folder, values[split]) for split in ("train", "dev", "test"))
        return Typing.read(train, dev, test, values.get("rescale", True))
    if kind == "retrieval":
        return Retrieval.read(_beside(folder, values["queries"]), linker, values.get("split"))
    test_file, links = (_beside(folder, values[key]) if key in values else None for key in ("test", "links"))
    config = tuning_config(values.get("recipe", "default"), values.get("set", ()))
    columns = Columns(values.get("text_column", "text"), values.get("label_column", "label"))
    data = _beside(folder, values["data"])
    return Classification.read(data, test_file, config, columns, links, None if links else linker)


def _beside(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises for an unknown user


def _source(folder: Path, name: str, place: str) -> str:
    if name.startswith(SEARCH):
        return SEARCH + _existing(folder, name.removeprefix(SEARCH), place)
    return name if is_baseline(name) else _existing(folder, name, place)


def _existing(folder: Path, name: str, place: str) -> str:
    path = _beside(folder, name)
    if not path.exists():
        raise UserError(f"{place} is {name}, which is no baseline, and {path} does not exist; check the path")
    return str(path.resolve())


def _checked(table: Any, place: str, required: Mapping[str, type], optional: Mapping[str, type]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise UserError(f"{place} is not a table; give each task a name of its own, as in [typing.NAME]")
    types, values = {**required, **optional}, {key.lower(): value for key, value in table.items()}
    for key in values:
        if key not in types:
            raise UserError(f"{place}: unknown key {key}; {suggestion(key, types)}")
    if missing := [key for key in required if key not in values]:
        raise UserError(f"{place} has no {' or '.join(missing)}; add it")
    return {key: _typed(value, types[key], f"{place}: {key}") for key, value in values.items()}


def _typed(value: Any, kind: type, place: str) -> Any:
    """Every list is of texts, and one text stands for a list of one."""
    if kind is list and isinstance(value, str):
        return [value]
    is_texts = isinstance(value, list) and value and all(isinstance(item, str) for item in value)
    if not (is_texts if kind is list else type(value) is kind):
        raise UserError(f"{place} is {value!r:.60}; it must be {_TYPE_NAMES[kind]}")
    return value
