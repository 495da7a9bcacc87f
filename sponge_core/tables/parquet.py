"""Parquet, a few rows at a time."""

from collections.abc import Iterator

from sponge_core.errors import InputError
from sponge_core.tables.files import InputFile, require_modest
from sponge_core.tables.rows import (
    Dialect,
    ExpectedHeader,
    Number,
    Row,
    TableInfo,
    normalize_headers,
)


def parquet_rows(
    file: InputFile, header: ExpectedHeader, dialect: Dialect, facts: TableInfo
) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    facts.format, facts.unit, number = "Parquet", "row", 0
    with file.seekable() as stream:
        try:
            table = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
            groups = map(table.metadata.row_group, range(table.num_row_groups))
            require_modest(file, stream.seek(0, 2), sum(one.total_byte_size for one in groups))
            names = tuple(table.schema_arrow.names)
            if not header.fits(normalize_headers(names)):
                raise header.missing_in(file)
            for batch in table.iter_batches(batch_size=128, use_threads=False):
                for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                    yield Row(number := number + 1, names, [_cell(c, dialect) for c in cells])
        except InputError:
            raise
        except (pa.ArrowException, OSError, ValueError):
            raise InputError(
                f"{file}, row {number + 1}: the Parquet data is damaged or cut off. Copy it again."
            ) from None


def _cell(value: object, dialect: Dialect) -> object:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, list):
        return [_cell(one, dialect) for one in value]
    if isinstance(value, dict):
        return {key: _cell(one, dialect) for key, one in value.items()}
    if isinstance(value, bytes):
        try:
            return value.decode(dialect.encoding or "utf-8")
        except UnicodeError:
            return value
    if isinstance(value, float):
        # pandas makes a column of whole numbers a column of floats as soon as one is missing.
        return None if value != value else Number(int(value) if value.is_integer() else value)
    return Number(value) if type(value) is int else str(value)
