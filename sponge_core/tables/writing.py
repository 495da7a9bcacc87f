"""Tables that Sponge writes. An earlier file is replaced only once the new one is whole."""

import csv
import gzip
import io
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

from sponge_core.errors import InputError
from sponge_core.files import atomic_write

STANDARD_OUTPUT = "-"
JSON_LINES = (".jsonl", ".ndjson")

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def format_of(out: Path) -> str:
    return (
        ".csv" if str(out) == STANDARD_OUTPUT else Path(out.name.lower().removesuffix(".gz")).suffix
    )


def require_writable(out: Path, suffixes: Sequence[str], sources: Iterable[Path]) -> None:
    """Refuse, before any work, an output that could not or must not be written."""
    if format_of(out) not in suffixes:
        endings = " or ".join(suffix for suffix in suffixes if suffix != ".ndjson")
        raise InputError(f"{out}: the name must end in {endings}, which sets the format.")
    if str(out) == STANDARD_OUTPUT:
        return
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file.")
    if out.exists() and any(one.exists() and out.samefile(one) for one in sources):
        raise InputError(f"{out} is the input itself. Name another file.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{out}: {folder} is not a folder that you can write to. Name another.")


def write_table(
    out: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]], private: bool = False
) -> None:
    """CSV or JSON Lines by its name, and gzipped if that ends in `.gz`."""
    with _text_to(out, private) as text:
        if format_of(out) in JSON_LINES:
            text.writelines(map(json_line, rows))
            return
        writer = csv.writer(text)
        writer.writerow(columns)
        writer.writerows([as_text(row.get(column)) for column in columns] for row in rows)


def json_line(row: Mapping[str, object]) -> str:
    return _ENCODER.encode(row) + "\n"


_ENCODER = json.JSONEncoder(ensure_ascii=False)


def as_text(cell: object) -> object:
    """A spreadsheet would run a cell that starts like a formula. A negative number is harmless."""
    if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS):
        return cell if cell.removeprefix("-").isdecimal() else f"'{cell}"
    return cell


@contextmanager
def _text_to(out: Path, private: bool) -> Iterator[TextIO]:
    if str(out) == STANDARD_OUTPUT:
        yield sys.stdout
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
