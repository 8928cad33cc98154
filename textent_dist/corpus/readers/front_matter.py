"""What a page says about itself at its top: in YAML, TOML or JSON front matter, or in Logseq's properties."""

import json
import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from textent_dist.corpus.characters import join_surrogates
from textent_dist.io.files import read_head

_YES = ("true", "yes", "y", "on", "1")
_NO = ("false", "no", "n", "off", "0")
_UNPUBLISHED = {"draft": _YES, "private": _YES, "published": _NO, "publish": _NO, "dg-publish": _NO, "public": _NO}

_FENCED = re.compile(
    r"\s*+(?:---(?P<language>yaml|toml|json)?[ \t]*+\n(?P<dashed>.*?\n)??(?:---|\.\.\.)"
    r"|\+\+\+[ \t]*+\n(?P<plussed>.*?\n)??\+\+\+)[ \t]*+(?:\n|$)",
    re.S,
)
_JSON_OBJECT = re.compile(r'\s*+(?=\{\s*+")')
# Front matter with a fence that is missing, mistyped or after a comment: the lines that look like it.
_UNFENCED = re.compile(
    r"""\s*+(?:<!--(?s:.*?)-->\s*+)?(?:[-+;]{2,}+\w*+|\{)[^\n]*+\n?
    (?: (?:[ \t\#\[\]}-] | ["']?[\w.-]++["']?[ \t]*+[:=]) [^\n]*+\n? | \n )*+""",
    re.X,
)
_PROPERTIES = re.compile(r"\s*+(?:(?:- )?#[^\n]*+\s*+)?(?:[ \t]*+(?:- )?[\w-]++::[^\n]*+\n?)++")
_PROPERTY = re.compile(r"([\w-]++)::([^\n]*+)")
_LOOSE_FLAG = re.compile(r"""(?:^|[{,])[ \t]*+(?:- )?["']?([\w-]++)["']?[ \t]*+[:=]++[ \t]*+["' ]*+(\w++)""", re.M)
_LOOSE_NAMES = re.compile(
    r"""^[ \t{]*+["']?(?:title|alias|aliases)["']?[ \t]*+[:=](.*+(?:\n[ \t]*+- .*+)*+)""", re.M | re.I
)


@dataclass
class FrontMatter:
    title: str = ""
    aliases: list[str] = field(default_factory=list)
    draft: bool | None = None
    """Whether its site would not publish the page. None if the page does not say."""
    folder_of_drafts: bool = False
    """Hugo's `cascade` makes the pages below drafts."""
    broken: bool = False
    guessed_names: list[str] = field(default_factory=list)
    """What may be the title and the aliases, where they cannot be parsed."""


def split_front_matter(text: str) -> tuple[FrontMatter, str]:
    """The front matter, and the text after it with Unix line ends."""
    text = re.sub(r"\r\n?", "\n", text)
    fields, source, body = _parse(text)
    if fields is not None:
        front = _from_fields(fields)
    else:
        # A draft must stay out even where its front matter has a mistake.
        front = FrontMatter(draft=is_draft(_LOOSE_FLAG.findall(source)), guessed_names=_guess_names(source))
        front.broken = len(body) < len(text)
    if properties := _PROPERTIES.match(body):
        _add_properties(front, _PROPERTY.findall(properties[0]))
    return front, body


def read_front_matter(path: Path) -> tuple[FrontMatter, str]:
    """`split_front_matter` of the beginning of a file, whatever its size and encoding."""
    return split_front_matter(read_head(path).decode(errors="replace"))


def _parse(text: str) -> tuple[dict | None, str, str]:
    """The front matter's fields (None if there are none to parse), its own text, and the rest of the page."""
    if fenced := _FENCED.match(text):
        import yaml  # takes 25 ms, which a corpus of rows need not pay

        source, body = fenced["dashed"] or fenced["plussed"] or "", text[fenced.end() :]
        try:
            if fenced["plussed"] or fenced["language"] == "toml":
                fields = tomllib.loads(source)
            else:  # JSON is YAML too. The base loader leaves `1984` and `null` as text.
                fields = yaml.load(source, yaml.BaseLoader) or {}
        except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
            return None, source, body
        if isinstance(fields, dict):
            return fields, source, body
        return None, source, body if _LOOSE_FLAG.search(source) else text  # else it is prose between two rules
    if start := _JSON_OBJECT.match(text):
        try:
            fields, end = json.JSONDecoder().raw_decode(text, start.end())
        except (ValueError, RecursionError):
            pass
        else:
            return fields, text[:end], text[end:]
    unfenced = _UNFENCED.match(text)
    return None, unfenced[0] if unfenced else "", text


def _from_fields(fields: dict) -> FrontMatter:
    front = FrontMatter(draft=is_draft(fields.items()))
    fields = {str(key).lower(): value for key, value in fields.items()}
    if isinstance(title := fields.get("title"), str):
        front.title = join_surrogates(title.strip())
    aliases = fields.get("aliases") or fields.get("alias")
    if isinstance(aliases, str | list):
        front.aliases = _names(aliases.split(",") if isinstance(aliases, str) else aliases)
    cascade = fields.get("cascade")
    if isinstance(cascade, dict) and not {"target", "_target"} & cascade.keys():
        front.folder_of_drafts = bool(is_draft(cascade.items()))
    return front


def _add_properties(front: FrontMatter, properties: list[tuple[str, str]]) -> None:
    front.draft = is_draft(properties) or front.draft
    for key, value in properties:
        value = value.replace("[[", "").replace("]]", "").strip()
        if key.lower() == "title":
            front.title = front.title or value
        elif key.lower() in ("alias", "aliases"):
            front.aliases += _names(value.split(","))


def is_draft(fields: Iterable[tuple[object, object]]) -> bool | None:
    """Whether these keys and values mark a page as unpublished. One mark is enough; None if no key speaks of it."""
    verdicts = [
        str(value).strip(" \t\n\"'").lower() in hiding
        for key, value in fields
        if (hiding := _UNPUBLISHED.get(str(key).strip(" :").lower())) and isinstance(value, str | int)
    ]
    return any(verdicts) if verdicts else None


def _names(values: list) -> list[str]:
    return [join_surrogates(value.strip()) for value in values if isinstance(value, str) and value.strip()]


def _guess_names(source: str) -> list[str]:
    values = _LOOSE_NAMES.findall(source)
    items = [item for value in values for item in re.split(r",|\n[ \t]*+- ", value)]
    return _names([name.strip(" \t\"'[],") for name in values + items])
