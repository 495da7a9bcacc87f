"""What resolving a code gives: its categories, and the way in which they were found."""

from typing import NamedTuple

from sponge_core.codes import parsing

Categories = tuple[str, ...]

GUESSED_WAYS = ("unspecified", "ancestor", "who", "ambiguous")
_RESOLVED_WAYS = ("exact", "completions", *GUESSED_WAYS, "own", "outside")
CODE_WAYS = (*_RESOLVED_WAYS, "ruled out", "unmapped", "skipped")
PHRASE_WAYS = MODEL_LABELLED, CORRECTED, UNSURE = "model-labelled", "corrected", "unsure"


class CodeLabel(NamedTuple):
    """The categories of a code or phrase, and the way in which they were found."""

    way: str
    """One of `CODE_WAYS` or `PHRASE_WAYS`. A code `outside` a study's labels has no category."""
    categories: Categories = ()
    version: int = parsing.UNKNOWN_VERSION
    read_as: str = ""
    """For a guess, the code whose categories were taken, if there is one."""

    @property
    def known(self) -> bool:
        """Whether the code is a diagnosis that was understood, even if it has no category."""
        return self.way not in ("ruled out", "unmapped", "skipped", UNSURE)
