"""Reading the codes in a file of annotations in brat's standoff format (`.ann`)."""

import re

from sponge_core.codes.parsing import ICD10, Code, normalize_code
from sponge_core.data.importers.base import ImportRequest
from sponge_core.tables.files import InputFile, read_lines
from sponge_core.tables.rows import TableInfo

_NEGATIONS = ("negation", "negated", "negative", "neg", "absent")
_YES = ("true", "yes", "1")
_ANNOTATION_ID = re.compile(r"[TERAMN#]\w*|\*")


def annotated_codes(file: InputFile, request: ImportRequest) -> list[Code]:
    """Return the codes in normalizations, annotator notes and entity types, unless negated."""
    tally, info = request.tally, TableInfo()
    codes: dict[str, list[Code]] = {}
    negated, triggers = set[str](), dict[str, str]()
    for line in filter(str.strip, read_lines(file, request.reading.encoding, info)):
        name, middle, last = [*line.rstrip("\r\n").split("\t", 2), "", ""][:3]
        words = middle.split()
        if not ((_ANNOTATION_ID.fullmatch(name) and words[1:]) or (name[:1] == "E" and words)):
            tally.leave_out("Lines of .ann files that are not annotations")
        elif name[0] == "T":
            codes.setdefault(name, []).extend(_codes_in_type(words[0], request))
        elif name[0] == "E":
            triggers[name] = words[0].partition(":")[2]
        elif name[0] == "N":
            codes.setdefault(words[1], []).extend(request.codes(" ".join(words[2:])))
        elif name[0] == "#":
            codes.setdefault(words[1], []).extend(_codes_in_remark(last, request))
        elif name[0] in "AM" and _is_negation(words):
            negated.add(words[1])
    tally.record_format(info)
    # An event and the mention that triggers it are one thing, whichever has the code or the mark.
    for event, mention in triggers.items():
        codes.setdefault(mention, []).extend(codes.pop(event, ()))
        negated |= {mention} if event in negated else set()
    for mention, mentioned in codes.items():
        tally.leave_out("Mentions with no code", count=not mentioned)
        if mention in negated:
            tally.leave_out("Negated mentions", mentioned, count=len(mentioned))
    return [code for mention in codes if mention not in negated for code in codes[mention]]


def _is_negation(words: list[str]) -> bool:
    """Return whether an attribute negates: `Negated T1`, `Negated T1 yes`, `Polarity T1 NEG`."""
    kind, _, *value = (word.lower() for word in words)
    return (kind if not value or value[0] in _YES else value[0]) in _NEGATIONS


def _codes_in_type(kind: str, request: ImportRequest) -> list[Code]:
    """Return the code that an entity's type is. brat allows no dot there, so `_` stands for it."""
    text = kind.replace("_", ".")
    if request.resolver.is_known(kind):
        return request.codes(kind)
    return request.codes(text) if ICD10.fullmatch(normalize_code(text)) else []


def _codes_in_remark(remark: str, request: ImportRequest) -> list[Code]:
    """Return a remark's codes. Its words are no code, and must not be written out as one."""
    codes = request.codes(remark)
    return [
        c for c in codes if request.resolver.is_known(c.text) or re.fullmatch(r"\S*\d\S*", c.text)
    ]
