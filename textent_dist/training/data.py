"""A run's shards: given, left in the work folder by an earlier run, or prepared now."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict
from pathlib import Path

from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.shards import Dataset
from textent_dist.io.atomic import atomic_path
from textent_dist.io.cache_keys import cache_key, file_stamp
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.training.sections import ModelConfig


def open_prepared(location: str, wanted: CorpusConfig, set_keys: Collection[str]) -> Dataset:
    """Its corpus settings are fixed: others are noted if they come from a recipe, and refused if from --set."""
    data = Dataset(location)
    used = asdict(data.config)
    changed = {f"corpus.{name}": (used[name], value) for name, value in asdict(wanted).items() if value != used[name]}
    if refused := [f"{key}={then}, not {now}" for key, (then, now) in changed.items() if key in set_keys]:
        raise UserError(
            f"{location} was prepared with {', and '.join(refused)}; leave that --set out, or train from the corpus"
        )
    if changed:
        settings = ", ".join(f"{key}={then} (the recipe has {now})" for key, (then, now) in changed.items())
        log.warning("%s stays as it was prepared: %s", location, settings)
    return data


def prepare_or_reuse(
    inputs: Sequence[str],
    out: Path,
    config: CorpusConfig,
    options: ReadOptions,
    workers: Workers,
    add_links: str | None,
    link_adder: Callable[[str], Callable[[Document], Document]],
) -> None:
    from textent_dist.corpus.prepare import prepare
    from textent_dist.corpus.readers import find_sources

    sources, stamp = find_sources(inputs, options), out.with_suffix(".key")
    files = [source.path for source in sources] + ([Path(config.whitelist)] if config.whitelist else [])
    files += sorted(Path(add_links).rglob("*")) if add_links and add_links != "titles" else []
    states = [file_stamp(file) for file in files if file.is_file()]
    key = cache_key((states, options, config, add_links))
    if stamp.is_file() and stamp.read_text().startswith(key) and _is_intact(out):
        log.info("Shards: reusing %s", out)
        return
    stamp.unlink(missing_ok=True)
    annotate = link_adder(add_links) if add_links else None
    prepare(sources, out, config, options=options, workers=workers, annotate=annotate, overwrite=True)
    with atomic_path(stamp) as partial:
        partial.write_text(key)


def _is_intact(folder: Path) -> bool:
    try:
        data = Dataset(folder)
        for number in range(len(data.blocks)):
            data.read_block(number)
        return data.vocabulary is not None
    except UserError as damage:
        log.warning("Preparing the shards again: %s", str(damage).partition(";")[0])
        return False


def check_variant(data: Dataset, model: ModelConfig) -> None:
    if model.variant == "entity" and not len(data.vocabulary.contexts):
        raise UserError(
            "model.variant=entity learns from links alone, and the corpus has no contextual entity; "
            "choose model.variant=word, lower corpus.min_entity_count, or add links with --add-links titles"
        )
    if model.variant == "word" and not len(data.vocabulary.words):
        raise UserError("model.variant=word needs words, and the corpus has none; lower corpus.min_word_count")
