"""A page's id is its path. Ids are published with a model, so they name no folder above those that the user gave."""

import os
from pathlib import Path

from textent_dist.corpus.readers.inputs import Source


def page_paths(sources: list[Source]) -> dict[str, str]:
    """From each page's id, in the order of `sources`, to its path below the inputs' common parent, which links follow.

    With one input folder the two are the same. With several, an id begins with the name of its own.
    """
    roots = {root: Path(os.path.abspath(root)) for root in {source.root for source in sources}}  # noqa: PTH100
    common, absolute = os.path.commonpath(list(roots.values())), set(roots.values())
    tops = {root: _outermost(path, absolute) for root, path in roots.items()}
    prefixes = _prefixes(set(tops.values()))
    paths = {}
    for source in sources:
        top = tops[source.root]
        paths[prefixes[top] + _relative(source.path, top)] = _relative(source.path, common)
    return paths


def _outermost(folder: Path, folders: set[Path]) -> Path:
    return next((parent for parent in reversed(folder.parents) if parent in folders), folder)


def _prefixes(folders: set[Path]) -> dict[Path, str]:
    """Folders of one name are numbered in the order of their paths: docs/, docs-2/."""
    if len(folders) == 1:
        return dict.fromkeys(folders, "")
    owners: dict[str, Path] = {}
    last_number: dict[str, int] = {}
    for folder in sorted(folders):
        prefix = name = "home" if folder == Path.home() else folder.name  # which is the user's own name
        while prefix in owners:
            last_number[name] = last_number.get(name, 1) + 1
            prefix = f"{name}-{last_number[name]}"
        owners[prefix] = folder
    return {folder: f"{prefix}/" for prefix, folder in owners.items()}


def _relative(path: Path, folder: Path | str) -> str:
    return os.path.relpath(path, folder).replace(os.sep, "/")
