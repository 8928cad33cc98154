from contextlib import ExitStack

import psutil
import pytest

from tests.training.runs import write_corpus
from textent_dist.corpus.prepare import prepare
from textent_dist.training.config import load_config


@pytest.fixture(scope="package")
def corpus(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("corpus") / "docs.jsonl")


@pytest.fixture(scope="package")
def data(corpus):
    """Prepared shards. Do not change them."""
    prepare([corpus], corpus.with_name("data"), load_config().corpus)
    return corpus.with_name("data")


@pytest.fixture
def messages(caplog):
    """Returns what was logged since the last call."""
    caplog.set_level("INFO", "textent")

    def take():
        text = caplog.text
        caplog.clear()
        return text

    return take


@pytest.fixture
def owned():
    """Takes processes that a test started, and ends those that outlive it."""

    def end(process):
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
            process.kill()
        process.wait()

    with ExitStack() as stack:
        yield lambda process: stack.callback(end, process) and process
