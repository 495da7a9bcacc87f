"""Cutting a MIMIC-IV discharge summary down to what was known on admission.

The choice of sections is that of van Aken et al. (EACL 2021), as the SPONGE paper uses it. A
summary follows a template: the admission's sections, the account of the stay, the medications on
admission, and the discharge. Its text also has lines that only look like the template's headings,
and de-identification blanks some words of both to `___`.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from sponge_core.data.importers.tally import Tally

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
_ILLNESS, _EXAM, _MEDICATION = "PRESENT ILLNESS", "PHYSICAL EXAM", "MEDICATION ON ADMISSION"
_HEAD, _PROCEDURE = "head", "procedure"
_RESULTS, _COURSE, _TO_TAKE, _DISCHARGE = "results", "course", "to take", "discharge"
_OF_THE_STAY = (_RESULTS, _COURSE, _TO_TAKE, _DISCHARGE)
# A partly blanked heading is first tried as one of the stay, so that nothing of the stay leaks.
_SECTIONS = {
    _RESULTS: ("pertinent results", "results"),
    _COURSE: ("brief hospital course", "hospital course"),
    _TO_TAKE: ("discharge medications", "medications on discharge"),
    _DISCHARGE: ("discharge disposition", "facility", "discharge diagnosis", "discharge diagnoses",
                 "final diagnosis", "discharge condition", "discharge instructions",
                 "followup instructions", "follow up instructions", "transitional issues"),
    _HEAD: ("attending", "service"),
    _PROCEDURE: ("major surgical or invasive procedure",),
    **_KEPT,
}  # fmt: skip
_EVERYDAY = ("results", "hospital course", "facility")
"""Headings of the stay that a history uses too, as for another hospital's findings."""

_HEADING = re.compile(r"\n[ \t]*+([A-Za-z_][A-Za-z_ -]{2,45}+):")
_DISCHARGE_EXAM = re.compile(
    r"^\W*+(?:[a-z_]+\W+){0,3}?(?:on|at|upon|of|to|for) (?:the )?(?:discharge|d/c)\b"
    r"|\b(?:on|at|upon|prior to|time of|day of) (?:discharge|d/c)\b"
    r"|\b(?:discharge|d/c) (?:physical|exam|pe\b|vital|vs\b|weight|labs|day|___)"
    r"|^\W*+(?:(?:physical )?exam\w*\W+)?discharge *+(?:[^\w\s,.]|$)",
    re.MULTILINE,
)
_ADMISSION_EXAM = re.compile(
    r"^\W*+(?:(?:physical )?exam\w*\W+)?(?:(?:on|at|upon) )?admission"
    r"(?: physical)?(?: exam\w*| pe)? *+(?::|\W*$)",
    re.MULTILINE,
)


class _Heading(NamedTuple):
    section: str
    is_sure: bool
    """Whether it is neither blanked nor an everyday line."""
    start: int
    end: int


def admission_note(summary: str, tally: Tally | None = None) -> str:
    """Return a summary's admission sections under fixed headings, or nothing if it has none.

    `tally` counts the sections that are left out for standing only in the account of the stay.
    """
    text = f"\n{summary}"
    headings = _headings(text)
    stay = _start_of_stay(headings)
    starts = _admission_headings(headings, stay)
    starts += _stay_headings(headings[stay:], any(h.section == _MEDICATION for h in starts))
    kept: dict[str, list[str]] = {}
    for place, heading in enumerate(starts, start=1):
        if heading.section in _KEPT:
            end = starts[place].start if place < len(starts) else len(text)
            kept.setdefault(heading.section, []).append(text[heading.end : end])
    if _EXAM in kept:
        kept[_EXAM] = _without_discharge("\n".join(kept[_EXAM]))
    bodies = {name: "\n".join(map(str.strip, kept.get(name, ()))).strip() for name in _KEPT}
    sections = (f"{name}: {body}" for name, body in bodies.items() if body.strip("_ \r\n"))
    if tally:
        in_stay = {h.section for h in headings[stay:] if h.section in _KEPT} - kept.keys()
        tally.leave_out("Admission sections within the account of the stay", count=len(in_stay))
    return "\n\n".join(sections)


def _headings(text: str) -> list[_Heading]:
    """Return the lines that may be headings. A blanked one starts no section that has its own."""
    lines = [(m, *fit) for m in _HEADING.finditer(text) if (fit := _fitting_sections(m[1]))[0]]
    taken = {sections[0] for _, sections, is_sure in lines if is_sure}
    headings: list[_Heading] = []
    for place, (match, sections, is_sure) in enumerate(lines, start=1):
        free = [s for s in sections if is_sure or s in _OF_THE_STAY or s not in taken]
        if _MEDICATION in sections and not is_sure:
            # "___ on admission" may as well be about the exam or the laboratory's results.
            is_in_place = place < len(lines) and lines[place][1][0] == _TO_TAKE
            is_last = all(later != (_MEDICATION,) for _, later, _ in lines[place:])
            if is_in_place and any(heading.section == _COURSE for heading in headings):
                free = [_MEDICATION]
            elif not is_last:
                free = [section for section in free if section != _MEDICATION]
        elif not free and _EXAM in sections and _is_in_exam(text, headings, match.start()):
            # A second, blanked heading of an exam may be that of the exam at discharge.
            free = [_RESULTS]
        if free:
            headings.append(_Heading(free[0], is_sure, *match.span()))
            taken.add(free[0])
    return headings


def _is_in_exam(text: str, headings: Sequence[_Heading], position: int) -> bool:
    """Return whether the last heading is the exam's, and has some text before `position`."""
    last = headings[-1] if headings else None
    return bool(last and last.section == _EXAM and text[last.end : position].strip("=-* \r\n"))


@lru_cache(maxsize=50_000)
def _fitting_sections(line: str) -> tuple[tuple[str, ...], bool]:
    """Return the sections that a line may start, and whether it is sure to be a heading."""
    words = line.lower().replace("-", " ").split()
    if not any(word.strip("_") for word in words):
        return (), False
    pattern = re.compile(
        " ".join(word if word.strip("_") else r"\w+(?: \w+){0,2}" for word in words)
    )
    sections = tuple(name for name in _SECTIONS if any(map(pattern.fullmatch, _SECTIONS[name])))
    return sections, "_" not in line and " ".join(words) not in _EVERYDAY


def _start_of_stay(headings: Sequence[_Heading]) -> int:
    """Return the place of the first heading of the stay after which the admission does not go on.

    It goes on if a section that was still missing comes before a sure heading of the results or the
    course. After a doubtful heading, two such sections before any sure heading are enough.
    """
    firsts = {h.section: at for at, h in reversed(list(enumerate(headings))) if h.section in _KEPT}
    firsts.pop(_MEDICATION, None)
    sure = [at for at, h in enumerate(headings) if h.section in _OF_THE_STAY and h.is_sure]
    openings = [at for at in sure if headings[at].section in (_RESULTS, _COURSE)]
    courses = [at for at in openings if headings[at].section == _COURSE]
    last_opening = (courses or openings or [-1])[-1]
    first_sure = sure[0] if sure else len(headings)
    for place in (at for at, heading in enumerate(headings) if heading.section in _OF_THE_STAY):
        later = [at for at in firsts.values() if at > place]
        if not any(at < last_opening for at in later) and sum(at < first_sure for at in later) < 2:
            return place
    return len(headings)


def _admission_headings(headings: Sequence[_Heading], stay: int) -> list[_Heading]:
    """Return the headings before the stay that start a section. The others are lines of text."""
    in_stay = {heading.section for heading in headings[stay:]}
    starts: list[_Heading] = []
    seen = set[str]()
    for heading in headings[:stay]:
        section, current = heading.section, starts[-1].section if starts else None
        if section in _OF_THE_STAY:
            # What the stay does not tell later on may be the stay's own, out of its usual order.
            is_text = section in in_stay or not heading.is_sure
            is_text = is_text and not (current == _EXAM and section != _DISCHARGE)
        elif section in (_HEAD, _PROCEDURE):
            is_text = _ILLNESS in seen and (section == _HEAD or section in seen)
        else:
            is_text = section == current == _EXAM
        if not is_text:
            starts.append(heading)
            seen.add(section)
    return starts


def _stay_headings(headings: Sequence[_Heading], has_medication: bool) -> list[_Heading]:
    """Return the stay's own headings, and that of the medications on admission among them.

    Any other line such as "Physical exam:" is part of the account of the stay.
    """
    own = [h for h in headings if h.section not in _KEPT or h.section == _MEDICATION]
    places = [at for at, heading in enumerate(own) if heading.section == _MEDICATION]
    as_in_template = [at for at in places if _TO_TAKE in (h.section for h in own[at + 1 : at + 2])]
    chosen = as_in_template[:1] or ([] if has_medication else places[:1])
    return [h for at, h in enumerate(own) if h.section != _MEDICATION or at in chosen]


def _without_discharge(exam: str) -> list[str]:
    """Return the parts of the physical exam that were not done at discharge."""
    # In some scripts, lowering a letter makes it longer, which would shift the positions.
    lower = exam.lower() if exam.isascii() else "".join(c.lower()[0] for c in exam)
    first = min((at for word in ("discharge", "d/c") if (at := lower.find(word)) >= 0), default=-1)
    match = first >= 0 and _DISCHARGE_EXAM.search(lower, lower.rfind("\n", 0, first) + 1)
    if not match:
        return [exam]
    parts = [exam[: match.start()]]
    # Some summaries give the exam at discharge first.
    if not _ADMISSION_EXAM.search(lower, 0, match.start()) and (
        admission := _ADMISSION_EXAM.search(lower, match.end())
    ):
        again = _DISCHARGE_EXAM.search(lower, admission.end())
        parts.append(exam[admission.start() : again.start() if again else None])
    return [part.rstrip("=-* \r\n") for part in parts]
