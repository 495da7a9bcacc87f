"""A clinic's name, role and local settings, as a study file or a node's settings give them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from protocol.config.validation import Names, is_unset
from protocol.records import Record

RESERVED_NAMES = ("genesis", "latest")
CACHE_GB = 20.0

_PATH_SETTINGS = {"own_codes", "ccsr_file", "term_model", "term_backbone", "corrections"}
Role = Literal["train", "evaluate"]


def clinic_name(name: str) -> str:
    """Return `name` if a clinic may have it, and raise `ValueError` otherwise."""
    if not re.fullmatch(r"[^\W_]([\w .-]{0,46}[^\W_])?", name):
        raise ValueError(
            f"'{name}' cannot name a clinic. Use up to 48 letters and digits, with spaces, dots, "
            "dashes or underscores between them"
        )
    if name.lower() in RESERVED_NAMES:
        raise ValueError(f"'{name}' already names a checkpoint. Give the clinic another name")
    return name


ClinicName = Annotated[str, AfterValidator(clinic_name)]
CacheCap = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Privacy(Record):
    """A clinic's rules for its rare categories."""

    smallest_count: int = Field(11, ge=1)
    """A category with fewer notes than this at the clinic is rare."""
    rare_categories: Literal["learn", "ignore"] = "learn"
    """With `ignore`, no weight and no metric depends on which notes have a rare category."""


class DataSettings(Record):
    """How a clinic's notes are read. The coordinator is never sent these settings.

    `sponge_core.data.read_options.ReadOptions` has the same fields, and explains each of them.
    The two classes are twins because `protocol` and `sponge_core` never import each other.
    """

    columns: dict[str, Names] | None = Field(None, exclude_if=is_unset)
    diagnoses: Names | None = Field(None, exclude_if=is_unset)
    encoding: str | None = Field(None, exclude_if=is_unset)
    separator: str | None = Field(None, exclude_if=is_unset)
    quotes: bool | None = Field(None, exclude_if=is_unset)
    sheet: str | None = Field(None, exclude_if=is_unset)
    icd_version: str | None = Field(None, exclude_if=is_unset, coerce_numbers_to_str=True)
    own_codes: str | None = Field(None, exclude_if=is_unset)
    ccsr_file: str | None = Field(None, exclude_if=is_unset)
    split_seed: int | None = Field(None, exclude_if=is_unset)
    term_model: str | None = Field(None, exclude_if=is_unset)
    term_backbone: str | None = Field(None, exclude_if=is_unset)
    corrections: str | None = Field(None, exclude_if=is_unset)
    icd10_edition: str | None = Field(None, exclude_if=is_unset)

    def with_absolute_paths(self, resolve: Callable[[str], Path]) -> "DataSettings":
        """Return only the data settings, with each file name made an absolute path by `resolve`."""
        settings = self.model_dump(include=set(DataSettings.model_fields))
        for key in settings.keys() & _PATH_SETTINGS:
            settings[key] = str(resolve(settings[key]).absolute())
        if self.diagnoses:
            settings["diagnoses"] = [str(resolve(name).absolute()) for name in self.diagnoses]
        return DataSettings.model_validate(settings)


class Clinic(DataSettings):
    """One clinic's entry in a study file."""

    data: str | None = None
    """The file of the clinic's notes, in a simulation."""
    role: Role = "train"
    """`train`, or `evaluate` for a clinic that only scores checkpoints."""
    language: str | None = Field(None, min_length=1, max_length=40, exclude_if=is_unset)
    """The language of the clinic's notes, for the report's zero-shot table."""
    privacy: Privacy | None = Field(None, exclude_if=is_unset)
    """The clinic's rules for rare categories, in a simulation; a real node sets its own."""
    max_cache_gb: CacheCap | None = Field(None, exclude_if=is_unset)
    """The most gigabytes of encoded notes that a simulated clinic keeps on disk, by default 20."""
