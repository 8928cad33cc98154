"""Floors under the README's quality figures, by the benchmark's own methods, on the dev splits and with one seed."""

import pytest

from benchmarks.evaluation.quality import ROWS, Bench

# In percent: about 2 points under what the default recipe scores, and less for R8, which is near its ceiling.
FLOORS = {
    "libreoffice-en": 68.5,
    "scifact": 68.0,
    "debian-ja": 71.5,
    "wikispeedia": 44.0,
    "r8": 97.0,
    "passages": 50.0,
    "types": 74.0,
    "debian-en": 66.5,
    "sections": 78.0,
}


@pytest.mark.slow
def test_the_default_recipe_keeps_its_quality(shared_data, tmp_path):
    bench = Bench(shared_data, cache=tmp_path, scratch=tmp_path, split="dev", seeds=1)
    scores = {name: 100 * seeds[0][ROWS[name].score][0] for name, seeds in bench.ours(list(FLOORS))}
    assert all(scores[name] >= floor for name, floor in FLOORS.items()), scores
