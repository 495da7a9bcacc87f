"""Any table. Its content, and not its name, tells its format."""

import re
from collections.abc import Iterator
from contextlib import closing

from sponge_core.errors import InputError
from sponge_core.tables.delimited import delimited_rows
from sponge_core.tables.files import InputFile
from sponge_core.tables.json_records import json_rows
from sponge_core.tables.parquet import parquet_rows
from sponge_core.tables.rows import Dialect, ExpectedHeader, Row, TableInfo
from sponge_core.tables.text import chunks_of
from sponge_core.tables.workbook import workbook_rows

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx")

_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file. Save it as xlsx or CSV",
    b"%PDF": "a PDF. Export the notes as a table",
    b"SQLite format 3": "a database. Export the notes as a table",
    b"\xfd7zXZ": "packed with xz. Unpack it, or use gzip",
    b"BZh9": "packed with bzip2. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Unpack it, or use gzip",
}


def read_rows(
    file: InputFile,
    header: ExpectedHeader,
    dialect: Dialect | None = None,
    facts: TableInfo | None = None,
) -> Iterator[Row]:
    """Rows that are not empty. `facts` is filled in as they are read."""
    dialect, facts = dialect or Dialect(), facts or TableInfo()
    with file.open() as stream:
        start = stream.peek(16)[:16]
    for magic, what in _NOT_READ.items():
        if start.startswith(magic):
            raise InputError(f"{file}: it is {what}.")
    if start.startswith(b"PK\x03\x04"):
        return workbook_rows(file, header, dialect, facts)
    if start.startswith(b"PAR1"):
        return parquet_rows(file, header, dialect, facts)
    with closing(chunks_of(file, dialect.encoding, TableInfo())) as chunks:
        is_json = re.match(r'\s*(\{\s*["}]|\[\s*(\{|\]\s*$))', next(chunks, ""))
    return (json_rows if is_json else delimited_rows)(file, header, dialect, facts)
