"""Adding a text index to a saved model, rebuilding it, and choosing whether it is published."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.io.outputs import claim, scratch_folder
from textent_dist.model.hub import locate
from textent_dist.model.replacing import records_folder
from textent_dist.model.store import MODEL
from textent_dist.model.text_index import (
    PUBLIC,
    TEXT_INDEX,
    find_text_index,
    gather_pages,
    index_place,
    open_text,
    write_index,
)
from textent_dist.model.textent import load_without_text
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.parallel import Workers
from textent_dist.runtime.progress import log
from textent_dist.update.losses import few
from textent_dist.update.source import read_input


def index_text(
    model: str | Path,
    inputs: str | Path | Sequence[str | Path] = (),
    *,
    options: ReadOptions | Mapping[str, Any] = ReadOptions(),  # noqa: B008
    workers: Workers = Workers(),  # noqa: B008
) -> int:
    """Index the text of the model's pages, which `inputs` hold. Without any, rebuild the index from its own pages.

    The inputs are read as the model's corpus was, and no vector changes. Returns the number of pages with text.
    """
    folder = locate(model)
    sources = [str(inputs)] if isinstance(inputs, str | Path) else list(map(str, inputs))
    MODEL.read(folder)  # a wrong path must not leave a lock
    with scratch_folder(folder) as scratch:
        loaded = load_without_text(folder)
        vocabulary = loaded.vocabulary
        if sources:
            settings: dict[str, Any] = {"options": options, "add_links": None, "overrides": (), "workers": workers}
            data, _ = read_input(loaded, sources, scratch, records_folder(folder), full=True, **settings)
            pages, found = gather_pages(vocabulary, data, scratch)
            _check_coverage(list(vocabulary.targets.take(np.flatnonzero(~found))), len(found), sources, folder)
        elif text := open_text(folder, vocabulary, in_memory=False, only_pages=True):
            pages = text.pages()
        else:
            raise _no_text(folder)
        with TEXT_INDEX.writing(index_place(folder, find_text_index(folder) == folder / PUBLIC)) as partial:
            write_index(partial, pages, vocabulary)
    return int(np.count_nonzero(np.diff(pages.texts.offsets)))


def publish_text(model: str | Path, public: bool = True) -> Path:
    """Move the text index to where an upload of the model's folder includes it, or back. Returns its place."""
    folder = locate(model)
    MODEL.read(folder)
    with claim(folder):
        if not (index := find_text_index(folder)):
            raise _no_text(folder)
        if (place := index_place(folder, public)) != index:
            if place.exists():
                raise UserError(f"{place} is in the way of the text index; move it away")
            index.rename(place)
    return place


def _check_coverage(missing: list[str], pages: int, inputs: list[str], model: Path) -> None:
    """The new index takes the place of any other, which a part of the corpus must not cost."""
    if not missing:
        return
    lack = f"{', '.join(inputs)} lacks {len(missing):,} of the model's {pages:,} pages ({few(missing)})"
    if 2 * len(missing) > pages:
        raise UserError(f"{lack}; give the whole corpus")
    if find_text_index(model):
        raise UserError(f"{lack}, whose text would be lost; give the whole corpus, or use `textent update`")
    log.warning(f"{lack}. They are found only by their names and by the links to them")


def _no_text(model: Path) -> UserError:
    return UserError(f"{model} has no text index; add one from its corpus: textent index {model} CORPUS")
