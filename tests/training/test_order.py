import numpy as np
import pytest

from textent_dist.corpus import shards
from textent_dist.corpus.prepare import prepare
from textent_dist.kernels.interface import TARGET
from textent_dist.training import order
from textent_dist.training.config import load_config


@pytest.mark.parametrize("window_words", [1000, 10**6])
def test_each_epoch_has_every_document_once_in_a_new_order(corpus, tmp_path, monkeypatch, window_words):
    monkeypatch.setattr(shards, "BLOCK_DOCUMENTS", 7)
    monkeypatch.setattr(order, "WINDOW_WORDS", window_words)
    config = load_config("paper", {"train.batch_size": 8})
    windows = list(order.windows(prepare([corpus], tmp_path / "data", config.corpus), config.train, config.examples, 2))
    first, second = (
        np.concatenate([window.examples[..., TARGET].ravel() for window in windows if window.epoch == epoch])
        for epoch in range(2)
    )
    assert (first == -1).any()
    assert sorted(first[first >= 0]) == sorted(second[second >= 0]) == list(range(60))
    assert list(first[first >= 0]) != list(second[second >= 0])
