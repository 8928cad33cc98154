"""What the user asks of a training run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.runtime.parallel import Workers


@dataclass(frozen=True)
class Job:
    """The arguments of `textent train`."""

    inputs: Sequence[str]
    out: Path
    config: str | Path = "default"
    overrides: Sequence[str] | Mapping[str, Any] = ()
    work: Path | None = None
    overwrite: bool = False
    restart: bool = False
    prepare_only: bool = False
    previous: str | None = None
    add_links: str | None = None
    options: ReadOptions = ReadOptions()  # noqa: RUF009
    workers: Workers = Workers()  # noqa: RUF009
