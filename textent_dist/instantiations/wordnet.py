"""WordNet's database files, read on demand. NLTK's reader takes seconds to start and cannot open Debian's copy."""

import os
import re
import sys
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from textent_dist.io.files import read_whole
from textent_dist.runtime.errors import UserError

ANIMAL, PERSON = 5, 18
"""Numbers of lexicographer files, WordNet's broad classes."""


class Synset(NamedTuple):
    name: str
    """The same in every copy of WordNet, which an offset is not."""
    category: int
    words: frozenset[str]
    pointers: tuple[tuple[str, int], ...]
    """Symbol and offset of each pointer to a noun."""
    definition: str


class Noun(NamedTuple):
    """What WordNet knows about a word, over its commonest senses."""

    category: int = 0
    senses: frozenset[str] = frozenset()
    ancestors: frozenset[str] = frozenset()
    """The senses and all their hypernyms."""
    lineage: frozenset[str] = frozenset()
    """The first sense and its hypernyms."""
    synonyms: frozenset[str] = frozenset()
    related: frozenset[str] = frozenset()
    """Words of the definitions, of near hypernyms and of the wholes that it belongs to."""


def find_wordnet() -> Path:
    chosen = os.environ.get("WNSEARCHDIR")
    folders = [Path(chosen)] if chosen else [Path(sys.prefix, "share", "wordnet"), Path("/usr/share/wordnet")]
    for folder in folders:
        if (folder / "data.noun").is_file():
            return folder
    raise UserError(
        f"WordNet is not in {' or '.join(map(str, folders))}; run `make instantiations` or `apt install wordnet-base`, "
        "or set WNSEARCHDIR to the folder that holds data.noun"
    )


@cache
def _files(part: str) -> tuple[dict[str, str], bytes]:
    """The index's line for each lemma, and the data file, of a part of speech."""
    folder = find_wordnet()
    lines = _read(folder / f"index.{part}").decode("latin-1").splitlines()
    return {line[: line.find(" ")]: line for line in lines}, _read(folder / f"data.{part}")


def _read(path: Path) -> bytes:
    """The largest of WordNet's files has 15 MB."""
    with path.open("rb") as file:
        return read_whole(file, path)


@cache
def _synset(part: str, offset: int) -> Synset:
    data = _files(part)[1]
    # An entry begins with its own offset. A file that was cut short or given other line ends has none there.
    if not data.startswith(b"%08d " % offset, offset) or (end := data.find(b"\n", offset)) < 0:
        raise UserError(f"{find_wordnet() / f'data.{part}'} is damaged at byte {offset:,}; install WordNet again")
    entry, _, gloss = data[offset:end].decode("latin-1").lower().partition("|")
    fields = entry.split()
    after_words = 4 + 2 * int(fields[3], 16)
    places = range(after_words + 1, after_words + 1 + 4 * int(fields[after_words]), 4)
    pointers = tuple((fields[at], int(fields[at + 1])) for at in places if fields[at + 2] == "n")
    name = f"{fields[4]}.{fields[1]}.{fields[5]}"
    return Synset(name, int(fields[1]), frozenset(fields[4:after_words:2]), pointers, gloss.partition('"')[0])


def _senses(part: str, lemma: str, most: int) -> list[Synset]:
    fields = _files(part)[0].get(lemma, "").split() if lemma else []
    return [_synset(part, int(offset)) for offset in fields[-int(fields[2]) :][:most]] if fields else []


def _follow(synsets: list[Synset], *symbols: str) -> list[Synset]:
    return [_synset("noun", offset) for synset in synsets for symbol, offset in synset.pointers if symbol in symbols]


def _ancestors(synsets: list[Synset]) -> frozenset[str]:
    names: set[str] = set()
    while synsets := [synset for synset in synsets if synset.name not in names]:
        names.update(synset.name for synset in synsets)
        synsets = _follow(synsets, "@", "@i")
    return frozenset(names)


@lru_cache(maxsize=1 << 15)
def noun(lemma: str) -> Noun:
    senses = _senses("noun", lemma, 3)
    if not senses:
        return Noun()
    near = senses + _follow(senses, "@", "@i", "#m", "#p")
    related = {part for synset in near for word in synset.words for part in word.split("_")}
    related.update(word for sense in senses[:2] for word in re.findall("[a-z]{4,}", sense.definition))
    return Noun(
        senses[0].category,
        frozenset(sense.name for sense in senses),
        _ancestors(senses),
        _ancestors(senses[:1]),
        frozenset().union(*(sense.words for sense in senses)),
        frozenset(related),
    )


@lru_cache(maxsize=1 << 15)
def pertains_to(adjective: str) -> frozenset[str]:
    """`chile` for `chilean`."""
    return frozenset().union(*(synset.words for synset in _follow(_senses("adj", adjective, 1), "\\")))


@lru_cache(maxsize=1 << 15)
def verb_category(lemma: str) -> int:
    """One of 15 broad classes, such as motion or communication; 0 for an unknown verb."""
    return next((sense.category for sense in _senses("verb", lemma, 1)), 0)
