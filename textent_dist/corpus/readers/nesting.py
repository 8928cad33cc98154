"""Limits on HTML, checked before parsing: the parser takes time quadratic in the depth, and in a tag's attributes.

The depth follows the HTML standard's rules for which tags end which open elements. Where it simplifies them, it keeps
an element open, so that broken markup errs towards seeming deeper than it is.
"""

import re
from collections import defaultdict

MAX_NESTING = 500
MAX_ATTRIBUTES = 1000
TOO_DEEP = "nested too deeply", f"markup is nested more than {MAX_NESTING} deep"
TOO_WIDE = "too many attributes", f"a tag has more than {MAX_ATTRIBUTES:,} attributes"

_FEW_TAGS, _FEW_BYTES = 4000, 200_000
_REOPENED_ALIKE = 3
"""How many unended formatting elements of one name and attributes the parser opens again in a new block."""
_TAG = re.compile(
    rb"""<(?: !--.*?(?:-->|\Z)
    | (script|style)(?=[\s/>])(.*?)(?:</\1|\Z)
    | (/?) ([a-z][^\s/>]*+) ((?:[^>=]++|=\s*+(?:"[^"]*+"|'[^']*+')?)*+) )""",
    re.S | re.X,
)
_START_TAG = re.compile(rb"<[a-z]")
_ATTRIBUTE = re.compile(rb"""[^\s/=]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|\S*+))?""")


def _names(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


_IGNORED = _names("area base br col embed img input link meta param source track wbr html head body")
_HEADINGS = _names("h1 h2 h3 h4 h5 h6")
_ITEMS = _names("li dd dt")
_TABLE_PARTS = _names("td th tr tbody thead tfoot caption colgroup")
_FORMATTING = _names("a b big code em font i nobr s small strike strong tt u")
_SECTIONS = _names(
    "address article aside blockquote center details dialog dir div dl fieldset figcaption figure footer header hgroup "
    "hr listing main menu nav ol p pre search section summary ul"
)
_ENDS_PARAGRAPH = _SECTIONS | _HEADINGS | _ITEMS
_CONTAINERS = _names("table template object applet marquee")
_DRAWN_TEXT = _names("foreignobject desc title mi mo mn ms mtext annotation-xml")
_BOUNDARIES = _CONTAINERS | _DRAWN_TEXT | {b"select"}
_BLOCKS = _ENDS_PARAGRAPH | _BOUNDARIES | _names("button form noscript frameset")
_STAYS_IN_DRAWING = _names("path g use line rect circle ellipse polygon polyline stop image text tspan mspace none")
_WITH_RULES = _FORMATTING | _TABLE_PARTS | _ENDS_PARAGRAPH | _STAYS_IN_DRAWING | {b"option"}

# The elements that a tag cannot reach past, when it looks for the open element to end.
_BARRIERS = {
    "inline": _BLOCKS,
    "block": _BOUNDARIES,
    "paragraph": _BOUNDARIES | {b"button"},
    "next item": _BLOCKS - _names("address div p"),
    "list": _BOUNDARIES | _names("ul ol"),
    "table": _names("template"),
}
_BARRIER_KINDS = {name: [kind for kind, names in _BARRIERS.items() if name in names] for name in _BLOCKS}
_END_TAG_BARRIERS = dict.fromkeys(_BLOCKS - _DRAWN_TEXT - _names("form noscript frameset"), "block")
_END_TAG_BARRIERS |= {b"p": "paragraph", b"li": "list", b"table": "table"}


def passed_limit(markup: bytes) -> tuple[str, str] | None:
    """`TOO_DEEP` or `TOO_WIDE`: why the page is left out, and the problem to report. A small page is quick anyway."""
    if len(markup) <= _FEW_BYTES and markup.count(b"<") <= _FEW_TAGS:
        return None
    elements, page_attributes, unseen = _OpenElements(), set(), 0
    for _, code, closing, name, attributes in _TAG.findall(markup.lower()):
        if len(attributes) > MAX_ATTRIBUTES and len(_ATTRIBUTE.findall(attributes)) > MAX_ATTRIBUTES:
            return TOO_WIDE
        if name in _IGNORED:
            if name in (b"html", b"body"):  # the parser adds those of a second such tag to the first
                page_attributes.update(_ATTRIBUTE.findall(attributes))
        elif closing:
            elements.end(name)
        elif name:
            elements.start(name, attributes)
            if elements.depth() > MAX_NESTING:
                return TOO_DEEP
        elif code and elements.in_drawing():  # there, the tags in a script or a style are elements
            unseen += len(_START_TAG.findall(code))
    if unseen > MAX_NESTING:
        return TOO_DEEP
    return TOO_WIDE if len(page_attributes) > MAX_ATTRIBUTES else None


class _OpenElements:
    """The parser's stack of open elements. No step searches it, so that the check itself takes linear time."""

    def __init__(self) -> None:
        self._stack: list[bytes] = []
        self._positions: dict[bytes | str, list[int]] = defaultdict(list)
        """In the stack, by name and by kind of barrier."""
        self._formatting: list[dict[bytes, list[tuple[bytes, int]]]] = [{}]
        """For the page and each open container, by name: the attributes and the stack's height of each <b>, <font> and
        so on that no end tag has ended. They outlast their blocks, since the parser opens them again."""
        self._formatted = 0

    def depth(self) -> int:
        return len(self._stack) + self._formatted

    def in_drawing(self) -> bool:
        return self._reaches(b"svg", "inline") or self._reaches(b"math", "inline")

    def start(self, name: bytes, attributes: bytes) -> None:
        if name not in _WITH_RULES:
            self._push(name)
            return
        if name in _FORMATTING:
            self._start_formatting(name, attributes)
            return
        if name in _TABLE_PARTS:
            if self._reaches(b"table", "table"):
                self._pop_to(self._positions[b"table"][-1] + 1)
                self._end_all_formatting()
            return
        height = len(self._stack)
        if name in _ITEMS:
            for earlier in (b"li",) if name == b"li" else (b"dd", b"dt"):
                self._close(earlier, "next item")
        if name in _ENDS_PARAGRAPH:
            self._close(b"p", "paragraph")
        if self._formatted and len(self._stack) < height:
            self._forget_repeated_formatting()
        if name in _HEADINGS:
            name = b"h1"  # to the parser, all headings are alike
        if name in (b"h1", b"option") and self._stack[-1:] == [name] and not self._formatted:
            self._pop_to(len(self._stack) - 1)
        is_empty = name == b"hr" or (name in _STAYS_IN_DRAWING and attributes.endswith(b"/") and self.in_drawing())
        if not is_empty:
            self._push(name)

    def end(self, name: bytes) -> None:
        if self._stack and self._stack[-1] == name:
            self._pop_to(len(self._stack) - 1)
        elif name not in _FORMATTING:
            self._close(b"h1" if name in _HEADINGS else name, _END_TAG_BARRIERS.get(name, "inline"))
        elif unended := self._formatting[-1].get(name):
            unended.pop()
            self._formatted -= 1

    def _start_formatting(self, name: bytes, attributes: bytes) -> None:
        if name in (b"a", b"nobr"):
            self.end(name)
        self._formatting[-1].setdefault(name, []).append((attributes, len(self._stack)))
        self._formatted += 1

    def _forget_repeated_formatting(self) -> None:
        """Of what was opened in the item that has just ended, as in a list with <font> in each item and no </font>."""
        for unended in self._formatting[-1].values():
            while len(unended) > _REOPENED_ALIKE and unended[-1][1] > len(self._stack):
                if any(attributes != unended[-1][0] for attributes, _ in unended[-1 - _REOPENED_ALIKE :]):
                    break
                unended.pop()
                self._formatted -= 1

    def _end_all_formatting(self) -> None:
        self._formatted -= sum(map(len, self._formatting[-1].values()))
        self._formatting[-1].clear()

    def _reaches(self, name: bytes, barrier: str) -> bool:
        own, barriers = self._positions[name], self._positions[barrier]
        return bool(own) and (not barriers or barriers[-1] <= own[-1])

    def _close(self, name: bytes, barrier: str) -> None:
        if self._reaches(name, barrier):
            self._pop_to(self._positions[name][-1])

    def _push(self, name: bytes) -> None:
        height = len(self._stack)
        self._positions[name].append(height)
        for kind in _BARRIER_KINDS.get(name, ()):
            self._positions[kind].append(height)
        self._stack.append(name)
        if name in _CONTAINERS:
            self._formatting.append({})

    def _pop_to(self, size: int) -> None:
        while len(self._stack) > size:
            name = self._stack.pop()
            self._positions[name].pop()
            for kind in _BARRIER_KINDS.get(name, ()):
                self._positions[kind].pop()
            if name in _CONTAINERS:
                self._end_all_formatting()
                self._formatting.pop()
