"""Which pages lie in a folder, by their paths or URLs."""

import re
from urllib.parse import quote

import numpy as np

from textent_dist.arrays.strings import Strings
from textent_dist.corpus.entities import Entities
from textent_dist.io.unicode import normalize
from textent_dist.kernels.cpu.lanes import lean_kernel
from textent_dist.runtime.errors import UserError

_SLASH, _COLON = b"/:"


def rows_in_folder(entities: Entities, folder: str) -> np.ndarray:
    """bool [entities]: whether the id, the URL or the URL's path is within `folder`, at any depth."""
    path = re.sub(r"^(\.?/)+|^\.$", "", folder.replace("\\", "/")).rstrip("/")
    inside = np.full(len(entities), not path)
    for spelling in {path, normalize("NFC", path), normalize("NFD", path), quote(path, ":/", errors="replace")}:
        prefix = np.frombuffer(f"{spelling}/".encode(errors="replace"), np.uint8)
        for column in (entities.ids, entities.urls):
            _mark_inside(column.blob, column.offsets, prefix, inside)
    if not inside.any():
        raise UserError(f"no page lies in the folder {folder!r:.200}; {_advice(entities.ids, entities.urls)}")
    return inside


def _advice(*columns: Strings) -> str:
    example = next((path for column in columns for path in column if "/" in path), None)
    return f"give the start of a path such as {example!r}" if example else "these pages have no folders"


@lean_kernel
def _mark_inside(blob: np.ndarray, offsets: np.ndarray, prefix: np.ndarray, inside: np.ndarray) -> None:
    for row in range(len(inside)):
        start, end = offsets[row], offsets[row + 1]
        path = start
        while path < end and blob[path] != _SLASH:
            path += 1
        if start < path < end - 1 and blob[path - 1] == _COLON and blob[path + 1] == _SLASH:  # a scheme and a host
            path += 2
            while path < end and blob[path] != _SLASH:
                path += 1
        elif path > start:
            path = start - 1
        for first in (start, path + 1):
            same = 0
            while same < len(prefix) and first + same < end and blob[first + same] == prefix[same]:
                same += 1
            inside[row] |= same == len(prefix)
