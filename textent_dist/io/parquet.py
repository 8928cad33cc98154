"""The rows of a Parquet file, in batches of bounded size."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from textent_dist.io.columns import Row, header_keys, no_column
from textent_dist.io.limits import MAX_RECORD, too_large
from textent_dist.runtime.errors import UserError, import_extra

_BATCH_ROWS = 1024
_TEXT_COMPRESSION = 20
"""Ordinary text shrinks by less than this factor."""


def parquet_rows(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """The place and the values of each row. NaN is a missing value."""
    arrow, parquet = import_extra("pyarrow", "parquet"), import_extra("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            names = header_keys(file.schema_arrow.names)
            if missing := [column for column in columns if column not in names]:
                raise no_column(str(path), missing[0], names)
            floats = [names[n] for n, kind in enumerate(file.schema_arrow.types) if arrow.types.is_floating(kind)]
            for number, row in enumerate(_rows(file, path, names), 1):
                for name in floats:
                    if row[name] != row[name]:
                        row[name] = None
                yield f"{path}, row {number}", row
    except (arrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError(f"{path} is cut short or is not Parquet ({error}); download or copy it again") from None


def _rows(file: Any, path: Path, names: list[str]) -> Iterator[Row]:
    done = 0
    for group in range(file.num_row_groups):
        batch_rows = _batch_rows(file.metadata.row_group(group), path, done + 1)
        for batch in file.iter_batches(batch_rows, row_groups=[group]):
            if batch.nbytes > MAX_RECORD:
                for row in range(batch.num_rows):
                    if batch.slice(row, 1).nbytes > MAX_RECORD:
                        raise too_large(f"{path}, row {done + row + 1}")
            yield from batch.rename_columns(names).to_pylist()
            done += batch.num_rows


def _batch_rows(group: Any, path: Path, first_row: int) -> int:
    """How many rows of a row group to decode at once. A value is decompressed whole, so the footer must decide."""
    row_bytes = 1
    for column in map(group.column, range(group.num_columns)):
        size = column.total_uncompressed_size
        mean = size // max(group.num_rows, 1)
        # One value may be nearly all of a column that shrinks so much, and a dictionary may repeat it in every row.
        is_suspect = size > _TEXT_COMPRESSION * column.total_compressed_size
        if mean > MAX_RECORD or (is_suspect and size > 2 * MAX_RECORD):
            place = f"{path}, rows {first_row} to {first_row + group.num_rows - 1}"
            raise too_large(place, "split or remove it, or if no row is that large, write smaller row groups")
        row_bytes += size if is_suspect else mean
    return min(max(MAX_RECORD // row_bytes, 1), _BATCH_ROWS)
