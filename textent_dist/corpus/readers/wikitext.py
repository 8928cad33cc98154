"""Wikitext to plain text and links, in two compiled passes. Templates, tables, references and images are dropped."""

from collections.abc import Iterable
from html.entities import name2codepoint
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from textent_dist.corpus.characters import code_points
from textent_dist.corpus.readers.preprocessor import (
    DASH,
    GAP,
    LITERAL,
    MAX_DEPTH,
    NOTHING,
    OPEN_BRACE,
    SLASH,
    SPACE,
    TABLE_CLOSE,
    TABLE_OPEN,
    TOO_DEEP,
    UNBALANCED,
    UNDERSCORE,
    is_alphanumeric,
    mix,
    name_hash,
    name_hashes,
    position,
    preprocess,
)
from textent_dist.kernels.cpu.lanes import lean_kernel

NEWLINE, OPEN, CLOSE, PIPE, COLON, QUOTE, EQUALS, AMPERSAND, SEMICOLON, HASH, STAR, DOT = map(ord, "\n[]|:'=&;#*.")
BANG, CLOSE_BRACE, LESS, GREATER = map(ord, "!}<>")
ZERO, NINE, CAPITAL_A, CAPITAL_Z, SMALL_A, SMALL_X, SMALL_Z = map(ord, "09AZaxz")
_LOWER = 32
"""The bit that makes an ASCII letter small."""
_PADDING = 8
"""Zeros after the text, so that looking ahead needs no check of bounds."""

_ENTITIES = name2codepoint | {"nbsp": SPACE, "apos": QUOTE}
_ENTITY_HASHES, _ENTITY_CODES = name_hashes(_ENTITIES), np.array(list(_ENTITIES.values()))
_MEDIA = name_hashes(["jpg", "jpeg", "png", "svg", "gif", "tif", "tiff", "webp", "ogg", "oga", "ogv", "webm", "pdf"])
_SCHEMES = name_hashes(["http", "https", "ftp", "mailto", "irc", "news", "git", "ssh"])
_SIMPLE = name_hash("simple")
_IS_MARKUP = np.array([code <= SPACE or chr(code) in "[]'=&_" for code in range(128)])


class Rendered(NamedTuple):
    text: str
    spans: list[list[int]]
    """The start and end of each link's anchor in `text`."""
    targets: list[str]
    lead_end: int
    """Where the first heading stood."""
    faults: int
    """The bits `UNBALANCED` and `TOO_DEEP`."""


def hidden_prefixes(namespaces: Iterable[str]) -> np.ndarray:
    """For `render`: the namespaces whose links show no text. It folds the case of ASCII alone."""
    spellings = {form for name in namespaces for form in (name, name.lower(), name.capitalize(), name.upper())}
    return name_hashes({form.encode().lower().decode().replace(" ", "") for form in spellings})


def render(wikitext: str, hidden: np.ndarray) -> Rendered:
    """The first pass takes out templates, comments and tags. The second turns what is left into text and links."""
    codes = code_points(wikitext + "\0" * _PADDING)
    bare, text, targets = np.empty((3, len(codes)), np.int32)  # code points; no output is longer than the input
    spans = np.empty((len(codes) // len("[[]]"), 2), np.int64)
    stack = np.empty(4 * MAX_DEPTH, np.int64)

    size, faults = preprocess(codes, bare, stack)
    bare[size : size + _PADDING] = 0
    frames = stack.reshape(MAX_DEPTH, 4)
    size, count, target_size, lead_end, more_faults = _render(bare, hidden, text, spans, targets, frames)

    plain = str(text[:size].data, "utf-32-le").rstrip()
    titles = str(targets[:target_size].data, "utf-32-le").split("\n")[:-1]
    lead_end = len(plain[:lead_end].rstrip()) if lead_end >= 0 else len(plain)
    return Rendered(plain, spans[:count].tolist(), titles, lead_end, faults | more_faults)


_LINK, _TEXT, _HIDDEN, _TABLE = range(4)
"""What can be open: a link; one whose target is unusable, so that only its text stays; an image or a category, of which
nothing stays; and a table, of which nothing stays either."""
_KIND, _TEXT_SIZE, _LINK_COUNT, _TARGET_SIZE = range(4)
"""The columns of the stack: what is open, and the sizes that the three outputs had when it opened."""


@register_jitable(_nrt=False)
def _read_target(codes: np.ndarray, start: int, hidden: np.ndarray) -> tuple[int, int]:
    """What kind of link has its target at `start`, and where the target ends. The kind is -1 if it is no link."""
    at, kind = start, _LINK
    prefix = suffix = 0  # hashes of what precedes the first colon, and of what follows the last dot
    colons = letters = 0
    language = True  # whether the prefix may be a language's code, as in [[de:Haus]]
    while codes[at] != PIPE and codes[at] != CLOSE:
        character = codes[at]
        if character in (0, NEWLINE, OPEN):
            return -1, at
        if character >= GAP or character in (LESS, GREATER):
            kind = max(kind, _TEXT)
        elif character == COLON:
            if not colons and position(hidden, prefix) >= 0:
                kind = _HIDDEN
            language &= bool(colons) or ((2 <= letters <= 3 or prefix == _SIMPLE) and codes[at + 1] != SPACE)
            colons += 1
        elif character == DOT:
            suffix = 0
        elif character != SPACE and character != UNDERSCORE:
            folded = character + _LOWER * (CAPITAL_A <= character <= CAPITAL_Z)
            suffix = mix(suffix, folded)
            if not colons:
                prefix = mix(prefix, folded)
                language &= SMALL_A <= character <= SMALL_Z or character == DASH
                letters += letters == at - start and character != DASH
        at += 1
    if codes[at] == CLOSE and codes[at + 1] != CLOSE:
        return -1, at
    # A dump does not list a namespace's other names (Bild for Datei), but a file's own name gives it away.
    if colons and codes[start] != COLON:
        is_translation = language and codes[at] == CLOSE
        if is_translation or position(_MEDIA, suffix) >= 0:
            kind = _HIDDEN
    return kind, at


@register_jitable(_nrt=False)
def _read_entity(codes: np.ndarray, start: int) -> tuple[int, int]:
    """The character that `&name;` or `&#number;` stands for, and its end."""
    numeric = codes[start + 1] == HASH
    base = 16 if numeric and codes[start + 2] | _LOWER == SMALL_X else 10
    at, value = start + 1 + numeric + (base == 16), 0
    while at < start + 12 and is_alphanumeric(codes[at]):
        digit = codes[at] - ZERO if codes[at] <= NINE else (codes[at] | _LOWER) - SMALL_A + 10
        value = value * base + digit if numeric else mix(value, codes[at])
        at += 1
    if not numeric:
        known = position(_ENTITY_HASHES, value)
        value = _ENTITY_CODES[known] if known >= 0 else 0
    if codes[at] != SEMICOLON or not (9 <= value < 0xD800 or 0xE000 <= value < GAP):
        return AMPERSAND, start + 1
    return value, at + 1


@register_jitable(_nrt=False)
def _url_end(codes: np.ndarray, start: int) -> int:
    """Where the URL of an external link ends, or `start` if there is none."""
    at, scheme = start, 0
    while is_alphanumeric(codes[at]):
        scheme = mix(scheme, codes[at] | _LOWER)
        at += 1
    if (codes[at] == COLON and position(_SCHEMES, scheme) >= 0) or codes[start] == SLASH == codes[start + 1]:
        while codes[at] > SPACE and codes[at] != CLOSE:
            at += 1
        return at
    return start


@register_jitable(_nrt=False)
def _in_trail(code: int) -> bool:
    """Letters after a link that belong to its anchor, as in [[bus]]es: Latin, Greek, Cyrillic, Arabic and Indic."""
    latin = (SMALL_A <= code <= SMALL_Z) | ((0xDF <= code <= 0x24F) & (code != 0xF7))
    indic = (0x900 <= code <= 0xDFF) & (code | 1 != 0x965)
    greek, cyrillic, arabic = 0x3AC <= code <= 0x3CE, 0x430 <= code <= 0x45F, 0x620 <= code <= 0x64A
    return latin | greek | cyrillic | arabic | indic


@lean_kernel
def _render(
    codes: np.ndarray, hidden: np.ndarray, text: np.ndarray, spans: np.ndarray, targets: np.ndarray, stack: np.ndarray
) -> tuple[int, int, int, int, int]:
    """Fill `text`, `spans` [links, 2] and `targets`, which has a line for each link.

    Returns the sizes of those three, the end of the introduction (or -1) and the faults. Everything is written as it
    is met. Closing a table or an image takes the outputs back to the sizes that `stack` kept for it.
    """
    at = size = count = target_size = depth = faults = 0
    lead_end, line_start = -1, True
    heading = external = False  # whether this is inside == a heading == or an [http://external link]
    while codes[at]:
        character, following = codes[at], codes[at + 1]
        at += 1
        if not line_start and character < GAP and (character > 127 or not _IS_MARKUP[character]):
            text[size] = character
            size += 1
            continue

        # First read the markup here. It may open or close one of the four kinds.
        opens = closes = -1
        target_start = target_end = at + 1
        if character == TABLE_OPEN or (line_start and character == OPEN_BRACE and following == PIPE):
            opens, line_start = _TABLE, True
        elif character == TABLE_CLOSE or (line_start and character == PIPE and following == CLOSE_BRACE):
            closes, at = _TABLE, at + (character == PIPE)
        elif line_start and character in (PIPE, BANG) and not (depth and stack[depth - 1, _KIND] != _TABLE):
            # A row, perhaps of a table that a template opens or closes.
            while codes[at] and codes[at] not in (NEWLINE, TABLE_OPEN, TABLE_CLOSE):
                at += 1
        elif line_start and character == EQUALS:
            heading, lead_end = True, size if lead_end < 0 and size else lead_end
        elif line_start and (character in (STAR, HASH, COLON, SEMICOLON, SPACE, GAP) or character == DASH == following):
            at += character == DASH  # the marks of lists and rules are dropped
        elif character == OPEN and following == OPEN and codes[at + 1] != OPEN:
            line_start = False
            opens, target_end = _read_target(codes, target_start, hidden)
            at = target_start + (codes[target_start] == COLON)
            if opens < 0:
                faults |= UNBALANCED
            elif codes[target_end] == PIPE and codes[target_end + 1] != CLOSE:
                at = target_end + 1
        elif character == OPEN and _url_end(codes, at) > at:
            at, external, line_start = _url_end(codes, at), True, False
        elif character == CLOSE and external and not (following == CLOSE and codes[at + 1] != CLOSE and depth):
            external = False
        elif character == CLOSE and following == CLOSE:
            closes, at = _LINK, at + 1
        elif character == QUOTE and following == QUOTE:  # italics and bold
            line_start = False
            while codes[at] == QUOTE:
                at += 1
        elif character == UNDERSCORE == following and codes[at + 1] < SMALL_A and _switch_end(codes, at) > at:
            at = _switch_end(codes, at)
        elif character != NOTHING and not (character == EQUALS and heading):
            # Text after all. Spaces are collapsed, and at most two line ends follow each other.
            line_start = character == NEWLINE
            if line_start:
                heading = external = False
            character &= LITERAL - 1
            if character == AMPERSAND:
                character, at = _read_entity(codes, at - 1)
            last = text[size - 1] if size else NEWLINE
            if character == GAP:  # a template between two words parts them
                character = SPACE if is_alphanumeric(following) or following == OPEN else NOTHING
            if character == NEWLINE:
                size -= last == SPACE
                if size < 1 or (size > 1 and text[size - 1] == NEWLINE == text[size - 2]):
                    character = NOTHING
            elif character <= SPACE:
                character = SPACE if last > SPACE else NOTHING
            if character != NOTHING:
                text[size] = character
                size += 1

        # Then keep the stack. Only a caption or a table can hold a link, and no anchor goes past its paragraph.
        interrupted = opens >= 0 or closes == _TABLE or (character == NEWLINE == following)
        if interrupted and depth and stack[depth - 1, _KIND] <= _TEXT:
            depth -= 1
            target_size, faults = stack[depth, _TARGET_SIZE], faults | UNBALANCED
        if opens >= 0:
            if depth == MAX_DEPTH:
                return size, count, 0, lead_end, TOO_DEEP
            stack[depth, _KIND], stack[depth, _TEXT_SIZE] = opens, size
            stack[depth, _LINK_COUNT], stack[depth, _TARGET_SIZE] = count, target_size
            depth += 1
            if opens == _LINK:
                for inner in range(target_start, target_end):
                    targets[target_size] = codes[inner]
                    target_size += 1
        elif closes >= 0 and depth and (stack[depth - 1, _KIND] == _TABLE) == (closes == _TABLE):
            depth -= 1
            kind, start = stack[depth, _KIND], stack[depth, _TEXT_SIZE]
            if kind >= _HIDDEN:
                size = min(start, size)
                count, target_size = stack[depth, _LINK_COUNT], stack[depth, _TARGET_SIZE]
                lead_end = lead_end if lead_end <= size else -1
            elif kind == _LINK:
                size -= size > start and text[size - 1] == PIPE == codes[at - 3]  # [[Target|]]
                while _in_trail(codes[at]):
                    text[size] = codes[at]
                    size += 1
                    at += 1
                spans[count, 0], spans[count, 1] = _without_spaces(text, start, size)
                targets[target_size] = NEWLINE
                count += 1
                target_size += 1
    for level in range(depth):
        faults |= UNBALANCED * (stack[level, _KIND] != _TABLE)
    return size, count, target_size, lead_end, faults


@register_jitable(_nrt=False)
def _without_spaces(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    while start < end and text[start] <= SPACE:
        start += 1
    while start < end and text[end - 1] <= SPACE:
        end -= 1
    return start, end


@register_jitable(_nrt=False)
def _switch_end(codes: np.ndarray, start: int) -> int:
    """The end of a switch like __NOTOC__, from its second underscore, or `start` if there is none."""
    at = start + 1
    while CAPITAL_A <= codes[at] <= CAPITAL_Z or (0x400 <= codes[at] <= 0x42F):  # or a Cyrillic capital
        at += 1
    return at + 2 if at > start + 1 and codes[at] == UNDERSCORE == codes[at + 1] else start
