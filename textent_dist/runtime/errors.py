"""The one exception that means "fix your input", and help in wording it."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class UserError(ValueError):
    """Bad input. The message names the file, the place and the remedy; commands print it without a traceback."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest choice, or else all of them."""
    choices = list(choices)
    near = get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {near[0]}?" if near else f"choose from {', '.join(choices)}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(f'{error.name} is not installed; in the checkout, run: pip install ".[{extra}]"') from None
