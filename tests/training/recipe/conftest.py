import pytest

from tests.training.recipe.topics import pages, prepared
from textent_dist.corpus import shards
from textent_dist.io.tensors import open_tensors
from textent_dist.training.config import load_config
from textent_dist.training.init import make_init


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    """In twelve blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "BLOCK_DOCUMENTS", 10)
        return prepared(tmp_path_factory.mktemp("topics"), pages())


@pytest.fixture
def start(tmp_path):
    def make(data, overrides=None, recipe="default", cache="cache"):
        config = load_config(recipe, {"model.dim": 48} | (overrides or {}))
        return open_tensors(make_init(data, config.model, config.init, config.train.seed, tmp_path / cache)), config

    return make
