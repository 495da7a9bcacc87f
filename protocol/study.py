"""A study: who takes part, in what order, and with what model."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    JsonValue,
    PlainSerializer,
    model_validator,
)

from protocol.records import Digest, FormatVersion, Record
from protocol.validation import suggestion

RESERVED_NAMES = ("genesis", "latest")
MOST_LAPS = 100
MANY_CLINICS = 12
"""With more, a study does not by default evaluate every checkpoint at every clinic."""

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def clinic_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w .-]{0,46}[^\W_])?", name):
        raise ValueError(
            f"'{name}' cannot name a clinic. Use up to 48 letters and digits, with spaces, dots, "
            "dashes or underscores between them"
        )
    if name.lower() in RESERVED_NAMES:
        raise ValueError(f"'{name}' already names a checkpoint. Give the clinic another name")
    return name


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


ClinicName = Annotated[str, AfterValidator(clinic_name)]
Role = Literal["train", "evaluate"]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list), Field(min_length=1)]


class Privacy(Record):
    """A clinic's rules for its rare categories."""

    smallest_count: int = Field(11, ge=1)
    """A category with fewer notes is rare."""
    rare_categories: Literal["learn", "ignore"] = "learn"


def _unset(value: object) -> bool:
    return value is None


class DataSettings(Record):
    """How a clinic's notes are read. They are its own affair, and the coordinator lacks them."""

    columns: dict[str, Names] | None = Field(None, exclude_if=_unset)
    diagnoses: Names | None = Field(None, exclude_if=_unset)
    encoding: str | None = Field(None, exclude_if=_unset)
    separator: str | None = Field(None, exclude_if=_unset)
    quotes: bool | None = Field(None, exclude_if=_unset)
    sheet: str | None = Field(None, exclude_if=_unset)
    icd_version: str | None = Field(None, exclude_if=_unset, coerce_numbers_to_str=True)
    own_codes: str | None = Field(None, exclude_if=_unset)
    ccsr_file: str | None = Field(None, exclude_if=_unset)
    split_seed: int | None = Field(None, exclude_if=_unset)

    def located(self, place: Callable[[str], Path]) -> "DataSettings":
        """These settings alone, with each file's name made a whole path by `place`."""
        own = self.model_dump(include=set(DataSettings.model_fields))
        for key in own.keys() & {"own_codes", "ccsr_file"}:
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
    privacy: Privacy | None = Field(None, exclude_if=_unset)
    """In a simulation."""
    max_cache_gb: CacheCap | None = Field(None, exclude_if=_unset)
    """Likewise."""


class Schedule(Record):
    kind: Literal["chain", "ring", "local"] = "chain"
    order: Names | None = None
    laps: int | None = Field(None, ge=1, le=MOST_LAPS)
    """Of a ring. Two unless given."""

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: object) -> object:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _only_rings_have_laps(self) -> Self:
        if self.laps is not None and self.kind != "ring":
            raise ValueError(f"a {self.kind} schedule has no laps. Remove them, or use kind: ring")
        return self


def _seconds(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", value.strip())):
        raise ValueError(f"'{value}' is not a length of time. Write it as 90s, 30m, 12h or 3d")
    return round(float(found[1]) * _UNITS[found[2]], 3)


def _with_unit(seconds: float) -> str:
    unit = next((unit for unit, length in _UNITS.items() if seconds % length == 0), None)
    return f"{seconds / _UNITS[unit]:.0f}{unit}" if unit else f"{seconds:.3f}s"


Seconds = Annotated[
    float, BeforeValidator(_seconds), Field(gt=0, le=1e9), PlainSerializer(_with_unit)
]
"""Always written with its unit: a bare 3 that was meant as days must not be read as seconds."""


class Absence(Record):
    """What a pilot does about a clinic that has had work for this long, and has not been at it."""

    action: Literal["wait", "later", "skip"] = "wait"
    after: Seconds = 3 * 86400

    @model_validator(mode="before")
    @classmethod
    def _from_action(cls, value: object) -> object:
        return {"action": value} if isinstance(value, str) else value


class Judging(Record):
    """How the other clinics' dev scores decide whether the chain goes on from a checkpoint."""

    enabled: bool = True
    margin: float = Field(0.05, gt=0, le=1)
    """The fall in macro AUROC past which a checkpoint is held."""
    wait: Seconds = 86400
    """For a judge in a pilot."""

    @model_validator(mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return {"enabled": value} if isinstance(value, str | bool) else value


class Evaluations(Record):
    """Which checkpoints are evaluated where. A clinic always evaluates those that it trained."""

    everywhere: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ("genesis", "final")
    """Each is `all`, `genesis`, `final`, or a sequence such as `es/en`."""
    judges: int = Field(2, ge=0)
    """How many clinics, of those listed after its maker, evaluate any other, and its parent."""

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, value: object) -> object:
        return {"everywhere": value} if isinstance(value, str | list) else value


class GenesisSources(Record):
    ontologies: Names = ("icd10cm",)


class Study(Record):
    format_version: FormatVersion = 1
    name: str = Field(min_length=1, max_length=200)
    seed: int = Field(0, ge=0, lt=2**63)
    synthetic: bool = False
    """Whether the notes are invented. The report then says that its scores mean nothing."""
    model: dict[str, JsonValue] = Field(default_factory=dict)
    """Checked by whoever builds or trains the model. The coordinator only passes it on."""
    labels: Names | None = None
    """Categories. In a study file, they may be the name of a table of the study's own."""
    ccsr_file: str | None = Field(None, exclude_if=_unset)
    genesis: GenesisSources = GenesisSources()
    schedule: Schedule = Schedule()
    compare: Annotated[tuple[Schedule, ...], BeforeValidator(_as_list)] = (Schedule(kind="local"),)
    # Left out when they are not given, so that studies stored without them keep their digests.
    absent: Absence | None = Field(None, exclude_if=_unset)
    judging: Judging | None = Field(None, exclude_if=_unset)
    """A study file's default is filled in when it is submitted. A stored one has no default."""
    evaluations: Evaluations | None = Field(None, exclude_if=_unset)
    clinics: dict[ClinicName, Clinic] = Field(min_length=1)

    @property
    def slug(self) -> str:
        """The name as it can stand in a path and in MLflow."""
        return re.sub(r"[^\w -]+", "-", self.name).strip()[:60].strip() or "study"

    @property
    def trainers(self) -> tuple[str, ...]:
        return tuple(name for name, clinic in self.clinics.items() if clinic.role == "train")

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        """The study's own schedule, then those that it is compared with."""
        return (self.schedule, *self.compare)

    def order_of(self, schedule: Schedule) -> tuple[str, ...]:
        return schedule.order or self.trainers

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if not self.trainers:
            raise ValueError("every clinic has role: evaluate. At least one must train")
        if len({name.casefold() for name in self.clinics}) < len(self.clinics):
            raise ValueError("two clinics' names differ only in case. Rename one")
        for name in self.evaluations.everywhere if self.evaluations else ():
            if name not in ("all", "genesis", "final") and set(name.split("/")) - {*self.trainers}:
                raise ValueError(
                    f"evaluations.everywhere names '{name}'. Give all, genesis, final, or a "
                    "sequence of clinics that train, such as north/south"
                )
        for place, schedule in enumerate(self.schedules):
            key = f"compare[{place - 1}].order" if place else "schedule.order"
            order = self.order_of(schedule)
            for name in order:
                if name not in self.clinics:
                    hint = suggestion(name, self.clinics)
                    raise ValueError(f"{key} names '{name}', which is not under clinics. {hint}")
                if name not in self.trainers:
                    raise ValueError(
                        f"{key} names '{name}', which has role: evaluate. Take it out of the order"
                    )
                if order.count(name) > 1:
                    raise ValueError(f"{key} names '{name}' twice. For more laps use kind: ring")
        return self


class Submission(Record):
    """A study as the coordinator keeps it: with every default filled in, and with no path."""

    format_version: Literal[1] = 1
    study: Study
    clinics: tuple[ClinicName, ...]
    """As they were listed, which canonical JSON would lose."""
    titles: Digest
    backbone: Digest
    threads: int = Field(ge=1)
    """Of each job. Another count adds in another order, and so gives other weights."""
