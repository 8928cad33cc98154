"""Disambiguation: each spot's neighbours vote on its senses, and then rate the sense that won."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from textent_dist.arrays.strings import Strings
from textent_dist.corpus.characters import code_points
from textent_dist.kernels.cpu.lanes import lean_kernel
from textent_dist.linking.index import Index
from textent_dist.linking.phrases import END, START
from textent_dist.linking.relatedness import InLinks, cached_relatedness, prefetch_sample
from textent_dist.linking.settings import LinkSettings
from textent_dist.linking.spotting import ANCHOR, CASE

# score = commonness * (1 + votes / (VOTE_UNIT * sqrt(voters))) ** VOTE_POWER, fitted on held-out links.
VOTE_UNIT, VOTE_POWER = 0.2, 1.5
EXACT_TITLE = 2.0
"""Multiplies the score of an entity whose title is the mention, letter for letter."""
_SLACK = 1e-9  # against rounding, and 0 / 0


class Candidates(NamedTuple):
    """The senses of a text's spots, in flat arrays. Spot i has those from `offsets[i]` to `offsets[i + 1]`."""

    offsets: np.ndarray
    entities: np.ndarray
    priors: np.ndarray
    competes: np.ndarray
    """Whether its commonness reaches tau. Only spots that the caller gave list the others."""
    weights: np.ndarray
    """The weight of its votes on the neighbours' candidates."""
    scores: np.ndarray
    """They start at 1, and each source of evidence multiplies them."""
    rarities: np.ndarray
    """ln(pages / in-links). Relatedness is at most the ratio of the smaller of two to the larger."""
    repeats: np.ndarray
    """By spot: the last one before it with the same anchor, if a window could hold both, or else -1."""


def list_candidates(index: Index, spots: np.ndarray, given: np.ndarray, settings: LinkSettings) -> Candidates:
    """`given` marks the spots that the caller named, which list their rare senses too."""
    anchors = spots[:, ANCHOR]
    room = int((index.sense_offsets[anchors + 1] - index.sense_offsets[anchors]).sum())
    candidates = Candidates(
        offsets=np.empty(len(spots) + 1, np.int64),
        entities=np.empty(room, np.int32),
        priors=np.empty(room, np.float32),
        competes=np.empty(room, np.bool_),
        weights=np.empty(room, np.float32),
        scores=np.empty(room, np.float64),
        rarities=np.empty(room, np.float64),
        repeats=np.empty(len(spots), np.int64),
    )
    senses = index.sense_offsets, index.sense_entities, index.priors
    taus = float(settings.tau), float(max(settings.tau, settings.voter_tau))
    _list_candidates(*senses, spots, given, *taus, settings.divide_votes, settings.window, candidates)
    return candidates


def vote(
    graph: InLinks,
    cache: np.ndarray,
    spots: np.ndarray,
    given: np.ndarray,
    candidates: Candidates,
    settings: LinkSettings,
) -> None:
    """Weigh the neighbours' votes into the scores.

    Call it after all other evidence: a candidate that can no longer win scores 0, unless its spot is given.
    """
    _vote(graph, cache, spots, given, settings.window, settings.score == "product", float(settings.epsilon), candidates)


def favour_exact_titles(text: str, spots: np.ndarray, titles: Strings, candidates: Candidates) -> None:
    _favour_exact_titles(code_points(text), spots, titles.blob, titles.offsets, candidates)


def choose(candidates: Candidates, epsilon: float) -> np.ndarray:
    """The winning candidate of each spot."""
    winners = np.empty(len(candidates.repeats), np.int64)
    _choose(candidates, float(epsilon), winners)
    return winners


def coherence(
    graph: InLinks, cache: np.ndarray, spots: np.ndarray, candidates: Candidates, chosen: np.ndarray, window: int
) -> np.ndarray:
    """The mean relatedness of each spot's `chosen` entity to those of its neighbours."""
    means = np.empty(len(spots))
    _cohere(graph, cache, spots, candidates.repeats, chosen, window, means)
    return means


@njit(inline="always")
def _window(spot: int, count: int, window: int) -> tuple[int, int]:
    """The range of the spots that vote on `spot`, in a text of `count` spots."""
    if count <= 2 * window:
        return 0, count
    first = max(0, min(spot - window // 2, count - window - 1))
    return first, first + window + 1


@njit(inline="always")
def _may_vote(spots: np.ndarray, repeats: np.ndarray, voter: int, spot: int, first: int) -> bool:
    """Each anchor in the window votes once, and not on its own senses."""
    return repeats[voter] < first and spots[voter, ANCHOR] != spots[spot, ANCHOR]


@lean_kernel
def _list_candidates(
    offsets: np.ndarray,
    entities: np.ndarray,
    priors: np.ndarray,
    spots: np.ndarray,
    given: np.ndarray,
    tau: float,
    voter_tau: float,
    divide: bool,
    window: int,
    candidates: Candidates,
) -> None:
    candidates.offsets[0] = count = 0
    for spot in range(len(spots)):
        anchor, case = spots[spot, ANCHOR], spots[spot, CASE]
        commonest, voters = 0.0, 0
        for sense in range(offsets[anchor], offsets[anchor + 1]):
            commonest = max(commonest, priors[sense, case])
        for sense in range(offsets[anchor], offsets[anchor + 1]):
            competes = priors[sense, case] >= min(tau, commonest)
            if competes or given[spot]:
                candidates.entities[count], candidates.priors[count] = entities[sense], priors[sense, case]
                candidates.competes[count], candidates.scores[count] = competes, 1
                candidates.weights[count] = priors[sense, case] * (priors[sense, case] >= min(voter_tau, commonest))
                voters += candidates.weights[count] > 0
                count += 1
        for p in range(candidates.offsets[spot], count):
            candidates.weights[p] /= voters if divide else 1
        candidates.offsets[spot + 1], candidates.repeats[spot] = count, -1
        for earlier in range(max(0, spot - 2 * window), spot):
            if spots[earlier, ANCHOR] == anchor:
                candidates.repeats[spot] = earlier


@njit(inline="always")
def _ceiling(candidates: Candidates, p: int, q: int) -> float:
    """An upper bound on the vote of candidate q for candidate p, from their numbers of in-links alone."""
    first, second = candidates.rarities[p], candidates.rarities[q]
    return candidates.weights[q] * (min(first, second) + _SLACK) / (max(first, second) + _SLACK)


@lean_kernel
def _vote(
    graph: InLinks,
    cache: np.ndarray,
    spots: np.ndarray,
    given: np.ndarray,
    window: int,
    product: bool,
    epsilon: float,
    candidates: Candidates,
) -> None:
    """votes(p) = Σ over neighbours b, Σ over senses q of b, of relatedness(p, q) · commonness(q | b)."""
    offsets, entities, priors, _, weights, scores, rarities, repeats = candidates
    for p in range(offsets[-1]):
        prefetch_sample(graph, entities[p])
    for p in range(offsets[-1]):
        rarities[p] = math.log(graph.pages / max(graph.sets[entities[p], 1], 1))
    for spot in range(len(spots)):
        if offsets[spot + 1] - offsets[spot] == 1:
            continue
        first, end = _window(spot, len(spots), window)
        best = 0.0
        for p in range(offsets[spot], offsets[spot + 1]):
            voters, reachable = 0, _SLACK
            for voter in range(first, end):
                if _may_vote(spots, repeats, voter, spot, first):
                    voters += 1
                    for q in range(offsets[voter], offsets[voter + 1]):
                        reachable += _ceiling(candidates, p, q)
            unit = VOTE_UNIT * math.sqrt(max(voters, 1))
            factor = scores[p] * (priors[p] if product else 1)
            # The votes that p needs to catch up with the best so far. `reachable` is the most that it can still get.
            needed = 0.0 if given[spot] else (1 - epsilon) * best / factor
            needed = unit * (needed ** (1 / VOTE_POWER) - 1) if product else needed

            votes = 0.0
            for voter in range(first, end):
                if reachable >= needed and _may_vote(spots, repeats, voter, spot, first):
                    for q in range(offsets[voter], offsets[voter + 1]):
                        if weights[q] > 0:
                            vote = weights[q] * cached_relatedness(graph, cache, entities[p], entities[q])
                            votes, reachable = votes + vote, reachable + vote - _ceiling(candidates, p, q)
            support = (1 + votes / unit) ** VOTE_POWER if product else votes
            scores[p] = factor * support * (reachable >= needed)
            best = max(best, scores[p])


@lean_kernel
def _favour_exact_titles(
    codes: np.ndarray, spots: np.ndarray, blob: np.ndarray, bounds: np.ndarray, candidates: Candidates
) -> None:
    """Compare each mention with its candidates' UTF-8 titles, but for the first letter, which a title capitalises."""
    for spot in range(len(spots)):
        start, end = spots[spot, START], spots[spot, END]
        if candidates.offsets[spot + 1] - candidates.offsets[spot] == 1:
            continue
        for p in range(candidates.offsets[spot], candidates.offsets[spot + 1]):
            at, byte, stop = np.int64(start), bounds[candidates.entities[p]], bounds[candidates.entities[p] + 1]
            while at < end and byte < stop:
                code, byte = _decode(blob, byte)
                if at > start and code != codes[at]:
                    break
                at += 1
            if at == end and byte == stop:
                candidates.scores[p] *= EXACT_TITLE


@njit(inline="always")
def _decode(utf8: np.ndarray, at: int) -> tuple[int, int]:
    """The character at `at`, and where the next begins."""
    code = int(utf8[at])
    following = (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x7F >> following
    for byte in range(at + 1, at + 1 + following):
        code = code << 6 | utf8[byte] & 0x3F
    return code, at + 1 + following


@lean_kernel
def _choose(candidates: Candidates, epsilon: float, winners: np.ndarray) -> None:
    offsets, priors, competes, scores = candidates.offsets, candidates.priors, candidates.competes, candidates.scores
    for spot in range(len(winners)):
        best, winner = 0.0, -1
        for p in range(offsets[spot], offsets[spot + 1]):
            best = max(best, scores[p] * competes[p])
        for p in range(offsets[spot], offsets[spot + 1]):
            if competes[p] and scores[p] >= (1 - epsilon) * best and (winner < 0 or priors[p] > priors[winner]):
                winner = p
        winners[spot] = winner


@lean_kernel
def _cohere(
    graph: InLinks,
    cache: np.ndarray,
    spots: np.ndarray,
    repeats: np.ndarray,
    chosen: np.ndarray,
    window: int,
    means: np.ndarray,
) -> None:
    for spot in range(len(spots)):
        first, end = _window(spot, len(spots), window)
        total, voters = 0.0, 0
        for voter in range(first, end):
            if _may_vote(spots, repeats, voter, spot, first):
                total += cached_relatedness(graph, cache, chosen[spot], chosen[voter])
                voters += 1
        means[spot] = total / max(voters, 1)
