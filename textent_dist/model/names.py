"""Finding an entity from a name that is nearly right: other case, accents, punctuation or word order, or a typo.

Every title and alias is folded to a key. Keys are sorted by length and carry a 64-bit set of their letter pairs, so
a look-up compares a few machine words for each key of a near length, and spells out only the keys that pass.
"""

import re
from collections.abc import Mapping
from itertools import permutations
from typing import Any

import numpy as np
import regex

from textent_dist.arrays.ragged import offsets_of, owners, read_only
from textent_dist.corpus.characters import APOSTROPHE_LETTERS
from textent_dist.corpus.entities import Entity
from textent_dist.corpus.folding import fold
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.unicode import normalize
from textent_dist.kernels.cpu.lanes import kernel

MAX_KEY = 255
MAX_REORDERED_WORDS = 3
# Of the marks only accents go: the vowel signs of other scripts tell words apart.
_NOISE = regex.compile(r"[^\p{L}\p{N}\p{M}\n]+|[\u0300-\u036f]+")
_NOISE_BUT_SIGNS = regex.compile(rf"[^\p{{L}}\p{{N}}\p{{M}}\n+#]+|[{APOSTROPHE_LETTERS}]+")
# All signs but those of C++, Notepad++ and C#. As in the tokenizer, GTK+ is GTK too.
_LOOSE_SIGNS = re.compile(r"[+#](?<![^\W\d_]\+(?=\+))(?<![^\W\d_]\+\+)(?<!\b[^\W\d_][+#](?!\w))")
_QUALIFIER = regex.compile(r" \([^()]*\)$")
_ARRAYS = ("name_letters", "name_offsets", "name_pairs", "name_lengths")


def _plain_key(name: str) -> str:
    """Line ends stay, so that many names can be folded as one text. Spaces go first: each match costs far more."""
    return _NOISE.sub("", normalize("NFKD", name.casefold()).replace(" ", ""))


def _flexible_key(name: str) -> str:
    """Likewise, but folded as the flexible tokenizer folds words. Korean is by letters, so a typo is one edit."""
    folded = normalize("NFD", fold(name).casefold()).replace("♯", "#")
    return _NOISE_BUT_SIGNS.sub("", _LOOSE_SIGNS.sub("", folded).replace(" ", ""))


def same_but_for_case(name: str, entity: Entity) -> bool:
    def plain(text: str) -> list[str]:
        return normalize("NFC", text.lower()).replace("_", " ").split()

    return plain(name) in map(plain, [entity.title, *entity.aliases])


def index_names(vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    """A title also counts without its qualifier: "Mercury" names "Mercury (planet)"."""
    entities = vocabulary.target_entities
    names = [*entities.titles, *entities.aliases]
    targets = np.concatenate([np.arange(len(entities)), owners(entities.alias_offsets)])
    qualified = [row for row, name in enumerate(names) if name.endswith(")")]
    names = [*names, *(_QUALIFIER.sub("", names[row]) for row in qualified)]
    targets = np.concatenate([targets, targets[qualified]])
    key = _flexible_key if vocabulary.tokenizer.flexible else _plain_key
    keys = key("\n".join(name.replace("\n", " ") for name in names)).split("\n")[: len(names)]
    lengths = np.fromiter(map(len, keys), np.int64, len(keys))
    order = np.argsort(lengths, kind="stable")
    order = order[(lengths[order] > 0) & (lengths[order] <= MAX_KEY)]
    letters = _letters("".join([keys[row] for row in order.tolist()]))
    offsets = offsets_of(lengths[order])
    return {
        "name_letters": letters,
        "name_offsets": offsets,
        "name_pairs": _letter_pairs(letters, read_only(offsets)),
        "name_lengths": np.searchsorted(lengths[order], np.arange(MAX_KEY + 2)),
        "name_targets": targets[order].astype(np.int32),
    }


class Names:
    def __init__(self, index: Mapping[str, np.ndarray], flexible: bool = False) -> None:
        """`flexible` says which tokenizer the index's vocabulary has."""
        self.key = _flexible_key if flexible else _plain_key
        self._arrays: Any = [read_only(index[name]) for name in _ARRAYS]
        self._targets = index["name_targets"]

    def match(self, query: str, misspelt: bool) -> list[int]:
        """The entities that `query` names. Without an unknown word in it, only a long name may be a letter off."""
        words = query.split()
        key = self.key(" ".join(words))
        edits = (len(key) >= 10) + (misspelt and len(key) >= 5)
        targets, distances = self.within(key, edits)
        if 0 not in distances and 1 < len(words) <= MAX_REORDERED_WORDS:
            for order in list(permutations(words))[1:]:
                if reordered := self.within(self.key(" ".join(order)), 0)[0]:
                    return reordered
        return [target for target, distance in zip(targets, distances, strict=True) if distance == distances[0]]

    def within(self, key: str, edits: int) -> tuple[list[int], list[int]]:
        """The entities with a key at most `edits` from `key`, nearest first, and their distances."""
        if not 0 < len(key) <= MAX_KEY:
            return [], []
        found: dict[int, int] = {}
        for distance, row in sorted(_within(*self._arrays, *_spelled(key), edits)):
            found.setdefault(int(self._targets[row]), distance)
        return list(found), list(found.values())

    def starting(self, key: str, k: int) -> list[int]:
        """The entities with a key that begins with `key`, shortest first."""
        if not 0 < len(key) <= MAX_KEY:
            return []
        # Several keys may be one entity's.
        return list(dict.fromkeys(self._targets[_starting(*self._arrays, *_spelled(key), 8 * k)].tolist()))[:k]


def _spelled(key: str) -> tuple[np.ndarray, int]:
    letters = _letters(key)
    return letters, _letter_pairs(letters, read_only(np.array([0, len(key)]))).item()


def _letters(key: str) -> np.ndarray:
    """Code points in 16 bits. The few beyond them fall onto others, which costs a rare false match at worst."""
    return read_only(np.frombuffer(key.encode("utf-32-le"), np.uint32).astype(np.uint16))


@kernel
def _letter_pairs(letters: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Pairs are unordered, so that any one edit, a swap included, removes at most two and adds at most two."""
    sets = np.zeros(len(offsets) - 1, np.int64)
    for row in range(len(sets)):
        before = 0
        for j in range(offsets[row], offsets[row + 1]):
            letter = int(letters[j])
            sets[row] |= 1 << (((min(before, letter) * 65599 + max(before, letter)) * 0x9E3779B1 >> 26) & 63)
            before = letter
    return sets


@kernel
def _within(
    letters: np.ndarray,
    offsets: np.ndarray,
    pairs: np.ndarray,
    lengths: np.ndarray,
    key: np.ndarray,
    own: int,
    edits: int,
) -> list[tuple[int, int]]:
    found = []
    for row in range(lengths[max(len(key) - edits, 0)], lengths[min(len(key) + edits, MAX_KEY) + 1]):
        lost, gained = own & ~pairs[row], pairs[row] & ~own
        for _ in range(2 * edits):
            lost, gained = lost & (lost - 1), gained & (gained - 1)
        if lost | gained == 0:
            distance = _distance(key, letters[offsets[row] : offsets[row + 1]])
            if distance <= edits:
                found.append((distance, row))
    return found


@kernel
def _starting(
    letters: np.ndarray, offsets: np.ndarray, pairs: np.ndarray, lengths: np.ndarray, key: np.ndarray, own: int, k: int
) -> list[int]:
    found = []
    for row in range(lengths[len(key)], len(pairs)):
        if own & ~pairs[row] == 0:
            same = 0
            while same < len(key) and letters[offsets[row] + same] == key[same]:
                same += 1
            if same == len(key):
                found.append(row)
                if len(found) == k:
                    break
    return found


@kernel
def _is_exact(letter: int) -> bool:
    """A digit, + or # is never a typo: Apollo 12 is not Apollo 11, and Visual C# is not Visual C."""
    return 48 <= letter <= 57 or letter in (35, 43)


@kernel
def _distance(left: np.ndarray, right: np.ndarray) -> int:
    """Insertions, deletions, changes and swaps of neighbours."""
    costs = np.zeros((len(left) + 1, len(right) + 1), np.int64)
    for i in range(len(left) + 1):
        for j in range(len(right) + 1):
            delete = MAX_KEY if i and _is_exact(left[i - 1]) else 1
            insert = MAX_KEY if j and _is_exact(right[j - 1]) else 1
            if i and j:
                change = max(delete, insert)
                cost = costs[i - 1, j - 1] + (0 if left[i - 1] == right[j - 1] else change)
                if i > 1 and j > 1 and left[i - 1] == right[j - 2] and left[i - 2] == right[j - 1]:
                    cost = min(cost, costs[i - 2, j - 2] + change)
                costs[i, j] = min(cost, costs[i - 1, j] + delete, costs[i, j - 1] + insert)
            elif i or j:
                costs[i, j] = costs[i - 1, 0] + delete if i else costs[0, j - 1] + insert
    return costs[-1, -1]
