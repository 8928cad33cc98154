"""Entity and document vectors (TextEnt) and entity linking (TAGME) from any linked knowledge base."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from textent_dist.runtime.errors import UserError
from textent_dist.runtime.numba_cache import ensure_numba_cache

if TYPE_CHECKING:
    from textent_dist.linking import Linker
    from textent_dist.model import TextEnt
    from textent_dist.model.transformer import TextEntVectorizer
    from textent_dist.pipeline.run import train

__all__ = ["Linker", "TextEnt", "TextEntVectorizer", "UserError", "train"]

# Imported on first use, so that `textent --help` loads no numerical library.
_HOMES = {"Linker": "linking", "TextEnt": "model", "TextEntVectorizer": "model.transformer", "train": "pipeline.run"}

ensure_numba_cache()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
