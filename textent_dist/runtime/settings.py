"""Typed settings: frozen dataclasses filled from TOML tables, with a clear message for every mistake."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from textent_dist.runtime.errors import UserError, suggestion

Section = TypeVar("Section")
_TYPE_NAMES = {bool: "true or false", int: "a whole number, as in 1000", float: "a number, as in 0.5", str: "text"}


def key_types(section: type, prefix: str = "") -> dict[str, Any]:
    """The type of every dotted key, nested sections included."""
    types: dict[str, Any] = {}
    for name, kind in get_type_hints(section).items():
        types |= key_types(kind, f"{prefix}{name}.") if _is_section(kind) else {prefix + name: kind}
    return types


def required_keys(section: type, prefix: str = "") -> set[str]:
    """The dotted keys whose fields have no default."""
    keys, types = set(), get_type_hints(section)
    for field in fields(section):
        if _is_section(types[field.name]):
            keys |= required_keys(types[field.name], f"{prefix}{field.name}.")
        elif field.default is MISSING:
            keys.add(prefix + field.name)
    return keys


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and is_dataclass(kind)


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as one, by dotted key."""
    flat: dict[str, Any] = {}
    for name, value in table.items():
        flat |= flatten(value, f"{prefix}{name}.") if isinstance(value, dict) else {prefix + name: value}
    return flat


def by_key(overrides: Iterable[str] | Mapping[str, Any]) -> dict[str, Any]:
    """The values of `--set`, from `key=value` strings or from a mapping."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    values = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise UserError(f"--set {override} has no value; write it as {'section.' * ('.' in key)}key=value")
        values[key] = value.strip()
    return values


def checked(section: type, values: Mapping[str, Any], source: str) -> dict[str, Any]:
    """`values` by dotted key, each converted to its type. Text stands for any type, as on a command line."""
    types, result = key_types(section), {}
    for written, value in values.items():
        key = written.strip().lower()
        if key not in types:
            same_name = [known for known in types if known.split(".")[-1] == key.split(".")[-1]]
            remedy = f"did you mean {' or '.join(same_name)}?" if same_name else suggestion(key, types)
            raise UserError(f"{source}: unknown key {written}; {remedy}")
        result[key] = _convert(value, types[key], f"{source}: {key}")
    return result


def build(section: type[Section], values: Mapping[str, Any], prefix: str = "") -> Section:
    """The dataclass `section`, filled from `values` by dotted key."""
    arguments, types = {}, get_type_hints(section)
    for field in fields(section):  # type: ignore[arg-type]
        key, kind = prefix + field.name, types[field.name]
        if _is_section(kind):
            arguments[field.name] = build(kind, values, f"{key}.")
        elif key in values or field.default is MISSING:
            arguments[field.name] = values[key]
    return section(**arguments)


def require(holds: bool, key: str, value: object, remedy: str) -> None:
    """A range check for a section's `__post_init__`."""
    if not holds:
        raise UserError(f"{key} is {value}; choose {remedy}")


def _convert(value: Any, kind: Any, place: str) -> Any:
    if get_origin(kind) is Literal:
        choice = str(value).strip().lower()
        if choice not in get_args(kind):
            raise UserError(f"{place} is {value!r}; {suggestion(choice, get_args(kind))}")
        return choice
    try:
        if isinstance(value, str) and kind is not str:
            value = {"true": True, "false": False}[value.strip().lower()] if kind is bool else kind(value)
        elif kind is float and type(value) is int:
            value = float(value)
    except (KeyError, ValueError, OverflowError):
        pass
    if type(value) is not kind or (kind is float and not math.isfinite(value)):
        raise UserError(f"{place} is {value!r:.80}; it must be {_TYPE_NAMES[kind]}")
    if kind is int and abs(value) >= 1 << 63:
        raise UserError(f"{place} is {value!r:.80}, which is beyond 64 bits; choose a smaller number")
    return value
