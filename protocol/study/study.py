"""A study: who takes part, in what order, and with what model."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    model_validator,
)

from protocol.config.fields import Names, Seconds, as_list, unset
from protocol.config.validation import suggestion
from protocol.records import Digest, FormatVersion, Record
from protocol.study.clinic import Clinic, ClinicName
from protocol.study.schedule import MOST_JOBS, POOL, Comparison, Label, Schedule
from protocol.study.sequences import contributors

MANY_CLINICS = 12
"""With more, a study does not by default evaluate every checkpoint at every clinic."""
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Seeds = Annotated[tuple[Seed, ...], BeforeValidator(as_list), Field(min_length=1, max_length=100)]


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

    everywhere: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ("genesis", "final")
    """Each is `all`, `genesis`, `final`, or a sequence such as `es/en`."""
    judges: int = Field(2, ge=0)
    """How many clinics, of those listed after its maker, evaluate any other, and its parent."""

    @model_validator(mode="before")
    @classmethod
    def _from_names(cls, value: object) -> object:
        return {"everywhere": value} if isinstance(value, str | list) else value


class GenesisSources(Record):
    ontologies: Names = ("icd10cm",)
    model: str | None = Field(None, min_length=1, exclude_if=unset)
    """An earlier model to start from: its folder in a study file, and its id once submitted."""


class Study(Record):
    format_version: FormatVersion = 1
    name: str = Field(min_length=1, max_length=200)
    seed: Seed = 0
    seeds: Seeds | None = Field(None, exclude_if=unset)
    """In a study file. Each is submitted as a study of its own."""
    synthetic: bool = False
    """Whether the notes are invented. The report then says that its scores mean nothing."""
    model: dict[str, JsonValue] = Field(default_factory=dict)
    """Checked by whoever builds or trains the model. The coordinator only passes it on."""
    labels: Names | None = None
    """Categories. In a study file, they may be the name of a table of the study's own."""
    ccsr_file: str | None = Field(None, exclude_if=unset)
    genesis: GenesisSources = GenesisSources()
    schedule: Schedule = Schedule()
    compare: Annotated[tuple[Comparison, ...], BeforeValidator(as_list)] = (
        Comparison(kind="local"),
    )
    # Left out when they are not given, so that studies stored without them keep their digests.
    absent: Absence | None = Field(None, exclude_if=unset)
    judging: Judging | None = Field(None, exclude_if=unset)
    """A study file's default is filled in when it is submitted. A stored one has no default."""
    evaluations: Evaluations | None = Field(None, exclude_if=unset)
    analyses: Names | None = Field(None, exclude_if=unset)
    """The checkpoints that clinics look into further, named as in `evaluations.everywhere`."""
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
        return (self.schedule, *(one.schedule(self.schedule) for one in self.compare))

    def order_of(self, schedule: Schedule) -> tuple[str, ...]:
        if schedule.kind == "pooled":
            return (POOL,)
        return tuple(
            dict.fromkeys(filter(None, (schedule.first, *(schedule.order or self.trainers))))
        )

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        if not self.trainers:
            raise ValueError("every clinic has role: evaluate. At least one must train")
        if len({name.casefold() for name in self.clinics}) < len(self.clinics):
            raise ValueError("two clinics' names differ only in case. Rename one")
        if self.seeds and ("seed" in self.model_fields_set or len({*self.seeds}) < len(self.seeds)):
            raise ValueError("give either seed or seeds, and no seed twice")
        everywhere = self.evaluations.everywhere if self.evaluations else ()
        for key, names in (("evaluations.everywhere", everywhere), ("analyses", self.analyses)):
            for name in set(names or ()) - {"all", "genesis", "final"}:
                if set(contributors(tuple(name.split("/")))) - {*self.trainers}:
                    raise ValueError(
                        f"{key} names '{name}'. Give all, genesis, final, or a sequence of clinics "
                        "that train, such as north/south"
                    )
        for place, schedule in enumerate(self.schedules):
            key = f"compare[{place - 1}]" if place else "schedule"
            self._require_trainers(
                f"{key}.order", () if schedule.kind == "pooled" else schedule.order or ()
            )
            self._require_trainers(f"{key}.first", [schedule.first] if schedule.first else ())
            count = schedule.trainings(clinics := len(self.order_of(schedule)))
            if schedule.kind == "all_orders" and count > MOST_JOBS:
                raise ValueError(
                    f"all orders of {clinics} clinics are {_many(count)} training jobs, and the "
                    f"limit is {MOST_JOBS:,} jobs. Name five or fewer in {key}.order, or use "
                    "kind: chain"
                )
        return self

    def _require_trainers(self, key: str, order: Sequence[str]) -> None:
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


def _many(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"over 10^{int(math.log10(count))}"


class Arm(Record):
    """Each further method and seed of a study file is a study of its own, beside the first."""

    of: str = Field(min_length=1, max_length=200)
    """The first one's name."""
    label: Label
    """All seeds of one method have the same."""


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
    arm: Arm | None = Field(None, exclude_if=unset)

    @property
    def family(self) -> str:
        """The name in its study file, by which a node accepts it."""
        return self.arm.of if self.arm else self.study.name

    @property
    def label(self) -> str:
        return self.arm.label if self.arm else plain_label(self.study.model, self.study.schedule)


def plain_label(model: Mapping[str, object], schedule: Schedule) -> str:
    method = str(model.get("method", "sponge"))
    if not (schedule.averages or schedule.kind == "pooled"):
        return method
    return schedule.kind if method == "sponge" else f"{method} {schedule.kind}"
