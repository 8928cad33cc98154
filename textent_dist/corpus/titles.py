"""Normalising titles, and resolving every name of an entity (a redirect, an alias, a spelling) to its title."""

import hashlib
import re
from collections.abc import Iterator
from html import unescape
from itertools import islice
from string import capwords
from urllib.parse import unquote

import numpy as np

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.strings import Strings
from textent_dist.io.unicode import normalize
from textent_dist.kernels.cpu.lanes import lean_kernel

_WIKI_URL = re.compile(
    r"<?(?:https?:)?//[^/]*(?:dbpedia\.org/(?:resource|page)|/wiki)/([^?>]+(?:\?(?!\w+=))?).*", re.I | re.S
)
_UNUSUAL = re.compile(r"[_%#&:\t\r\n]|  ")
_ODD_BYTES = np.array([not 32 <= byte < 127 or bool(_UNUSUAL.match(chr(byte))) for byte in range(256)])
_ENTITY = re.compile(r"&#?\w{1,32};")
# A final # or one before a space is part of the name: C#, F# minor.
_SECTION = re.compile(r"(?<=.)#\S.*", re.S)
_INVISIBLE = re.compile("[\u200e\u200f\u202a-\u202e\ufeff]")


def normalise_title(title: str, case_sensitive: bool = False) -> str:
    """MediaWiki's spelling of a title, link target or article URL."""
    if not title.isascii() or _UNUSUAL.search(title):
        if url := _WIKI_URL.fullmatch(title):
            title = url[1]
        title = unescaped(_percent_decoded(title))
        title = normalize("NFC", _INVISIBLE.sub("", _SECTION.sub("", title)))
        title = " ".join(title.replace("_", " ").split()).removeprefix(":")
    title = title.strip()
    first = title[:1].upper()
    # Python would turn ß into SS, and Georgian into capitals that its titles never use.
    if case_sensitive or len(first) != 1 or "\u1c90" <= first <= "\u1cbf":
        return title
    return first + title[1:]


def maybe_not_normal(names: Strings) -> Iterator[tuple[int, str]]:
    """The number and text of each name that `normalise_title` might change. A compiled scan rules out most names."""
    odd = np.empty(len(names), bool)
    _mark_odd(names.blob, names.offsets, odd)
    numbers = np.flatnonzero(odd)
    return zip(map(int, numbers), names.take(numbers), strict=True)


@lean_kernel
def _mark_odd(blob: np.ndarray, offsets: np.ndarray, odd: np.ndarray) -> None:
    for number in range(len(odd)):
        start, end = offsets[number], offsets[number + 1]
        found, after_space = start == end or 97 <= blob[start] <= 122, True
        for at in range(start, end):
            found |= _ODD_BYTES[blob[at]] | (after_space & (blob[at] == 32))
            after_space = blob[at] == 32
        odd[number] = found | after_space


def spellings(name: str, case_sensitive: bool) -> list[str]:
    """The normal forms to try, in order. A name all in lower case, like `united_states`, may have lost its capitals."""
    key = normalise_title(name, case_sensitive)
    return [key, capwords(key)] if " " in key and name.islower() and not case_sensitive else [key]


def title_with_id(title: str, page_id: str | None) -> str:
    """The name of a page that shares its title with another."""
    return f"{title} ({page_id})"


def title_key(title: str) -> int:
    """Stands for a title without giving it away."""
    return int.from_bytes(hashlib.blake2b(title.encode("utf-8", "surrogatepass"), digest_size=8).digest())


def unescaped(text: str) -> str:
    """Only whole HTML escapes: `html.unescape` alone also changes "&copy=1", and fails on a long enough number."""
    return _ENTITY.sub(lambda entity: unescape(entity[0]), text)


def _percent_decoded(title: str) -> str:
    try:
        return unquote(title, errors="strict")
    except UnicodeDecodeError:
        return title  # 100%Cash


class TitleResolver:
    """Collects page titles, redirects and link targets as numbers in `names`, then says which are one entity.

    A page's exact title wins, then an exact redirect or alias, then the same after normalising.
    """

    def __init__(self) -> None:
        self.names = Interner()
        self.case_sensitive = False
        self._pages = [np.zeros(0, np.int32)]
        self._pointers = [np.zeros((2, 0), np.int32)]

    def add_pages(self, titles: np.ndarray) -> None:
        self._pages.append(titles)

    def add_renamed(self, title: str, page_id: str) -> int:
        """The number of a new name for a page whose title an earlier page has. Links keep leading to that one."""
        new_title, number = title_with_id(title, page_id), len(self.names)
        while self.names.add([new_title])[0] != number:  # taken too
            new_title += "*"
        return number

    def add_pointers(self, sources: np.ndarray, targets: np.ndarray) -> None:
        """Redirects and aliases. A name that points two ways keeps the first."""
        self._pointers.append(np.stack([sources, targets]))

    def resolve(self) -> np.ndarray:
        """For each name, the number of its entity's title, or -1 in a redirect loop. An entity need not have a page."""
        count = len(self.names)
        keys, second_keys = self._normalised()
        pages = np.concatenate(self._pages)
        sources, targets = np.concatenate(self._pointers, axis=1)
        claimed = np.zeros(len(self.names), bool)
        claimed[keys[pages]] = claimed[keys[sources]] = True
        # keys [names]: a name's normal form, or its capitalised one if only that is a page's or a redirect's.
        keys = np.where(claimed[second_keys] & ~claimed[keys], second_keys, keys)
        # NumPy keeps the last of repeated assignments, so each list runs backwards and the strongest claim comes last.
        owner = np.empty(len(self.names), np.int32)
        for claimants in (np.arange(count, dtype=np.int32), np.flatnonzero(keys == np.arange(count)), sources, pages):
            owner[keys[claimants[::-1]]] = claimants[::-1]
        step = owner[keys]  # [names]: the next name on the way to the title
        step[sources[::-1]] = targets[::-1]
        step[pages] = pages
        is_end = step == np.arange(count)
        is_end[sources] = False
        is_end[pages] = True
        # Each round doubles the length of the chains that are followed.
        moving = np.flatnonzero(~is_end[step])
        for _ in range(count.bit_length()):
            step[moving] = step[step[moving]]
            moving = moving[~is_end[step[moving]]]
        step[moving] = -1
        return step

    def _normalised(self) -> np.ndarray:
        """The numbers of each name's first and last spelling."""
        keys = np.tile(np.arange(len(self.names), dtype=np.int32), (2, 1))
        names = maybe_not_normal(self.names.table)
        while chunk := list(islice(names, 1 << 16)):
            changed = {n: forms for n, name in chunk if (forms := spellings(name, self.case_sensitive)) != [name]}
            for row in (0, -1):
                keys[row, list(changed)] = self.names.add(forms[row] for forms in changed.values())
        return keys
