"""What a term model chooses among, and how a code as typed leads to one of them."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Literal

from pydantic import BaseModel, ConfigDict

from sponge_core.codes.parsing import ICD10, normalize_code
from sponge_core.codes.resolver import Resolver
from sponge_core.errors import InputError

WHOLE, CCSR = "full", "ccsr"


def cutting(level: str) -> Callable[[str], str | None]:
    """From a code to its concept's, which is None if it has none."""
    if level == CCSR:
        resolve = Resolver().resolve
        return lambda code: next(iter(one.categories), None) if (one := resolve(code)) else None
    if level != WHOLE and not re.fullmatch(r"[1-9]\d?", level):
        raise InputError(f"--level is '{level}'. Give full, ccsr or a number of characters.")
    length = None if level == WHOLE else int(level)

    def cut(code: str) -> str | None:
        if ICD10.fullmatch(plain := normalize_code(code)):
            return f"{plain[:length][:3]}.{plain[:length][3:]}".rstrip(".")
        return (plain[:length] if length else code.strip()) if plain else None

    return cut


class Concepts(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: Literal[1] = 1
    level: str
    titles: dict[str, str]
    """By code, in the order of a model's rows."""
    parents: dict[str, str] = {}
    """The concepts of further codes, such as MedDRA's Lowest Level Terms."""

    def __len__(self) -> int:
        return len(self.titles)

    @cached_property
    def codes(self) -> list[str]:
        return list(self.titles)

    def row_of(self, code: str) -> int | None:
        if (row := self._rows.get(normalize_code(code))) is not None:
            return row
        return self._rows.get(normalize_code(self._cut(self.parents.get(code.strip(), code)) or ""))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {normalize_code(code): row for row, code in enumerate(self.titles)}

    @cached_property
    def _cut(self) -> Callable[[str], str | None]:
        return cutting(self.level)
