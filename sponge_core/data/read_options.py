"""What a user may say of a file of notes. `docs/notes.md` explains each setting."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sponge_core.codes.parsing import UNKNOWN_VERSION, icd_version
from sponge_core.errors import InputError, suggestion
from sponge_core.tables.rows import Dialect
from sponge_core.tables.text import require_encoding

COLUMNS = ("id", "text", "codes", "patient_id", "split", "language", "icd_version", "join")
PATH_OPTIONS = ("own_codes", "ccsr_file", "term_model", "term_backbone", "corrections")


@dataclass(frozen=True)
class ReadOptions:
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For a plain name, the headers that stand for it."""
    encoding: str | None = None
    separator: str | None = None
    quotes: bool = True
    sheet: str | None = None
    icd_version: int = UNKNOWN_VERSION
    diagnoses: tuple[Path, ...] = ()
    own_codes: Path | None = None
    ccsr_file: Path | None = None
    split_seed: int = 0
    term_model: Path | None = None
    term_backbone: Path | None = None
    corrections: Path | None = None

    @classmethod
    def of(cls, **given: Any) -> Self:
        """From settings as a user gives them. One that is None takes its default."""
        known = [one.name for one in fields(cls)]
        for key in given.keys() - set(known):
            raise InputError(f"There is no setting '{key}'.{suggestion(key, known)}")
        given = {key: value for key, value in given.items() if value is not None}
        given["columns"] = {key: _several(one) for key, one in given.get("columns", {}).items()}
        for key, headers in given["columns"].items():
            if key not in COLUMNS:
                hint = suggestion(key, COLUMNS) or f" Choose from: {', '.join(COLUMNS)}."
                raise InputError(f"`columns` (--column) has no key '{key}'.{hint}")
            if len(headers) > 1 and key not in ("text", "codes"):
                raise InputError(
                    f"`columns` (--column) names several columns for '{key}'. Keep one."
                )
        if (version := given.get("icd_version")) is not None:
            if not (number := icd_version(str(version))):
                raise InputError(f"`icd_version` (--icd-version) is '{version}'. Give 9 or 10.")
            given["icd_version"] = number
        if "encoding" in given:
            require_encoding(given["encoding"])
        given["diagnoses"] = tuple(map(Path, _several(given.get("diagnoses", ()))))
        given |= {key: Path(given[key]) for key in PATH_OPTIONS if key in given}
        if "term_model" not in given and (keys := given.keys() & {"corrections", "term_backbone"}):
            raise InputError(f"`{min(keys)}` is of no use without `term_model` (--term-model).")
        if "corrections" in given and given["corrections"].suffix.lower() != ".csv":
            raise InputError(f"{given['corrections']}: the name must end in .csv. Save it as CSV.")
        return cls(**given)

    @property
    def dialect(self) -> Dialect:
        return Dialect(self.encoding, self.separator, self.quotes, self.sheet)


def _several(given: Any) -> tuple[Any, ...]:
    one = isinstance(given, str | PathLike) or not isinstance(given, Sequence)
    return (given,) if one else tuple(given)
