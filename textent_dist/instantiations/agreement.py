"""How far two people's annotation files agree."""

from collections.abc import Callable, Hashable, Set
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.instantiations.annotations import Candidate, read_annotations
from textent_dist.instantiations.copies import FirstCopies
from textent_dist.instantiations.metrics import kappa
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

_UNITS: dict[str, Callable[[Candidate], Hashable]] = {
    "phrase_pairs": lambda pair: pair.key,
    "candidate_members": lambda pair: (pair.text, pair.item),
    "sentence_pairs": lambda pair: (pair.text, frozenset(pair.sentences)),
}
"""The paper's three questions. A unit counts as yes if any of its pairs does."""


def measure_agreement(first: Path, second: Path) -> dict[str, dict[str, Any]]:
    """For each kind of unit, the share of equal answers and Cohen's kappa, over the pairs that both files judge."""
    copies = FirstCopies()
    files = read_annotations(first, copies), read_annotations(second, copies)
    ours = files[0].answers()
    theirs = {pair.key: yes for pair, yes in files[1].answers().items()}
    common = [pair for pair in ours if pair.key in theirs]
    if not common:
        raise UserError(f"{first} and {second} judge no pair in common; annotate the same texts")
    if alone := len(ours) + len(theirs) - 2 * len(common):
        log.warning(f"{alone:,} pairs that only one file judges are left out")
    our_yes = [pair for pair in common if ours[pair]]
    their_yes = [pair for pair in common if theirs[pair.key]]
    report = {}
    for name, unit in _UNITS.items():
        report[name] = _compare(set(map(unit, common)), set(map(unit, our_yes)), set(map(unit, their_yes)))
    phrases = {(pair.text, span) for pair in common for span in (pair.set, pair.item)}
    return report | {"not_a_mention": _compare(phrases, files[0].non_mentions(), files[1].non_mentions())}


def _compare(units: Set[Hashable], our_yes: Set[Hashable], their_yes: Set[Hashable]) -> dict[str, Any]:
    ours = np.array([unit in our_yes for unit in units])
    theirs = np.array([unit in their_yes for unit in units])
    return {"units": len(units), "agreement": float((ours == theirs).mean()), "kappa": kappa(ours, theirs)}
