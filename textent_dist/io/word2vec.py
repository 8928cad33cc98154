"""Vectors in word2vec's format, with entities named as Wikipedia2Vec names them."""

import re
from array import array
from codecs import BOM_UTF8
from pathlib import Path

import numpy as np

from textent_dist.io.files import open_binary, open_text, read_head
from textent_dist.runtime.errors import UserError

ENTITY_PREFIX = "ENTITY/"
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,6})[ \t\r]*\n")
_CONTROL = re.compile(rb"[\0-\x08]")
_FRACTION = re.compile(r"\s-?\d+\.\d{3,}(e[-+]?\d+)?$")
_MOST_COMPRESSION = 100
_LONGEST_NAME, _CHUNK_BYTES = 1 << 14, 1 << 20


def entity_name(title: str) -> str:
    return ENTITY_PREFIX + "_".join(title.split())


def read_word2vec(path: Path) -> tuple[list[str], np.ndarray]:
    """Names and vectors from a binary file, or from a text file with or without the header line."""
    names, vectors = _read_binary(path) if _is_binary(path) else _read_text(path)
    if not vectors.size:
        raise UserError(f"{path} holds no vectors; each line must be a name and its numbers")
    if not (finite := np.isfinite(vectors).all(1)).all():
        raise UserError(f"{path}: the vector of {names[finite.argmin()]} is not finite; remove it")
    return names, vectors


def _is_binary(path: Path) -> bool:
    """Decide by the content, since a text file that is read as binary gives numbers too."""
    head = read_head(path)
    if not (header := _HEADER.match(head)):
        if _CONTROL.search(head) and ".bin" in path.name.lower():
            raise UserError(f"{path} is not in word2vec's binary format; of a fastText model, give the .vec file")
        return False
    count, dim = map(int, header.groups())
    numbers = head[header.end() :].lstrip().partition(b"\n")[0].split()[1:][-dim:]
    if len(numbers) == dim and not b"".join(numbers).strip(b"+-.,0123456789eE"):
        return False
    binary = bool(_CONTROL.search(head)) or ".bin" in path.name.lower()
    if binary and 4 * count * max(dim, 1) > _MOST_COMPRESSION * path.stat().st_size:
        raise UserError(f"{path} is too small for the {count:,} vectors of its first line; copy it again")
    return binary


def _read_binary(path: Path) -> tuple[list[str], np.ndarray]:
    """After the header, each name is followed by a space and its float32 numbers. Of a repeated name the first counts.

    gensim's reader would look for the end of a name without limit, in quadratic time.
    """
    names: dict[str, None] = {}
    values = array("f")
    with open_binary(path) as stream:
        data = stream.read(_CHUNK_BYTES).removeprefix(BOM_UTF8)
        header = _HEADER.match(data)
        assert header
        count, dim = map(int, header.groups())
        at, longest_record = header.end(), _LONGEST_NAME + 4 * dim
        for number in range(1, count + 1):
            if len(data) - at < longest_record:
                data, at = data[at:] + stream.read(longest_record + _CHUNK_BYTES), 0
            space = data.find(b" ", at, at + _LONGEST_NAME)
            end = space + 1 + 4 * dim
            if space < 0 or end > len(data):
                raise UserError(
                    f"{path} is not in word2vec's binary format, or is cut short, at vector {number:,} of {count:,}; "
                    "copy it again, or save the vectors as text"
                )
            name = data[at:space].decode(errors="replace").lstrip("\n")
            if name not in names:
                names[name] = None
                values.frombytes(data[space + 1 : end])
            at = end
    return list(names), np.frombuffer(values, np.float32).reshape(len(names), dim)


def _read_text(path: Path) -> tuple[list[str], np.ndarray]:
    names: list[str] = []
    values, promised, dim = array("f"), None, 0
    with open_text(path) as lines, np.errstate(over="ignore"):
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            if not dim:
                if header := _HEADER.fullmatch(line.rstrip().encode() + b"\n"):
                    promised, dim = map(int, header.groups())
                    continue
                dim = _count_numbers(line)
            name, numbers = _fields(line, dim)
            try:
                values.frombytes(np.array(numbers, np.float32).reshape(dim).tobytes())
            except ValueError:
                raise UserError(
                    f"{path}, line {number}: expected a name and {dim} numbers such as -0.25, with spaces between; "
                    "give vectors in word2vec's format"
                ) from None
            names.append(name)
    if promised is not None and promised != len(names):
        raise UserError(f"{path} holds {len(names):,} vectors, and its first line says {promised:,}; copy it again")
    return names, np.frombuffer(values, np.float32).reshape(len(names), dim)


def _count_numbers(line: str) -> int:
    """The size of the vectors in a file without a header, judged by its first line."""
    _, tab, rest = line.rstrip().partition("\t")
    return max(len(rest.split()) if tab else len(line.split()) - 1, 1)


def _fields(line: str, dim: int) -> tuple[str, list[str]]:
    """A line's name and numbers. A name may hold spaces: it ends at a tab, or before the last `dim` fields."""
    name, tab, rest = line.rstrip().partition("\t")
    if tab:
        return name, rest.split()
    fields = line.rsplit(None, dim)
    if len(fields) <= dim and line[0].isspace():
        return line[0], fields
    has_too_many_numbers = " " in fields[0] and _FRACTION.search(fields[0])
    return fields[0], [] if has_too_many_numbers else fields[1:]
