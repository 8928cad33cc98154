import shutil

import numpy as np
import pytest

from benchmarks.model.synthetic import synthetic_model
from tests.model.planets import make_model, save
from textent_dist import TextEnt, UserError
from textent_dist.model.approximate import build_index


def test_the_index_finds_what_it_reports(tmp_path):
    exact = TextEnt.load(synthetic_model(tmp_path / "model", 2000))
    report = build_index(exact, 0.9)
    assert report["probes"] < report["lists"]
    approximate = TextEnt.load(exact.path, approximate=True)
    pairs = [(dict(exact.neighbours(title)), dict(approximate.neighbours(title))) for title in list(exact)[::10]]
    recall = np.mean([len(truth.keys() & found.keys()) / 10 for truth, found in pairs])
    assert 0.85 < recall < 1 and recall == pytest.approx(report["recall_at_10"]["entities"], abs=0.05)
    assert all(
        found[title] == pytest.approx(truth[title], abs=1e-5)
        for truth, found in pairs
        for title in truth & found.keys()
    )
    everything = approximate.search_vector(exact.entity_vectors[0], 10**9)
    assert 10 < len(everything) == len(dict(everything)) < len(exact)


def test_a_missing_stale_or_damaged_index_is_refused(tmp_path):
    first, second = save(make_model(), tmp_path / "first"), save(make_model(seed=1), tmp_path / "second")
    with pytest.raises(UserError, match="run: textent index"):
        TextEnt.load(first, approximate=True)
    build_index(TextEnt.load(first))
    assert TextEnt.load(first, approximate=True).search("ringed gas giant")[0].title == "Saturn"
    shutil.copytree(first / "index", second / "index")
    with pytest.raises(UserError, match="run: textent index"):
        TextEnt.load(second, approximate=True)
    (first / "index" / "lists.faiss").write_bytes(b"")
    with pytest.raises(UserError, match="damaged"):
        TextEnt.load(first, approximate=True)
