"""Numba's cache, made to notice what a kernel takes from other files, and to load without the compiler.

Numba compiles helpers, constants and the fields of named tuples into a kernel, but checks only the kernel's own file.
After an upgrade it would run the old code. So a digest of all those becomes part of the name of the cached file.

Both changes patch Numba's internals. `benchmarks/training/by_hand.py` times commands with and without them.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache
from inspect import getclosurevars, getmodule
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numba.core.caching import Cache, CacheImpl, FunctionCache
from numba.core.runtime import rtsys

_PACKAGE = "textent_dist."
_KERNELS = "textent_dist.kernels."


def track_dependencies() -> None:
    """Call before any kernel is defined. Other packages' functions are cached as before."""
    # Numba takes the first locator that accepts a function, and the tracking ones accept only this package's.
    stock = CacheImpl._locator_classes
    tracking = [type(locator.__name__, (_Tracking, locator), {}) for locator in stock]
    CacheImpl._locator_classes = [*tracking, *stock]
    FunctionCache.load_overload = _load_overload


def _load_overload(stored: Any, signature: Any, context: Any) -> Any:
    """Load a cached kernel of this package without setting up Numba's compiler.

    Numba would first import all that it can compile, SciPy's BLAS included, in every command and worker. Compiled code
    needs only the runtime. The one exception is hashing a string, which no kernel may do.
    """
    if not isinstance(stored._impl.locator, _Tracking):
        return Cache.load_overload(stored, signature, context)
    rtsys.initialize(context)
    return stored._load_overload(signature, context)


class _Tracking:
    """Mixed into each of Numba's locators, which choose a function's cache folder and file name."""

    digest: str

    @classmethod
    def from_function(cls, function: Callable, file: str) -> Any:
        if not str(function.__module__).startswith(_PACKAGE):
            return None
        locator = super().from_function(function, file)  # type: ignore[misc]
        if locator:
            locator.digest = _digest(sys.modules[function.__module__])
        return locator

    def get_disambiguator(self) -> str:
        return f"{super().get_disambiguator()}-{self.digest}"  # type: ignore[misc]


@cache
def _digest(module: ModuleType) -> str:
    """A hash of a module's source and constants, and of the modules that it can take compiled code from."""
    digest = hashlib.sha256(Path(str(module.__file__)).read_bytes())
    for name, value in vars(module).items():
        if not name.startswith("__"):
            digest.update(_constant(value))
            if (origin := _source_module(value)) not in (None, module):
                digest.update(_digest(origin).encode())
    return digest.hexdigest()[:12]


def _constant(value: Any) -> bytes:
    """What Numba would compile into a kernel that uses this global value. Empty if it is no constant."""
    if isinstance(value, tuple):
        return b",".join(map(_constant, value)) + b";"
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if getattr(value, "__module__", None) == "numba.core.decorators":  # `kernel` and the like, with their options
        return _constant(tuple(getclosurevars(value).nonlocals.get("targetoptions", {}).items()))
    return repr(value).encode() if isinstance(value, int | float | str | bytes | np.generic) else b""


def _source_module(value: Any) -> ModuleType | None:
    """The module of ours that a value comes from, unless it is plain Python, whose edits need no compiling."""
    origin = getmodule(value)
    if origin is None or not origin.__name__.startswith(_PACKAGE):
        return None
    if isinstance(value, type):
        return origin if issubclass(value, tuple) else None
    return origin if origin is value or _has_compiled_code(origin) else None


@cache
def _has_compiled_code(module: ModuleType) -> bool:
    source = Path(str(module.__file__)).read_bytes()
    return module.__name__.startswith(_KERNELS) or b"numba" in source or b"kernels.cpu.lanes" in source
