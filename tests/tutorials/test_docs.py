"""What the docs name exists: pages, headings, commands, options, config keys, scripts and source files."""

import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from typer.main import get_command

from textent_dist import TextEnt
from textent_dist.cli.main import COMMANDS, build_app
from textent_dist.runtime.settings import key_types
from textent_dist.training.config import Config

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
FILE_SUFFIXES = {"bin", "bz2", "csv", "gz", "html", "json", "jsonl", "md", "npy", "parquet", "py", "qrels", "run"}
FILE_SUFFIXES |= {"safetensors", "sbatch", "tar", "toml", "tsv", "txt", "xml", "xz", "zst"}


def read(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", read(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", read(page)):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [
        page.name for page in ROOT.glob("docs/**/*.md") if str(page.relative_to(ROOT)) not in read(ROOT / "README.md")
    ] == []


def commands_in(text):
    """What follows `textent` in code, whether a block or a span. A line of prose may begin with that word too."""
    code = re.findall(r"^```.*?^```|`[^`]+`", text.replace("\\\n", " "), re.M | re.S)
    return [line for piece in code for line in re.findall(r"(?:^|`|\$ )textent ([a-z][^`#\n]*)", piece, re.M)]


def test_commands_have_the_options_that_the_docs_give_them():
    top = get_command(build_app(list(COMMANDS)))
    lines = [line for page in PAGES for line in commands_in(read(page))]
    assert len(lines) > 50
    for line in lines:
        command, words = top, line.split()
        while hasattr(command, "commands") and words:
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", line)) <= known, line


def config_keys_in(text):
    """Whatever is written like a key, except the names of files (`corpus.jsonl`) and of a model's attributes."""
    sections = "|".join({key.partition(".")[0] for key in key_types(Config)})
    names = set(re.findall(rf"(?:`|--set |\")((?:{sections})\.[a-z_.0-9]+)[`=\"]", text))
    attributes = {f"model.{attribute}" for attribute in dir(TextEnt)} - set(key_types(Config))
    return {name for name in names - attributes if name.rpartition(".")[2] not in FILE_SUFFIXES}


def test_file_names_are_not_taken_for_config_keys():
    text = "`corpus.jsonl`, `model.qrels`, `corpus.xml.bz2`, `model.encode`, `model.dim`, --set train.epoks=1"
    assert config_keys_in(text) == {"model.dim", "train.epoks"}
    keys = set(key_types(Config))
    assert config_keys_in(" ".join(f"`{key}`" for key in keys)) == keys


def test_config_keys_exist_and_each_is_described():
    keys, text = set(key_types(Config)), "".join(map(read, PAGES))
    named = config_keys_in(text)
    assert named - keys == set()
    assert {key for key in keys - named if f"`.{key.rpartition('.')[2]}`" not in text} == set()


def test_the_scripts_behind_the_figures_exist():
    modules = set(re.findall(r"python -m ((?:benchmarks|tests)[\w.]*\w)", "".join(map(read, PAGES))))
    assert len(modules) > 10
    assert [module for module in modules if find_spec(module) is None] == []


@pytest.mark.parametrize("name", ["architecture.md", "development.md", "papers.md"])
def test_source_files_exist(name):
    sources = [
        f"/{file}"
        for folder in ("textent_dist", "kernels", "launch", "tests")
        for file in ROOT.glob(f"{folder}/**/*.py")
    ]
    named = re.findall(r"`(?:\.\./)?([\w/]+\.py)`", read(ROOT / "docs" / name))
    assert named and [path for path in named if not any(file.endswith(f"/{path}") for file in sources)] == []
