"""A row of the table that `sponge terms normalize` writes."""

from typing import NamedTuple


class Answer(NamedTuple):
    """One ranked concept of a term. A term that gets no concept has one row, with the `reason`."""

    term: str
    code: str | None
    title: str | None
    score: float | None
    rank: int | None
    reason: str | None
    id: str
