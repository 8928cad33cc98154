"""The flexible tokenizer's words in scripts with spaces: an identifier counts by its parts, and whole.

`xml.ElementTree_v2` gives `xml`, `element`, `tree`, `elementtree`, `v2`, `elementtree_v2` and the whole. A word comes
after its parts. `C++` and `C#` keep their signs.
"""

import numpy as np
from numba import uint64

from textent_dist.corpus.characters import (
    CAPITAL,
    DIGIT,
    IN_IDENTIFIER,
    INVISIBLE,
    KIND_SHIFT,
    MARK,
    PUNCTUATION,
    SEPARATOR,
    SMALL,
    SPELLING_MASK,
)
from textent_dist.kernels.cpu.lanes import inlined, lean_kernel

Text = tuple[np.ndarray, np.ndarray]
"""Code points, and the table of characters."""
Output = tuple[np.ndarray, np.ndarray, np.ndarray]
"""The words' UTF-8, the offsets into it, and the words' spans in the text."""

WORDS_A_CHARACTER = 5
"""A character is at most in a part, a word, that word with its sign, a compound and a dotted name."""
_HYPHEN, _UNDERSCORE, _DOT, _COLON, _AMPERSAND, _PLUS, _SHARP = map(ord, "-_.:&+#")


@lean_kernel
def split_identifier(text: Text, at: int, out: Output, count: int) -> tuple[int, int]:
    """Append the words of the identifier, or plain word, that starts `at`. Returns its end and the new count."""
    name_start = compound_start = at
    while True:
        word_start = at
        at, count = _split_word(text, at, out, count)
        following, dotted = _after_joint(text, at)
        ended = following == at
        if (ended or dotted) and compound_start < word_start:
            _append(text, compound_start, at, out, count)
            count += 1
        if ended:
            if name_start < compound_start:
                _append(text, name_start, at, out, count)
                count += 1
            return at, count
        if dotted:
            compound_start = following
        at = following


@inlined
def _split_word(text: Text, start: int, out: Output, count: int) -> tuple[int, int]:
    """A run of letters and digits, with its camelCase parts and its signs."""
    part_start = last = start
    at = _next_character(text, start)
    while _entry(text, at) & IN_IDENTIFIER:
        if _entry(text, at) & CAPITAL and _starts_part(text, at, _entry(text, last)):
            _append(text, part_start, at, out, count)
            part_start, count = at, count + 1
        last, at = at, _next_character(text, at)
    if part_start > start:
        _append(text, part_start, at, out, count)
        count += 1
    signs = 0 if _entry(text, last) & DIGIT else _count_signs(text, at)
    # GTK+ is GTK too, but C++ is not C.
    if last > start or not signs:
        _append(text, start, at, out, count)
        count += 1
    if signs:
        _append(text, start, at + signs, out, count)
        count += 1
    return at + signs, count


@inlined
def _starts_part(text: Text, capital: int, previous: int) -> bool:
    """After a small letter, or before two: HTMLParser has two parts, and URLs and IPv6 have one."""
    if previous & SMALL:
        return True
    second = _next_character(text, capital)
    return _entry(text, second) & SMALL != 0 and _entry(text, _next_character(text, second)) & SMALL != 0


@inlined
def _count_signs(text: Text, at: int) -> int:
    """`++`, or one `+` or `#` that does not lead on to another word, as it does in Ctrl+C."""
    sign = _punctuation(text, at)
    if sign == _PLUS and _punctuation(text, at + 1) == _PLUS:
        return 2
    return int((sign == _PLUS or sign == _SHARP) and not _entry(text, at + 1) & IN_IDENTIFIER)  # noqa: SIM109


@inlined
def _after_joint(text: Text, end: int) -> tuple[int, bool]:
    """Where the identifier's next word starts, or `end` if it has none; and whether `.` or `::` comes before it."""
    sign, at = _punctuation(text, end), end
    dotted = sign == _DOT or (sign == _COLON and _punctuation(text, end + 1) == _COLON)
    if sign == _HYPHEN or sign == _AMPERSAND:  # noqa: SIM109
        at += 1
    else:
        at += dotted + (dotted and sign == _COLON)
        while _punctuation(text, at) == _UNDERSCORE:
            at += 1
    return (at if _entry(text, at) & IN_IDENTIFIER else end), dotted


@inlined
def _entry(text: Text, at: int) -> int:
    codes, characters = text
    return characters[codes[uint64(at)]] if at < len(codes) else SEPARATOR << KIND_SHIFT


@inlined
def _punctuation(text: Text, at: int) -> int:
    entry = _entry(text, at)
    return entry >> 8 & 0xFF if entry & PUNCTUATION else 0


@inlined
def _next_character(text: Text, at: int) -> int:
    """Marks and invisible characters belong to the one before them."""
    at += 1
    while INVISIBLE <= _entry(text, at) >> KIND_SHIFT <= MARK:
        at += 1
    return at


@lean_kernel
def _append(text: Text, start: int, end: int, out: Output, count: int) -> None:
    """Spell the text from `start` to `end` as the word after the `count` already there."""
    (codes, characters), (blob, ends, spans) = text, out
    size = ends[count]
    for at in range(start, end):
        spelling = characters[codes[uint64(at)]] & SPELLING_MASK
        while spelling:
            blob[uint64(size)] = spelling & 0xFF
            size += spelling & 0xFF != 0
            spelling >>= 8
    spans[count, 0], spans[count, 1], ends[count + 1] = start, end, size
