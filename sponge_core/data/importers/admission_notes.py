"""An admission note, cut from a discharge summary: what was known when the patient came in.

The choice of sections is that of van Aken et al. (EACL 2021), as the SPONGE paper uses it.
"""

import re
from functools import lru_cache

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


def admission_note(summary: str) -> str:
    """Empty if the summary has none of the sections."""
    text, kept = f"\n{summary}", dict[str, list[str]]()
    current, start, staying = None, 0, False
    for heading in _HEADING.finditer(text):
        if (section := _section(heading[1])) is None:
            continue
        # Once the stay is being told, a line such as "Physical exam:" is part of that story.
        reopens = staying and (section != _MEDICATION or section in kept)
        if section in _KEPT and (reopens or section == current == _EXAM):
            continue
        if current:
            kept.setdefault(current, []).append(text[start : heading.start()])
        current, start = section if section in _KEPT else None, heading.end()
        staying = staying or section == "stay"
    if current:
        kept.setdefault(current, []).append(text[start:])
    if _EXAM in kept:
        kept[_EXAM] = [_before_discharge("\n".join(kept[_EXAM]))]
    bodies = (
        (name, "\n".join(part.strip() for part in kept[name]).strip())
        for name in _KEPT
        if name in kept
    )
    return "\n\n".join(f"{name}: {body}" for name, body in bodies if body.strip("_ \r\n"))


@lru_cache(maxsize=50_000)
def _section(heading: str) -> str | None:
    """A blanked heading that could be a later section's is taken for it, so that nothing leaks."""
    words = heading.lower().replace("-", " ").split()
    if not any(word.strip("_") for word in words):
        return None
    pattern = re.compile(
        " ".join(word if word.strip("_") else r"\w+(?: \w+){0,2}" for word in words)
    )
    sections = {"stay": _OF_THE_STAY, "other": _BEFORE_THE_STAY, **_KEPT}
    return next((name for name, own in sections.items() if any(map(pattern.fullmatch, own))), None)


def _before_discharge(exam: str) -> str:
    # Lower case may change the length of other scripts' letters, and so the places.
    lower = exam.lower() if exam.isascii() else "".join(c.lower()[0] for c in exam)
    first = min((at for word in ("discharge", "d/c") if (at := lower.find(word)) >= 0), default=-1)
    found = first >= 0 and _DISCHARGE_EXAM.search(lower, lower.rfind("\n", 0, first) + 1)
    return exam[: found.start()].rstrip("=-* \r\n") if found else exam
