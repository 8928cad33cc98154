import math
import random

import numpy as np
import pytest

from tests.linking.oracle import Oracle
from tests.linking.wiki import linker_of, page
from textent_dist.arrays.ragged import read_only
from textent_dist.linking import Linker, LinkSettings
from textent_dist.linking.relatedness import InLinks, make_sets, relatedness

WORDS = ["ab", "cd", "ef", "gh", "ij", "kl", "mn", "op", "qr"]
VARIANTS = {
    "default": {},
    "narrow": {"window": 3, "tau": 0.11, "min_lp": 0.13, "epsilon": 0.05},
    "paper": {"score": "votes", "epsilon": 0.3, "overlap": "paper", "divide_votes": True, "voter_tau": 0},
    "code": {"score": "votes", "epsilon": 0.15, "overlap": "code", "tau": 0.002, "min_lp": 0.001, "min_shared": 2},
}


def phrase(rng):
    words = " ".join(rng.choices(WORDS, range(len(WORDS), 0, -1), k=rng.choice([1, 1, 2, 2, 3])))
    return rng.choice([str.lower, str.lower, str.title, str.upper])(words)


def prose(rng, pieces):
    return "".join(piece + rng.choice([" ", " ", ", "]) for piece in pieces)


@pytest.fixture(scope="module", params=range(3))
def wiki(request):
    rng = random.Random(request.param)

    def piece(topic):
        written = phrase(rng)
        linked = rng.random() < (0.8 if "c" in written.lower() else 0.1)
        return f"[[Z{topic}x{rng.randrange(6)}|{written}]]" if linked else written

    documents = [page(f"P{n}", prose(rng, (piece(n % 4) for _ in range(rng.randrange(15))))) for n in range(50)]
    return documents, linker_of(documents).index


@pytest.mark.parametrize("variant", VARIANTS)
def test_annotations_match_the_oracle(wiki, variant):
    documents, index = wiki
    settings, rng = LinkSettings(**VARIANTS[variant]), random.Random(variant)
    linker, oracle, against_the_prior = Linker(index, settings), Oracle(documents, settings), 0
    for length, change in [(0, str), (1, str), (5, str), (8, str.lower), (12, str), (45, str)]:
        text = change(prose(rng, (phrase(rng) for _ in range(length))))
        spots, annotations = oracle.spots(text), linker.annotate(text, 0)
        assert [a[:2] for a in annotations] == [s[:2] for s in spots] == [s[:2] for s in linker.spot(text)]
        chosen = {spot: annotation.title for spot, annotation in zip(spots, annotations, strict=True)}
        for number, (spot, annotation) in enumerate(zip(spots, annotations, strict=True)):
            voters, priors = oracle.neighbours(spots, number), oracle.senses(spot)
            assert annotation.title in oracle.winners(spot, voters)
            assert (annotation.lp, annotation.rho) == pytest.approx((oracle.lp(spot), oracle.rho(spot, voters, chosen)))
            against_the_prior += priors[annotation.title] < max(priors.values())
    assert against_the_prior


def test_relatedness_is_exact_for_small_sets_and_close_for_large_ones(tmp_path):
    rng, pages = np.random.default_rng(0), 1_000_000
    sizes = [0, 1, 2, 3, 15, 16, 17, 200, 5_000, 20_000, 100_000]
    members = [rng.choice(max(3 * size, 40), size, replace=False) for size in sizes for _ in range(2)]
    edges = [(np.full(len(some), entity, np.int32), some.astype(np.int32)) for entity, some in enumerate(members)]
    graph = InLinks(*map(read_only, make_sets(lambda: edges, len(members), tmp_path)), pages, 1)
    sets = [set(some.tolist()) for some in members]
    for a, first in enumerate(sets):
        for b, second in enumerate(sets[:a]):
            shared, (fewer, more) = len(first & second), sorted([len(first), len(second)])
            expected = shared and max(0, 1 - math.log(more / shared) / math.log(pages / fewer))
            assert relatedness(graph, a, b, True) == pytest.approx(expected)
            sampled = relatedness(graph, a, b, False)
            assert sampled == relatedness(graph, b, a, False)
            assert sampled == pytest.approx(expected, abs=1e-9 if more <= 200 else 0.1)
