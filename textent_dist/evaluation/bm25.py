"""The BM25 baseline: bm25s at its defaults, over each page's title and whole text."""

from collections.abc import Iterator, Sequence

import numpy as np
import regex

from textent_dist.corpus.document import Document
from textent_dist.corpus.entities import Entities
from textent_dist.runtime.errors import UserError, suggestion

_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+")


class Bm25:
    """A `Ranker`. `language` names a Snowball stemmer, and `documents` are the texts of `pages`, in order."""

    def __init__(self, pages: Entities, documents: Sequence[Document], language: str = "english") -> None:
        import bm25s
        import Stemmer

        if language not in Stemmer.algorithms():
            raise UserError(f"bm25:{language} names no Snowball stemmer; {suggestion(language, Stemmer.algorithms())}")
        self.pages, self._language = pages, language
        terms = self._terms([f"{page.title} {page.text}" for page in documents])
        if not any(terms):
            raise UserError("the corpus holds no word that BM25 can index; check --corpus")
        self._index = bm25s.BM25()
        self._index.index(terms, show_progress=False)

    def scores(self, texts: Sequence[str], entities: Sequence[Sequence[str]]) -> Iterator[np.ndarray]:
        for terms in self._terms(texts):
            scores = self._index.get_scores_from_ids(self._index.get_tokens_ids(terms))
            yield np.where(scores > 0, scores, np.float32(-np.inf))

    def _terms(self, texts: Sequence[str]) -> list[list[str]]:
        """Stems without English stop words. A script without spaces gives its characters and their pairs."""
        import bm25s
        import Stemmer

        spaced = [text if text.isascii() else _UNSPACED.sub(" ", text) for text in texts]
        terms = bm25s.tokenize(spaced, stemmer=Stemmer.Stemmer(self._language), return_ids=False, show_progress=False)
        for own, text in zip(terms, texts, strict=True):
            for stretch in () if text.isascii() else _UNSPACED.findall(text):
                own.extend(stretch)
                own.extend(stretch[start : start + 2] for start in range(len(stretch) - 1))
        return terms
