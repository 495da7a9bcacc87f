"""The versions of the rules by which a file of notes is read, labelled and split.

A study's label space names the version that the study began with, and the study keeps it. Any
change to what an accepted file gives therefore needs a new version, beside the earlier ones.
"""

from typing import Final, Literal

Rules = Literal[1, 2]

FIRST_RULES: Final = 1
CURRENT_RULES: Final = 2
