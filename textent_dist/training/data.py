"""A run's shards: given, left in the work folder by an earlier run, or prepared now."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, make_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from textent_dist.corpus.config import CorpusConfig
from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.reading import given_options
from textent_dist.corpus.shards import Dataset
from textent_dist.io.atomic import atomic_path
from textent_dist.io.cache_keys import cache_key, file_stamp
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.training.sections import ModelConfig
from textent_dist.training.work import Work, key_file

if TYPE_CHECKING:
    from textent_dist.corpus.census import Census

Stamp = tuple[str, int, int]
"""A file's path, size and time, as `file_stamp` gives them."""
LinkAdder = Callable[[list[str]], Callable[[Document], Document]]
"""From the corpus's files to a function that adds links to a document."""

_OPTIONS_OF_0_2_0 = ("format", "title_column", "text_column", "id_column", "include", "exclude")
_CONFIG_OF_0_2_0 = (
    *("lowercase", "min_word_count", "min_entity_count", "min_inlinks", "whitelist"),
    *("lead_only", "max_words", "max_entities", "holdout"),
)


class InheritedFilter(NamedTuple):
    """The filter of in-links that the model of `--from` brings, in place of the recipe's."""

    min_inlinks: int
    exempt: Callable[["Census"], np.ndarray]
    """Whether each article is kept whatever its in-links."""
    key: str
    """Changes with `exempt`."""


@dataclass(frozen=True)
class Corpus:
    """All that decides what the shards hold."""

    inputs: Sequence[str]
    dumps: Mapping[str, Sequence[Stamp]]
    """The files that each `wikipedia:` input stands for. They need not exist while the shards do."""
    options: ReadOptions
    config: CorpusConfig
    add_links: str | None
    inherited: InheritedFilter | None = None


def open_prepared(location: str, wanted: CorpusConfig, set_keys: Collection[str]) -> Dataset:
    """Open prepared shards. Other corpus settings are noted if a recipe has them, refused if --set does."""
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


def prepare_or_reuse(corpus: Corpus, work: Work, workers: Workers, link_adder: LinkAdder, resumed: str | None) -> Path:
    """The folder in `work` that holds the corpus's shards. No shard that a checkpoint may need is overwritten.

    `resumed` is the fingerprint of the shards that the run's checkpoint was trained on, if it has one.
    """
    from textent_dist.corpus.prepare import prepare
    from textent_dist.corpus.readers import find_sources
    from textent_dist.corpus.readers.inputs import Source

    sources = find_sources([name for name in corpus.inputs if name not in corpus.dumps], corpus.options)
    stamps = _stamps(corpus, [source.path for source in sources])
    # Only the options that were given, so that a release with a new one still finds the shards.
    key = cache_key((stamps, given_options(corpus.options), corpus.add_links))
    config, exempt = corpus.config, None
    if inherited := corpus.inherited:
        config, exempt = replace(config, min_inlinks=inherited.min_inlinks), inherited.exempt
        key = cache_key((key, inherited.key))
    for folder in (work.data, work.new_data):
        stored = key_file(folder).read_text(errors="replace") if key_file(folder).is_file() else ""
        if stored == key:
            reusable = _can_reuse(folder, config)
        else:
            # An earlier release may have read the same files otherwise, so its shards serve only its checkpoints.
            same_files = resumed and stored[:16] == _key_of_0_2_0(stamps, corpus)
            reusable = bool(same_files) and _can_reuse(folder, corpus.config, resumed)
        if reusable:
            log.info("Shards: reusing %s", folder)
            return folder

    files: list[str] = []
    named: list[str | Source] = []
    for name in corpus.inputs:
        dump = _dump_files(name, corpus.dumps.get(name, ()))
        files += [str(file) for file in dump] or [name]
        named += [Source(file, "mediawiki", file.parent) for file in dump] or [name]
    if corpus.dumps:
        sources = find_sources(named, corpus.options)
    out = work.new_data if work.data.exists() and work.has_checkpoints() else work.data
    key_file(out).unlink(missing_ok=True)
    annotate = link_adder(files) if corpus.add_links else None
    prepare(
        sources, out, config, options=corpus.options, workers=workers, annotate=annotate, exempt=exempt, overwrite=True
    )
    with atomic_path(key_file(out)) as partial:
        partial.write_text(key)
    return out


def _dump_files(name: str, stamps: Sequence[Stamp]) -> list[Path]:
    files = [Path(path) for path, _, _ in stamps]
    for file in files:
        if not file.is_file():
            raise UserError(
                f"this run began on the dump {file}, which is gone; "
                f"put it back, or begin again on the latest dump of {name} with --restart"
            )
    return files


def _stamps(corpus: Corpus, files: list[Path]) -> list[Stamp]:
    """Those of the dumps, the corpus's other `files`, the whitelist and the linker."""
    if corpus.config.whitelist:
        files = [*files, Path(corpus.config.whitelist)]
    if corpus.add_links and corpus.add_links != "titles":
        files = [*files, *sorted(Path(corpus.add_links).rglob("*"))]
    dumps = [stamp for stamps in corpus.dumps.values() for stamp in stamps]
    return dumps + [file_stamp(file) for file in files if file.is_file()]


def _key_of_0_2_0(stamps: list[Stamp], corpus: Corpus) -> str | None:
    """The key that release 0.2.0 gave these inputs: that of the `repr` of its dataclasses, which had fewer fields."""

    def cut(settings: object, names: Sequence[str]) -> object:
        return make_dataclass(type(settings).__name__, names)(*(getattr(settings, name) for name in names))

    if given_options(corpus.options).keys() - _OPTIONS_OF_0_2_0:
        return None
    options, config = cut(corpus.options, _OPTIONS_OF_0_2_0), cut(corpus.config, _CONFIG_OF_0_2_0)
    return cache_key((stamps, options, config, corpus.add_links))


def _can_reuse(folder: Path, config: CorpusConfig, fingerprint: str | None = None) -> bool:
    """Whether the shards are intact, were made with `config`, and have the `fingerprint` if one is given."""
    try:
        data = Dataset(folder)
        if data.config != config or fingerprint not in (None, data.fingerprint):
            return False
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
