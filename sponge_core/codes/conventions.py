"""Reading ambiguous codes, such as `J18.9A` or `389`, by how their file writes its other codes."""

import re
from collections.abc import Collection

from sponge_core.codes.cells import A_YEAR, YEAR, is_real, is_whole_icd9
from sponge_core.codes.certainty import with_mark
from sponge_core.codes.parsing import UNKNOWN_VERSION, Code, normalize_code
from sponge_core.codes.resolver import Resolver

NO_VALUE = "taken for a missing value"
LOST_ZERO = (
    "a code was saved as a number, and may be an ICD-9 code that has lost a leading zero, as when "
    "0389 (sepsis) becomes 389 (hearing loss). Export the column as text, or write each code with "
    "its zeros and its dot, as in 038.9."
)

_JOINED_MARKS = re.compile(r"(?i)(?P<code>\w\d\d(?:\.?\d\d?)?)(?:([AGVZ])[LRB]?|[LRB]([AGVZ]))")
# Denmark, Finland and Sweden subdivide a code with any letter, and Germany never uses these.
_NORDIC = re.compile(r"D?[A-Z]\d\d\d[C-FPW]|D[A-Z]\d\d\w*")
_NINES = re.compile(r"9{3,5}")
_NUMBER = re.compile(r"([1-9]\d{0,3})(?:\.0)?")
_SHORT_DECIMAL = re.compile(r"[1-9]\d?\.\d\d?")


def settled_codes(codes: Collection[Code], resolver: Resolver) -> dict[Code, Code]:
    """Return a new reading for each of a file's distinct codes that the others explain."""
    icd = [code for code in codes if code.version >= UNKNOWN_VERSION and not code.skipped]
    icd = [code for code in icd if not resolver.is_known(code.text)]
    return _joined_marks(icd, resolver) | _stray_numbers(icd, resolver)


def _joined_marks(codes: Collection[Code], resolver: Resolver) -> dict[Code, Code]:
    """Take the last letter of `J18.9A` as a German mark if the file confirms others with G."""
    joined = {
        code: match
        for code in codes
        if (match := _JOINED_MARKS.fullmatch(code.text)) and not is_real(code, resolver)
    }
    marks = {code: (match[2] or match[3]).upper() for code, match in joined.items()}
    has_g = "G" in marks.values() or any(code.mark == "G" for code in codes)
    is_german = has_g and not any(_NORDIC.fullmatch(normalize_code(code.text)) for code in codes)
    settled = {}
    for code, match in joined.items():
        # Only Germany puts a letter after two decimals, outside ICD-10-CM's injuries.
        plain = normalize_code(match["code"])
        if is_german or (len(plain) == 5 and plain[0] not in "MSTVWXY"):
            settled[code] = with_mark(code._replace(text=match["code"]), marks[code])
    return settled


def _stray_numbers(codes: Collection[Code], resolver: Resolver) -> dict[Code, Code]:
    """Skip years and `999` in a file that writes no other ICD-9 code as a bare number."""
    numbers = [code for code in codes if code.text.isdigit() and resolver.by_version(code)]
    strays = {
        code: code._replace(skipped=NO_VALUE if _NINES.fullmatch(code.text) else A_YEAR)
        for code in numbers
        if code.version == UNKNOWN_VERSION
        and (YEAR.fullmatch(code.text) or _NINES.fullmatch(code.text))
    }
    others = any(not code.text.isdigit() and resolver.by_version(code) for code in codes)
    return strays if others and len(strays) == len(numbers) else {}


def lost_zeros(codes: Collection[Code], resolver: Resolver, floats: bool) -> tuple[set[Code], bool]:
    """Return the codes that may have lost a leading zero, and whether to refuse the file for it.

    A spreadsheet that takes ICD-9 codes for numbers turns 0389, sepsis, into 389, hearing loss.
    `floats` tells that some code was written as `4019.0`.
    """
    icd9 = [code for code in codes if code.may_be_icd9]
    if not floats and any(re.fullmatch(r"0\d\d[\d.]*", code.text) for code in icd9):
        return set(), False
    is_dotted = any(re.fullmatch(r"\d{3}\.\d+", code.text) for code in icd9)
    long = [code for code in icd9 if code.text.isdigit() and len(code.text) > 3]
    # Among codes with dots, 311 is a whole code: 031.1 would have become 31.1.
    numbers = [c for c in icd9 if floats or (c.text.isdigit() and (long or not is_dotted))]
    doubtful = {code for code in numbers if has_lost_a_zero(code, resolver)}
    misread = {code for code in doubtful if resolver.by_version(code)}
    # Among whole codes such as 4280, a heading such as 389 is no diagnosis that anyone coded.
    others = [is_whole_icd9(code.text) for code in numbers if code not in doubtful]
    are_whole = any(is_whole_icd9(code.text) for code in long) or all(others)
    has_heading = are_whole and not all(is_whole_icd9(code.text) for code in misread)
    is_sure = floats or doubtful > misread or has_heading
    if misread and is_sure:
        return misread, True
    # 38.9 may also be a procedure or a temperature, unless all such numbers fit a diagnosis.
    short = {c for c in icd9 if _SHORT_DECIMAL.fullmatch(c.text) and not resolver.is_known(c.text)}
    decimals = {code for code in short if is_real(_with_zeros(code), resolver)}
    has_icd10 = any(resolver.by_version(code).keys() == {10} for code in codes)
    if short and short == decimals and (is_dotted or not has_icd10):
        return decimals, True
    return doubtful | decimals, False


def has_lost_a_zero(code: Code, resolver: Resolver) -> bool:
    """Return whether a number would be a whole ICD-9 code with one or two zeros before it."""
    number = _NUMBER.fullmatch(code.text) if code.may_be_icd9 else None
    if not number or resolver.is_known(code.text):
        return False
    return any(is_whole_icd9(zeros + number[1]) for zeros in ("0", "00"))


def _with_zeros(code: Code) -> Code:
    """Return the ICD-9 code that a number such as 38.9 would be with three digits: 038.9."""
    whole, _, decimals = code.text.partition(".")
    return Code(f"{whole:0>3}.{decimals}", 9)
