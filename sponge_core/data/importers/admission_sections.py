"""Cutting a MIMIC-IV discharge summary down to what was known on admission.

The choice of sections is that of van Aken et al. (EACL 2021), as the SPONGE paper uses it. A
summary follows a template: the admission's sections, the account of the stay, the medications on
admission, and the discharge. Its text also has lines that only look like the template's headings,
and de-identification blanks some words of both to `___`.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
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
_BEFORE_EXAM = ("FAMILY HISTORY", "SOCIAL HISTORY")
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
_SECTION_OF = {phrase: section for section, phrases in _SECTIONS.items() for phrase in phrases}
_EVERYDAY = ("results", "hospital course", "facility")
"""Headings of the stay that a history uses too, as for another hospital's findings."""

_RULE = "=-* \r\n"
"""The characters of a line that only divides the text."""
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
    """Whether it is neither blanked nor a line that a history may have too."""


def admission_note(summary: str, tally: Tally | None = None) -> str:
    """Return a summary's admission sections under fixed headings, or nothing if it has none.

    `tally` counts the sections that are left out for standing only in the account of the stay.
    """
    text = f"\n{summary}"
    headings, lines = _headings(text)
    parts, only_in_stay = _outline(tuple(headings))
    kept: dict[str, list[str]] = {}
    for section, first, following in parts:
        end = lines[following].start() if following < len(lines) else len(text)
        kept.setdefault(section, []).append(text[lines[first].end() : end])
    if _EXAM in kept:
        kept[_EXAM] = _without_discharge("\n".join(kept[_EXAM]))
    bodies = {name: "\n".join(map(str.strip, kept.get(name, ()))).strip() for name in _KEPT}
    sections = (f"{name}: {body}" for name, body in bodies.items() if body.strip("_ \r\n"))
    if tally and only_in_stay:
        tally.leave_out("Admission sections within the account of the stay", count=only_in_stay)
    return "\n\n".join(sections)


def _headings(text: str) -> tuple[list[_Heading], list[re.Match[str]]]:
    """Return the lines that may be headings, and where in the text each of them is."""
    candidates = [(m, fits) for m in _HEADING.finditer(text) if (fits := _fitting_headings(m[1]))]
    taken = {fits[0].section for _, fits in candidates if fits[0].is_sure}
    headings: list[_Heading] = []
    lines: list[re.Match[str]] = []
    for place, (line, fits) in enumerate(candidates, start=1):
        if not (heading := fits[0]).is_sure:
            is_in_exam = bool(headings) and headings[-1].section == _EXAM
            is_in_exam = is_in_exam and bool(text[lines[-1].end() : line.start()].strip(_RULE))
            later = [fits for _, fits in candidates[place:]]
            if not (section := _doubtful_section(fits, headings, later, taken, is_in_exam)):
                continue
            heading = _Heading(section, is_sure=False)
            taken.add(section)
        headings.append(heading)
        lines.append(line)
    return headings, lines


def _doubtful_section(
    fits: Sequence[_Heading],
    earlier: Sequence[_Heading],
    later: Sequence[Sequence[_Heading]],
    taken: set[str],
    is_in_exam: bool,
) -> str | None:
    """Choose the section that a doubtful line starts, among those not `taken` by another line."""
    sections = [heading.section for heading in fits]
    free = [section for section in sections if section in _OF_THE_STAY or section not in taken]
    if _MEDICATION in sections:
        # "___ on admission" may as well be about the exam or the laboratory's results.
        is_in_place = bool(later) and later[0][0].section == _TO_TAKE
        if is_in_place and any(heading.section == _COURSE for heading in earlier):
            return _MEDICATION
        if any([heading.section for heading in line] == [_MEDICATION] for line in later):
            free = [section for section in free if section != _MEDICATION]
    elif not free and _EXAM in sections:
        if is_in_exam:
            # A second, blanked heading of an exam may be that of the exam at discharge.
            return _RESULTS
        if earlier and earlier[-1].section in _BEFORE_EXAM:
            # The template's own heading is blanked, and a later line only repeats it.
            return _EXAM
    return free[0] if free else None


@lru_cache(maxsize=50_000)
def _fitting_headings(line: str) -> tuple[_Heading, ...]:
    """Return the headings that a line may be. A blank in it stands for up to three words."""
    words = line.lower().replace("-", " ").split()
    if not any(word.strip("_") for word in words):
        return ()
    phrase = " ".join(words)
    if "_" not in phrase:
        section = _SECTION_OF.get(phrase)
        return (_Heading(section, phrase not in _EVERYDAY),) if section else ()
    pattern = re.compile(
        " ".join(word if word.strip("_") else r"\w+(?: \w+){0,2}" for word in words)
    )
    sections = (name for name in _SECTIONS if any(map(pattern.fullmatch, _SECTIONS[name])))
    return tuple(_Heading(section, is_sure=False) for section in sections)


# Summaries follow a template, so few orders of headings occur.
@lru_cache(maxsize=10_000)
def _outline(headings: tuple[_Heading, ...]) -> tuple[list[tuple[str, int, int]], int]:
    """Return the parts to keep, and how many admission sections stand only in the stay.

    A part is its section, the place of its heading, and the place of the heading that ends it.
    """
    stay = _start_of_stay(headings)
    starts = _admission_starts(headings, stay)
    has_medication = any(headings[place].section == _MEDICATION for place in starts)
    starts += _stay_starts(headings, stay, has_medication)
    parts = [
        (headings[first].section, first, following)
        for first, following in pairwise([*starts, len(headings)])
        if headings[first].section in _KEPT
    ]
    in_stay = {heading.section for heading in headings[stay:] if heading.section in _KEPT}
    return parts, len(in_stay - {section for section, _, _ in parts})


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


def _admission_starts(headings: Sequence[_Heading], stay: int) -> list[int]:
    """Return the places of the headings before the stay that start a section, and are not text."""
    in_stay = {heading.section for heading in headings[stay:]}
    starts: list[int] = []
    seen = set[str]()
    for place, heading in enumerate(headings[:stay]):
        section, current = heading.section, headings[starts[-1]].section if starts else None
        if section in _OF_THE_STAY:
            # What the stay does not tell later on may be the stay's own, out of its usual order.
            is_text = section in in_stay or not heading.is_sure
            is_text = is_text and not (current == _EXAM and section != _DISCHARGE)
        elif section in (_HEAD, _PROCEDURE):
            is_text = _ILLNESS in seen and (section == _HEAD or section in seen)
        else:
            is_text = section == current == _EXAM
        if not is_text:
            starts.append(place)
            seen.add(section)
    return starts


def _stay_starts(headings: Sequence[_Heading], stay: int, has_medication: bool) -> list[int]:
    """Return the places of the stay's own headings, and of that of the medications on admission.

    Any other line such as "Physical exam:" is part of the account of the stay.
    """
    own = {
        place: section
        for place, (section, _) in enumerate(headings[stay:], start=stay)
        if section not in _KEPT or section == _MEDICATION
    }
    places = [place for place, section in own.items() if section == _MEDICATION]
    as_in_template = [a for a, b in pairwise(own) if (own[a], own[b]) == (_MEDICATION, _TO_TAKE)]
    chosen = as_in_template[:1] or ([] if has_medication else places[:1])
    return [place for place, section in own.items() if section != _MEDICATION or place in chosen]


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
    admission = "admission" in lower[match.end() :] and _ADMISSION_EXAM.search(lower, match.end())
    if admission and not _ADMISSION_EXAM.search(lower, 0, match.start()):
        again = _DISCHARGE_EXAM.search(lower, admission.end())
        parts.append(exam[admission.start() : again.start() if again else None])
    return [part.rstrip(_RULE) for part in parts]
