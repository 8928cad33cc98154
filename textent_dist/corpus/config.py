"""The `[corpus]` section: filters and truncation."""

from dataclasses import dataclass

from textent_dist.runtime.settings import require


@dataclass(frozen=True, kw_only=True)
class CorpusConfig:
    lowercase: bool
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
    holdout: int = 0
    """How many documents give up a passage, which no stage of training sees, as a retrieval query."""

    def __post_init__(self) -> None:
        for name in ("min_word_count", "min_entity_count", "min_inlinks", "max_entities", "holdout"):
            require(getattr(self, name) >= 0, f"corpus.{name}", getattr(self, name), "0 or more")
        require(self.max_words >= 1, "corpus.max_words", self.max_words, "1 or more")
