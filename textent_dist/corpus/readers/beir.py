"""The corpus of a BEIR data set: JSON Lines with `_id`, `title` and `text`, where only the id is sure to be unique."""

import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

from textent_dist.corpus.document import Document
from textent_dist.corpus.readers.options import ReadOptions
from textent_dist.corpus.readers.parts import Chunk, Part
from textent_dist.corpus.readers.rows import cell_text, chunk_rows, json_chunks
from textent_dist.corpus.titles import title_with_id
from textent_dist.io.files import read_rows
from textent_dist.runtime.errors import UserError

_NATIVE_KEYS = {"id", "links", "redirect", "lead_end", "aliases", "url"}
# A look-up tries titles before ids, so the title 1984 would hide the record with that id.
# `prepare` would leave out a disambiguation page.
_MISLEADING_TITLE = re.compile(r"[^\s\d]*+\d\S*+|.*\(disambiguation\)")


def is_beir_corpus(path: Path, options: ReadOptions) -> bool:
    """By the first record of a JSON file, unless the user named other columns."""
    if (options.title_column, options.text_column) != ("title", "text") or options.id_column not in ("id", "_id"):
        return False
    with closing(read_rows(path, [], format="jsonl")) as rows:
        _, row = next(rows, ("", {}))
    if "title" not in row and not path.name.startswith("corpus"):  # the queries have the other two keys
        return False
    return isinstance(row.get("_id"), str | int) and "text" in row and _NATIVE_KEYS.isdisjoint(row)


def beir_parts(path: Path) -> Iterator[Part]:
    for chunk in json_chunks(path):
        yield Part(partial(_read, chunk), chunk.size)


def _read(chunk: Chunk) -> Iterator[Document]:
    # Passages share their article's title, which is no problem to report. `prepare` renames the few across chunks.
    taken: set[str] = set()
    for place, row in chunk_rows(chunk, ["_id", "text"]):
        key = cell_text(row["_id"], "_id", place).strip()
        title = " ".join(cell_text(row.get("title"), "title", place).split())
        text = cell_text(row["text"], "text", place)
        if not key:
            raise UserError(f"{place}: the _id is empty; give every record one")
        if title:  # BEIR's texts do not repeat their titles, and every system reads both
            text = f"{title}\n{text}"
        if title in taken or (title != key and _MISLEADING_TITLE.fullmatch(title)):
            title = title_with_id(title, key)
        elif title:
            taken.add(title)
        yield Document(title or key, text, id=key, place=place)
