"""One Markdown note to text, by way of HTML. Link targets stay as the note wrote them."""

import re
from functools import cache
from html import escape

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.html import read_html

WIKI_LINK = "[["
"""Begins the target of a wiki link, which names a note and not a path."""

_LINK = re.compile(r"(!?)\[\[([^\[\]|\n]{1,500})(?:\|([^\[\]\n]{0,500}))?\]\]")
_ATTACHMENT = re.compile(r"\.(?:png|jpe?g|gif|svg|webp|pdf|mp[34]|wav|mov|canvas)(?:#.*)?$", re.I)


def read_markdown(text: str) -> Document:
    """A note after its front matter. The title is the heading that opens it, or else empty."""
    return read_html(_parser().render(text).encode(), whole_page=False)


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
