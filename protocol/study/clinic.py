"""A clinic's name, role and own settings, as a study file or a node's settings give them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    Field,
)

from protocol.config.fields import Names, unset
from protocol.records import Record

RESERVED_NAMES = ("genesis", "latest")


def clinic_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w .-]{0,46}[^\W_])?", name):
        raise ValueError(
            f"'{name}' cannot name a clinic. Use up to 48 letters and digits, with spaces, dots, "
            "dashes or underscores between them"
        )
    if name.lower() in RESERVED_NAMES:
        raise ValueError(f"'{name}' already names a checkpoint. Give the clinic another name")
    return name


ClinicName = Annotated[str, AfterValidator(clinic_name)]
Role = Literal["train", "evaluate"]


class Privacy(Record):
    """A clinic's rules for its rare categories."""

    smallest_count: int = Field(11, ge=1)
    """A category with fewer notes is rare."""
    rare_categories: Literal["learn", "ignore"] = "learn"


class DataSettings(Record):
    """How a clinic's notes are read. They are its own affair, and the coordinator lacks them."""

    columns: dict[str, Names] | None = Field(None, exclude_if=unset)
    diagnoses: Names | None = Field(None, exclude_if=unset)
    encoding: str | None = Field(None, exclude_if=unset)
    separator: str | None = Field(None, exclude_if=unset)
    quotes: bool | None = Field(None, exclude_if=unset)
    sheet: str | None = Field(None, exclude_if=unset)
    icd_version: str | None = Field(None, exclude_if=unset, coerce_numbers_to_str=True)
    own_codes: str | None = Field(None, exclude_if=unset)
    ccsr_file: str | None = Field(None, exclude_if=unset)
    split_seed: int | None = Field(None, exclude_if=unset)
    term_model: str | None = Field(None, exclude_if=unset)
    term_backbone: str | None = Field(None, exclude_if=unset)
    corrections: str | None = Field(None, exclude_if=unset)

    def located(self, place: Callable[[str], Path]) -> "DataSettings":
        """These settings alone, with each file's name made a whole path by `place`."""
        own = self.model_dump(include=set(DataSettings.model_fields))
        for key in own.keys() & {
            "own_codes",
            "ccsr_file",
            "term_model",
            "term_backbone",
            "corrections",
        }:
            own[key] = str(place(own[key]).absolute())
        if self.diagnoses:
            own["diagnoses"] = [str(place(name).absolute()) for name in self.diagnoses]
        return DataSettings.model_validate(own)


CACHE_GB = 20.0
CacheCap = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Clinic(DataSettings):
    data: str | None = None
    """The clinic's notes, in a simulation."""
    role: Role = "train"
    language: str | None = Field(None, min_length=1, max_length=40, exclude_if=unset)
    """Of its notes, for the report."""
    privacy: Privacy | None = Field(None, exclude_if=unset)
    """In a simulation."""
    max_cache_gb: CacheCap | None = Field(None, exclude_if=unset)
    """Likewise."""
