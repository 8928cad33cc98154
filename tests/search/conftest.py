import shutil

import pytest

from tests.search.site import quick_train, write_site


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """Do not change its folder."""
    folder = tmp_path_factory.mktemp("site")
    return quick_train(write_site(folder / "site"), folder / "model")


@pytest.fixture
def copy(model, tmp_path):
    return shutil.copytree(model.path, tmp_path / "model")
