"""Writing CSV and JSON Lines. An earlier file is replaced only once the new one is whole."""

import csv
import gzip
import io
import json
import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO, cast

from sponge_core.errors import InputError
from sponge_core.files import atomic_write
from sponge_core.terminal import EscapingStream

STANDARD_OUTPUT = "-"
JSON_LINES = (".jsonl", ".ndjson")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ESCAPED = (
    "Some values hold control characters, which are printed as escapes such as \\u001b. For the "
    "exact values, give --out a file."
)


def _format_of(out: Path) -> str:
    name = out.name.lower().removesuffix(".gz")
    return ".csv" if str(out) == STANDARD_OUTPUT else Path(name).suffix


def require_writable(out: Path, suffixes: Sequence[str], sources: Iterable[Path]) -> None:
    """Refuse, before any work, an output that could not or must not be written."""
    if _format_of(out) not in suffixes:
        endings = " or ".join(suffix for suffix in suffixes if suffix != ".ndjson")
        raise InputError(f"{out}: the name must end in {endings}, which sets the format.")
    if str(out) == STANDARD_OUTPUT:
        return
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise InputError(f"{out} is the input itself. Name another file.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{out}: {folder} is not a folder that you can write to. Name another.")


def write_table(
    out: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]], private: bool = False
) -> None:
    """Write rows as CSV or JSON Lines, gzipped or not, as the name of `out` says."""
    with _open_output(out, private) as text:
        if _format_of(out) in JSON_LINES:
            text.writelines(map(json_line, rows))
            return
        writer = csv.writer(text)
        writer.writerow(columns)
        writer.writerows([_escape_formula(row.get(column)) for column in columns] for row in rows)


def json_line(row: Mapping[str, object]) -> str:
    """Return a row as one line of JSON Lines."""
    return json.dumps(row, ensure_ascii=False) + "\n"


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run. A negative number is safe."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return cell if cell.removeprefix("-").isdecimal() else f"'{cell}"
    return cell


@contextmanager
def _open_output(out: Path, private: bool) -> Iterator[TextIO]:
    if str(out) == STANDARD_OUTPUT:
        screen = EscapingStream(sys.stdout)
        yield cast(TextIO, screen)
        if screen.has_escaped:
            logging.getLogger("sponge").warning(_ESCAPED)
        return
    packed = out.suffix.lower() == ".gz"
    with (
        atomic_write(out, private) as file,
        gzip.GzipFile("", "wb", 1, file, mtime=0) if packed else nullcontext(file) as stream,
    ):
        text = io.TextIOWrapper(stream, "utf-8", "replace", newline="")
        try:
            yield text
        finally:
            text.detach()
