"""Reading the diagnosis codes in a cell, among the titles, dates and marks that stand with them."""

import re

from sponge_core.codes import first_cells
from sponge_core.codes.certainty import is_mark, with_certainty_words, with_mark
from sponge_core.codes.cross_references import cross_references
from sponge_core.codes.grammar import Tokens, pieces_of, tidy
from sponge_core.codes.parsing import ANOTHER_SYSTEM, Code, normalize_code
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.systems import SYSTEMS, system_of_shape, version_named
from sponge_core.placeholders import is_placeholder
from sponge_core.reading_rules import FIRST_RULES

IN_A_TITLE = "taken for part of a title"
A_CROSS_REFERENCE = "taken for a cross-reference"
A_QUANTITY = "taken for a quantity"
A_YEAR = "taken for a year"
YEAR = re.compile(r"(?:19|20)\d\d")
FLOAT = re.compile(r"(?<![\w.])(\d{4,})\.0+(?![\d.])")
"""A code that pandas or a statistics package wrote as a decimal number: `4019.0`."""

# Most cells hold nothing but codes, which need not be scanned token by token.
_PLAIN_CODE = re.compile(r"[A-Z]\d\d\.[\dA-Z]{1,4}|(?!M[89]\d{4})[A-Z]\d{2,5}[ADS]?", re.ASCII)
_PLAIN_LIST = re.compile(rf"(?:(?:{_PLAIN_CODE.pattern})(?:[;,| ]++|$))++", re.ASCII)
_DOTTED_NUMBERS = re.compile(r"\w+(?:\.\d+){2,}")
_LONGEST_WORDS = 500
_CODE_KINDS = ("code", "number", "known", "range", "foreign")
# Vertebrae, vitamins, genes and viruses whose names are also ICD-10 codes.
_CLINICAL_TERM = re.compile(r"[TD]1[012]|B1[29]|B27|P16|P53|Q10|T21|O157|G20210A|S100|V600")
_VERTEBRA = re.compile(r"[TD]1[012]")
_SPINE = re.compile(r"S[23][2-4]|M4[0-9]|M5[0-4]|M80|T08")
_VITAMIN = re.compile(r"(?i)vitamin[ae]?$|витамина?$")
_WORD_LIKE = re.compile(r"[^\W\d_]{4}|^(?!.*\d\d)")
_ONLY_ICD10 = re.compile(r"(?!V|E[089])[A-Z]\d\d")
_FIVE_DIGITS = re.compile(r"\d{4}[1-9]")
# How `Code.self_contained` writes a code of another system, which may have any shape.
_WITH_SYSTEM = re.compile(
    rf"(?:OTHER:(?P<local>.+?)|(?P<system>{'|'.join(SYSTEMS)}):(?P<code>[^\s,]+))"
    r"(?P<ruled_out> \(ruled out\))?"
)


def read_cell(cell: str, version: int, resolver: Resolver) -> tuple[Code, ...]:
    """Return a cell's codes, which are of the ICD `version` unless the cell names another.

    What only looks like a code is returned as `skipped`, and words with no code as one code.
    """
    if resolver.rules == FIRST_RULES:
        return tuple(first_cells.parse_codes(cell, version, resolver.is_known))
    if resolver.is_known(cell):
        return (Code(cell.strip(), version),)
    if _PLAIN_LIST.fullmatch(cell):
        return tuple([Code(text, version) for text in _PLAIN_CODE.findall(cell)])
    return tuple(code for piece in pieces_of(cell) for code in _read(piece, version, resolver))


def is_real(code: Code, resolver: Resolver) -> bool:
    """Return whether a code exists as it stands, and not only when it is cut short."""
    # A study's own label covers all that starts like it, so the default map is asked.
    matches = Resolver().by_version(code).values()
    return any(match.way != "ancestor" for match in matches) or resolver.is_known(code.text)


def is_whole_icd9(digits: str) -> bool:
    """Return whether digits are a whole ICD-9-CM code, such as 486, and not a heading like 250."""
    match = Resolver().by_version(Code(digits, 9)).get(9)
    return match is not None and match.way == "exact"


def _read(piece: str, version: int, resolver: Resolver) -> list[Code]:
    if resolver.is_known(piece):
        return [Code(piece, version)]
    if is_placeholder(piece) or piece == "0" or not any(map(str.isalnum, piece)):
        return []
    if other := _WITH_SYSTEM.fullmatch(piece):
        text, ruled_out = other["local"] or other["code"], bool(other["ruled_out"])
        return [Code(text, ANOTHER_SYSTEM, ruled_out, system=other["system"] or "")]
    if version == ANOTHER_SYSTEM and _DOTTED_NUMBERS.fullmatch(piece):
        return [Code(piece, version)]
    codes = _Piece(FLOAT.sub(r"\1", piece), version, resolver).codes()
    if all(code.skipped for code in codes):
        codes.append(Code(piece[:_LONGEST_WORDS], version))
    return codes


class _Piece:
    """Picks the codes among a piece's tokens, with stricter rules for those inside a title."""

    def __init__(self, piece: str, version: int, resolver: Resolver) -> None:
        self._version, self._resolver = version, resolver
        self._tokens = Tokens(piece, resolver.is_known)
        self._has_words = any(t.kind == "word" and _WORD_LIKE.search(t.text) for t in self._tokens)
        self._has_letter_code = any(token.kind == "code" for token in self._tokens)
        self._codes: dict[int, Code] = {}
        """The codes that are taken, by the place of their tokens."""

    def codes(self) -> list[Code]:
        """Return the codes that are taken, and then those that are skipped."""
        skipped, in_title, system = [], False, (self._version, "")
        references = cross_references(self._tokens) if self._has_letter_code else set()
        for place, token in enumerate(self._tokens):
            if token.kind == "system":
                system = self._name_system(place) or system
                in_title = in_title and self._tokens.kind(place + 1) not in _CODE_KINDS
            elif token.kind == "mark" and is_mark(self._tokens, place, self._codes):
                self._mark_last_code(token.text.upper())
            elif code := self._code_at(place, in_title, *system):
                if place in references:
                    skipped.append(code._replace(skipped=A_CROSS_REFERENCE))
                elif code.skipped:
                    skipped.append(code)
                else:
                    self._codes[place], in_title = code, False
            elif token.kind in ("word", "mark"):
                in_title = True
        return [*with_certainty_words(self._tokens, self._codes), *skipped]

    def _last_text(self) -> str:
        """Return the normalized text of the last code that was taken, or else a blank."""
        return normalize_code(self._codes[next(reversed(self._codes))].text) if self._codes else ""

    def _name_system(self, place: int) -> tuple[int, str] | None:
        """Return the system of the codes that follow, or else give it to the code before."""
        named = version_named(self._tokens[place].text)
        if self._tokens.kind(place + 1) in (*_CODE_KINDS, "word") and not self._tokens.is_bracketed(
            place
        ):
            follows = self._tokens[place + 1]
            return named if follows.kind != "word" or not follows.text.isalpha() else None
        if named and self._codes and (self._tokens.is_bracketed(place) or place - 1 in self._codes):
            last = next(reversed(self._codes))
            self._codes[last] = self._codes[last]._replace(version=named[0], system=named[1])
        return None

    def _code_at(self, place: int, in_title: bool, version: int, system: str) -> Code | None:
        """Return the code that a token is, `skipped` if it only looks like one, or None."""
        token = self._tokens[place]
        if token.kind not in (*_CODE_KINDS, "word"):
            return None
        text = tidy(token.text) if token.kind == "code" else token.text.replace(" - ", "-")
        code = Code(text, version, system=system)
        if system and self._tokens.kind(place - 1) == "system":
            return code
        if token.kind == "known":
            return code if not in_title or any(map(str.isdigit, text)) else None
        if token.kind == "range":
            return code._replace(skipped=IN_A_TITLE) if in_title else code
        is_term = token.kind == "word" and (in_title or self._tokens.kind(place + 1) == "word")
        shaped = None if is_term or version == ANOTHER_SYSTEM else system_of_shape(text)
        if shaped and (token.kind == "foreign" or not is_real(code, self._resolver)):
            return code._replace(version=ANOTHER_SYSTEM, system=shaped)
        if token.kind == "code":
            return self._letter_code(place, code, in_title)
        if token.kind == "number":
            return self._number(place, code, in_title)
        return code if not in_title and self._is_odd_code(place) else None

    def _letter_code(self, place: int, code: Code, in_title: bool) -> Code | None:
        """Take a code with a dot anywhere, and one without unless it reads as part of a title."""
        token, among_words = self._tokens[place], in_title or self._tokens.kind(place + 1) == "word"
        is_spaced = token.text[1] in " -"
        if not among_words or ("." in code.text and not (in_title and is_spaced)):
            return code
        if in_title and is_spaced and token.text.islower():
            return None
        if _VERTEBRA.fullmatch(code.text) and _SPINE.match(self._last_text()):
            return code._replace(skipped=IN_A_TITLE)
        real = is_real(code, self._resolver)
        if real and self._tokens.is_bracketed(place):
            return code
        is_term = self._is_clinical_term(place, code, in_title)
        is_plain = re.fullmatch(r"\w\d{2,4}", code.text) and code.text.isupper()
        is_only = is_plain and not self._codes and self._tokens.kind(place + 1) == "comma"
        if not is_term and (real or is_only or not in_title):
            return code
        is_listed = self._resolver.by_version(code) or (is_plain and not is_term)
        return code._replace(skipped=IN_A_TITLE) if is_listed else None

    def _is_clinical_term(self, place: int, code: Code, in_title: bool) -> bool:
        """Return whether a code among words is rather the `T12` of "T12 fracture" or the like."""
        token = self._tokens[place]
        is_listed = _CLINICAL_TERM.fullmatch(normalize_code(code.text)) is not None
        if not in_title:
            following = self._tokens[place + 1]
            return is_listed and following.lead == " " and following.text.islower()
        if re.search(r"[:=,(]| -", token.lead) or self._tokens.kind(place - 1) == "comma":
            return False
        is_spaced = token.text[1] in " -" and "." not in code.text
        return is_listed or is_spaced or bool(_VITAMIN.match(self._tokens[place - 1].text))

    def _number(self, place: int, code: Code, in_title: bool) -> Code | None:
        """Take a number as an ICD-9 code unless it is a year, a rank or a quantity in a title."""
        alone = self._tokens.kind(place - 1) == self._tokens.kind(place + 1) == "comma"
        if len(code.text.partition(".")[0]) < 3:
            in_a_list = not (self._has_words or self._has_letter_code) and len(code.text) > 1
            return code if in_a_list or (alone and not in_title and "." in code.text) else None
        first, real = next(iter(self._codes.values()), None), is_real(code, self._resolver)
        if YEAR.fullmatch(code.text) and self._tokens.kind(place - 1) != "system":
            beside_others = self._has_letter_code or (first and not first.text.isdigit())
            if in_title or beside_others or (first and self._tokens.is_bracketed(place)):
                return code._replace(skipped=A_YEAR) if real else None
        is_short = len(code.text) == 3 and self._tokens.kind(place - 1) not in ("comma", "system")
        if is_short and real and code.version != 9 and _ONLY_ICD10.match(self._last_text()):
            return code._replace(skipped=A_QUANTITY)
        if not in_title:
            # Cut short, the office visit 99213 of CPT would be ICD-9's heat syncope.
            is_foreign = not (real or code.version) and _FIVE_DIGITS.fullmatch(code.text)
            return code._replace(version=ANOTHER_SYSTEM) if is_foreign else code
        if "." in code.text:
            fits = not self._has_letter_code or self._tokens.is_bracketed(place)
        elif first:
            # In "4280 CHF, rate 140" the last number has no title of its own.
            has_title = self._tokens.kind(place + 1) == "word" or self._tokens.is_bracketed(place)
            fits = first.text.isdigit() and (has_title or not is_short or is_whole_icd9(code.text))
        else:
            fits = not self._has_letter_code and self._tokens.kind(place + 1) != "word"
        return (code if fits else code._replace(skipped=IN_A_TITLE)) if real else None

    def _is_odd_code(self, place: int) -> bool:
        """Return whether a word is a code of no known shape, such as a local or mistyped one."""
        text = self._tokens[place].text
        if self._tokens.kind(place - 1) == self._tokens.kind(place + 1) == "comma":
            is_word = len(self._tokens) > 1 and re.search(r"[^\W\d_]{4}|[^\0-\x7f]", text)
            return (any(map(str.isdigit, text)) and not is_word) or (
                text.isupper() and len(text) < 5
            )
        return not self._has_words and not _WORD_LIKE.search(text)

    def _mark_last_code(self, marks: str) -> None:
        """Apply German marks: A rules a code out, G, V and Z give certainty, L, R, B the side."""
        place = next(reversed(self._codes))
        code = self._codes[place]
        longer = code._replace(text=code.text + marks)
        if len(normalize_code(code.text)) == 6 and is_real(longer, self._resolver):
            # No German code is that long, so the letter is ICD-10-CM's seventh character.
            self._codes[place] = longer
        elif certainty := marks.strip("LRB"):
            self._codes[place] = with_mark(code, certainty)
