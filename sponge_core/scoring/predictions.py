"""Predictions as a CSV or JSON Lines file."""

import csv
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sponge_core.errors import InputError
from sponge_core.files import replacing

_SUFFIXES = (".csv", ".jsonl", ".ndjson")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Prediction(NamedTuple):
    """One category of one note. All but `id` are None for a note with no text."""

    id: str
    code: str | None
    title: str | None
    probability: float | None
    rank: int | None


def require_writable(out: Path, notes: Path) -> None:
    """Refuse, before any work, an output that could not or must not be written."""
    if out.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{out}: the name must end in .csv or .jsonl, which sets the format.")
    if out.is_dir():
        raise InputError(f"{out} is a folder. Name a file.")
    if out.exists() and notes.exists() and out.samefile(notes):
        raise InputError(f"{out} is the file of notes itself. Name another file.")
    folder = next(parent for parent in out.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        raise InputError(f"{out}: {folder} is not a folder that you can write to. Name another.")


def write_predictions(predictions: Iterable[Prediction], out: Path) -> None:
    """An earlier file is replaced only once the new one is whole."""
    with replacing(out) as stream:
        text = io.TextIOWrapper(stream, "utf-8", newline="", write_through=True)
        rows = (_rounded(prediction) for prediction in predictions)
        try:
            if out.suffix.lower() == ".csv":
                writer = csv.writer(text)
                writer.writerow(Prediction._fields)
                writer.writerows(row._replace(id=_as_text(row.id)) for row in rows)
            else:
                text.writelines(f"{json.dumps(r._asdict(), ensure_ascii=False)}\n" for r in rows)
        finally:
            text.detach()


def _rounded(prediction: Prediction) -> Prediction:
    if prediction.probability is None:
        return prediction
    # Digits, not decimals: rare categories are told apart far below 0.000001.
    return prediction._replace(probability=float(f"{prediction.probability:.8g}"))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula. A negative number is harmless."""
    is_formula = cell.startswith(_FORMULA_STARTS) and not cell.removeprefix("-").isdecimal()
    return f"'{cell}" if is_formula else cell
