"""What the cells of one record mean."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from sponge_core.data.tables import Record
from sponge_core.errors import InputError

Split = Literal["train", "dev", "test"]
SPLITS: tuple[Split, ...] = ("train", "dev", "test")

LONGEST_NOTE = 1_000_000
MOST_CODES = 1_000

# Each plain column first, then the other names that it goes by.
_NAMES = {
    "id": ("id", "noteid", "documentid"),
    "patient_id": ("patientid", "subjectid", "patient", "personid"),
    "text": ("text", "notetext", "note"),
    "codes": ("codes", "code", "icd10", "icd10cm", "icdcode", "icdcodes", "diagnosis", "diagnoses"),
    "split": ("split",),
    "icd_version": ("icdversion",),
}
_SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_BETWEEN_CODES = re.compile(r"""[;,|\s\[\]'"]+""")


@dataclass(frozen=True)
class Fields:
    """One record. A field is None when the record has no such column."""

    id: str | None
    patient_id: str | None
    text: str
    codes: tuple[str, ...] | None
    split: Split | None


def has_text_column(names: list[str]) -> bool:
    return any(name in _NAMES["text"] for name in names)


def read_fields(record: Record, place: str, with_codes: bool) -> Fields:
    """Interpret `record`. `place` names its file and line in messages."""
    text = _text(record, "text", place)
    if text is None:
        raise InputError(f"{place}: there is no 'text'. Put the note under that name.")
    if len(text) > LONGEST_NOTE:
        raise InputError(f"{place}: the text has over {LONGEST_NOTE:,} characters. Shorten it.")
    split = (_text(record, "split", place) or "").lower()
    if split and split not in _SPLIT_NAMES:
        raise InputError(f"{place}: the split must be train, dev or test.")
    return Fields(
        id=_text(record, "id", place),
        patient_id=_text(record, "patient_id", place),
        text=unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n")),
        codes=_codes(record, place) if with_codes else None,
        split=_SPLIT_NAMES.get(split),
    )


def _cell(record: Record, column: str, place: str) -> object | None:
    for name in _NAMES[column]:
        cells = [cell for key, cell in record if key == name]
        if len(cells) > 1:
            raise InputError(f"{place}: two columns are both '{column}'. Rename or remove one.")
        if cells:
            return "" if cells[0] is None else cells[0]
    return None


def _text(record: Record, column: str, place: str) -> str | None:
    cell = _cell(record, column, place)
    return None if cell is None else _as_text(cell, column, place)


def _as_text(cell: object, column: str, place: str) -> str:
    if not isinstance(cell, str):
        raise InputError(f"{place}: '{column}' must be text.")
    # JSON can spell half a surrogate pair, which no tokenizer or UTF-8 writer accepts.
    return cell.encode("utf-8", "replace").decode().strip()


def _codes(record: Record, place: str) -> tuple[str, ...] | None:
    cell = _cell(record, "codes", place)
    if cell is None:
        return None
    if not re.fullmatch(r"|(icd\W?)?10(\.0|\W?cm)?", _version(record, place)):
        raise InputError(f"{place}: icd_version must be 10. Convert the codes to ICD-10-CM.")
    cells = cell if isinstance(cell, list) else [cell]
    joined = " ".join(_as_text(item, "codes", place) for item in cells if item is not None)
    codes = tuple(dict.fromkeys(code for code in _BETWEEN_CODES.split(joined) if code))
    if len(codes) > MOST_CODES:
        raise InputError(f"{place}: over {MOST_CODES:,} codes. Check that they are codes.")
    return codes


def _version(record: Record, place: str) -> str:
    return (_text(record, "icd_version", place) or "").lower()
