"""The `[corpus]` section: the tokenizer, filters and the length of records."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from textent_dist.corpus.languages import AUTOMATIC, LANGUAGES, NO_LANGUAGE
from textent_dist.runtime.settings import require

if TYPE_CHECKING:
    from textent_dist.corpus.tokenizer import Tokenizer

NO_LIMIT = 2**31 - 1


@dataclass(frozen=True, kw_only=True)
class CorpusConfig:
    """A default here is what data sets and models meant before the key existed. The recipes set their own."""

    lowercase: bool
    tokenizer: Literal["plain", "flexible"] = "plain"
    """The flexible one reads identifiers, and gives all forms of a word one vector."""
    language: str = AUTOMATIC
    """Whose stemmer the flexible tokenizer uses: a language's English name, "auto" or "none"."""
    min_word_count: int
    """Rarer words are dropped. 0 chooses by the size of the corpus."""
    min_entity_count: int
    """Contextual entities linked less often are dropped. 0 chooses by the size of the corpus."""
    min_inlinks: int
    """Documents with fewer links from other documents are dropped, unless whitelisted."""
    whitelist: str = ""
    """A file of titles that are kept whatever their in-links."""
    lead_only: bool
    """Keep only each document's introduction."""
    max_words: int
    max_entities: int
    """With `max_words`, the most that a record in a shard holds."""
    truncate: bool = True
    """Whether a page ends with its first record. If not, it goes on in further ones."""
    holdout: int = 0
    """How many documents give up a passage, which no stage of training sees, as a retrieval query."""

    def __post_init__(self) -> None:
        for name in ("min_word_count", "min_entity_count", "min_inlinks", "max_entities", "holdout"):
            require(getattr(self, name) >= 0, f"corpus.{name}", getattr(self, name), "0 or more")
        require(self.max_words >= 1, "corpus.max_words", self.max_words, "1 or more")
        languages = [AUTOMATIC, NO_LANGUAGE, *LANGUAGES]
        require(self.language in languages, "corpus.language", repr(self.language), f"one of {', '.join(languages)}")

    @property
    def page_words(self) -> int:
        """How many of a page's words are kept."""
        return self.max_words if self.truncate else NO_LIMIT

    @property
    def page_entities(self) -> int:
        """How many of a page's links are kept."""
        return self.max_entities if self.truncate or not self.max_entities else NO_LIMIT

    def make_tokenizer(self) -> "Tokenizer":
        """It has no stemmer if the language is yet to be chosen. That does not change how it splits a text."""
        from textent_dist.corpus.tokenizer import Tokenizer  # reading a config must not load Numba

        flexible = self.tokenizer == "flexible"
        stemmed = flexible and self.language != AUTOMATIC
        return Tokenizer(self.lowercase, flexible, self.language if stemmed else NO_LANGUAGE)


def tokenizer_keys(tokenizer: "Tokenizer") -> dict[str, Any]:
    """The values of `[corpus]` that read a corpus as a model's tokenizer does."""
    if tokenizer.flexible:
        return {"lowercase": tokenizer.lowercase, "tokenizer": "flexible", "language": tokenizer.language}
    return {"lowercase": tokenizer.lowercase, "tokenizer": "plain"}
