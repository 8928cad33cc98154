import gzip
import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from typer.testing import CliRunner

from tests.model.planets import make_linker
from textent_dist import UserError
from textent_dist.cli.main import build_app


def run(*arguments):
    result = CliRunner().invoke(build_app([arguments[0]]), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_search_prints_json_alone_and_says_what_it_does_not_know(planets_folder, textent):
    result = textent("search", planets_folder, "zzz", "--json")
    assert json.loads(result.stdout) == {"results": [], "unknown_words": ["zzz"]}
    assert "no known word" in result.stderr


def test_search_by_text_and_by_entity(planets_folder):
    lines = run("search", planets_folder, "ringed", "gas giant", "-k", 2).splitlines()
    assert len(lines) == 2 and lines[0].endswith("  Saturn")
    nearest = json.loads(run("search", planets_folder, "--entity", "kronos", "--json"))["results"][0]
    assert (nearest["title"], nearest["id"]) == ("Jupiter", "Q319")
    with pytest.raises(UserError, match="did you mean 'Saturn'"):
        run("search", planets_folder, "--entity", "Saturm")
    with pytest.raises(UserError, match="either"):
        run("search", planets_folder)


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("x.txt", "\ufeffgas giant\r\n\r\nmoon".encode(), []),
        ("x.txt.gz", gzip.compress(b"gas giant\n\nmoon\n"), []),
        ("x.csv", b'My texts\r\nid;Body\r\n1;"gas\r\ngiant"\r\n2;\r\n3;moon\r\n', ["--text-column", "body"]),
        ("x.jsonl", b'{"text": "gas giant"}\n{"text": null}\n{"text": "moon"}\n', []),
    ],
    ids=["lines", "gzip", "csv", "jsonl"],
)
def test_encode_gives_a_row_for_each_text(planets, tmp_path, name, content, options):
    (tmp_path / name).write_bytes(content)
    run("encode", planets.path, tmp_path / name, "--out", tmp_path / "x.npy", *options)
    assert_array_equal(np.load(tmp_path / "x.npy"), planets.encode(["gas giant", "", "moon"]))


def test_encode_reads_links_and_loses_nothing_on_failure(planets, tmp_path):
    source, out = tmp_path / "x.jsonl", tmp_path / "x.npy"
    source.write_text('{"text": "gas", "links": [{"start": 0, "end": 3, "target": "Kronos"}]}\n' * 1000)
    run("encode", planets.path, source, "--out", out)
    with pytest.raises(UserError, match="--overwrite"):
        run("encode", planets.path, source, "--out", out)
    source.write_text('{"text": "gas"}\n{"text": 7}\n')
    with pytest.raises(UserError, match="line 2"):
        run("encode", planets.path, source, "--out", out, "--overwrite")
    assert_array_equal(np.load(out), planets.encode(["gas"] * 1000, [["Saturn"]] * 1000))


def test_encode_refuses_a_name_of_another_format(planets, tmp_path):
    (tmp_path / "x.txt").write_text("moon")
    with pytest.raises(UserError, match=r"ends in \.npy"):
        run("encode", planets.path, tmp_path / "x.txt", "--out", tmp_path / "x.csv")


def test_a_model_is_not_taken_for_a_corpus(planets, tmp_path):
    with pytest.raises(UserError, match="not a corpus"):
        run("prepare", planets.path, "--out", tmp_path / "data")


def test_a_linker_gives_plain_text_its_entities(planets, tmp_path):
    linker, text = make_linker(tmp_path / "linker").path, "Saturn and Jupiter"
    (tmp_path / "x.txt").write_text(text)
    run("encode", planets.path, tmp_path / "x.txt", "--out", tmp_path / "x.npy", "--linker", linker)
    assert_array_equal(np.load(tmp_path / "x.npy"), planets.encode([""], [["Saturn", "Jupiter"]]))
    assert run("search", planets.path, text) == ""
    found = json.loads(run("search", planets.path, text, "--linker", linker, "--json"))["results"]
    assert [(hit["title"], hit["score"]) for hit in found] == planets.search("", entities=["Saturn", "Jupiter"]) != []


def test_export_keeps_an_existing_file(planets, tmp_path):
    run("export", planets.path, "--format", "word2vec", "--rows", "entities", "--out", tmp_path / "x.metadata.tsv")
    with pytest.raises(UserError, match="--overwrite"):
        run("export", planets.path, "--format", "tsv", "--out", tmp_path / "x.tsv")
    assert (tmp_path / "x.metadata.tsv").read_text("utf-8").startswith(f"{len(planets)} {planets.dim}\nENTITY/Saturn ")


def test_no_output_replaces_an_input(planets, tmp_path):
    model, linker = shutil.copytree(planets.path, tmp_path / "model"), make_linker(tmp_path / "linker").path
    (texts := tmp_path / "texts").write_text("moon")
    (tmp_path / "link.npy").symlink_to(texts)
    commands = [("encode", model, texts, "--out", out) for out in (texts, tmp_path / "link.npy")]
    commands += [("encode", model, texts, "--linker", linker, "--out", linker / "linker.safetensors")]
    commands += [("encode", model, texts, "--out", model / "entities.safetensors")]
    commands += [("export", model, "--out", model / name) for name in ("model.json", "encoder.safetensors")]
    for command in commands:
        with pytest.raises(UserError, match="is an input too"):
            run(*command, "--overwrite")
    assert texts.read_text() == "moon" and run("search", model, "gas", "--linker", linker)
