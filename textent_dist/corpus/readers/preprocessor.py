"""The first pass over wikitext, as in MediaWiki itself: comments, tags and templates go."""

from collections.abc import Iterable

import numpy as np
from numba.extending import register_jitable

from textent_dist.kernels.cpu.lanes import lean_kernel

MAX_DEPTH = 100
UNBALANCED, TOO_DEEP = 1, 2
"""The bits of a page's faults."""

# Codes beyond Unicode, for the second pass. GAP stands where a template or a dropped element was, and NOTHING where an
# inline tag was. A character inside <nowiki> has LITERAL added to it.
GAP, NOTHING, TABLE_OPEN, TABLE_CLOSE = range(0x110000, 0x110004)
LITERAL = 0x200000

LESS, GREATER, SLASH, BANG, DASH, OPEN_BRACE, CLOSE_BRACE, SPACE, UNDERSCORE = map(ord, "<>/!-{} _")


def name_hash(name: str) -> int:
    """Compiled code knows tags, namespaces and entities by this number, which it builds with `mix` as it reads."""
    code = 0
    for character in name:
        code = mix(code, ord(character))
    return code


def name_hashes(names: Iterable[str]) -> np.ndarray:
    return np.array([name_hash(name) for name in names])


@register_jitable(_nrt=False)
def mix(code: int, character: int) -> int:
    """One step of a hash, small enough to be the same in Python."""
    return (code * 131 + character) & (1 << 55) - 1


@register_jitable(_nrt=False)
def is_alphanumeric(character: int) -> bool:
    return (97 <= character | 32 <= 122) | (48 <= character <= 57)


@register_jitable(_nrt=False)
def position(hashes: np.ndarray, code: int) -> int:
    """Where `code` is among `hashes`, or -1."""
    for at in range(len(hashes)):
        if hashes[at] == code:
            return at
    return -1


_DROPPED, _VERBATIM, _INLINE, _BLOCK, _TABLE = range(5)
_TAGS = {
    _DROPPED: "ref references math chem ce gallery imagemap timeline score hiero graph mapframe maplink includeonly "
    "templatestyles templatedata inputbox categorytree indicator infobox youtube dpl poll script style rt rp",
    _VERBATIM: "nowiki pre source syntaxhighlight",
    _INLINE: "small span sup sub b i u s big code em strong font abbr cite tt var kbd samp del ins strike q mark bdi "
    "bdo dfn ruby rb time wbr data noinclude onlyinclude section translate tvar languages",
    _BLOCK: "br div p center blockquote poem ul ol li dl dt dd hr tr td th caption h1 h2 h3 h4 h5 h6 tabber",
    _TABLE: "table",
}
_TAG_HASHES = name_hashes(" ".join(_TAGS.values()).split())
_TAG_KINDS = np.array([kind for kind, names in _TAGS.items() for _ in names.split()])


@register_jitable(_nrt=False)
def _read_tag(codes: np.ndarray, at: int) -> tuple[int, int]:
    """The number and the end of the opening or closing tag at `at`. The number is -1 if it is only text."""
    at += 1 + (codes[at + 1] == SLASH)
    code = 0
    while is_alphanumeric(codes[at]):
        code = mix(code, codes[at] | 32)
        at += 1
    if codes[at] > SPACE and codes[at] != SLASH and codes[at] != GREATER:
        return -1, at
    while codes[at] != GREATER:
        if codes[at] == LESS or codes[at] == 0:
            return -1, at
        at += 1
    return position(_TAG_HASHES, code), at + 1


@lean_kernel
def preprocess(codes: np.ndarray, out: np.ndarray, opened: np.ndarray) -> tuple[int, int]:
    """Copy the code points `codes`, which end in zeros, to `out`. Returns the size of `out`, and the faults found.

    `opened` [MAX_DEPTH] keeps the size that `out` had at each open template. Closing one takes `out` back to that.
    """
    at = size = depth = faults = 0
    unclosed = 0  # a bit for each tag whose closing tag was looked for in vain
    while codes[at]:
        character, following = codes[at], codes[at + 1]
        if character == OPEN_BRACE and following == OPEN_BRACE:
            if depth == MAX_DEPTH:
                return size, TOO_DEEP
            opened[depth] = size
            depth += 1
            at += 2
            continue
        if character == CLOSE_BRACE and following == CLOSE_BRACE:
            at += 2
            if depth:
                depth -= 1
                start = opened[depth]
                if size > start and out[start] == OPEN_BRACE and codes[at] == CLOSE_BRACE:  # a {{{parameter}}}
                    at += 1
                out[start] = GAP
                size = start + 1
            continue
        tag = end = -1
        if character == LESS:
            if following == BANG and codes[at + 2] == DASH and codes[at + 3] == DASH:  # a comment
                at += 4
                while codes[at] and not (codes[at] == GREATER and codes[at - 1] == DASH and codes[at - 2] == DASH):
                    at += 1
                faults |= UNBALANCED * (codes[at] == 0)
                at += 1
                continue
            tag, end = _read_tag(codes, at)
        if tag < 0:
            out[size] = character
            size += 1
            at += 1
            continue
        kind, at = _TAG_KINDS[tag], end
        has_content = following != SLASH and codes[end - 2] != SLASH  # it is neither </ref> nor <ref/>
        if kind <= _VERBATIM and has_content:
            # A tag that was not closed once is not closed later either, and looking again would be quadratic.
            close, found = end, -1
            while codes[close] and found != tag and not unclosed >> tag & 1:
                if codes[close] == LESS and codes[close + 1] == SLASH:
                    found, at = _read_tag(codes, close)
                close += 1
            if found != tag:
                at = end
                unclosed |= 1 << tag
                faults |= UNBALANCED
            elif kind == _VERBATIM:
                for inner in range(end, close - 1):
                    out[size] = codes[inner] + LITERAL
                    size += 1
        if kind == _TABLE:
            out[size] = TABLE_CLOSE if following == SLASH else TABLE_OPEN
        else:
            out[size] = SPACE if kind == _BLOCK else GAP if kind == _DROPPED else NOTHING
        size += 1
    return size, faults | UNBALANCED * (depth > 0)
