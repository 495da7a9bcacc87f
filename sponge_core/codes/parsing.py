"""A diagnosis code as it was typed, and the plain form in which codes are compared."""

import re
from collections.abc import Sequence
from typing import NamedTuple

# The values of `Code.version` besides 9 and 10.
UNKNOWN_VERSION, ANOTHER_SYSTEM, FREE_TEXT = 0, -1, -2

ICD10 = re.compile(r"[A-Z][0-9][0-9A-Z]{1,5}")
ICD9 = re.compile(r"[0-9]{3,5}|V[0-9]{2,4}|E[0-9]{3,4}")
WORDS = "(words)"
"""What is shown in place of a cell's words, which could be anything."""
NOT_SHOWN = "(not shown)"
"""What is shown in place of codes that could as well be ids."""

_VERSION = re.compile(r"(?:icd|cie|cim|mkb)?(9|10)(?:0|cm|gm|am|ca|es|who|se)?")
_SHOWN = re.compile(r"(?=.*\d)(?!.*[^\W\d_]{5})(?!.*\d[./-]\d+[./-]\d)[\w.+*†/-]{1,18}|[A-Z]{2,4}")
# A name or a remark is not written like LOCAL_0042 or HP:0000822.
_LOCAL_CODE = re.compile(r"(?=.*\d)(?!.*\d[./-]\d+[./-]\d)[A-Z][A-Z\d_.:-]{1,29}")
_OTHER_SYSTEMS_CODE = re.compile(r"[A-Z\d_.:-]{1,30}")
LATIN_LETTERS = str.maketrans("АВСЕНКМОРТХУΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABCEHKMOPTXYABEZHIKMNOPTYX")
"""The Latin letter for each Russian or Greek one that looks the same."""


class Code(NamedTuple):
    """A code as it was typed, without any mark that stood apart from it."""

    text: str
    version: int = UNKNOWN_VERSION
    ruled_out: bool = False
    mark: str = ""
    """Any other certainty, by its German letter: G is confirmed, V suspected and Z past."""
    system: str = ""
    """The name of the code's system, if its version is `ANOTHER_SYSTEM` and the name is known."""
    skipped: str = ""
    """Why this is not taken as one of the note's codes, if it is not."""

    @property
    def may_be_icd9(self) -> bool:
        """Whether the code is taken, and is not known to be of ICD-10 or another system."""
        return self.version in (UNKNOWN_VERSION, 9) and not self.skipped

    def self_contained(self) -> str:
        """Return text that reads back as this code, whatever else its file holds."""
        other = f"{self.system or 'OTHER'}:"
        prefix = {9: "ICD9:", 10: "ICD10:", ANOTHER_SYSTEM: other}.get(self.version, "")
        needless = self.version == 10 and normalize_code(self.text)[:1] not in "EV0123456789"
        return f"{'' if needless else prefix}{self.with_certainty()}"

    def with_certainty(self) -> str:
        """Return the code followed by its certainty, if it has one."""
        if self.ruled_out:
            return f"{self.text} (ruled out)"
        return f"{self.text} {self.mark}" if self.mark and self.version >= 0 else self.text


def normalize_code(code: str) -> str:
    """Return a code in Latin capitals, without its dot or any dagger, asterisk or dash."""
    plain = code.strip().upper().replace(".", "").strip("†‡*+!-–()/ ")
    return plain[0].translate(LATIN_LETTERS) + plain[1:] if plain[1:2].isdigit() else plain


def icd_version(name: str) -> int | None:
    """Return 9 or 10 for a name such as `9` or `ICD-10-GM`, and None for any other name."""
    match = _VERSION.fullmatch(re.sub(r"[\W_]+", "", name).lower())
    return int(match[1]) if match else None


def shown(code: Code) -> str:
    """Return a code's text for a report, or `WORDS` if it could be a name, a date or a remark."""
    other = (
        _OTHER_SYSTEMS_CODE if code.version == ANOTHER_SYSTEM and not code.skipped else _LOCAL_CODE
    )
    is_code = _SHOWN.fullmatch(code.text) or other.fullmatch(code.text)
    return code.text if is_code or code.text == NOT_SHOWN else WORDS


def codes_as_fields(codes: Sequence[Code]) -> dict[str, object]:
    """Return the JSON fields that hold a note's codes, so that the codes read back unchanged."""
    codes = [code for code in codes if not code.skipped]
    if len(versions := {code.version for code in codes}) == 1 and versions <= {9, 10}:
        return {"codes": [code.with_certainty() for code in codes], "icd_version": versions.pop()}
    return {"codes": [code.self_contained() for code in codes]}
