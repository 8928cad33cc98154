"""Knowledge base completion: learn from the entities that have types, and predict them for the others."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from textent_dist.evaluation import entity_typing
from textent_dist.evaluation.baselines import Embedding
from textent_dist.evaluation.entity_typing import Split, Types
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

DEV_SHARE = 0.2
MIN_TYPED = 10
_ENTITIES_AT_ONCE = 8192


def complete_types(embedding: Embedding, types: Types, seed: int = 0) -> Iterator[dict]:
    """A row for each predicted type, best first. An entity always gets its likeliest type, whatever the threshold."""
    names = entity_typing.type_names(types)
    rows = entity_typing.find_rows(types, embedding.find)
    if unknown := [title for title, row in zip(types, rows, strict=True) if row < 0]:
        log.warning("%d of %d typed entities are not in the model, such as %r", len(unknown), len(types), unknown[0])
    if len(types) - len(unknown) < MIN_TYPED:
        raise UserError(f"the model knows {len(types) - len(unknown)} typed entities; give at least {MIN_TYPED}")
    untyped = np.ones(len(embedding.entities), bool)
    untyped[rows[rows >= 0]] = False
    if not untyped.any():
        raise UserError("every entity of the model has a type already, so there is nothing to complete")

    typed = entity_typing.make_split(types, names, embedding.entities, embedding.find).only_known()
    held = np.random.default_rng(seed).permutation(len(typed.known)) < DEV_SHARE * len(typed.known)
    train, dev = (Split(*(array[part] for array in typed)) for part in (~held, held))
    # P@1, the paper's criterion, peaks before the finer types are learnt.
    typer = entity_typing.train_typer(train, dev, seed, criterion=entity_typing.break_even)
    scores = entity_typing.typing_metrics(typer.logits(dev.vectors), dev.labels, typer.thresholds)
    log.info(
        f"Learnt {len(names):,} types from {len(train.known):,} entities. On the {len(dev.known):,} that chose the "
        f"epoch and the thresholds: P@1 {scores['p_at_1']:.1%}, micro F1 {scores['micro_f1']:.1%}. "
        f"Typing {untyped.sum():,} entities."
    )
    titles = iter(embedding.titles)
    for first in range(0, len(untyped), _ENTITIES_AT_ONCE):
        run = slice(first, first + _ENTITIES_AT_ONCE)
        scored = zip(islice(titles, _ENTITIES_AT_ONCE), typer.logits(embedding.entities[run]), strict=True)
        for (title, logits), wanted in zip(scored, untyped[run], strict=True):
            if wanted:
                chosen = np.flatnonzero((logits > typer.thresholds) | (np.arange(len(names)) == logits.argmax()))
                for column in chosen[np.argsort(-logits[chosen])]:
                    probability = float(entity_typing.sigmoid(logits[column]))
                    yield {"title": title, "type": names[column], "score": round(probability, 4)}
