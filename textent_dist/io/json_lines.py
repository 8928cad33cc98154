"""JSON as people export it: one array in place of lines, and Python's NaN in place of null."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from textent_dist.io.limits import Piece
from textent_dist.runtime.errors import UserError

_QUOTE, _COMMA, _OPEN_ARRAY, _CLOSE_ARRAY, _NEWLINE, _SPACE = b'",[]\n '
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")] = 1
_DEPTH_CHANGE[list(b"]}")] = -1
_IS_MARK = bytes(byte in b'",[]{}' for byte in range(256))
# Either a stretch to keep, in which strings are passed over whole, or one of the constants.
_NOT_A_NUMBER = re.compile(rb'(?:[^"NI-]++|"(?:[^"\\]++|\\.)*+"?|-(?!I))++|(NaN|-?Infinity)')


def with_nulls(line: bytes) -> bytes:
    """Python writes NaN, Infinity and -Infinity, which JSON lacks. They become null."""
    return _NOT_A_NUMBER.sub(lambda found: b"null" if found[1] else found[0], line)


def as_json_lines(pieces: Iterator[Piece], path: Path) -> tuple[Iterator[Piece], str]:
    """JSON Lines or a JSON array as one value a line, and what messages call such a value: "line" or "item"."""
    first, position = next(pieces, (b"", 0))
    first = first.removeprefix(BOM_UTF8)
    pieces = chain([(first, position)], pieces)
    if first.lstrip().startswith(b"["):
        return _array_to_lines(pieces, path), "item"
    return pieces, "line"


def _array_to_lines(pieces: Iterator[Piece], path: Path) -> Iterator[Piece]:
    """Replace the array's commas with newlines, a piece at a time. The parser checks the items later."""
    depth, in_string, in_escape, items = 0, False, False, 0
    for piece, position in pieces:
        if not piece:
            continue
        # With the escapes masked, every quote that is left opens or closes a string.
        masked = (b"_" + piece[1:] if in_escape else piece).replace(b"\\\\", b"__").replace(b'\\"', b"__")
        in_escape = masked.endswith(b"\\")
        # To JSON a carriage return is the same as a newline, and it ends no line here.
        lines = np.frombuffer(piece.replace(b"\n", b"\r"), np.uint8).copy()
        places = np.flatnonzero(np.frombuffer(masked.translate(_IS_MARK), bool))
        if len(places):
            marks = lines[places]  # [marks]: quotes, commas and brackets
            quoted = np.logical_xor.accumulate(marks == _QUOTE) ^ in_string
            depths = depth + np.cumsum(_DEPTH_CHANGE[marks] * ~quoted)  # after each mark
            opens = ~quoted & (marks == _OPEN_ARRAY) & (depths == 1)
            ends = ~quoted & (((marks == _COMMA) & (depths == 1)) | ((marks == _CLOSE_ARRAY) & (depths == 0)))
            lines[places[opens]] = _SPACE
            lines[places[ends]] = _NEWLINE
            depth, in_string, items = int(depths[-1]), bool(quoted[-1]), items + int(ends.sum())
        yield lines.tobytes(), position
    if depth or in_string:
        raise UserError(
            f"{path}, item {items + 1}: the JSON array is cut short here, or a quote or a bracket is not closed; "
            "export or copy it again"
        )
