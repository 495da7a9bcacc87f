"""Predictions as a CSV or JSON Lines file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sponge_core.data.writing import JSON_LINES, write_table

SUFFIXES = (".csv", *JSON_LINES)


class Prediction(NamedTuple):
    """One category of one note. A note with no text has only its `id` and a `reason`."""

    id: str
    code: str | None
    title: str | None
    probability: float | None
    rank: int | None
    reason: str | None = None
    """Why a note has no category."""


def write_predictions(predictions: Iterable[Prediction], out: Path) -> None:
    write_table(out, Prediction._fields, (_rounded(one)._asdict() for one in predictions))


def _rounded(prediction: Prediction) -> Prediction:
    if prediction.probability is None:
        return prediction
    # Digits, not decimals: rare categories are told apart far below 0.000001.
    return prediction._replace(probability=float(f"{prediction.probability:.8g}"))
