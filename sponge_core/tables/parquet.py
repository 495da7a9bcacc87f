"""Reading the rows of a Parquet file with pyarrow, a small batch at a time."""

from collections.abc import Iterator
from math import isnan
from typing import Any

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, limit_expansion
from sponge_core.tables.rows import Dialect, ExpectedHeader, Number, Row, TableInfo


def parquet_rows(
    file: InputFile, header: ExpectedHeader, dialect: Dialect, info: TableInfo
) -> Iterator[Row]:
    """Yield the file's rows, with its numbers and dates as text."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    info.format, info.unit = "Parquet", "row"
    number = 0
    with file.open_seekable() as stream:
        try:
            table = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            limit_expansion(file, stream.seek(0, 2), sum(map(_unpacked_bytes, groups)))
            names = tuple(table.schema_arrow.names)
            if not header.matches(names):
                raise header.missing_in(file)
            for batch in table.iter_batches(batch_size=128, use_threads=False):
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    number += 1
                    yield Row(number, names, [_cell(c, dialect) for c in cells])
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError):
            raise InputError(
                f"{file}, row {number + 1}: the Parquet data is damaged or cut off. Copy it again."
            ) from None


def _unpacked_bytes(group: Any) -> int:
    """Return a row group's size in memory, where a run of one value takes eight bytes for each."""
    values = sum(group.column(place).num_values for place in range(group.num_columns))
    return int(max(group.total_byte_size, 8 * values))


def _cell(value: object, dialect: Dialect) -> object:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return [_cell(item, dialect) for item in value]
    if isinstance(value, dict):
        return {key: _cell(item, dialect) for key, item in value.items()}
    if isinstance(value, bytes):
        try:
            return value.decode(dialect.encoding or "utf-8")
        except UnicodeError:
            return value
    if isinstance(value, float):
        # pandas makes a column of whole numbers a column of floats as soon as one is missing.
        return None if isnan(value) else Number(int(value) if value.is_integer() else value)
    return Number(value) if type(value) is int else str(value)
