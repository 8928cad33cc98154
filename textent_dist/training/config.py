"""A run's whole config: a shipped recipe, then the user's TOML file, then `--set` overrides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from textent_dist.corpus.config import CorpusConfig
from textent_dist.io.files import read_toml
from textent_dist.runtime.errors import UserError, suggestion
from textent_dist.runtime.settings import build, by_key, checked, flatten, key_types, required_keys
from textent_dist.training.recipe import ExamplesConfig, FinishConfig, InitConfig
from textent_dist.training.sections import AdagradConfig, CheckpointConfig, ModelConfig, RunConfig, TrainConfig

SHIPPED = Path(__file__).parents[1] / "configs"
RECIPES = ("default", "paper", "demo")
_RATES, _OTHER_RATES = "train.adagrad.", "other_starts."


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


@dataclass(frozen=True)
class Settings:
    """A config's values by dotted key, with what the user chose kept apart from what the recipe gave."""

    recipe: str
    """The name of the shipped recipe."""
    defaults: Mapping[str, Any]
    """That recipe's values."""
    chosen: Mapping[str, Any]
    """The values of the user's file and of `--set`."""

    def config(self, spectral: bool = True) -> Config:
        """Unless the initialisation is `spectral`, `[other_starts]` replaces Adagrad's rates."""
        values = _layered(self.defaults, self.chosen)
        if not spectral:
            others = [key for key in values if key.startswith(_OTHER_RATES)]
            values |= {key.replace(_OTHER_RATES, _RATES): values[key] for key in others}
        return build(Config, values)

    def with_defaults(self, earlier: Mapping[str, Any]) -> Self:
        """The same choices on top of the recipe as an earlier release had it.

        A key that has been added since takes its dataclass's default, which must therefore keep the earlier behaviour.
        Without one, it takes the present recipe's value.
        """
        required, known = required_keys(Config), key_types(_File)
        present = {key: value for key, value in self.defaults.items() if key in required}
        return replace(self, defaults=present | {key: value for key, value in earlier.items() if key in known})


def load_config(source: str | Path = "default", overrides: Iterable[str] | Mapping[str, Any] = ()) -> Config:
    """`source` is a recipe or a file. `overrides` are `section.key=value` strings, or a mapping by dotted key."""
    return load_settings(source, overrides).config()


def load_settings(source: str | Path = "default", overrides: Iterable[str] | Mapping[str, Any] = ()) -> Settings:
    if (recipe := str(source).lower()) in RECIPES:
        from_file: dict[str, Any] = {}
    elif Path(source).is_file():
        recipe, from_file = _read(Path(source))
    else:
        raise UserError(f"--config {source} is neither a file nor a recipe; {suggestion(str(source), RECIPES)}")
    from_options = checked(Config, by_key(overrides), "--set")
    return Settings(recipe, _shipped(recipe), _layered(from_file, from_options))


def recipe_of_0_2_0(name: str) -> dict[str, Any]:
    recipes = read_toml(SHIPPED / "recipes-0.2.0.toml")
    return _layered(flatten(recipes["default"]), flatten(recipes.get(name, {})))


def _shipped(name: str) -> dict[str, Any]:
    base, values = _read(SHIPPED / f"{name}.toml")
    return values if name == "default" else _layered(_shipped(base), values)


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    """A file's `base`, which is the default recipe unless it names another, and the values that it changes."""
    table = flatten(read_toml(path))
    base_key = next((key for key in table if key.lower() == "base"), "base")
    base = str(table.pop(base_key, "default")).strip().lower()
    if base not in RECIPES:
        raise UserError(f"{path}: base is {base!r}; {suggestion(base, RECIPES)}")
    return base, checked(_File, table, str(path))


def _layered(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """`above` wins. A rate that it sets holds for every initialisation, so it hides `[other_starts]` below it too."""
    hidden = {key.replace(_RATES, _OTHER_RATES) for key in above}
    return {key: value for key, value in below.items() if key not in hidden} | dict(above)
