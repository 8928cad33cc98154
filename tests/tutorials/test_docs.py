"""What the docs name exists: pages, headings, commands, options, config keys and source files."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from textent_dist import TextEnt
from textent_dist.cli.main import COMMANDS, build_app
from textent_dist.runtime.settings import key_types
from textent_dist.training.config import Config

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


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


def test_commands_have_the_options_that_the_docs_give_them():
    top, lines = get_command(build_app(list(COMMANDS))), []
    for page in PAGES:
        lines += re.findall(r"(?:^|`|\$ )textent ([a-z][^`#\n]*)", read(page).replace("\\\n", " "), re.M)
    assert len(lines) > 50
    for line in lines:
        command, words = top, line.split()
        while hasattr(command, "commands") and words:
            assert words[0] in command.commands, line
            command = command.commands[words.pop(0)]
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", line)) <= known, line


def test_config_keys_exist_and_each_is_described():
    keys, text = set(key_types(Config)), "".join(map(read, PAGES))
    sections = "|".join({key.partition(".")[0] for key in keys})
    named = set(re.findall(rf"(?:`|--set |\")((?:{sections})\.[a-z_.]+)[`=\"]", text))
    files = {name for name in named if name.endswith((".json", ".py", ".safetensors", ".sbatch"))}
    assert named - files - {f"model.{attribute}" for attribute in dir(TextEnt)} - keys == set()
    assert {key for key in keys - named if f"`.{key.rpartition('.')[2]}`" not in text} == set()


@pytest.mark.parametrize("name", ["architecture.md", "development.md", "papers.md"])
def test_source_files_exist(name):
    sources = [
        f"/{file}"
        for folder in ("textent_dist", "kernels", "launch", "tests")
        for file in ROOT.glob(f"{folder}/**/*.py")
    ]
    named = re.findall(r"`(?:\.\./)?([\w/]+\.py)`", read(ROOT / "docs" / name))
    assert named and [path for path in named if not any(file.endswith(f"/{path}") for file in sources)] == []
