"""The options that say how a file of notes is read.

This is their one declaration: the command line's flags and the manual's table are made from it.
"""
# ruff: noqa: RUF009 (`_option` returns a dataclass field, and not a shared default)

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

from sponge_core.codes.parsing import UNKNOWN_VERSION, icd_version
from sponge_core.codes.who import Edition, edition_named
from sponge_core.errors import InputError, suggestion
from sponge_core.tables.files import STANDARD_INPUT, require_encoding
from sponge_core.tables.rows import Dialect

COLUMNS = (
    *("id", "text", "codes", "patient_id", "split", "language", "join"),
    *("icd_version", "code_system", "certainty"),
)


def _option(sentence: str, metavar: str = "", default: object = None) -> Any:
    return field(default=default, metadata={"help": sentence, "metavar": metavar})


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file of notes. Each field's metadata holds its `help` and its `metavar`."""

    columns: Mapping[str, tuple[str, ...]] = field(
        default_factory=dict,
        metadata={
            "help": "Which column holds what, as in text=Report. Repeat it.",
            "metavar": "KEY=HEADER",
        },
    )
    diagnoses: tuple[Path, ...] = _option(
        "A separate table of codes, joined to the notes by id.", "FILE", default=()
    )
    encoding: str | None = _option("The encoding, such as cp1251. Detected by default.", "NAME")
    separator: str | None = _option("The CSV separator, or tab. Detected by default.", "CHARACTER")
    quotes: bool = _option("With quotes off, quotation marks in CSV are plain text.", default=True)
    sheet: str | None = _option("The sheet of a workbook. Detected by default.", "NAME")
    icd_version: int = _option("The ICD version of rows that give none.", "9|10", UNKNOWN_VERSION)
    own_codes: Path | None = _option("A table from the clinic's own codes to categories.", "FILE")
    ccsr_file: Path | None = _option("AHRQ's DXCCSR file, for every category of a code.", "FILE")
    split_seed: int = _option("The seed of a split that Sponge makes. By default 0.", "N", 0)
    term_model: Path | None = _option("A term model that labels diagnoses in words.", "FOLDER")
    term_backbone: Path | None = _option("A local copy of the term model's backbone.", "FOLDER")
    corrections: Path | None = _option(
        "A CSV that corrects the term model. By default beside the notes.", "FILE"
    )
    icd10_edition: Edition | None = _option(
        "Whose ICD-10 the codes are: WHO's or a national one, or ICD-10-CM. Detected by default.",
        "who|cm",
    )

    @classmethod
    def of(cls, **settings: Any) -> Self:
        """Check and convert the settings that a user gave. A value of None means the default."""
        known = [option.name for option in fields(cls)]
        for key in settings.keys() - set(known):
            raise InputError(f"There is no setting '{key}'.{suggestion(key, known)}")
        values = {key: value for key, value in settings.items() if value is not None}
        values["columns"] = _checked_columns(values.get("columns", {}))
        if (version := values.get("icd_version")) is not None:
            if not (number := icd_version(str(version))):
                raise InputError(f"`icd_version` (--icd-version) is '{version}'. Give 9 or 10.")
            values["icd_version"] = number
            values.setdefault("icd10_edition", edition_named(str(version)))
        if (edition := values.get("icd10_edition")) is not None:
            if not (named := edition_named(str(edition))):
                raise InputError(
                    f"`icd10_edition` (--icd10-edition) is '{edition}'. Give who or cm."
                )
            values["icd10_edition"] = named
        if "encoding" in values:
            require_encoding(values["encoding"])
        values["diagnoses"] = tuple(map(Path, _as_tuple(values.get("diagnoses", ()))))
        values |= {key: Path(values[key]) for key in PATH_OPTIONS if key in values}
        for key in ("corrections", "term_backbone"):
            if key in values and "term_model" not in values:
                raise InputError(f"`{key}` is of no use without `term_model` (--term-model).")
        if "corrections" in values and values["corrections"].suffix.lower() != ".csv":
            raise InputError(f"{values['corrections']}: the name must end in .csv. Save it as CSV.")
        return cls(**values)

    @property
    def dialect(self) -> Dialect:
        """The options that apply to any table, whatever it holds."""
        return Dialect(self.encoding, self.separator, self.quotes, self.sheet)

    def corrections_for(self, notes: Path) -> Path | None:
        """Return the file of corrections. By default it is beside the notes, for all to find."""
        if self.corrections or str(notes) == STANDARD_INPUT:
            return self.corrections
        return Path(f"{notes.resolve()}.corrections.csv")


PATH_OPTIONS = tuple(option.name for option in fields(ReadOptions) if option.type == Path | None)


def _checked_columns(setting: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    columns = {key: _as_tuple(headers) for key, headers in setting.items()}
    for key, headers in columns.items():
        if key not in COLUMNS:
            hint = suggestion(key, COLUMNS) or f" Choose from: {', '.join(COLUMNS)}."
            raise InputError(f"`columns` (--column) has no key '{key}'.{hint}")
        if len(headers) > 1 and key not in ("text", "codes"):
            raise InputError(f"`columns` (--column) names several columns for '{key}'. Keep one.")
    return columns


def _as_tuple(value: Any) -> tuple[Any, ...]:
    is_single = isinstance(value, str | PathLike) or not isinstance(value, Sequence)
    return (value,) if is_single else tuple(value)
