"""The map from WHO ICD-10 to ICD-10-CM, and the names of those two editions of ICD-10."""

import re
from collections.abc import Collection
from functools import cache
from importlib.resources import files
from string import digits
from typing import Literal, NamedTuple

Edition = Literal["who", "cm"]
"""WHO's ICD-10 with the national versions that only subdivide it, or the US's ICD-10-CM."""

_NO_TARGET = "none"
# Spain's CIE-10-ES is a translation of ICD-10-CM.
_NAMES: dict[Edition, re.Pattern[str]] = {
    "cm": re.compile(r"((icd|cie)?10)?cm|(icd|cie)?10(es|mc)"),
    "who": re.compile(r"((icd|cie|cim)?10)?(who|oms|gm|am)|(icd|cim)?10(ca|se|fr|uk)|mkb10"),
}


class WhoRow(NamedTuple):
    """What a WHO code is read as."""

    target: str | None
    """An ICD-10-CM code without its dot, a CCSR category, or None if nothing has its meaning."""
    differs: bool
    """Whether ICD-10-CM uses the same code for something else."""


@cache
def who_map() -> dict[str, WhoRow]:
    """Return the rows of the model-labelled map, by their WHO code without its dot."""
    table = files("sponge_core.codes").joinpath("who_to_cm.tsv").read_text(encoding="utf-8")
    rows: dict[str, WhoRow] = {}
    for line in table.replace(".", "").splitlines():
        if line.startswith("#"):
            continue
        codes, target, *differs = line.split("\t")
        for digit in digits:
            row = WhoRow(None if target == _NO_TARGET else target.replace("#", digit), any(differs))
            rows |= dict.fromkeys(codes.replace("#", digit).split(), row)
    return rows


def edition_named(name: str) -> Edition | None:
    """Return the edition that a name such as `who` or `ICD10CM`, or a URL's end, stands for."""
    plain = re.sub(r"[\W_]+", "", name.rstrip("/").rpartition("/")[2]).lower()
    return next((edition for edition, names in _NAMES.items() if names.fullmatch(plain)), None)


def only_edition(editions: Collection[Edition | None]) -> Edition | None:
    """Return the edition that all of a file's distinct statements agree on, if they do."""
    return next(iter(editions)) if len(editions) == 1 else None
