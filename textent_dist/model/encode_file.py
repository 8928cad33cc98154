"""A file of texts to a .npy file, a row for each, in bounded memory."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import tee
from pathlib import Path

import numpy as np
import orjson

from textent_dist.io.columns import Row, column_key
from textent_dist.io.files import COMPRESSED, TABLE_SUFFIXES, open_text, plain_suffix, read_rows
from textent_dist.io.outputs import check_out_file, writing
from textent_dist.model.textent import EntityLinker, TextEnt
from textent_dist.runtime.errors import UserError
from textent_dist.runtime.progress import Progress, log


def encode_file(
    model: TextEnt,
    source: Path,
    out: Path,
    text_column: str | None = None,
    linker: EntityLinker | None = None,
    topical: bool = False,
) -> None:
    """A text is a line, or a table's row with its `links` or `entities`. A linker takes the place of those."""
    if plain_suffix(out) in TABLE_SUFFIXES or out.suffix.lower() in (*COMPRESSED, ".txt", ".npz"):
        raise UserError(f"{out} would hold one plain NumPy array; give --out a name that ends in .npy")
    check_out_file(out, overwrite=True, inputs=[source, *(model.stored.paths if model.stored else ())])
    first, second = tee(read_texts(source, text_column))
    texts = (text for text, _, _ in first)
    if linker:
        del second
        batches = model.encode_stream(texts, linker=linker)
    else:
        batches = model.encode_stream(texts, (entities for _, entities, _ in second))
    empty = 0
    with writing(out) as partial, partial.open("wb") as file, Progress("Encoding", None, "texts") as progress:
        # NumPy pads the header, so that the number of rows can be filled in afterwards.
        header = {"descr": "<f4", "fortran_order": False, "shape": (0, model.dim)}
        np.lib.format.write_array_header_1_0(file, header)
        for vectors in map(model.topical, batches) if topical else batches:
            file.write(vectors.data)
            empty += int((~vectors.any(1)).sum())
            progress.advance(len(vectors))
        if not progress.done:
            raise UserError(f"{source} holds no texts; check the path")
        if model.stored:
            model.stored.files.check_unchanged()
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (progress.done, model.dim)})
    log.info(f"Wrote {progress.done:,} x {model.dim} to {out}; model fingerprint {model.fingerprint}")
    if empty:
        log.warning(f"Texts that hold nothing that the model knows, and whose rows are zero: {empty:,}")


def read_texts(source: Path, text_column: str | None) -> Iterator[tuple[str, list[str], Row]]:
    """Each text with its entities and its whole row."""
    if text_column is None and plain_suffix(source) not in TABLE_SUFFIXES:
        with open_text(source) as lines:
            yield from ((line, [], {"text": line.rstrip("\n")}) for line in lines)
        return
    column = column_key(text_column or "text")
    for place, row in read_rows(source, [column]):
        text = "" if row[column] is None else row[column]
        if not isinstance(text, str):
            raise UserError(f"{place}: {column} is {text!r:.40}, not text; name the right column with --text-column")
        yield text, row_entities(place, row), row


def _parsed(cell: object) -> object:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(cell) if isinstance(cell, str) and cell.startswith(("[{", '["')) else cell
    return cell


def row_entities(place: str, row: Row) -> list[str]:
    """Only a list counts, in a cell as JSON: any other column of that name is the user's own."""
    cells = (_parsed(row[key]) for key in ("entities", "links") if key in row)
    listed: list = next((cell for cell in cells if isinstance(cell, list)), [])
    names = [item.get("target") if isinstance(item, dict) else item for item in listed]
    if not all(isinstance(name, str) for name in names):
        raise UserError(f'{place}: each link needs a "target", and each entity must be a title')
    return names  # type: ignore[return-value]
