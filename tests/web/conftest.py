import json

import pytest

from tests.browser import served
from tests.model.planets import make_linker, make_model, save
from tests.search.site import quick_train
from tests.web.pages import PAGES


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("served")
    return save(make_model(), root / "model"), make_linker(root / "linker").path


@pytest.fixture(scope="module")
def server(folders):
    with served("serve", folders[0], "--linker", folders[1]) as url:
        yield url


@pytest.fixture(scope="session")
def text_model(tmp_path_factory):
    """A trained model, with its text index."""
    root = tmp_path_factory.mktemp("pages")
    (root / "pages.jsonl").write_text("".join(json.dumps(page) + "\n" for page in PAGES))
    return quick_train(root / "pages.jsonl", root / "model")


@pytest.fixture(scope="session")
def text_server(text_model):
    with served("serve", text_model.path) as url:
        yield url
