"""The `[model]`, `[train]`, `[run]` and `[checkpoint]` sections. The recipes in `configs/` hold the values."""

from dataclasses import dataclass
from typing import Literal

from textent_dist.runtime.settings import require


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    variant: Literal["full", "word", "entity"]
    """Which bags make a document's vector. Only `full` has W."""
    dim: int

    def __post_init__(self) -> None:
        require(1 <= self.dim <= 4096, "model.dim", self.dim, "a value from 1 to 4096")


@dataclass(frozen=True, kw_only=True)
class AdadeltaConfig:
    rate: float
    rho: float
    epsilon: float

    def __post_init__(self) -> None:
        require(self.rate >= 0, "train.adadelta.rate", self.rate, "0 or more")
        require(0 < self.rho < 1, "train.adadelta.rho", self.rho, "a value between 0 and 1")
        require(self.epsilon >= 1e-20, "train.adadelta.epsilon", self.epsilon, "1e-20 or more")


@dataclass(frozen=True, kw_only=True)
class AdagradConfig:
    """A rate is the length of a row's first change."""

    input_rate: float
    target_rate: float
    projection_rate: float
    epsilon: float
    """The squared gradient length that each row's sum starts from, with the loss summed over the batch."""

    def __post_init__(self) -> None:
        for name in ("input_rate", "target_rate", "projection_rate"):
            require(getattr(self, name) >= 0, f"train.adagrad.{name}", getattr(self, name), "0 or more")
        require(self.epsilon >= 1e-12, "train.adagrad.epsilon", self.epsilon, "1e-12 or more")


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    epochs: int
    max_steps: int = 0
    """Stop after this many steps. 0 sets no limit."""
    batch_size: int
    """Examples in a step, over all ranks."""
    dropout: float
    """The chance that a word or an entity is left out of an example."""
    negatives: int
    """Uniformly drawn wrong targets. A small corpus gives as many as it has."""
    shared_negatives: bool
    """One draw serves the whole batch."""
    batch_negatives: int
    """With shared negatives, the targets of this many of the batch's examples are negatives too."""
    score: Literal["dot", "cosine"]
    temperature: float
    """Scores are divided by it."""
    optimizer: Literal["adadelta", "adagrad"]
    adadelta: AdadeltaConfig
    adagrad: AdagradConfig
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("epochs", "max_steps", "batch_negatives", "seed"):
            require(getattr(self, name) >= 0, f"train.{name}", getattr(self, name), "0 or more")
        for name in ("batch_size", "negatives"):
            require(1 <= getattr(self, name) <= 65536, f"train.{name}", getattr(self, name), "a value from 1 to 65536")
        require(0 <= self.dropout < 1, "train.dropout", self.dropout, "at least 0 and less than 1")
        require(self.temperature > 0, "train.temperature", self.temperature, "a value above 0")


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """How a run uses the machine. Nothing here changes the model beyond rounding."""

    backend: Literal["auto", "numba", "triton", "reference"] = "auto"
    """`auto` is Triton where there is a GPU, and Numba elsewhere."""
    threads: int = 0
    """CPU threads a rank. 0 shares the cores among the machine's ranks."""
    timeout: float = 300.0
    """Seconds of silence after which a rank counts as lost."""
    shared_memory: bool = True
    """Whether CPU ranks on one host exchange a step's vectors through memory, and not through gloo."""

    def __post_init__(self) -> None:
        require(0 <= self.threads <= 1024, "run.threads", self.threads, "a value from 0 to 1024")
        require(1 <= self.timeout <= 86400, "run.timeout", self.timeout, "from 1 to 86400 seconds")


@dataclass(frozen=True, kw_only=True)
class CheckpointConfig:
    minutes: float = 5.0
    """Between checkpoints, or more where saving would take over 4% of the time. 0 turns the timer off."""
    steps: int = 0
    """Also save at the first chance after each multiple of this many steps."""
    keep: int = 2

    def __post_init__(self) -> None:
        for name in ("minutes", "steps"):
            require(getattr(self, name) >= 0, f"checkpoint.{name}", getattr(self, name), "0 or more")
        require(self.keep >= 1, "checkpoint.keep", self.keep, "1 or more")
