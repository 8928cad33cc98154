"""An open text index: its arrays by name, and the pages' passages."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from textent_dist.arrays.near_keys import NearKeys
from textent_dist.arrays.ragged import read_only
from textent_dist.arrays.strings import Strings
from textent_dist.corpus.lexicon import Lexicon
from textent_dist.search.pages import Pages
from textent_dist.search.postings import FIELDS, impact_bits
from textent_dist.search.tokens import SPLITTER

_MARGIN = 30
"""Characters that are shown before the first match."""


class Passage(NamedTuple):
    text: str
    number: int
    """Among its page's passages, from 0."""
    section: str | None = None
    anchor: str | None = None
    """What follows # in a link to the section."""
    matches: tuple[tuple[int, int], ...] = ()
    """In an excerpt: the start and end in `text` of each word that matches the query, in code points."""

    def marked(self, before: str = "**", after: str = "**") -> str:
        """The text with marks around its matches. Nothing is escaped, so for HTML use `matches`."""
        pieces, done = [], 0
        for start, end in self.matches:
            pieces += [self.text[done:start], before, self.text[start:end], after]
            done = end
        return "".join([*pieces, self.text[done:]])

    def around_matches(self, length: int) -> "Passage":
        """The part of about `length` characters that has the most matches, with an ellipsis where it is cut."""
        if len(self.text) <= length:
            return self

        def matches_after(place: int) -> int:
            return len(
                {self.text[a:b].lower() for a, b in self.matches if place <= a and b <= place + length - _MARGIN}
            )

        first = max((start for start, _ in self.matches), key=matches_after, default=0)
        start = min(max(first - _MARGIN, 0), len(self.text) - length)
        if start:
            start = self.text.find(" ", start, min(first, start + _MARGIN)) + 1 or start
        end = start + length
        if end < len(self.text) and (space := self.text.rfind(" ", end - _MARGIN, end)) > 0:
            end = space
        before, after = "…" * (start > 0), "…" * (end < len(self.text))
        shift = len(before) - start
        matches = tuple((max(a, start) + shift, min(b, end) + shift) for a, b in self.matches if a < end and b > start)
        return self._replace(text=before + self.text[start:end] + after, matches=matches)


class Tokens(NamedTuple):
    """The pages' text as compiled code reads it."""

    tokens: np.ndarray
    passage_token_offsets: np.ndarray
    page_passage_offsets: np.ndarray
    passage_sections: np.ndarray


class TextIndex:
    """Read-only, so that threads can share one."""

    def __init__(
        self, pages: Pages, arrays: Mapping[str, np.ndarray], language: str, check_files: Callable[[], None]
    ) -> None:
        """`check_files` raises if the arrays may no longer be read."""
        self.pages, self.check_files = pages, check_files
        self.terms = Lexicon.load(arrays, "terms", replace(SPLITTER, language=language).stemming)
        self.spellings = NearKeys(arrays, "spelling")
        self.name_words, self.name_word_terms = Strings.from_tensors(arrays, "name_words"), arrays["name_word_terms"]
        self.postings, self.bits = read_only(arrays["postings"]), impact_bits(len(pages))
        self.lists = sliding_window_view(arrays["posting_offsets"], 2).reshape(len(FIELDS), len(self.terms), 2)
        """[fields, terms, 2]: where each inverted list starts and ends."""
        self.text = Tokens(*(read_only(arrays[name]) for name in Tokens._fields))
        self.passage_texts = Strings(pages.texts.blob, arrays["passage_byte_offsets"])
        self.link_offsets, self.link_targets = arrays["passage_link_offsets"], arrays["passage_link_targets"]
        inlinks = np.log1p(arrays["inlinks"], dtype=np.float32)
        self.popularity = inlinks / max(inlinks.max(), np.float32(np.log(100)))
        """From 0 to 1, by the logarithm of a page's in-links."""

    def __len__(self) -> int:
        return len(self.pages)

    def field_counts(self, terms: np.ndarray) -> np.ndarray:
        """[fields, terms]: how many pages have each term."""
        lists = self.lists[:, terms]
        return lists[..., 1] - lists[..., 0]

    def page_counts(self, terms: np.ndarray) -> np.ndarray:
        """How many pages have each term, in the field where most do."""
        return self.field_counts(terms).max(0)

    def passages(self, row: int) -> list[Passage]:
        """All of a page's text, in order."""
        first, stop = self.text.page_passage_offsets[row : row + 2].tolist()
        passages = (self.passage(row, number) for number in range(first, stop))
        return [passage for passage in passages if passage.text]

    def passage(self, row: int, number: int) -> Passage:
        """`number` counts the passages of all pages."""
        text, section = self.passage_texts[number].strip(), self.text.passage_sections.item(number)
        own_number = number - self.text.page_passage_offsets.item(row)
        if section < 0:
            return Passage(text, own_number)
        return Passage(text, own_number, self.pages.headings[section] or None, self.pages.anchors[section] or None)
