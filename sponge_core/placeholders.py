"""What databases, statistics packages and spreadsheets write in a cell that has no value."""

import re

# SAS and Stata write a dot, perhaps with a letter. MySQL and PostgreSQL write \N.
_PLACEHOLDER = re.compile(
    r"\.[a-z_]?|-{1,3}|[–—?]|\\n|[(<\[]?(?:null|none|nil|nan|nat|n/?a|missing|undefined|unknown)"
    r"[)>\]]?|#(?:n/a|null!|nv|n/d|н/д|value!|ref!)|n\.a\.|k\. ?a\.|н/д",
    re.IGNORECASE,
)


def is_placeholder(cell: str) -> bool:
    """Return whether a stripped cell, such as `.` or `NULL`, stands for a missing value."""
    return len(cell) < 12 and _PLACEHOLDER.fullmatch(cell) is not None
