"""One Markdown note to text, by way of HTML. Link targets stay as the note wrote them."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from html import escape

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

from textent_dist.corpus.document import Document, Section
from textent_dist.corpus.readers.html import read_html

WIKI_LINK = "[["
"""Begins the target of a wiki link, which names a note and not a path."""

_LINK = re.compile(r"(!?)\[\[([^\[\]|\n]{1,500})(?:\|([^\[\]\n]{0,500}))?\]\]")
_NAMED_ANCHOR = re.compile(r"\{ ?#([\w.:-]+) ?\}$")
_NOT_IN_SLUG = regex.compile(r"[^\w -]")
_ATTACHMENT = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|pdf|mp[34]|wav|mov|canvas)(?:#.*)?$", re.I)


def read_markdown(text: str) -> Document:
    """A note after its front matter. The title is the heading that opens it, or else empty."""
    document = read_html(_parser().render(text).encode(), whole_page=False)
    document.sections = list(_with_anchors(document.sections, document.title))
    return document


def _with_anchors(sections: list[Section], title: str) -> Iterator[Section]:
    """The anchor that a heading names as {#name}, or else the one that GitHub and most site generators give it."""
    uses = Counter([_slug(title)] if title and not (sections and sections[0].heading == title) else [])
    for start, heading, anchor in sections:
        if named := _NAMED_ANCHOR.search(heading):
            heading, anchor = heading[: named.start()].rstrip(), named[1]
        elif not anchor:
            slug = _slug(heading)
            anchor = f"{slug}-{uses[slug]}" if uses[slug] else slug
            uses[slug] += 1
        yield Section(start, heading, anchor)


def _slug(heading: str) -> str:
    return _NOT_IN_SLUG.sub("", heading.lower()).replace(" ", "-")


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": 100}).enable(["table", "strikethrough"])
    parser.inline.ruler.before("link", "wiki_link", _wiki_link)
    return parser


def _wiki_link(state: StateInline, silent: bool) -> bool:
    link = _LINK.match(state.src, state.pos, state.posMax)
    if link and not silent and not _ATTACHMENT.search(link[2]):
        target, label = link[2].strip(), link[3] or link[2]
        state.push("html_inline", "", 0).content = f'<a href="{WIKI_LINK}{escape(target)}">{escape(label)}</a>'
    state.pos = link.end() if link else state.pos
    return link is not None
