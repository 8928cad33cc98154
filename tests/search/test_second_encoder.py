"""Search with a pretrained sentence encoder: a tiny random one for the plumbing, and a real one for the meaning."""

import pickle
import shutil
import socket
import subprocess
import sys
from unittest.mock import Mock

import httpx
import numpy as np
import pytest

from tests.browser import served
from tests.instantiations.tiny_encoder import write_encoder
from tests.model.planets import make_model, save
from tests.search.site import titles, write_site
from textent_dist import TextEnt, UserError
from textent_dist.model import second_encoder
from textent_dist.model.second_encoder import SentenceEncoder
from textent_dist.update import update


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """The Hub's client keeps its own cache, which would follow this one."""
    from huggingface_hub.constants import HF_HOME

    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return write_encoder(tmp_path_factory.mktemp("tiny"))


@pytest.fixture
def encoded(monkeypatch):
    """The texts that have been encoded."""
    texts, encode = [], SentenceEncoder.encode
    monkeypatch.setattr(SentenceEncoder, "encode", lambda self, batch: texts.extend(batch) or encode(self, batch))
    return texts


def test_a_vector_does_not_depend_on_its_batch(tiny):
    encoder, texts = SentenceEncoder(tiny), ["a b", "", "a longer text \ud800" * 100, *"abcdefgh"]
    np.testing.assert_allclose(encoder.encode(texts), [encoder.encode([text])[0] for text in texts], atol=1e-5)


def test_only_new_and_edited_pages_are_encoded_again(copy, tiny, encoded, tmp_path):
    first = TextEnt.load(copy, second_encoder=tiny)
    TextEnt.load(copy, second_encoder=tiny)
    assert len(encoded) == len(first)
    edits = {"people/ernst.md": "# Ernst\n\nA sculptor.", "people/ada.md": "# Ada\n\nShe wrote programs."}
    update(copy, write_site(tmp_path / "site", edits), copy, overwrite=True)
    updated = TextEnt.load(copy, second_encoder=tiny).second_encoder
    assert sorted(text.partition(".")[0] for text in encoded[len(first) :]) == ["Ada", "Ernst"]
    content = bytearray(updated.cache.read_bytes())
    content[len(content) // 2] ^= 1
    updated.cache.write_bytes(content)
    anew = TextEnt.load(copy, second_encoder=tiny).second_encoder
    assert len(encoded) == len(first) + 2 + len(anew.vectors)
    np.testing.assert_allclose(anew.vectors, updated.vectors, atol=1e-5)


def test_a_stopped_run_keeps_its_work(model, tiny, encoded, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(second_encoder, "PAGES_A_CHUNK", 2)
        patch.setattr(second_encoder.Progress, "advance", Mock(side_effect=KeyboardInterrupt))
        TextEnt.load(model.path, second_encoder=tiny)
    assert len(encoded) == 2
    assert len(TextEnt.load(model.path, second_encoder=tiny)) == len(encoded)


def test_names_phrases_folders_and_pages_hold(model, tiny):
    both = TextEnt.load(model.path, second_encoder=tiny)  # which puts every page near every query
    everything = both.search("a planet")
    assert everything.total == len(everything) == len(model) > model.search("a planet").total
    assert all(0 < hit.score < 1 and hit.excerpt.text for hit in everything)
    assert [hit for offset in (0, 3, 6) for hit in both.search("a planet", 3, offset=offset)] == everything
    assert titles(both, 'a "red planet"') == ["Mars"] and both.search("Ernst")[0] == ("Ernst", 1)
    assert sorted(titles(both, "a planet", folder="people")) == ["Albert Einstein", "Ernst"]
    assert both.search("planet", vectors_only=True) == model.search("planet", vectors_only=True)
    assert pickle.loads(pickle.dumps(both)).search("a planet") == everything


def test_what_cannot_work_is_explained(model, tiny, tmp_path):
    with pytest.raises(UserError, match="no text index"):
        TextEnt.load(save(make_model(), tmp_path / "plain"), second_encoder=tiny)
    (shutil.copytree(tiny, tmp_path / "bad") / "model.safetensors").write_text("x")
    for folder in ("bad", "missing"):
        with pytest.raises(UserError, match="cannot serve as --second-encoder"):
            TextEnt.load(model.path, second_encoder=tmp_path / folder)


def test_without_the_option_no_pretrained_library_is_loaded(model):
    code = f"import sys, textent_dist as t; t.TextEnt.load({str(model.path)!r}).search('red'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"huggingface_hub", "transformers", "torch"} & set(loaded)


@pytest.mark.slow
def test_a_paraphrase_finds_its_page_in_python_the_command_and_the_server(model, textent, monkeypatch):
    query, name = "boiling hot drinks", SentenceEncoder.example
    both = TextEnt.load(model.path, second_encoder=name)
    assert titles(model, query) == [] and titles(both, query) == ["Kettle"]
    assert titles(both, "qzxv wqkj") == titles(both, "mortgage interest rates") == []
    with socket.socket() as closed:  # once it is downloaded, the Hub is not needed
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        found = textent("search", model.path, query, "--second-encoder", name)
        assert "Kettle" in found.stdout and "Encoding" not in found.stderr
        with served("serve", model.path, "--second-encoder", name) as url:
            answer = httpx.get(f"{url}/api/search", params={"q": query}, trust_env=False, timeout=60).json()
    assert [hit["title"] for hit in answer["results"]] == ["Kettle"]
