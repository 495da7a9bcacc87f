"""Input past one of these is refused at once. `docs/notes.md` lists them."""

LONGEST_NOTE = 1_000_000
MOST_CODES = 1_000
LONGEST_ROW = 16_000_000
"""In characters. JSON may spell one character of a note with twelve."""
DEEPEST_JSON = 100
MOST_EXPANSION = 200
FREE_EXPANSION = 64 * 2**20
LARGEST_WORKBOOK = 2**30
"""Unpacked. A workbook's texts are all held in memory."""


def expands_too_far(packed: int, unpacked: int) -> bool:
    return unpacked > FREE_EXPANSION + MOST_EXPANSION * packed
