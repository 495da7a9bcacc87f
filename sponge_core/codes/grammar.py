"""The grammar of a cell of codes.

A cell is split into pieces at signs such as `;`, and a piece into tokens: codes, words, dates.
A token's kind comes from its shape alone. `cells.py` decides which tokens are the note's codes.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sponge_core.codes.systems import SYSTEM_NAME

RULED_OUT = (
    r"ruled[ _-]out|excluded|refuted|negated|ausgeschlossen|ausschluss(?: von)?|descartad[oa]"
    r"|[ée]cart[ée]e?|[ée]limin[ée]e?|esclus[oa](?! \w)|uitgesloten|udelukket|utelukket"
    r"|utesluten|avskriven|afkræftet|poissuljettu|исключ[её]н[аоы]?|не подтвержд[её]н[аоы]?"
    r"|exclu(?:e|[ií]d[oa])?(?! \w)|wykluczon[aoey]|vyloučen[aoyé]?|ausschl\.|entered.in.error"
    r"|(?:no evidence of|kein anhalt für|keine?)(?= +[A-Z]\d\d)"
)
SUSPECTED = (
    rf"(?:not|cannot be|can't be|nicht|no|non|não|pas|niet|ikke|ej|inte|nie|не) "
    rf"(?:(?:yet|fully|sicher) )?(?:{RULED_OUT})|"
    r"suspected|rule[ _-]out|r/o|probable|possible|verdacht(?: auf)?|v\. ?a\.|sospecha(?: de)?"
    r"|suspicion(?: de)?|misstänkt|mistanke(?: om)?|подозрение(?: на)?"
)

_END = r"(?![^\W_])"
# A code's first letter may come from a Cyrillic, Greek or Turkish keyboard.
_FIRST = "[A-ZАВСЕНКМОРТХУІЈЅΑΒΕΖΗΙΚΜΝΟΡΤΥΧİı]"
_LATIN = str.maketrans("ІіЈјЅѕİı", "IiJjSsIi")
_DOTTED = r"[A-Z]\d\d\.\d"
_CHARACTER = rf"(?:(?!{_DOTTED})[\dA-Z])"
# Chinese and Japanese put no space between a title and its code.
_CODE_IN_A_WORD = rf"{_DOTTED}|(?<=[^\0-ɏ])[A-Z]\d\d"
_DECIMALS = rf"\.{_CHARACTER}{{1,4}}| ?\. ?\d\d?(?= *(?:$|[,)]))|[,_·]\d\d?(?!\.?\d)"
# A title or the next code may follow a code with no space.
_CODE_END = rf"(?-i:(?![A-Za-z\d])|(?=[A-Z][a-z]{{2}}|{_DOTTED}))"
_CATEGORY = rf"D?{_FIRST}\d[\dAB]{_CHARACTER}{{0,4}}|(?!M-[89]){_FIRST}[ -]\d\d"
_TO = r"\d\d ?- ?"
_UNITS = "mg|mcg|ml|mm|mmhg|mmol|cm|kg|(?-i:g)|iu|bpm|мг|мм|см"
# The order matters, since the first kind that fits is taken.
_KINDS = {
    "comma": ",",
    "date": rf"(?:\d\d?[./-]\d\d?[./-]\d{{2,4}}|\d\d?[./-](?:19|20)\d\d"
    rf"|(?:19|20)\d\d[./-]\d\d(?:[./-]\d\d)?)(?:T?[ \d]*:[\d:]+)?{_END}",
    "measure": rf"\d+(?:[.,/]\d+)? ?(?:%|°|(?:{_UNITS}){_END})|[12]\d\d/\d\d{_END}",
    "system": rf"(?:{SYSTEM_NAME}){_END}",
    "ruled_out": rf"(?:{RULED_OUT}){_END}",
    "suspected": rf"(?:{SUSPECTED}){_END}",
    "range": rf"(?:(?P<letter>[A-Z]){_TO}(?P=letter)|A{_TO}B|C{_TO}D|S{_TO}T|[V-X]{_TO}[W-Y])"
    rf"\d\d(?!\.\d){_END}|(?P<stem>[A-Z]\d\d)\.\d ?- ?(?P=stem)\.\d{_END}",
    "foreign": rf"(?:(?:M[ -]?)?[89]\d{{3}}/\d|\d-\d\d\w(?:\.\w\w?)?|\d{{4,5}}-\d"
    rf"|\w{{3}}\.\.(?:\d\d)?(?!\.)){_END}",
    "code": rf"(?:{_CATEGORY})(?:{_DECIMALS})?{_CODE_END}",
    "number": rf"\d+(?:\.[\dX]+)?{_END}",
    "mark": r"(?:[AGVZ][LRB]?|[LRB][AGVZ]?)(?![\w']|[-./]\w)",
    # A word runs on over a hyphen or a slash, as in COVID-19, unless a code starts there.
    "word": rf"[^\W_](?:(?!{_CODE_IN_A_WORD})\w)*(?:[-./'](?!{_FIRST}\d\d|\d{{3}}\.\d)\w+)*",
}
_TOKEN = re.compile("|".join(f"(?P<{kind}>{form})" for kind, form in _KINDS.items()), re.IGNORECASE)
_TOKEN_START = re.compile(r"[^\W_]|,")
_UP_TO_COMMA, _UP_TO_SPACE = re.compile(r"[^,]{1,200}"), re.compile(r"""[^\s,\]}'"]{1,200}""")
_SEPARATOR = re.compile(r"""[;\n\r\t¦]+|(?<!/sct)\||['"]\s{0,9},\s{0,9}['"](?!\w+['"]:)""")
# HL7 version 2 writes code^title^system, and calls ICD-10 "I10".
_HL7_SYSTEM = re.compile(r"(\^[^^~]{0,250})\^I(?:10|9)C?(?![\w.])")
_DASH = re.compile("[‐-―−]")
_DECIMAL_COMMA = re.compile(r"(\d{3}),(\d\d?)")


class Token(NamedTuple):
    """A word, a code or the like, with the signs between it and the token before."""

    kind: str
    """A key of `_KINDS`, or `known` for a category or one of the clinic's own codes."""
    text: str
    lead: str


class Tokens(list[Token]):
    """The tokens of one piece of a cell. A place is a token's index."""

    def __init__(self, piece: str, is_known: Callable[[str], bool]) -> None:
        super().__init__(_tokens_of(piece, is_known))
        self._tail = piece[sum(len(token.lead) + len(token.text) for token in self) :]

    def kind(self, place: int) -> str:
        """Return a token's kind. Both ends of the piece count as commas."""
        return self[place].kind if 0 <= place < len(self) else "comma"

    def signs_after(self, place: int) -> str:
        """Return the spaces and punctuation that follow a token."""
        return self[place + 1].lead if place + 1 < len(self) else self._tail

    def is_bracketed(self, place: int) -> bool:
        """Return whether a token stands alone in brackets."""
        is_closed = place + 1 == len(self) or self.signs_after(place).startswith((")", "]"))
        return self[place].lead.endswith(("(", "[")) and is_closed


def pieces_of(cell: str) -> list[str]:
    """Split a cell at the signs that always divide diagnoses. A comma may be part of a title."""
    pieces = _SEPARATOR.split(_HL7_SYSTEM.sub(r"\1", unicodedata.normalize("NFKC", cell)))
    return [piece for raw in pieces if (piece := raw.strip(" []{}'\""))]


def _tokens_of(piece: str, is_known: Callable[[str], bool]) -> Iterator[Token]:
    """Yield a piece's tokens. `is_known` recognizes codes of any shape, such as a clinic's own."""
    if number := _DECIMAL_COMMA.fullmatch(piece := _DASH.sub("-", piece)):
        piece = f"{number[1]}.{number[2]}"
    end, after_comma = 0, True
    while start := _TOKEN_START.search(piece, end):
        match = _TOKEN.match(piece, start.start())
        assert match is not None
        kind, text = str(match.lastgroup), match[0]
        for extent in (_UP_TO_COMMA, _UP_TO_SPACE) if after_comma else (_UP_TO_SPACE,):
            longer = extent.match(piece, start.start())
            is_longer = longer and (len(longer[0].strip(" )*†+!.")) > len(text) or kind != "code")
            if longer and is_longer and kind != "mark" and is_known(longer[0]):
                kind, text = "known", longer[0].rstrip(" )")
                break
        yield Token(kind, text, piece[end : start.start()])
        end, after_comma = start.start() + len(text), kind == "comma"


def tidy(code: str) -> str:
    """Return a token of the kind `code` in Latin letters, with a plain dot and no spaces."""
    return re.sub("[,_·]", ".", re.sub("[ -]", "", code)).translate(_LATIN)
