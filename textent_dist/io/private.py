"""The part of a model folder that is not published with it."""

from pathlib import Path

PRIVATE_FOLDER = ".cache/huggingface/textent"
"""The Hub's client never uploads what is under `.cache/huggingface`."""


def make_private_folder(model: Path) -> Path:
    """Git leaves it out too."""
    (model / PRIVATE_FOLDER).mkdir(parents=True, exist_ok=True)
    (model / PRIVATE_FOLDER / ".gitignore").write_text("*\n")
    return model / PRIVATE_FOLDER
