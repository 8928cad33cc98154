"""One HTML page to text, without its navigation. Link targets stay as the page wrote them."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE

from selectolax.lexbor import LexborHTMLParser, LexborNode

from textent_dist.corpus.document import Document, Link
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
    # A node, a break after an element, or None for the end of an anchor.
    stack: list[LexborNode | str | None] = [content]
    while stack:
        node = stack.pop()
        if node is None:
            start, target = anchors.pop()
            if start is not None:
                document.links.append(Link(start, size, target))
        elif isinstance(node, str):
            gap = max(gap, node, key=_strength)
        elif node.tag == "-text":
            raw = node.text_content or ""
            if raw[:1].isspace():
                gap = gap or " "
            if words := " ".join(raw.split()):
                pieces += [gap * bool(size), words]
                size += len(pieces[-2])
                if anchors and anchors[-1][0] is None:
                    anchors[-1][0] = size
                size, gap = size + len(words), " " * raw[-1].isspace()
        else:
            tag = node.tag or ""
            has_prose |= tag == "p"
            if tag in ("h2", "h3") and has_prose and size and document.lead_end is None:
                document.lead_end = size
            if tag in _BREAKS:
                gap = max(gap, _BREAKS[tag], key=_strength)
                stack.append(_BREAKS[tag])
            elif tag == "a" and (target := node.attributes.get("href")):
                anchors.append([None, target])
                stack.append(None)
            stack += reversed(list(node.iter(include_text=True)))
    document.text = "".join(pieces)
    document.lead_end = document.lead_end or size


_strength = ["", " ", "\n", "\n\n"].index
