"""A run's whole config: a shipped recipe or a TOML file, then `--set` overrides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textent_dist.corpus.config import CorpusConfig
from textent_dist.io.files import read_toml
from textent_dist.runtime.errors import UserError, suggestion
from textent_dist.runtime.settings import build, by_key, checked, flatten
from textent_dist.training.recipe import ExamplesConfig, FinishConfig, InitConfig
from textent_dist.training.sections import AdagradConfig, CheckpointConfig, ModelConfig, RunConfig, TrainConfig

SHIPPED = Path(__file__).parents[1] / "configs"
RECIPES = ("default", "paper", "demo")


@dataclass(frozen=True, kw_only=True)
class Config:
    corpus: CorpusConfig
    model: ModelConfig
    init: InitConfig
    examples: ExamplesConfig
    train: TrainConfig
    finish: FinishConfig
    run: RunConfig
    checkpoint: CheckpointConfig


@dataclass(frozen=True, kw_only=True)
class _File(Config):
    other_starts: AdagradConfig


def load_config(
    source: str | Path = "default", overrides: Iterable[str] | Mapping[str, Any] = (), *, spectral: bool = True
) -> Config:
    """`overrides` are `section.key=value` strings, or a mapping by dotted key.

    For a start that is not `spectral`, each file's `[other_starts]` takes the place of that file's own rates.
    """
    return build(Config, _read(str(source), spectral) | checked(Config, by_key(overrides), "--set"))


def _read(source: str, spectral: bool) -> dict[str, Any]:
    """A file holds only what differs from its `base`, which is the default recipe unless it names another."""
    path = SHIPPED / f"{source.lower()}.toml" if source.lower() in RECIPES else Path(source)
    if not path.is_file():
        raise UserError(f"--config {source} is neither a file nor a recipe; {suggestion(source, RECIPES)}")
    table = flatten(read_toml(path))
    base = str(table.pop(next((key for key in table if key.lower() == "base"), ""), "default")).strip().lower()
    if base not in RECIPES:
        raise UserError(f"{path}: base is {base!r}; {suggestion(base, RECIPES)}")
    inherited = {} if path == SHIPPED / "default.toml" else _read(base, spectral)
    values = checked(_File, table, str(path))
    others = [key for key in values if key.startswith("other_starts.")]
    rates = {key.replace("other_starts", "train.adagrad"): values.pop(key) for key in others}
    return inherited | values | ({} if spectral else rates)
