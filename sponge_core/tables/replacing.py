"""Deciding whether a command may replace the file at its `--out`: only if it wrote one like it."""

import gzip
import json
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from sponge_core.errors import InputError
from sponge_core.tables.writing import JSON_LINES, STANDARD_OUTPUT, require_writable

_BYTES_TO_READ = 1 << 24  # Enough for a first row that holds the longest cell.


def require_table_output(out: Path, columns: Sequence[str], sources: Iterable[Path]) -> None:
    """Refuse an `out` that cannot take a table, or that holds anything but a table of `columns`."""

    def has_columns(start: str) -> bool:
        line = start.partition("\n")[0].strip()
        return list(json.loads(line) if line.startswith("{") else line.split(",")) == list(columns)

    require_writable(out, (".csv", *JSON_LINES), sources)
    require_replaceable(out, has_columns)


def require_replaceable(out: Path, is_earlier_output: Callable[[str], bool]) -> None:
    """Refuse `out` unless it is new or empty, or `is_earlier_output` knows its text's start."""
    if str(out) == STANDARD_OUTPUT or not out.exists():
        return
    if out.is_file():
        with suppress(ValueError, EOFError, RecursionError, gzip.BadGzipFile, zlib.error):
            start = _start_of(out)
            if not start or is_earlier_output(start):
                return
    raise InputError(
        f"{out} already exists, and is not an earlier result of this command. Name another file, "
        "or delete it first."
    )


def _start_of(path: Path) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
        return stream.read(_BYTES_TO_READ).decode("utf-8-sig", "replace")
