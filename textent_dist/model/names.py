"""Finding an entity from a name that is nearly right: other case, accents, punctuation or word order, or a typo.

Every title and alias is folded to a key.
"""

import re
from collections.abc import Mapping
from itertools import permutations

import numpy as np
import regex

from textent_dist.arrays.near_keys import NearKeys, index_keys
from textent_dist.arrays.ragged import owners
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.characters import APOSTROPHE_LETTERS
from textent_dist.corpus.entities import Entity
from textent_dist.corpus.folding import fold
from textent_dist.corpus.vocabulary import Vocabulary
from textent_dist.io.unicode import normalize

MAX_REORDERED_WORDS = 3
# Of the marks only accents go: the vowel signs of other scripts tell words apart.
_NOISE = regex.compile(r"[^\p{L}\p{N}\p{M}\n]+|[\u0300-\u036f]+")
_NOISE_BUT_SIGNS = regex.compile(rf"[^\p{{L}}\p{{N}}\p{{M}}\n+#]+|[{APOSTROPHE_LETTERS}]+")
# All signs but those of C++, Notepad++ and C#. As in the tokenizer, GTK+ is GTK too.
_LOOSE_SIGNS = re.compile(r"[+#](?<![^\W\d_]\+(?=\+))(?<![^\W\d_]\+\+)(?<!\b[^\W\d_][+#](?!\w))")
_QUALIFIER = regex.compile(r" \([^()]*\)$")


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
    return index_keys(Strings.from_strings(keys), targets, "name")


class Names(NearKeys):
    def __init__(self, index: Mapping[str, np.ndarray], flexible: bool = False) -> None:
        """`flexible` says which tokenizer the index's vocabulary has."""
        self.key = _flexible_key if flexible else _plain_key
        super().__init__(index, "name")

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
