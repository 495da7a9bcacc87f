"""The importer for MIMIC-IV, which cuts each discharge summary down to an admission note.

The choice of sections is that of van Aken et al. (EACL 2021), as the SPONGE paper uses it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache

from sponge_core.codes.parsing import Code
from sponge_core.data.importers.base import ImportedNote, ImportRequest
from sponge_core.errors import InputError

_KEPT = {
    "CHIEF COMPLAINT": ("chief complaint", "chief complaints", "presenting complaint"),
    "PRESENT ILLNESS": ("history of present illness", "history of the present illness",
                        "history of presenting illness", "present illness", "hpi"),
    "MEDICAL HISTORY": ("past medical history", "medical history"),
    "MEDICATION ON ADMISSION": ("medications on admission", "medication on admission",
                                "admission medications"),
    "ALLERGIES": ("allergies",),
    "PHYSICAL EXAM": ("physical exam", "physical examination", "admission physical exam"),
    "FAMILY HISTORY": ("family history",),
    "SOCIAL HISTORY": ("social history",),
}  # fmt: skip
_BEFORE_THE_STAY = ("attending", "service", "major surgical or invasive procedure")
_OF_THE_STAY = (
    *("pertinent results", "results", "brief hospital course", "hospital course"),
    *("discharge medications", "medications on discharge", "discharge disposition", "facility"),
    *("discharge diagnosis", "discharge diagnoses", "final diagnosis", "discharge condition"),
    *("discharge instructions", "followup instructions", "follow up instructions"),
    "transitional issues",
)
_EXAM, _MEDICATION = "PHYSICAL EXAM", "MEDICATION ON ADMISSION"

_HEADING = re.compile(r"\n[ \t]*+([A-Za-z_][A-Za-z_ -]{2,45}+):")
_DISCHARGE_EXAM = re.compile(
    r"^\W*+(?:[a-z_]+\W+){0,3}?(?:on|at|upon|of|to|for) (?:the )?(?:discharge|d/c)\b"
    r"|\b(?:on|at|upon|prior to|time of|day of) (?:discharge|d/c)\b"
    r"|\b(?:discharge|d/c) (?:physical|exam|pe\b|vital|vs\b|weight|labs|day|___)"
    r"|^\W*+(?:(?:physical )?exam\w*\W+)?discharge *+(?:[^\w\s,.]|$)",
    re.MULTILINE,
)


def mimic(request: ImportRequest) -> Iterator[ImportedNote]:
    """Yield each discharge summary, by default cut to an admission note, with its stay's codes."""
    summaries, codes = request.tables("discharge"), _codes_by_admission(request)
    for file in summaries:
        rows = request.cells(file, "note_id", "subject_id", "hadm_id", "text")
        for _, (note, patient, admission, summary) in rows:
            text = summary if request.full_text else admission_note(summary)
            if text or not summary.strip():
                yield ImportedNote(note, patient, text, codes.get(admission, ()), language="en")
            else:
                request.left_out["Summaries with none of the admission sections"] += 1


def _codes_by_admission(request: ImportRequest) -> dict[str, list[Code]]:
    # Millions of rows share some thousands of codes, so each `Code` is made once.
    codes, shared_code = defaultdict(list), cache(Code)
    for file in request.tables("diagnoses_icd"):
        rows = request.cells(file, "hadm_id", "icd_code", "icd_version")
        for line, (admission, text, version) in rows:
            if not text.strip():
                request.left_out["Diagnoses with no code"] += 1
            elif version.strip() in ("9", "10"):
                codes[admission].append(shared_code(text.strip(), int(version)))
            else:
                raise InputError(f"{file}, line {line}: icd_version must be 9 or 10.")
    return codes


def admission_note(summary: str) -> str:
    """Return a summary's admission sections under fixed headings, or nothing if it has none."""
    text, kept = f"\n{summary}", dict[str, list[str]]()
    current, start, in_stay = None, 0, False
    for heading in _HEADING.finditer(text):
        if (section := _section(heading[1])) is None:
            continue
        # Once the stay is being told, a line such as "Physical exam:" is part of that story.
        reopens = in_stay and (section != _MEDICATION or section in kept)
        if section in _KEPT and (reopens or section == current == _EXAM):
            continue
        if current:
            kept.setdefault(current, []).append(text[start : heading.start()])
        current, start = section if section in _KEPT else None, heading.end()
        in_stay = in_stay or section == "stay"
    if current:
        kept.setdefault(current, []).append(text[start:])
    if _EXAM in kept:
        kept[_EXAM] = [_before_discharge("\n".join(kept[_EXAM]))]
    bodies = {name: "\n".join(map(str.strip, kept.get(name, ()))).strip() for name in _KEPT}
    return "\n\n".join(f"{name}: {body}" for name, body in bodies.items() if body.strip("_ \r\n"))


@lru_cache(maxsize=50_000)
def _section(heading: str) -> str | None:
    """Return the section that a heading starts, or None if it starts none.

    A partly blanked heading that could belong to the stay is taken for it, so that nothing leaks.
    """
    words = heading.lower().replace("-", " ").split()
    if not any(word.strip("_") for word in words):
        return None
    pattern = re.compile(
        " ".join(word if word.strip("_") else r"\w+(?: \w+){0,2}" for word in words)
    )
    sections = {"stay": _OF_THE_STAY, "other": _BEFORE_THE_STAY, **_KEPT}
    return next((name for name in sections if any(map(pattern.fullmatch, sections[name]))), None)


def _before_discharge(exam: str) -> str:
    """Return the physical exam without the part that was done at discharge."""
    # In some scripts, lowering a letter makes it longer, which would shift the positions.
    lower = exam.lower() if exam.isascii() else "".join(c.lower()[0] for c in exam)
    first = min((at for word in ("discharge", "d/c") if (at := lower.find(word)) >= 0), default=-1)
    match = first >= 0 and _DISCHARGE_EXAM.search(lower, lower.rfind("\n", 0, first) + 1)
    return exam[: match.start()].rstrip("=-* \r\n") if match else exam
