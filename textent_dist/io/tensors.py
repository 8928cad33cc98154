"""Safetensors files, written in pieces and read as memory maps. The safetensors package does neither for NumPy."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

import numpy as np

from textent_dist.io.contents import ALIGNMENT, copy_file, map_file
from textent_dist.runtime.errors import UserError

_CODES = {np.dtype(f"{kind}{bits // 8}"): f"{kind.upper()}{bits}" for kind in "iu" for bits in (8, 16, 32, 64)}
_CODES |= {np.dtype(f"f{bits // 8}"): f"F{bits}" for bits in (16, 32, 64)} | {np.dtype(bool): "BOOL"}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}


@dataclass(frozen=True)
class Pieces:
    """An array that never stands whole in memory: `runs` gives consecutive chunks of its rows."""

    shape: tuple[int, ...]
    chunks: Iterable[np.ndarray]
    dtype: np.dtype = np.dtype(np.float32)  # noqa: RUF009


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray | Pieces]) -> None:
    # The format allows no gaps, so the widest types go first to keep every array aligned.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].dtype.itemsize)
    header, ends, end = {}, [], 0
    for name, tensor in ordered:
        start, end = end, end + math.prod(tensor.shape) * tensor.dtype.itemsize
        header[name] = {"dtype": _CODES[tensor.dtype], "shape": list(map(int, tensor.shape))}
        header[name]["data_offsets"] = [int(start), int(end)]
        ends.append(end)
    text = json.dumps(header).encode()
    text += b" " * (-(len(text) + 8) % ALIGNMENT)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for (name, tensor), end in zip(ordered, ends, strict=True):
            for chunk in tensor.chunks if isinstance(tensor, Pieces) else [tensor]:
                file.write(np.ascontiguousarray(chunk, tensor.dtype).reshape(-1).data)
            assert file.tell() == 8 + len(text) + end, f"the chunks of {name} do not fill its shape"


def open_tensors(path: Path, in_memory: bool = False) -> dict[str, np.ndarray]:
    """Read-only arrays over the file's pages, which all processes share, or `in_memory` over a private copy."""
    with _naming_damage(path), FileIO(path) as file:
        content = copy_file(file) if in_memory else map_file(file)
    return parse_tensors(content, path)


def parse_tensors(content: np.ndarray, path: Path) -> dict[str, np.ndarray]:
    """Views of `content`, the bytes of the file `path`: a header's length, that header in JSON, and the arrays."""
    with _naming_damage(path):
        base = 8 + int.from_bytes(content[:8].tobytes(), "little")
        if base > len(content):
            raise ValueError("its header is cut short")
        entries = json.loads(content[8:base].tobytes())
        entries.pop("__metadata__", None)
        tensors, end = {}, 0
        # Arrays lie end to end, so one wrong number in the header shows.
        for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
            array = np.frombuffer(content.data, _DTYPES[entry["dtype"]], math.prod(entry["shape"]), base + end)
            if entry["data_offsets"] != [end, end + array.nbytes]:
                raise ValueError(f"{name} is not where its header says")
            tensors[name], end = array.reshape(entry["shape"]), end + array.nbytes
        return {name: tensors[name] for name in entries}


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
        raise UserError(f"{path} is missing, cut short or damaged ({error}); copy or make it again") from None
