"""Reading an update's input as the model's own corpus was read."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.arrays.strings import Strings
from textent_dist.corpus.config import CorpusConfig, tokenizer_keys
from textent_dist.corpus.prepare import prepare
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.reading import Reading, given_options
from textent_dist.corpus.shards import Dataset
from textent_dist.corpus.titles import title_key
from textent_dist.io.files import read_list
from textent_dist.linking import link_adder
from textent_dist.model import TextEnt
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.runtime.settings import by_key
from textent_dist.training.config import load_config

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

    def exempt(titles: Strings) -> np.ndarray:
        """The model's own pages stay. A few pages say nothing of in-links, so of those only the once filtered go."""
        known = model.vocabulary.targets.find_all(titles) >= 0
        if full or 2 * known.sum() > len(model):
            return known
        filtered = set(reading.filtered)
        return known | np.array([title_key(title) not in filtered for title in titles], bool)

    annotate = link_adder(inputs, applied, add_links, workers, scratch) if add_links else None
    data = prepare(
        inputs,
        scratch / "data",
        corpus,
        options=applied,
        workers=workers,
        annotate=annotate,
        exempt=exempt,
        reported_as=records,
    )
    return data, reading.followed_by(Reading.of_dataset(data), whole=full)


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
    if "whitelist" in reading.lost and "corpus.whitelist" not in keys:
        log.warning("this copy of the model lacks its whitelist; to apply it, add --set corpus.whitelist=FILE")
    if not keys:
        return corpus
    wanted = load_config("default", overrides).corpus
    names = [key.removeprefix("corpus.") for key in keys]
    return replace(corpus, **{name: getattr(wanted, name) for name in names})
