"""Knowledge base completion: learn from the entities that have types, and predict them for the others."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit

from textent_dist.evaluation import entity_typing
from textent_dist.evaluation.baselines import Embedding
from textent_dist.evaluation.entity_typing import Split, Typer, Types
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

DEV_SHARE = 0.2
MIN_TYPED = 10
_ENTITIES_AT_ONCE = 8192


def complete_types(embedding: Embedding, types: Types, seed: int = 0) -> Iterator[dict]:
    """A row for each predicted type, best first. An entity with a vector always gets its likeliest type."""
    names = entity_typing.type_names(types)
    typed = entity_typing.make_split(types, names, embedding.entities, embedding.pages.find)
    if unknown := [title for title, known in zip(types, typed.known, strict=True) if not known]:
        log.warning("%d of %d typed entities are not in the model, such as %r", len(unknown), len(types), unknown[0])
    if len(types) - len(unknown) < MIN_TYPED:
        raise UserError(f"the model knows {len(types) - len(unknown)} typed entities; give at least {MIN_TYPED}")
    typed_rows = entity_typing.find_rows(types, embedding.pages.find)
    untyped = np.setdiff1d(np.arange(len(embedding.entities)), typed_rows)
    if not len(untyped):
        raise UserError("every entity of the model has a type already, so there is nothing to complete")

    typer = _learn(typed.take(typed.known), seed)
    log.info(f"Typing {len(untyped):,} entities")
    without_vector = 0
    for first in range(0, len(untyped), _ENTITIES_AT_ONCE):
        rows = untyped[first : first + _ENTITIES_AT_ONCE]
        vectors = embedding.entities[rows]
        known = vectors.any(1)
        without_vector += int((~known).sum())
        for row, logits in zip(rows[known].tolist(), typer.logits(vectors[known]), strict=True):
            yield from _predictions(embedding.pages.titles[row], logits, typer, names)
    if without_vector:
        log.warning(f"{without_vector:,} entities get no type, since their vectors are all zeros")


def _learn(typed: Split, seed: int) -> Typer:
    count = len(typed.labels)
    held = np.random.default_rng(seed).permutation(count) < DEV_SHARE * count
    train, dev = typed.take(~held), typed.take(held)
    # P@1, the paper's criterion, peaks before the finer types are learnt.
    typer = entity_typing.train_typer(train, dev, seed, criterion=entity_typing.break_even)
    scores = entity_typing.typing_metrics(typer.logits(dev.vectors), dev.labels, typer.thresholds)
    log.info(
        f"Learnt {train.labels.any(0).sum():,} types from {len(train.labels):,} entities. "
        f"On the {len(dev.labels):,} that chose the epoch and the thresholds: "
        f"P@1 {scores['p_at_1']:.1%}, micro F1 {scores['micro_f1']:.1%}."
    )
    return typer


def _predictions(title: str, logits: np.ndarray, typer: Typer, names: Sequence[str]) -> Iterator[dict]:
    assigned = logits > typer.thresholds
    assigned[logits.argmax()] = True
    columns = np.flatnonzero(assigned)
    for column in columns[np.argsort(-logits[columns])]:
        yield {"title": title, "type": names[column], "score": round(float(expit(logits[column])), 4)}
