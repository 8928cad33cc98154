"""What a run will do: resume or start anew, and with which config. Deciding that reads no input and writes nothing."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from textent_dist.corpus.config import CorpusConfig, tokenizer_keys
from textent_dist.corpus.tokenizer import Tokenizer
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.settings import flatten
from textent_dist.training.checkpoints import Checkpoint, Provenance
from textent_dist.training.config import Config, Settings, recipe_of_0_2_0
from textent_dist.training.identity import differences, has_steps_left, overshoots, recipe_identity
from textent_dist.training.recipe import FinishConfig

SPECTRAL = "a spectral start"
"""The key under which a checkpoint records `Plan.spectral`."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a run has found on the disk. A plan from some of the facts is refused only if one from all would be."""

    checkpoint: Checkpoint | None = None
    """The newest that can be read."""
    changed_init_file: str | None = None
    """A file of `init.file` or `init.corpus` that is newer than the checkpoint."""
    prepared_with: CorpusConfig | None = None
    """If the input is prepared shards, their corpus settings."""
    data: Mapping[str, Any] = field(default_factory=dict)
    """What identifies the shards and the model of `--from`."""
    previous_tokenizer: Tokenizer | None = None
    """That of the model of `--from`, which reads the new corpus too."""
    previous_finish: FinishConfig | None = None
    """The post-processing of the model of `--from`, which the new model keeps."""


@dataclass(frozen=True)
class Plan:
    settings: Settings
    data: Mapping[str, Any]
    resume: Checkpoint | None = None
    """Without one, the run begins with initial tables, and discards the checkpoints of earlier runs."""
    spectral: bool = True
    """Whether the initial tables are spectral, which decides Adagrad's rates. A new run asks its tables."""
    note: str = ""
    """What the user should be told of the decision."""

    @property
    def config(self) -> Config:
        return self.settings.config(self.spectral)

    @property
    def provenance(self) -> Provenance:
        """What the run's checkpoints record."""
        identity = {**recipe_identity(self.config), **self.data, SPECTRAL: self.spectral}
        return Provenance(identity, {self.settings.recipe: dict(self.settings.defaults)})

    @property
    def resumes_training(self) -> bool:
        """Whether there is a checkpoint to resume, and steps to take after it."""
        return self.resume is not None and has_steps_left(self.resume.position, self.config.train)


def make_plan(settings: Settings, facts: Facts, overwrite: bool) -> Plan:
    """Resume if nothing has changed. Otherwise start anew if `overwrite` replaces a finished run, or else refuse."""
    user_keys = settings.chosen.keys() - _fixed_values(facts).keys()
    settings = replace(settings, chosen={**_tokenizer_values(facts), **settings.chosen, **_fixed_values(facts)})
    anew, checkpoint = Plan(settings, facts.data), facts.checkpoint
    if checkpoint is None:
        return anew
    replaceable = checkpoint.final and overwrite
    if replaceable and facts.changed_init_file:
        return replace(anew, note=f"Starting anew, since {facts.changed_init_file} has changed")

    spectral = checkpoint.provenance.identity.get(SPECTRAL, True)
    resumed = Plan(_with_recipe_of(checkpoint, settings), facts.data, checkpoint, spectral)
    changes = _changes(checkpoint, resumed, user_keys)
    if not changes:
        return replace(resumed, note=_describe_old_defaults(resumed.config, settings.config(spectral)))
    if replaceable:
        return replace(anew, note=f"Starting anew, since {changes[0]}")
    raise UserError(
        f"cannot resume from {checkpoint.folder}: {'; '.join(changes)}. "
        "Undo the change, or discard the checkpoints with --restart"
    )


def _fixed_values(facts: Facts) -> dict[str, Any]:
    """The config keys that the inputs decide, whatever the recipe says."""
    sections = {"corpus": facts.prepared_with, "finish": facts.previous_finish}
    return flatten({name: asdict(section) for name, section in sections.items() if section})


def _tokenizer_values(facts: Facts) -> dict[str, Any]:
    """The config keys that the model of `--from` decides, unless the user gives others, which are then refused."""
    return flatten({"corpus": tokenizer_keys(facts.previous_tokenizer)}) if facts.previous_tokenizer else {}


def _with_recipe_of(checkpoint: Checkpoint, settings: Settings) -> Settings:
    """A run keeps the recipe's values that it began with, though a later release may ship others."""
    recorded = checkpoint.provenance.recipes
    if recorded is None:
        return settings.with_defaults(recipe_of_0_2_0(settings.recipe))
    if settings.recipe in recorded:
        return settings.with_defaults(recorded[settings.recipe])
    return settings


def _changes(checkpoint: Checkpoint, plan: Plan, user_keys: set[str]) -> list[str]:
    """How `plan` differs from the run that saved the checkpoint, in words."""
    recorded, now = checkpoint.provenance.identity, plan.provenance.identity
    # A key that the config has gained since is a change only if the user gives it a value of their own.
    gained = now.keys() - recorded.keys()
    chosen = {key: value for key, value in plan.settings.chosen.items() if key not in gained & user_keys}
    without_gained = replace(plan, settings=replace(plan.settings, chosen=chosen))
    then = without_gained.provenance.identity | recorded
    return differences(then, now) + overshoots(checkpoint.position, plan.config.train)


def _describe_old_defaults(resumed: Config, present: Config) -> str:
    kept, shipped = flatten(asdict(resumed)), flatten(asdict(present))
    old = [f"{key}={value}" for key, value in kept.items() if value != shipped[key]]
    if not old:
        return ""
    return f"The recipe has changed since this run began. It keeps {', '.join(old)}; --restart takes the new values"
