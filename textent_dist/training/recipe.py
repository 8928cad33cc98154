"""The config sections `[init]`, `[examples]` and `[finish]` (post-processing). `configs/` holds their values."""

from dataclasses import dataclass
from typing import Literal

from textent_dist.runtime.settings import require


@dataclass(frozen=True, kw_only=True)
class SkipgramConfig:
    """gensim's settings."""

    window: int
    negatives: int
    min_count: int
    epochs: int

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            require(1 <= value <= 1000, f"init.skipgram.{name}", value, "a value from 1 to 1000")


@dataclass(frozen=True, kw_only=True)
class SpectralConfig:
    iterations: int
    """Rounds of subspace iteration in the SVD."""
    spreading: int
    """Rounds of whitening the targets. 0 leaves them as the SVD's singular vectors."""
    stem_weight: float
    """How much a word borrows from the words that begin as it does."""
    entity_weight: float
    """W begins as [I, this · I]: a crop has few links, whose mean is much longer than that of its words."""

    def __post_init__(self) -> None:
        require(1 <= self.iterations <= 100, "init.spectral.iterations", self.iterations, "a value from 1 to 100")
        for name in ("spreading", "stem_weight", "entity_weight"):
            require(0 <= getattr(self, name) <= 100, f"init.spectral.{name}", getattr(self, name), "0 to 100")


@dataclass(frozen=True, kw_only=True)
class InitConfig:
    method: Literal["spectral", "skipgram", "file", "random"]
    weighting: Literal["uniform", "idf"]
    """Each id's weight in a bag's mean."""
    corpus: str = ""
    """A second corpus for skip-gram."""
    file: str = ""
    """Vectors in word2vec's format, for `method = "file"`."""
    blend: float
    """A file with no entities is blended into spectral tables, with this weight. 0 takes it as it is."""
    spectral: SpectralConfig
    skipgram: SkipgramConfig

    def __post_init__(self) -> None:
        require(self.blend >= 0, "init.blend", self.blend, "0 or more")
        require(
            self.method != "file" or bool(self.file), "init.file", "empty", "a file of vectors for init.method=file"
        )
        require(self.method == "file" or not self.file, "init.method", self.method, "file, or init.file is not read")
        require(
            self.method == "skipgram" or not self.corpus,
            "init.method",
            self.method,
            "skipgram, or init.corpus is not read",
        )


@dataclass(frozen=True, kw_only=True)
class ExamplesConfig:
    crop_words: int
    """The length of a crop. 0 makes the whole document one example."""
    min_crops: int
    """A document gives as many crops an epoch as would cover it, and at least this many."""
    link_words: int
    """This many words around a link are an example of the linked entity. 0 for none."""

    def __post_init__(self) -> None:
        for name in ("crop_words", "link_words"):
            require(getattr(self, name) >= 0, f"examples.{name}", getattr(self, name), "0 or more")
        require(1 <= self.min_crops <= 1000, "examples.min_crops", self.min_crops, "a value from 1 to 1000")


@dataclass(frozen=True, kw_only=True)
class FinishConfig:
    """Post-processing of the trained tables, which gives part of each entity's vector to its topic."""

    topic_share: float
    """The fraction of an entity's dimensions that hold its topic. 0 saves the tables as they were trained."""
    document_weight: float
    """In the topic, the weight of the entity's own document beside that of its target."""
    opening_weight: float
    """How many more times that document's first words count."""
    identity_weight: float
    """The weight of the other dimensions, beside the topic's."""
    topic_boost: float = 0.0
    """How much more a text's topic counts than training made it."""

    def __post_init__(self) -> None:
        require(0 <= self.topic_share <= 0.5, "finish.topic_share", self.topic_share, "a value from 0 to 0.5")
        require(0.01 <= self.identity_weight <= 100, "finish.identity_weight", self.identity_weight, "0.01 to 100")
        for name in ("document_weight", "opening_weight", "topic_boost"):
            require(0 <= getattr(self, name) <= 1000, f"finish.{name}", getattr(self, name), "0 to 1000")
