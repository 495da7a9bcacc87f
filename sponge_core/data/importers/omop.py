"""OMOP CDM 5.4: `note`, joined by visit to the source values of `condition_occurrence`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from sponge_core.codes.parsing import Code, parse_codes
from sponge_core.data.importers.base import Imported, Request

_NO_VISIT = ("", "0", "NULL", "null", "\\N", "NA")


def omop(request: Request) -> Iterator[Imported]:
    @lru_cache(maxsize=100_000)
    def codes_of(value: str) -> tuple[Code, ...]:
        return tuple(parse_codes(value, request.reading.icd_version, request.resolver.is_own))

    notes, codes = request.tables("note"), defaultdict[tuple[str, str], list[Code]](list)
    for file in request.tables("condition_occurrence"):
        rows = request.cells(file, "person_id", "visit_occurrence_id", "condition_source_value")
        for _, (person, visit, value) in rows:
            if _key(visit) in _NO_VISIT:
                request.left_out["Conditions with no visit"] += 1
            elif own := codes_of(value):
                codes[_key(person), _key(visit)] += own
            else:
                request.left_out["Conditions with no source value"] += 1
    for file in notes:
        rows = request.cells(file, "note_id", "person_id", "visit_occurrence_id", "note_text")
        for _, (note, person, visit, text) in rows:
            yield Imported(note, _key(person), text, codes.get((_key(person), _key(visit)), ()))


def _key(cell: str) -> str:
    """pandas writes 7 as 7.0 in a column that has a gap."""
    return cell.strip().removesuffix(".0")
