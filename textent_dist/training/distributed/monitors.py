"""The run's records in DeepSpeed's monitors."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from deepspeed.monitor.config import get_monitor_config
from deepspeed.monitor.monitor import MonitorMaster

from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import log
from textent_dist.training.distributed.settings import MONITORS
from textent_dist.training.ranks import Monitors

_FOLDERS = {"tensorboard": "tensorboard", "csv_monitor": "csv"}


class DeepSpeedMonitors(Monitors):
    """TensorBoard, CSV and the others. The engine's own monitors would read a loss from the GPU at every step."""

    def __init__(self, settings: Mapping[str, Any], folder: Path, earlier: Path) -> None:
        sections = {name: settings[name] for name in MONITORS if name in settings}
        if sections.get("tensorboard", {}).get("enabled") and not find_spec("tensorboard"):
            log.warning("No TensorBoard events are written; for those, run: pip install tensorboard")
            del sections["tensorboard"]
        in_folder = [name for name in _FOLDERS if name in sections and not sections[name].get("output_path")]
        for name in in_folder:
            sections[name] = {"job_name": _FOLDERS[name]} | sections[name] | {"output_path": str(folder)}
        try:
            self._master = MonitorMaster(get_monitor_config(sections))
        except (ValueError, ImportError) as error:
            raise UserError(f"DeepSpeed's monitors: {' '.join(str(error).split())}; check --deepspeed_config") from None
        writers = {"tensorboard": self._master.tb_monitor, "csv_monitor": self._master.csv_monitor}
        for writer in filter(None, map(writers.get, in_folder)):
            records = map(json.loads, earlier.read_text().splitlines())
            writer.write_events([event for record in records for event in _events(record)])

    def write(self, record: Mapping[str, Any]) -> None:
        self._master.write_events(_events(record))

    def close(self) -> None:
        if self._master.tb_monitor:
            self._master.tb_monitor.summary_writer.close()


def _events(record: Mapping[str, Any]) -> list[tuple[str, float, int]]:
    return [(f"Train/{name}", value, record["steps"]) for name, value in record.items() if name != "steps"]
