"""How far two people's annotation files agree."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.instantiations.annotations import Candidate, read_annotations
from textent_dist.instantiations.metrics import kappa
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_UNITS: dict[str, Callable[[Candidate], Hashable]] = {
    "phrase_pairs": lambda pair: pair,
    "candidate_members": lambda pair: (pair.text, pair.item),
    "sentence_pairs": lambda pair: (pair.text, frozenset(pair.sentences)),
}
"""The paper's three questions. A unit counts as yes if any of its pairs does."""


def measure_agreement(first: Path, second: Path) -> dict[str, dict[str, Any]]:
    """Over the pairs that both files judge."""
    files = read_annotations(first), read_annotations(second)
    ours, theirs = (file.answers() for file in files)
    common = ours.keys() & theirs.keys()
    if not common:
        raise UserError(f"{first} and {second} judge no pair in common; annotate the same texts, from the same files")
    if alone := len(ours.keys() ^ theirs.keys()):
        log.warning(f"{alone:,} pairs that only one file judges are left out")
    report = {}
    for name, unit in _UNITS.items():
        said = [{unit(pair) for pair in common if answers[pair]} for answers in (ours, theirs)]
        report[name] = _compare(set(map(unit, common)), said)
    phrases = {(pair.text, span) for pair in common for span in (pair.set, pair.item)}
    return report | {"not_a_mention": _compare(phrases, [file.non_mentions() for file in files])}


def _compare(units: Iterable[Hashable], said: list[Any]) -> dict[str, Any]:
    first, second = np.array([[unit in chosen for chosen in said] for unit in units]).T
    return {"units": len(first), "agreement": float((first == second).mean()), "kappa": kappa(first, second)}
