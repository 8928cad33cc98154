"""Where a model lies: in a folder, or on the Hugging Face Hub."""

import re
from pathlib import Path

from textent_dist.model.store import MODEL
from textent_dist.runtime.errors import UserError, import_extra

_HUB_NAME = re.compile(r"(?P<prefix>hf:(//)?)?(?P<repo>(?P<owner>\w[\w.-]*)/\w[\w.-]*)(@(?P<revision>\S+))?")


def hub_name(source: str | Path) -> re.Match[str] | None:
    """Only a string `owner/name` is sought on the Hub, and not if `owner` is a folder here: that is a mistyped path."""
    name = _HUB_NAME.fullmatch(source) if isinstance(source, str) else None
    if name is None or Path(source).exists() or (Path(name["owner"]).exists() and not name["prefix"]):
        return None
    return name


def locate(source: str | Path) -> Path:
    if not (name := hub_name(source)):
        return Path(source).expanduser()
    try:
        hub = import_extra("huggingface_hub", "hub")
        # The small file goes first, so that a repository of another kind or version costs no large download.
        MODEL.parse(
            Path(hub.hf_hub_download(name["repo"], MODEL.file, revision=name["revision"])).read_bytes(), name[0]
        )
        return Path(hub.snapshot_download(name["repo"], revision=name["revision"]))
    except (OSError, ValueError) as error:
        reason = " ".join(str(error).split())
        raise UserError(f"{source} is no folder here, and no textent model on the Hugging Face Hub: {reason}") from None
