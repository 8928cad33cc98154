"""DeepSpeed's JSON config. Only what leaves the model as it is gets through."""

import json
from pathlib import Path
from typing import Any

from textent_dist.runtime.errors import UserError, suggestion
from textent_dist.training.config import SHIPPED

MONITORS = ("tensorboard", "csv_monitor", "wandb", "comet")
_FREE = (*MONITORS, "comms_logger")
_LOGGER_KEYS = ("enabled", "prof_all", "prof_ops", "verbose", "debug")
_BATCH = "set train.batch_size, which counts all ranks"
_PRECISION = "training is in float32"
_RECIPE = "the recipe chooses the optimizer and its rates; see train.optimizer"
# The value that does no harm, and why no other is allowed.
_FIXED: dict[str, tuple[Any, str]] = {
    "gradient_clipping": (0, "clipping would change W's updates, and only with several ranks"),
    "gradient_accumulation_steps": (1, f"the tables are updated at every step; {_BATCH}"),
    "gradient_allreduce_op": ("sum", "each rank's gradient is a share of the batch's"),
    "gradient_predivide_factor": (1, "it would change the rounding of W's gradient"),
    "prescale_gradients": (False, "it would change the rounding of W's gradient"),
    "communication_data_type": ("fp32", _PRECISION),
    "sparse_gradients": (False, "the tables' gradients never pass through the engine"),
    "disable_allgather": (False, "it is for ZeRO"),
    "wall_clock_breakdown": (False, "the engine sees W alone, and its timers would stall a GPU"),
    "train_batch_size": ("auto", _BATCH),
    "train_micro_batch_size_per_gpu": ("auto", _BATCH),
    "optimizer": (None, _RECIPE),
    "scheduler": (None, _RECIPE),
    "zero_optimization": (
        {"stage": 0},
        "the tables are sharded already, and ZeRO would split the rows of W's optimizer",
    ),
    **dict.fromkeys(("fp16", "bf16", "bfloat16", "amp", "torch_autocast"), ({"enabled": False}, _PRECISION)),
}
ENGINE = {"train_micro_batch_size_per_gpu": 1, "gradient_clipping": 0, "gradient_allreduce_op": "sum"}
"""The engine's defaults would clip W's gradient, and average it."""


def read_settings(path: Path | None, batch_size: int) -> dict[str, Any]:
    """Check the JSON file, and return those of its sections that have an effect."""
    path = path or SHIPPED / "deepspeed.json"
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: {error}; --deepspeed_config takes a JSON file") from None
    if not isinstance(settings, dict):
        raise UserError(f"{path} is not a JSON object; start from configs/deepspeed.json")
    for key, value in settings.items():
        if key in _FIXED:
            harmless, reason = _FIXED[key]
            if not (_is_harmless(value, harmless) or (key, value) == ("train_batch_size", batch_size)):
                raise UserError(f"{path}: {key} is {json.dumps(value)}, which is refused: {reason}")
        elif key in _FREE:
            if not isinstance(value, dict):
                raise UserError(f'{path}: {key} is {json.dumps(value)}; write it as {{"enabled": true}}')
            if key == "comms_logger" and (unknown := sorted(set(value) - set(_LOGGER_KEYS))):
                raise UserError(f"{path}: unknown key {key}.{unknown[0]}; {suggestion(unknown[0], _LOGGER_KEYS)}")
        elif key != "steps_per_print":
            raise UserError(f"{path}: {key} does not apply to this model; remove it, or {suggestion(key, _FREE)}")
    return {key: value for key, value in settings.items() if key in _FREE}


def _is_harmless(value: Any, harmless: Any) -> bool:
    if not isinstance(harmless, dict):
        return bool(value == harmless)
    offloads = isinstance(value, dict) and any(key.startswith(("offload", "cpu_offload")) for key in value)
    return isinstance(value, dict) and not offloads and all(value.get(key, off) == off for key, off in harmless.items())
