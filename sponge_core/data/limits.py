"""The limits on a file of notes, which bound the memory that reading it takes."""

import unicodedata
from collections.abc import Sequence

from sponge_core.codes.parsing import Code
from sponge_core.errors import InputError

LONGEST_NOTE = 1_000_000
LONGEST_ID = 1_000
LONGEST_CELL_OF_CODES = 200_000
MOST_TAGS = 100_000
MOST_NOTES = 500_000
MOST_IDS_WITH_CODES = 1_000_000
MOST_CODES = 1_000
MOST_CODES_IN_A_FILE = 20_000_000
MOST_DISTINCT_CODES = 200_000


def normalize_note(text: str, where: str) -> str:
    """Return a note's text stripped, in NFC and with LF line ends. Refuse one that is too long."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if len(text := unicodedata.normalize("NFC", text.strip())) > LONGEST_NOTE:
        raise note_too_long(where)
    return text


def note_too_long(where: str) -> InputError:
    """Return the error for a text of over `LONGEST_NOTE` characters."""
    return InputError(
        f"{where}: the text has over {LONGEST_NOTE:,} characters, which is the limit. Shorten it."
    )


def distinct_codes(codes: Sequence[Code], where: str) -> tuple[Code, ...]:
    """Return a note's codes without repeats. Refuse a note that has too many."""
    if len(distinct := tuple(dict.fromkeys(codes))) > MOST_CODES:
        raise InputError(
            f"{where}: a note has over {MOST_CODES:,} codes, which is the limit. Check that they "
            "are codes."
        )
    return distinct


def require_at_most(limit: int, count: int, things: str, where: str) -> None:
    """Refuse a file as soon as it has more than `limit` of something that is held in memory."""
    if count > limit:
        raise InputError(
            f"{where}: the file has over {limit:,} {things}, which is the limit. Export less, or "
            "divide it."
        )
