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
    idf_power: float = 1.0
    """The IDF in the TF-IDF matrix is raised to this. Above 1, pages that share common words begin further apart."""

    def __post_init__(self) -> None:
        require(0 <= self.idf_power <= 4, "init.spectral.idf_power", self.idf_power, "a value from 0 to 4")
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
    words_per_crop: int = 0
    """A document gives one crop an epoch for each so many words. 0 takes `crop_words`, which covers it once."""
    min_crops: int
    """A short document gives this many."""
    opening_bias: float = 0.0
    """How much the crops favour a document's opening. At 0 they lie evenly, and at 1 half lie in the first quarter."""
    titles: bool = False
    """Whether a document's text begins with its title."""
    link_words: int
    """This many words around a link are an example of the linked entity. 0 for none."""

    def __post_init__(self) -> None:
        for name in ("crop_words", "words_per_crop", "link_words"):
            require(getattr(self, name) >= 0, f"examples.{name}", getattr(self, name), "0 or more")
        require(1 <= self.min_crops <= 1000, "examples.min_crops", self.min_crops, "a value from 1 to 1000")
        require(0 <= self.opening_bias <= 10, "examples.opening_bias", self.opening_bias, "a value from 0 to 10")


@dataclass(frozen=True, kw_only=True)
class FinishConfig:
    """Post-processing of the trained tables, which gives part of each entity's vector to its topic."""

    layout: Literal["separate", "in_place"] = "in_place"
    """Whether the topic has coordinates of its own, or replaces the target's part in the same directions."""
    topic_share: float
    """The fraction of an entity's dimensions that hold its topic. 0 saves the tables as they were trained."""
    document_weight: float
    """The weight of an entity's own document beside its target. `separate` divides it by the root of its crops."""
    opening_weight: float
    """How many more times that document's first words count."""
    title_weight: float = 0.0
    """How many more times its title's words count than words early in its text."""
    idf_power: float = 1.0
    """The weights of that document's words are raised to this. At 0, common words count as much as rare ones."""
    identity_weight: float
    """The weight of the other dimensions, beside the topic's."""
    topic_boost: float = 0.0
    """How much more a text's topic counts than training made it."""

    def __post_init__(self) -> None:
        require(0 <= self.topic_share <= 0.5, "finish.topic_share", self.topic_share, "a value from 0 to 0.5")
        require(0.01 <= self.identity_weight <= 100, "finish.identity_weight", self.identity_weight, "0.01 to 100")
        require(0 <= self.idf_power <= 4, "finish.idf_power", self.idf_power, "a value from 0 to 4")
        for name in ("document_weight", "opening_weight", "title_weight", "topic_boost"):
            require(0 <= getattr(self, name) <= 1000, f"finish.{name}", getattr(self, name), "0 to 1000")
