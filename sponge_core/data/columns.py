"""Which of a table's columns holds what."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sponge_core.codes.parsing import UNKNOWN_VERSION
from sponge_core.errors import InputError, suggestion
from sponge_core.tables.rows import normalize_header, normalize_headers

Overrides = Mapping[str, Sequence[str]]

# Each plain name, then its other names. Those of an earlier group win, and equals are ambiguous.
_NAMES = {
    "id": (
        "id",
        "noteid documentid docid reportid",
        "filename file articleid caseid recordid",
    ),
    "patient_id": (
        "patientid",
        "subjectid personid patid mrn patientnumber",
        "patient subject pid",
    ),
    "text": (
        "text",
        "notetext documenttext reporttext clinicalnote clinicaltext fulltext texto testo текст",
        "note notes report narrative dischargesummary",
    ),
    "split": ("split", "fold subset"),
    "language": ("language", "lang"),
    "icd_version": ("icdversion", "codeversion"),
}
_CODES = re.compile(
    r"(?:primary|principal|main|secondary|other)?"
    r"(?P<stem>code|(?:icd|cie|cim|mkb|мкб)(?P<version>9|10)?(?:cm|gm)?(?:code|dx)?"
    r"|(?:dx|diag|diagnosis)code|ccsr|(?P<vague>dx|diag|diagnos[ie]s|diagnose|label))s?"
    r"(?P<number>\d{1,3})?"
)
_WORDS = re.compile(
    r"(?:term|phrase|(?:primary|principal|main|secondary|other)?(?:dx|diag|diagnos[ie]s|diagnose)"
    r"(?:text|term|freetext)?)s?\d{0,3}"
)


@dataclass(frozen=True)
class Layout:
    """The places of the columns in a row."""

    places: Mapping[str, tuple[int, ...]]
    code_versions: tuple[int, ...]
    """What the name of each column of codes says."""

    @classmethod
    def of(
        cls, names: Sequence[str], overrides: Overrides, where: str, in_words: bool = False
    ) -> "Layout":
        """An override for a column that this table lacks is passed over."""
        plain = normalize_headers(names)
        places = {
            key: tuple(place for header in headers for place in _places(header, names, plain))
            for key, headers in overrides.items()
        }
        taken = {place for key, own in places.items() for place in own if key in (*_NAMES, "codes")}
        free = [name if place not in taken else "" for place, name in enumerate(plain)]
        for key, groups in _NAMES.items():
            found = (tuple(p for p, n in enumerate(free) if n in own.split()) for own in groups)
            if not places.get(key) and len(own := next(filter(None, found), ())) > 1:
                raise _ambiguous(where, key, names[own[0]], names[own[1]])
            places[key] = places.get(key) or own
        places["codes"] = places.get("codes") or _diagnosis_places(free, in_words)
        if free.count("codes") > 1 and "codes" not in overrides:
            raise _ambiguous(where, "codes", "codes", "codes")
        # In icd1, icd2, … the ninth and the tenth name no version.
        named = (None if "icd1" in plain else _CODES.fullmatch(plain[p]) for p in places["codes"])
        versions = tuple(
            int(one["version"] or UNKNOWN_VERSION) if one else UNKNOWN_VERSION for one in named
        )
        return cls({key: own for key, own in places.items() if own}, versions)

    def described(self, names: Sequence[str]) -> dict[str, list[str]]:
        return {key: [names[place] for place in own] for key, own in self.places.items()}


def has_column(
    key: str, names: Sequence[str], overrides: Overrides, in_words: bool = False
) -> bool:
    """`names` are plain. A second table may have the usual name where the first has another."""
    if any(normalize_header(header) in names for header in overrides.get(key, ())):
        return True
    if key == "codes":
        return bool(_diagnosis_places(names, in_words))
    return any(name in group.split() for group in _NAMES.get(key, ()) for name in names)


def require_overrides(headers: Sequence[str], overrides: Overrides, where: str) -> None:
    """`headers` are those of all the tables that are read together."""
    for key, wanted in overrides.items():
        for header in wanted:
            if normalize_header(header) not in normalize_headers(headers):
                raise InputError(
                    f"{where}: there is no column '{header}', which was given for '{key}'."
                    f"{suggestion(header, headers) or ' Check its spelling.'}"
                )


def _places(header: str, names: Sequence[str], plain: Sequence[str]) -> list[int]:
    as_written = [place for place, name in enumerate(names) if name == header]
    return as_written or [
        place for place, name in enumerate(plain) if name == normalize_header(header)
    ]


def _diagnosis_places(plain: Sequence[str], in_words: bool) -> tuple[int, ...]:
    """With a term model, a column of words counts beside any of codes."""
    worded = (place for place, name in enumerate(plain) if in_words and _WORDS.fullmatch(name))
    return tuple(sorted({*_code_places(plain), *worded}))


def _code_places(plain: Sequence[str]) -> tuple[int, ...]:
    """A column such as `diagnosis` is often a title, so it counts only if nothing says codes."""
    if "codes" in plain:
        return (plain.index("codes"),)
    found = {place: one for place, name in enumerate(plain) if (one := _CODES.fullmatch(name))}
    sure = [place for place, one in found.items() if not one["vague"]]
    numbered = {one["stem"] for one in found.values() if one["number"]}
    short = {stem for stem in numbered if stem in ("dx", "diag")}
    also = [place for place, one in found.items() if one["stem"] in short]
    return tuple(sorted({*sure, *also})) or tuple(found)


def _ambiguous(where: str, key: str, first: str, second: str) -> InputError:
    both = f"two columns are called '{first}'" if first == second else f"'{first}' and '{second}'"
    fix = "Rename one" if first == second else f"Choose with `columns` (--column {key}={first})"
    return InputError(f"{where}: {both}, and either could be the '{key}'. {fix}.")
