"""One HTML page to text, without its navigation. Link targets stay as the page wrote them."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from itertools import islice

from selectolax.lexbor import LexborHTMLParser, LexborNode

from textent_dist.corpus.document import Document, Link, Section
from textent_dist.corpus.readers.nesting import passed_limit

# In order of preference: MediaWiki, Confluence, the standard roles, then common names.
_CONTENT = "#mw-content-text|#main-content|[itemprop=articleBody]|main|[role=main]|div.body|article|#content|body"
_NOISE = (
    "script, style, noscript, template, svg, iframe, button, select, textarea, nav, footer, math, rt, rp, [hidden], "
    "aside:not(.footnote), [aria-hidden=true], [style*='display:none'], [style*='display: none'], [role=navigation], "
    "[role=banner], [role=contentinfo], [role=search], [role=complementary], body > header, "
    "#nav, #navigation, #navbar, #menu, #sidebar, #header, #footer, #toc, #breadcrumbs, #breadcrumb-section, "
    ".nav, .navigation, .navbar, .menu, .sidebar, .footer, .toc, .breadcrumb, .breadcrumbs, .toc-macro, "
    ".page-metadata, .headerlink, .sphinxsidebar, .related, .toctree-wrapper, .viewcode-link, .prev-next-area, "
    ".linenos, .mw-editsection, .mw-jump-link, .navbox, .catlinks, .printfooter, .noprint, .hatnote, .ambox, "
    "sup.reference, .references, .reflist, .mwe-math-element"
)
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6", "table", "ul", "ol", "dl", "pre", "blockquote", "figure"}
_HEADINGS, _LONGEST_HEADING = {"h1", "h2", "h3", "h4", "h5", "h6"}, 200
_LINES = {"div", "br", "li", "tr", "dt", "dd", "hr", "section", "article", "header", "caption", "figcaption", "summary"}
_BREAKS = dict.fromkeys(_PARAGRAPHS, "\n\n") | dict.fromkeys(_LINES, "\n") | dict.fromkeys(("td", "th"), " ")
_OPTION = re.compile(rb"<(?i:option)(?=[\s/>])")
_REFRESH = re.compile(r"\s*0\s*;\s*url=['\"]?([^'\"]+)", re.I)


def read_html(markup: bytes, whole_page: bool = True) -> Document:
    """The page's main content. The title is empty if it has none. Without `whole_page`, `markup` is UTF-8."""
    document = Document("", "")
    if markup.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):  # the limits are checked on bytes
        markup = markup.decode("utf-16", "replace").encode("utf-8-sig")
    if limit := passed_limit(markup):
        document.left_out, document.problem = limit
        return document
    # A menu is never text, and the parser looks through all of its options for each new one.
    markup = _OPTION.sub(b"<wbr", markup)
    tree = LexborHTMLParser(markup, encoding=whole_page)
    if (canonical := tree.css_first("link[rel=canonical]")) is not None:
        document.url = canonical.attributes.get("href")
    refresh = tree.css_first("meta[http-equiv=refresh i]")
    if refresh is not None and (moved := _REFRESH.match(refresh.attributes.get("content") or "")):
        document.redirect = moved[1]
    document.disambiguation = tree.css_first("#disambigbox") is not None
    heading = _plain(tree.css_first("#firstHeading")) or _plain(tree.css_first("#title-text")).split(" : ", 1)[-1]
    named = _plain(tree.css_first("head > title"))
    content = next((found[0] for choice in _CONTENT.split("|") if len(found := tree.css(choice)) == 1), None)
    if content is not None:
        # AsciiDoc puts a manual page's one-line summary above the content.
        if content.id == "content" and content.child and (summary := tree.css_first("#header > .sectionbody")):
            content.child.insert_before(summary)
        for node in reversed(content.css(_NOISE)):
            if node.mem_id != content.mem_id:
                node.decompose()
        heading = heading or _plain(content.css_first("h1" if whole_page else "body > h1:first-child"))
        _fill(document, content)
    document.title = heading or named
    if "\ufffd" in document.text + document.title and "\ufffd".encode() not in markup:
        document.problem = "some characters cannot be read; save the page as UTF-8, or name its <meta charset>"
    return document


def _plain(node: LexborNode | None) -> str:
    return "" if node is None else " ".join(node.text().split())


def _fill(document: Document, content: LexborNode) -> None:
    """Give `document` the text, the links and the end of the introduction that are within `content`."""
    pieces: list[str] = []
    size, gap, has_prose = 0, "", False
    anchors: list[list] = []
    opened: str | None = None  # the anchor of a heading whose text is yet to come
    starts: list[tuple[int, str]] = []
    # A node, a break after an element, or None for the end of an anchor.
    stack: list[LexborNode | str | None] = [content]
    while stack:
        node = stack.pop()
        if node is None:
            start, target = anchors.pop()
            if start is not None:
                document.links.append(Link(start, size, target))
        elif isinstance(node, str):
            gap, opened = max(gap, node, key=_strength), None
        elif node.tag == "-text":
            raw = node.text_content or ""
            if raw[:1].isspace():
                gap = gap or " "
            if words := " ".join(raw.split()):
                pieces += [gap * bool(size), words]
                size += len(pieces[-2])
                if anchors and anchors[-1][0] is None:
                    anchors[-1][0] = size
                if opened is not None:
                    starts.append((size, opened))
                    opened = None
                size, gap = size + len(words), " " * raw[-1].isspace()
        else:
            tag = node.tag or ""
            has_prose |= tag == "p"
            if tag in ("h2", "h3") and has_prose and size and document.lead_end is None:
                document.lead_end = size
            # A manual defines each of its names in a <dt> with an id.
            if (tag in _HEADINGS and (size or tag != "h1")) or (tag == "dt" and node.id):
                opened = _anchor(node)
            if tag in _BREAKS:
                gap = max(gap, _BREAKS[tag], key=_strength)
                stack.append(_BREAKS[tag])
            elif tag == "a" and (target := node.attributes.get("href")):
                anchors.append([None, target])
                stack.append(None)
            stack += reversed(list(node.iter(include_text=True)))
    document.text = "".join(pieces)
    document.lead_end = document.lead_end or size
    document.sections = [_section(document.text, start, anchor) for start, anchor in starts]


def _anchor(heading: LexborNode) -> str:
    """The heading's own id, that of an element at its start, or that of the section which it opens."""
    if heading.id:
        return heading.id
    for child in islice(heading.iter(), 2):
        if name := child.id or child.attributes.get("name"):
            return name
    around = heading.parent
    if around is None or around.tag not in ("section", "div"):
        return ""
    first = next((child for child in islice(around.iter(), 8) if child.tag not in ("span", "a")), None)
    return (around.id or "") if first is not None and first.mem_id == heading.mem_id else ""


def _section(text: str, start: int, anchor: str) -> Section:
    """The heading is the line at `start`. A definition goes by its full name, and not by its signature."""
    line = text[start : start + _LONGEST_HEADING].partition("\n")[0]
    is_name = "." in anchor and (last := anchor.rpartition(".")[2]).isidentifier() and last in line
    return Section(start, anchor[:_LONGEST_HEADING] if is_name else line, anchor)


_strength = ["", " ", "\n", "\n\n"].index
