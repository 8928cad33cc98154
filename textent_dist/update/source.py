"""Reading an update's input as the model's own corpus was read."""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.corpus.census import Census
from textent_dist.corpus.config import CorpusConfig, tokenizer_keys
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.reading import Reading, given_options
from textent_dist.corpus.shards import Dataset
from textent_dist.corpus.titles import title_key
from textent_dist.io.cache_keys import cache_key
from textent_dist.io.files import read_list
from textent_dist.linking import link_adder
from textent_dist.model import TextEnt
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import by_key
from textent_dist.training.config import load_config
from textent_dist.training.data import InheritedFilter

FILTERS = ("corpus.min_inlinks", "corpus.whitelist")
"""The settings that an update may change. The others belong to the encoder."""


def remembered_reading(model: TextEnt) -> Reading:
    if model.path and model.stored and model.stored.reading is not None:
        return Reading.of_model(model.path, model.stored.reading)
    # Release 0.2.0 kept only the config, with the whitelist's path in it.
    corpus = CorpusConfig(**model.config["corpus"])
    if corpus.whitelist and Path(corpus.whitelist).is_file():
        return Reading(min_inlinks=corpus.min_inlinks, whitelist=read_list(Path(corpus.whitelist), "title"))
    return Reading(min_inlinks=corpus.min_inlinks, lost=["whitelist"] if corpus.whitelist else [])


def read_input(
    model: TextEnt,
    inputs: Sequence[str],
    scratch: Path,
    records: Path,
    *,
    full: bool,
    options: ReadOptions | Mapping[str, Any],
    add_links: str | None,
    overrides: Iterable[str] | Mapping[str, Any],
    workers: Workers,
) -> tuple[Dataset, Reading]:
    """The input as a data set in `scratch`, and what the updated model is to remember.

    The report says that problems are listed in `records`.
    """
    reading = remembered_reading(model)
    corpus = _corpus_config(model, reading, overrides, scratch)
    applied, add_links = reading.apply(inputs, options, add_links)
    if settings := given_options(applied) | ({"add_links": add_links} if add_links else {}):
        log.info(f"Reading with {', '.join(f'{name}={value}' for name, value in settings.items())}")

    annotate = link_adder(inputs, applied, add_links, workers, scratch) if add_links else None
    data = prepare(
        inputs,
        scratch / "data",
        corpus,
        options=applied,
        workers=workers,
        annotate=annotate,
        exempt=partial(_exempt, model, reading.filtered, full=full),
        reported_as=records,
    )
    return data, reading.followed_by(Reading.of_dataset(data), whole=full)


def inherited_filter(model: TextEnt, chosen: Mapping[str, Any]) -> InheritedFilter | None:
    """The model's filter of in-links, for `train --from`. The user's `chosen` settings take precedence."""
    reading = remembered_reading(model)
    min_inlinks = chosen.get("corpus.min_inlinks", reading.min_inlinks)
    if not (min_inlinks and reading.min_inlinks and model.stored):
        return None
    _warn_of_lost_whitelist(reading, chosen)
    whitelist = [] if "corpus.whitelist" in chosen else reading.whitelist
    exempt = partial(_exempt, model, reading.filtered, whitelist=whitelist)
    return InheritedFilter(min_inlinks, exempt, cache_key((model.stored.files.manifest, whitelist, reading.filtered)))


def _exempt(
    model: TextEnt, filtered: list[int], census: Census, *, full: bool = False, whitelist: Sequence[str] = ()
) -> np.ndarray:
    """The model's own pages stay. A few pages say nothing of in-links, so of those only the once `filtered` go."""
    titles = census.names.take(census.titles)
    kept = model.vocabulary.targets.find_all(titles) >= 0
    if not full and 2 * kept.sum() <= len(model):
        keys = set(filtered)
        kept |= np.array([title_key(title) not in keys for title in titles], bool)
    kept &= ~census.disambiguation
    if whitelist:
        kept[[article for article in census.find_articles(whitelist).values() if article is not None]] = True
    return kept


def _warn_of_lost_whitelist(reading: Reading, set_keys: Container[str]) -> None:
    if "whitelist" in reading.lost and "corpus.whitelist" not in set_keys:
        log.warning("this copy of the model lacks its whitelist; to apply it, add --set corpus.whitelist=FILE")


def _corpus_config(
    model: TextEnt, reading: Reading, overrides: Iterable[str] | Mapping[str, Any], scratch: Path
) -> CorpusConfig:
    overrides = overrides if isinstance(overrides, Mapping) else list(overrides)
    keys = [key.strip().lower() for key in by_key(overrides)]
    if others := [key for key in keys if key not in FILTERS]:
        raise UserError(f"an update cannot change {others[0]}; it takes only {' and '.join(FILTERS)}")
    whitelist = scratch / "whitelist.jsonl"
    whitelist.write_text("".join(json.dumps({"title": title}) + "\n" for title in reading.whitelist))
    corpus = replace(
        CorpusConfig(**model.config["corpus"] | tokenizer_keys(model.vocabulary.tokenizer)),
        min_word_count=1,  # the model's vocabulary has decided which words and entities count
        min_entity_count=1,
        holdout=0,
        min_inlinks=reading.min_inlinks,
        whitelist=str(whitelist) if reading.whitelist else "",
    )
    _warn_of_lost_whitelist(reading, keys)
    if not keys:
        return corpus
    wanted = load_config("default", overrides).corpus
    names = [key.removeprefix("corpus.") for key in keys]
    return replace(corpus, **{name: getattr(wanted, name) for name in names})
