"""Reading the diagnosis codes in a cell, among the titles, dates and marks that stand with them."""

import re

from sponge_core.codes import first_cells
from sponge_core.codes.grammar import pieces_of, tidy, tokens_of
from sponge_core.codes.parsing import ANOTHER_SYSTEM, Code, normalize_code
from sponge_core.codes.resolver import Resolver
from sponge_core.codes.systems import SYSTEMS, system_of_shape, version_named
from sponge_core.placeholders import is_placeholder
from sponge_core.reading_rules import FIRST_RULES

IN_A_TITLE = "taken for part of a title"
A_YEAR = "taken for a year"
YEAR = re.compile(r"(?:19|20)\d\d")
FLOAT = re.compile(r"(?<![\w.])(\d{4,})\.0+(?![\d.])")
"""A code that pandas or a statistics package wrote as a decimal number: `4019.0`."""

# Most cells hold nothing but codes, which need not be scanned token by token.
_PLAIN_CODE = re.compile(r"[A-Z]\d\d\.[\dA-Z]{1,4}|(?!M[89]\d{4})[A-Z]\d{2,5}[ADS]?", re.ASCII)
_PLAIN_LIST = re.compile(rf"(?:(?:{_PLAIN_CODE.pattern})(?:[;,| ]++|$))++", re.ASCII)
_LONGEST_WORDS = 500
_CODE_KINDS = ("code", "number", "known", "range", "foreign")
# Vertebrae, vitamins, genes and viruses whose names are also ICD-10 codes.
_CLINICAL_TERM = re.compile(r"[TD]1[012]|B1[29]|B27|P16|P53|Q10|T21|O157|G20210A")
_VITAMIN = re.compile(r"(?i)vitamin[ae]?$|витамина?$")
# What follows an A that starts an English title, as in "A Fib".
_AFTER_ENGLISH_A = re.compile(
    r"(?i:fib\w*|flut\w*|tach|strep|v)|(?!links|rechts|beids)[a-zà-ÿ]{3,}"
)
_ENGLISH_SHORTHAND = {"RA": ("M05", "M06", "M08"), "AR": ("I06", "I35"), "AL": ("E85",)}
_BEFORE_A_DIAGNOSIS = re.compile(r"(?i)ausschluss|verdacht|v\.|r/o|rule.out|sospecha|suspicion")
# The titles of these codes say "suspected" and "ruled out", and the codes still hold.
_OBSERVATIONS = ("Z03", "Z04", "Z05", "V29", "V71", "V89")
_WORD_LIKE = re.compile(r"[^\W\d_]{4}|^(?!.*\d\d)")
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


def _read(piece: str, version: int, resolver: Resolver) -> list[Code]:
    if resolver.is_known(piece):
        return [Code(piece, version)]
    if is_placeholder(piece) or piece == "0" or not any(map(str.isalnum, piece)):
        return []
    if other := _WITH_SYSTEM.fullmatch(piece):
        text, ruled_out = other["local"] or other["code"], bool(other["ruled_out"])
        return [Code(text, ANOTHER_SYSTEM, ruled_out, system=other["system"] or "")]
    codes = _Piece(FLOAT.sub(r"\1", piece), version, resolver).codes()
    if all(code.skipped for code in codes):
        codes.append(Code(piece[:_LONGEST_WORDS], version))
    return codes


class _Piece:
    """The tokens of one piece of a cell. A token that stands among words needs more to count."""

    def __init__(self, piece: str, version: int, resolver: Resolver) -> None:
        self._version, self._resolver = version, resolver
        self._tokens = list(tokens_of(piece, resolver.is_known))
        self._has_words = any(t.kind == "word" and _WORD_LIKE.search(t.text) for t in self._tokens)
        self._has_letter_code = any(token.kind == "code" for token in self._tokens)
        self._codes: dict[int, Code] = {}
        """The codes that are taken, by the place of their tokens."""

    def codes(self) -> list[Code]:
        """Return the codes that are taken, and then those that are skipped."""
        skipped, in_title, system = [], False, (self._version, "")
        for place, token in enumerate(self._tokens):
            if token.kind == "system":
                system = self._name_system(place) or system
                in_title = in_title and self._kind(place + 1) not in _CODE_KINDS
            elif token.kind == "mark" and self._is_mark(place):
                self._mark_last_code(token.text.upper())
            elif code := self._code_at(place, in_title, *system):
                if code.skipped:
                    skipped.append(code)
                else:
                    self._codes[place], in_title = code, False
            elif token.kind in ("word", "mark"):
                in_title = True
        self._apply_certainty_words()
        return [*self._codes.values(), *skipped]

    def _kind(self, place: int) -> str:
        """Return a token's kind. Both ends of the piece count as commas."""
        return self._tokens[place].kind if 0 <= place < len(self._tokens) else "comma"

    def _is_bracketed(self, place: int) -> bool:
        after = self._tokens[place + 1].lead if place + 1 < len(self._tokens) else ")"
        return self._tokens[place].lead.endswith(("(", "[")) and after.startswith((")", "]"))

    def _name_system(self, place: int) -> tuple[int, str] | None:
        """Return the system of the codes that follow, or else give it to the code before."""
        named = version_named(self._tokens[place].text)
        if self._kind(place + 1) in (*_CODE_KINDS, "word") and not self._is_bracketed(place):
            follows = self._tokens[place + 1]
            return named if follows.kind != "word" or not follows.text.isalpha() else None
        if named and self._codes and (self._is_bracketed(place) or place - 1 in self._codes):
            last = next(reversed(self._codes))
            self._codes[last] = self._codes[last]._replace(version=named[0], system=named[1])
        return None

    def _code_at(self, place: int, in_title: bool, version: int, system: str) -> Code | None:
        token = self._tokens[place]
        if token.kind not in (*_CODE_KINDS, "word"):
            return None
        text = tidy(token.text) if token.kind == "code" else token.text.replace(" - ", "-")
        code = Code(text, version, system=system)
        if system and self._kind(place - 1) == "system":
            return code
        if token.kind == "known":
            return code if not in_title or any(map(str.isdigit, text)) else None
        if token.kind == "range":
            return code._replace(skipped=IN_A_TITLE) if in_title else code
        is_term = token.kind == "word" and (in_title or self._kind(place + 1) == "word")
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
        token, among_words = self._tokens[place], in_title or self._kind(place + 1) == "word"
        is_spaced = token.text[1] in " -"
        if not among_words or ("." in code.text and not (in_title and is_spaced)):
            return code
        if in_title and is_spaced and token.text.islower():
            return None
        real = is_real(code, self._resolver)
        if real and self._is_bracketed(place):
            return code
        is_term = self._is_clinical_term(place, code, in_title)
        is_plain = re.fullmatch(r"\w\d{2,4}", code.text) and code.text.isupper()
        is_only = is_plain and not self._codes and self._kind(place + 1) == "comma"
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
        if re.search(r"[:=,(]| -", token.lead) or self._kind(place - 1) == "comma":
            return False
        is_spaced = token.text[1] in " -" and "." not in code.text
        return is_listed or is_spaced or bool(_VITAMIN.match(self._tokens[place - 1].text))

    def _number(self, place: int, code: Code, in_title: bool) -> Code | None:
        """Take a number as an ICD-9 code unless it is a year, a rank or a quantity in a title."""
        alone = self._kind(place - 1) == self._kind(place + 1) == "comma"
        if len(code.text.partition(".")[0]) < 3:
            in_a_list = not (self._has_words or self._has_letter_code) and len(code.text) > 1
            return code if in_a_list or (alone and not in_title and "." in code.text) else None
        first, real = next(iter(self._codes.values()), None), is_real(code, self._resolver)
        if YEAR.fullmatch(code.text) and self._kind(place - 1) != "system":
            beside_others = self._has_letter_code or (first and not first.text.isdigit())
            if in_title or beside_others or (first and self._is_bracketed(place)):
                return code._replace(skipped=A_YEAR) if real else None
        if not in_title:
            # Cut short, the office visit 99213 of CPT would be ICD-9's heat syncope.
            is_foreign = not (real or code.version) and _FIVE_DIGITS.fullmatch(code.text)
            return code._replace(version=ANOTHER_SYSTEM) if is_foreign else code
        if "." in code.text:
            fits = not self._has_letter_code or self._is_bracketed(place)
        elif first:
            fits = first.text.isdigit()
        else:
            fits = not self._has_letter_code and self._kind(place + 1) != "word"
        return (code if fits else code._replace(skipped=IN_A_TITLE)) if real else None

    def _is_odd_code(self, place: int) -> bool:
        """Return whether a word is a code of no known shape, such as a local or mistyped one."""
        text = self._tokens[place].text
        if self._kind(place - 1) == self._kind(place + 1) == "comma":
            is_word = len(self._tokens) > 1 and re.search(r"[^\W\d_]{4}|[^\0-\x7f]", text)
            return (any(map(str.isdigit, text)) and not is_word) or (
                text.isupper() and len(text) < 5
            )
        return not self._has_words and not _WORD_LIKE.search(text)

    def _is_mark(self, place: int) -> bool:
        """Return whether a lone letter is a mark on the code before it, and starts no title."""
        text, last = self._tokens[place].text, next(reversed(self._codes), None)
        if last is None:
            return False
        between = {self._kind(p) for p in range(max(last + 1, place - 3), place)}
        is_listed = between == {"comma"} and self._kind(place + 1) == "comma"
        if between - {"mark"} and not is_listed:
            return self._is_bracketed(place) and self._is_closing_mark(place)
        if normalize_code(self._codes[last].text).startswith(_ENGLISH_SHORTHAND.get(text, ())):
            return False
        if self._kind(place + 1) not in ("word", "mark"):
            return True
        following = self._tokens[place + 1]
        starts_title = following.lead in (" ", ". ") and _AFTER_ENGLISH_A.fullmatch(following.text)
        return not starts_title and (text.isupper() or following.kind == "mark")

    def _is_closing_mark(self, place: int) -> bool:
        """Return whether a letter in brackets ends a title, as in `J18.9 Pneumonie (A)`."""
        return self._kind(place + 1) in ("comma", "code") and self._tokens[place].text.isupper()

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

    def _apply_certainty_words(self) -> None:
        """Give words such as "ruled out" to the code whose title they stand in."""
        if not self._codes:
            return
        titles_follow = not any(self._kind(p) == "word" for p in range(next(iter(self._codes))))
        before, waiting = None, ""
        for place, token in enumerate(self._tokens):
            if place in self._codes:
                before, mark, waiting = place, waiting, ""
            elif token.kind in ("ruled_out", "suspected"):
                mark = "A" if token.kind == "ruled_out" else "V"
                ends = self._kind(place + 1) == "comma" or self._is_bracketed(place)
                starts = self._kind(place - 1) == "comma" or bool(
                    _BEFORE_A_DIAGNOSIS.match(token.text)
                )
                starts = starts or not (titles_follow or place - 1 in self._codes)
                if place < next(reversed(self._codes)) and (
                    before is None or (starts and not ends)
                ):
                    waiting, mark = mark, ""
            else:
                continue
            if mark and before is not None:
                code = self._codes[before]
                if not normalize_code(code.text).startswith(_OBSERVATIONS):
                    self._codes[before] = with_mark(code, mark)


def with_mark(code: Code, mark: str) -> Code:
    """Return a code with the certainty that a German letter gives: A, G, V or Z."""
    return code._replace(ruled_out=True) if mark == "A" else code._replace(mark=mark)
