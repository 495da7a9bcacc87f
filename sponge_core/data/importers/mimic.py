"""The importer for MIMIC-IV, which joins each discharge summary to the codes of its stay."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from sponge_core.codes.parsing import Code
from sponge_core.data.importers.admission_sections import admission_note
from sponge_core.data.importers.base import ImportedNote, ImportRequest, id_key
from sponge_core.errors import InputError
from sponge_core.placeholders import is_placeholder


def mimic(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield each discharge summary, by default cut to an admission note, with its stay's codes."""
    summaries, codes = request.tables("discharge"), _codes_by_admission(request)
    tally, unused = request.tally, set(codes)
    for file in summaries:
        rows = request.cells(file, "note_id", "subject_id", "hadm_id", "text")
        for _, (note, patient, admission, summary) in rows:
            unused.discard(admission := id_key(admission))
            stay_codes = codes.get(admission, ())
            text = summary if request.full_text else admission_note(summary, tally)
            if summary.strip() and not text:
                tally.leave_out("Summaries with none of the admission sections", stay_codes)
            else:
                yield ImportedNote(note, id_key(patient), text, stay_codes, language="en")
    for lost in (codes[admission] for admission in codes if admission in unused):
        tally.leave_out("Diagnoses of stays with no summary", lost, count=len(lost))


def _codes_by_admission(request: ImportRequest) -> dict[str, list[Code]]:
    # Millions of rows share some thousands of codes and ids, so each is worked out once.
    codes, shared_code, key_of = defaultdict(list), cache(_code), cache(id_key)
    for file in request.tables("diagnoses_icd"):
        rows = request.cells(file, "hadm_id", "icd_code", "icd_version")
        for line, (admission, text, version) in rows:
            try:
                code = shared_code(text, version)
            except ValueError:
                raise InputError(f"{file}, line {line}: icd_version must be 9 or 10.") from None
            if not code:
                request.tally.leave_out("Diagnoses with no code")
            elif key := key_of(admission):
                codes[key].append(code)
            else:
                request.tally.leave_out("Diagnoses with no hadm_id", [code])
    return codes


def _code(text: str, version: str) -> Code | None:
    """Return a row's code, if it has one. Raise ValueError for a version other than 9 or 10."""
    if not (text := text.strip()) or is_placeholder(text):
        return None
    if id_key(version) not in ("9", "10"):
        raise ValueError
    return Code(text, int(id_key(version)))
