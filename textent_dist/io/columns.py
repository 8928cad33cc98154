"""The names in a table, of columns and of classes, whatever their spaces and their way of writing accents."""

from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import islice
from typing import Any

from textent_dist.io.unicode import normalize
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log

Row = dict[str, Any]
"""Values by `column_key`."""


class _Column(str):
    """A column's key, which remembers how the header spelled it."""

    written: str


def plain_name(name: object) -> str:
    """One spelling for what looks the same: a label, a type or a heading. macOS stores accents apart from letters."""
    return normalize("NFC", " ".join(str(name).replace("\ufeff", "").split()))


def warn_of_case_twins(names: Collection[str], kind: str) -> None:
    spellings = Counter(map(str.casefold, names))
    if twins := sorted(name for name in names if spellings[name.casefold()] > 1):
        log.warning(f"These {kind} differ only in letter case, and are kept apart: {', '.join(twins[:10])}")


@lru_cache(1 << 10)
def column_key(name: str) -> str:
    return plain_name(name).lower()


def header_keys(headings: Iterable[str]) -> list[str]:
    """A key for each column. A heading that is repeated or empty takes its column's number, so that none is lost."""
    keys: dict[str, None] = {}
    for number, heading in enumerate(headings, 1):
        written = heading.strip() or f"column {number}"
        while column_key(written) in keys:
            written += f" {number}"
        key = _Column(column_key(written))
        key.written, keys[key] = written, None
    return list(keys)


def no_column(place: str, column: str, found: Iterable[str]) -> UserError:
    names = ", ".join(repr(name[:40]) for name in islice(found, 12)) or "nothing"
    return UserError(f"{place} has no {column!r}, only {names}; rename a column, or name the right one in the options")
