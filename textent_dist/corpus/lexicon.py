"""A table of words in which all forms of a word have one row: `café`, `cafes` and `Cafés`.

Only a corpus's distinct forms are stemmed, once. The table keeps them with their rows, so compiled code finds nearly
every word of a text, and only a form that the corpus lacked goes to the stemmer.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np

from textent_dist.arrays.interner import Interner
from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.strings import Strings, StringTable
from textent_dist.corpus.characters import lowered
from textent_dist.corpus.folding import fold, with_tones_last
from textent_dist.corpus.languages import VIETNAMESE, stem_words

_WORDS_AT_ONCE = 1 << 16
_REMEMBERED_BYTES, _ENTRY_BYTES = 8 << 20, 100
# e-mail is email, and max_size is maxSize. But 3.14 is not 314.
_JOINTS = re.compile(r"[-_.:&](?:(?<!\d.)|(?!\d))")


@dataclass(frozen=True)
class Stemming:
    """How a word's forms are brought to one spelling. No word may hold a line end."""

    language: str
    lowercase: bool

    def folded(self, words: Sequence[str]) -> list[str]:
        """Without accents, and without the punctuation inside an identifier."""
        return _folded(self._closed_up(words))

    @property
    def keeps_accents(self) -> bool:
        """Whether accents tell words apart. A folded word that the corpus lacks then stands for its commonest form."""
        return self.language == VIETNAMESE

    def spellings(self, words: Sequence[str]) -> list[str]:
        """The same for all the ways of typing one form of a word."""
        return self.stems(words) if self.keeps_accents else self.folded(words)

    def stems(self, words: Sequence[str]) -> list[str]:
        """Folded after stemming, since the stemmers know endings by their accents."""
        if self.keeps_accents:
            return with_tones_last("\n".join(self._closed_up(words))).split("\n")[: len(words)]
        return _folded(stem_words(self._closed_up(words), self.language))

    def _closed_up(self, words: Sequence[str]) -> list[str]:
        text = _JOINTS.sub("", "\n".join(words))
        return (lowered(text) if self.lowercase else text).split("\n")[: len(words)]


class Lexicon(StringTable):
    """Lists each row's commonest form, which is what users see. `find` and `find_all` take any form."""

    def __init__(
        self, words: Strings, stems: StringTable, forms: StringTable, form_rows: np.ndarray, stemming: Stemming
    ) -> None:
        """`stems` go by row. `forms` are the spellings that the corpus had, as they were and folded."""
        super().__init__(words.blob, words.offsets)
        self.stems, self.forms, self.form_rows, self.stemming = stems, forms, read_only(form_rows), stemming
        self._remembered: dict[str, int] = {}
        """The rows of the unseen forms met lately: the stemmer takes far longer than the rest of encoding."""
        self._remembered_bytes = 0

    @classmethod
    def load(cls, tensors: Mapping[str, np.ndarray], prefix: str, stemming: Stemming) -> "Lexicon":
        stems, forms = (StringTable.from_tensors(tensors, f"{prefix}.{name}") for name in ("stems", "forms"))
        return cls(Strings.from_tensors(tensors, prefix), stems, forms, tensors[f"{prefix}.form_rows"], stemming)

    def tensors(self, prefix: str) -> dict[str, np.ndarray]:
        tensors = super().tensors(prefix) | {f"{prefix}.form_rows": self.form_rows}
        return tensors | self.stems.tensors(f"{prefix}.stems") | self.forms.tensors(f"{prefix}.forms")

    def find(self, string: str) -> int:
        if (form := self.forms.find(string)) >= 0:
            return self.form_rows.item(form)
        return self.find_unseen([string.encode(errors="replace").decode()]).item()

    def find_all(self, strings: Strings) -> np.ndarray:
        rows = self._find_forms(strings)
        if len(unseen := np.flatnonzero(rows < 0)):
            rows[unseen] = self.find_unseen(list(strings.take(unseen)))
        return rows

    def find_unseen(self, words: Sequence[str]) -> np.ndarray:
        """The int32 row, or -1, of words that are not among `forms`: by the folded word, or else by its stem."""
        remembered = self._remembered  # another thread may put a new one in its place
        if new := list(set(words).difference(remembered)):
            remembered.update(zip(new, self._resolve(new).tolist(), strict=True))
            self._remembered_bytes += sum(map(len, new)) + _ENTRY_BYTES * len(new)
            if self._remembered_bytes > _REMEMBERED_BYTES:
                self._remembered, self._remembered_bytes = {}, 0
        return np.fromiter(map(remembered.__getitem__, words), np.int32, len(words))

    def _resolve(self, words: list[str]) -> np.ndarray:
        words = [word.replace("\n", " ") for word in words]
        by_form = self._find_forms(Strings.from_strings(self.stemming.spellings(words)))
        by_stem = self.stems.find_all(Strings.from_strings(self.stemming.stems(words)))
        return np.where(by_form >= 0, by_form, by_stem)

    def _find_forms(self, strings: Strings) -> np.ndarray:
        rows = self.forms.find_all(strings)
        known = rows >= 0
        rows[known] = self.form_rows[rows[known]]
        return rows


class Families(NamedTuple):
    """A corpus's distinct forms, grouped by stem."""

    forms: Strings
    counts: np.ndarray
    folded: Strings
    """Each form, folded."""
    family_of: np.ndarray
    """Each form's family."""
    stems: Strings
    """Each family's stem."""
    words: Strings
    """Each family's commonest form."""
    stemming: Stemming

    @classmethod
    def of(cls, forms: Strings, counts: np.ndarray, stemming: Stemming) -> "Families":
        # Commonest first, then shortest. The hash settles ties, whatever the order in which the forms were met.
        order = np.lexsort((forms.hashes(), np.diff(forms.offsets), -counts))
        # Forms with one spelling are one word, and the commonest of them gives its stem.
        folded, spelling_of, leaders = _group(forms, order, stemming.spellings)
        stems, family_of_leader, heads = _group(forms, leaders, stemming.stems)
        family_of = family_of_leader[leaders[spelling_of]]
        if stemming.keeps_accents:
            folded, spelling_of, _ = _group(forms, order, stemming.folded)
        return cls(forms, counts, folded.take(spelling_of), family_of, stems, forms.take(heads), stemming)

    def lexicon(self, families: np.ndarray) -> Lexicon:
        """With a row for each of these families. A form that only left-out pages had is no part of it."""
        row_of = np.full(len(self.stems), -1, np.int32)
        row_of[families] = np.arange(len(families))
        rows = row_of[self.family_of]
        kept = np.flatnonzero((rows >= 0) & (self.counts > 0))
        kept = kept[np.lexsort((self.forms.hashes()[kept], -self.counts[kept]))]
        spellings = Strings.join([self.forms.take(kept), self.folded.take(kept)])
        forms, form_rows = _without_repeats(spellings, np.tile(rows[kept], 2))
        stems = StringTable.of(self.stems.take(families))
        return Lexicon(self.words.take(families), stems, forms, form_rows, self.stemming)


def match_words(words: StringTable, names: Sequence[str], ignored_prefix: str) -> np.ndarray:
    """For each word, its index in `names` or -1. Its own spelling wins, and then the first other form or case."""
    indices = np.array([index for index, name in enumerate(names) if not name.startswith(ignored_prefix)], np.int64)
    spelled = Strings.from_strings(names[index] for index in indices.tolist())
    rows = words.find_all(Strings.from_strings(map(lowered, spelled)))
    matches = np.full(len(words) + 1, -1)  # the last is for names that match no word
    matches[rows[::-1]] = indices[::-1]
    matches[StringTable(words.blob, words.offsets).find_all(spelled)] = indices
    return matches[:-1]


def join_words(new: StringTable, old: StringTable, old_rows: np.ndarray) -> StringTable:
    """The words of `new`, and then more from `old`. `old_rows` has each resulting row's place in `old`, or -1."""
    further = old_rows[len(new) :]
    words = Strings.join([new, old.take(further)])
    if not (isinstance(new, Lexicon) and isinstance(old, Lexicon)):
        return StringTable.of(words)
    moved = np.empty(len(old), np.int32)
    moved[old_rows[old_rows >= 0]] = np.flatnonzero(old_rows >= 0)
    rows = np.concatenate([new.form_rows, moved[old.form_rows]])
    forms, form_rows = _without_repeats(Strings.join([new.forms, old.forms]), rows)
    stems = StringTable.of(Strings.join([new.stems, old.stems.take(further)]))
    return Lexicon(words, stems, forms, form_rows, new.stemming)


def _folded(words: list[str]) -> list[str]:
    accented = [number for number, word in enumerate(words) if not word.isascii()]
    # As one text, since the calls would cost more than the work.
    plain = fold("\n".join([words[number] for number in accented])).split("\n")
    for number, word in zip(accented, plain, strict=False):
        words[number] = word or words[number]
    return words


def _group(
    forms: Strings, chosen: np.ndarray, key: Callable[[Sequence[str]], list[str]]
) -> tuple[Strings, np.ndarray, np.ndarray]:
    """Group the `chosen` forms by `key`. Returns the groups' keys, each form's group, and each group's first form."""
    keys, groups = Interner(len(chosen)), np.full(len(forms), -1, np.int32)
    numbers = [keys.add(key(words)) for words in _chunks(forms.take(chosen))]
    groups[chosen] = np.concatenate([np.zeros(0, np.int32), *numbers])
    return keys.table, groups, chosen[_first_appearances(groups[chosen])]


def _chunks(strings: Strings) -> Iterator[list[str]]:
    rest = iter(strings)
    while chunk := list(islice(rest, _WORDS_AT_ONCE)):
        yield chunk


def _without_repeats(forms: Strings, rows: np.ndarray) -> tuple[StringTable, np.ndarray]:
    firsts = _first_appearances(Interner(len(forms)).add(forms))
    return StringTable.of(forms.take(firsts)), rows[firsts]


def _first_appearances(numbers: np.ndarray) -> np.ndarray:
    """Where each of an interner's numbers first comes: there it is larger than all before it."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))
