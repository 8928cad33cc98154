"""What must stay the same for a checkpoint to be resumed, and the differences in words."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from textent_dist.corpus.shards import Dataset
from textent_dist.runtime.settings import flatten
from textent_dist.training.config import Config
from textent_dist.training.records import Position
from textent_dist.training.sections import TrainConfig

_FREE = ("run.", "checkpoint.", "finish.", "train.epochs", "train.max_steps")
"""The keys that may change between two legs of a run."""
FINGERPRINT = "the data's fingerprint"


def recipe_identity(config: Config) -> dict[str, Any]:
    return {key: value for key, value in flatten(asdict(config)).items() if not key.startswith(_FREE)}


def data_identity(data: Dataset) -> dict[str, Any]:
    return {
        "the number of documents": data.documents,
        "the number of words": sum(block.words for block in data.blocks),
        "the number of links": sum(block.links for block in data.blocks),
        FINGERPRINT: data.fingerprint,
    }


def differences(then: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return [f"{key} was {then.get(key)!r} and is now {now[key]!r}" for key in now if then.get(key) != now[key]]


def has_steps_left(position: Position, train: TrainConfig) -> bool:
    return position.epoch < train.epochs and not 0 < train.max_steps <= position.steps


def overshoots(position: Position, train: TrainConfig) -> list[str]:
    """A run may be made longer, but not shorter than it is already."""
    if 0 < train.max_steps < position.steps:
        return [f"it has taken {position.steps:,} steps and train.max_steps is now {train.max_steps:,}"]
    if (position.epoch, position.window, position.batch) > (train.epochs, 0, 0):
        return [f"it has trained for longer than train.epochs, which is now {train.epochs}"]
    return []
