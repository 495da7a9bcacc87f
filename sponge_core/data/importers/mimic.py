"""MIMIC-IV: discharge summaries, joined to their admissions' diagnoses."""

from collections import defaultdict
from collections.abc import Iterator

from sponge_core.codes.parsing import Code
from sponge_core.data.importers.admission_notes import admission_note
from sponge_core.data.importers.base import Imported, Request
from sponge_core.errors import InputError


def mimic(request: Request) -> Iterator[Imported]:
    summaries, codes = request.tables("discharge"), _diagnoses(request)
    for file in summaries:
        rows = request.cells(file, "note_id", "subject_id", "hadm_id", "text")
        for _, (note, patient, admission, summary) in rows:
            text = summary if request.full_text else admission_note(summary)
            if text or not summary.strip():
                yield Imported(note, patient, text, codes.get(admission, ()), language="en")
            else:
                request.left_out["Summaries with none of the admission sections"] += 1


def _diagnoses(request: Request) -> dict[str, list[Code]]:
    # Millions of rows share some thousands of codes.
    codes, known = defaultdict(list), dict[tuple[str, str], Code]()
    for file in request.tables("diagnoses_icd"):
        for line, cells in request.cells(file, "hadm_id", "icd_code", "icd_version"):
            if (code := known.get(cells[1:])) is None:  # type: ignore[arg-type]
                text, version = cells[1].strip(), cells[2].strip()
                if not text:
                    request.left_out["Diagnoses with no code"] += 1
                    continue
                if version not in ("9", "10"):
                    raise InputError(f"{file}, line {line}: icd_version must be 9 or 10.")
                code = known[cells[1], cells[2]] = Code(text, int(version))
            codes[cells[0]].append(code)
    return codes
