"""The importer for OMOP CDM 5.4."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from sponge_core.codes.parsing import Code
from sponge_core.data.importers.base import ImportedNote, ImportRequest

_NO_VISIT = ("", "0", "NULL", "null", "\\N", "NA")


def omop(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield each row of `note`, with the source values of its visit's `condition_occurrence`."""
    parse = lru_cache(maxsize=100_000)(request.codes)
    notes = request.tables("note")
    codes: defaultdict[tuple[str, str], list[Code]] = defaultdict(list)
    for file in request.tables("condition_occurrence"):
        rows = request.cells(file, "person_id", "visit_occurrence_id", "condition_source_value")
        for _, (person, visit, value) in rows:
            if _key(visit) in _NO_VISIT:
                request.left_out["Conditions with no visit"] += 1
            elif parsed := parse(value):
                codes[_key(person), _key(visit)] += parsed
            else:
                request.left_out["Conditions with no source value"] += 1
    for file in notes:
        rows = request.cells(file, "note_id", "person_id", "visit_occurrence_id", "note_text")
        for _, (note, person, visit, text) in rows:
            yield ImportedNote(note, _key(person), text, codes.get((_key(person), _key(visit)), ()))


def _key(cell: str) -> str:
    """Return an id as a key. pandas writes 7 as 7.0 in a column that has a gap."""
    return cell.strip().removesuffix(".0")
