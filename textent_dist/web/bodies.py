"""Reading the JSON bodies of requests, up to the first value that is wrong or past a limit.

`json.loads` would build all of a body before anything is checked, which takes up to 25 times its size and holds the
GIL throughout. Here the body's outer brackets are walked in Python, and `json` decodes the bounded values within.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NoReturn

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from textent_dist.runtime.errors import UserError
from textent_dist.web.schemas import (
    MAX_ENCODED_TEXT,
    MAX_NAME,
    MAX_NAMES,
    MAX_NAMES_A_TEXT,
    MAX_TEXTS,
    Text,
    Texts,
)

Location = tuple[str | int, ...]
"""The keys and indices that lead to a value."""

_WINDOWS = (4 << 10, 256 << 10)
"""An array that ends within so many characters is decoded in one call. The small one saves copying the large one."""
_SPACE = re.compile(r"[ \t\n\r]*")
_decode = json.JSONDecoder().raw_decode


def read_texts(body: bytes, content_type: str) -> Texts:
    """The body of /api/encode."""
    reader, texts, entities = _Reader(body, content_type), None, None
    for key in reader.members(Texts.model_fields):
        if key == "texts":
            texts = reader.strings(("texts",), MAX_TEXTS, MAX_ENCODED_TEXT)
        elif not reader.skip("null"):
            entities = _read_entities(reader)
    if texts is None:
        _refuse(("texts",), "missing", "Field required")
    if entities is not None and len(entities) != len(texts):
        raise UserError(f"there are {len(texts):,} texts, and entities must hold one list of names for each")
    return Texts.model_construct(texts=texts, entities=entities)


def read_text(body: bytes, content_type: str) -> Text:
    """The body of /api/link."""
    reader = _Reader(body, content_type)
    values = {key: reader.scalar((key,)) for key in reader.members(Text.model_fields)}
    try:
        return Text.model_validate(values)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        _refuse(problem["loc"], problem["type"], problem["msg"])


def _read_entities(reader: "_Reader") -> list[list[str]]:
    bags, names = [], 0
    for index in reader.items(("entities",), MAX_TEXTS):
        bags.append(reader.strings(("entities", index), MAX_NAMES_A_TEXT, MAX_NAME))
        names += len(bags[-1])
        if names > MAX_NAMES:
            _refuse(("entities",), "too_long", f"There should be at most {MAX_NAMES:,} names; send the texts in parts")
    return bags


def _refuse(location: Location, kind: str, message: str) -> NoReturn:
    raise RequestValidationError([{"loc": ("body", *location), "msg": message, "type": kind}])


class _Reader:
    """A position in a JSON text. Each method reads one kind of value there, or refuses the request."""

    def __init__(self, body: bytes, content_type: str) -> None:
        if not content_type.partition(";")[0].strip().lower().endswith("json"):
            _refuse((), "json_type", "the body must be JSON, sent with the header Content-Type: application/json")
        try:
            self._text = body.decode(json.detect_encoding(body), "surrogatepass")
        except UnicodeDecodeError as error:
            raise UserError(f"the body is not UTF-8 at byte {error.start:,}; encode it as UTF-8") from None
        self._at = 0

    def skip(self, token: str) -> bool:
        """Move past `token`, if it comes next."""
        found = self._peek(token)
        if found:
            self._at += len(token)
        return found

    def members(self, allowed: Collection[str]) -> Iterator[str]:
        """The keys of the object that is the whole body. The caller reads each one's value."""
        self._expect("{")
        seen = set()
        for _ in self._until("}"):
            key = self._string((), MAX_NAME)
            if key not in allowed or key in seen:
                shown = key[:40].encode(errors="replace").decode()
                _refuse((shown,), "extra_forbidden", f"The keys are {' and '.join(allowed)}, each at most once")
            seen.add(key)
            self._expect(":")
            yield key
        self._skip_space()
        if self._at < len(self._text):
            self._refuse_syntax("Extra data")

    def items(self, location: Location, most: int) -> Iterator[int]:
        """The indices of an array. The caller reads each one's value."""
        if not self.skip("["):
            _refuse(location, "list_type", "Input should be a valid list")
        for index in self._until("]"):
            if index == most:
                _refuse(location, "too_long", f"List should have at most {most:,} items")
            yield index

    def strings(self, location: Location, most: int, longest: int) -> list[str]:
        """An array of at most `most` strings, of at most `longest` characters each."""
        for window in _WINDOWS if self._peek("[") else ():
            with suppress(ValueError, RecursionError):
                values, size = _decode(self._text[self._at : self._at + window])
                all_strings = set(map(type, values)) <= {str}
                if all_strings and len(values) <= most and max(map(len, values), default=0) <= longest:
                    self._at += size
                    return values
        # The array is long, or something in it is wrong.
        return [self._string((*location, index), longest) for index in self.items(location, most)]

    def scalar(self, location: Location) -> Any:
        self._skip_space()
        if self._text.startswith(("[", "{"), self._at):
            _refuse(location, "value_error", "Input should be a single value, not a list or an object")
        return self._value()

    def _string(self, location: Location, longest: int) -> str:
        if not self._peek('"'):
            _refuse(location, "string_type", "Input should be a valid string")
        value = self._value()
        if len(value) > longest:
            _refuse(location, "string_too_long", f"String should have at most {longest:,} characters")
        return value

    def _value(self) -> Any:
        try:
            value, self._at = _decode(self._text, self._at)
        except ValueError as error:
            self._refuse_syntax(getattr(error, "msg", "Too many digits"))
        return value

    def _until(self, closing: str) -> Iterator[int]:
        """Count the items up to the `closing` bracket, and move past the commas between them."""
        index = 0
        while not self.skip(closing):
            if index:
                self._expect(",")
            yield index
            index += 1

    def _expect(self, token: str) -> None:
        if not self.skip(token):
            self._refuse_syntax(f"Expecting {token!r}")

    def _peek(self, token: str) -> bool:
        self._skip_space()
        return self._text.startswith(token, self._at)

    def _skip_space(self) -> None:
        self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]

    def _refuse_syntax(self, message: str) -> NoReturn:
        _refuse((self._at,), "json_invalid", f"JSON decode error: {message}")
