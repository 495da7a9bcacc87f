"""A study (who takes part, in what order, with what model), its submission and its amendments."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, JsonValue, model_validator

from protocol.config.validation import FormatVersion, Names, Seconds, as_list, is_empty, is_unset
from protocol.errors import suggestion
from protocol.records import Digest, Record
from protocol.study.clinic import Clinic, ClinicName
from protocol.study.job import Job
from protocol.study.model_settings import ModelSummary
from protocol.study.schedule import MOST_JOBS, POOL, Comparison, Label, Schedule
from protocol.study.sequences import ClinicSequence, contributors, sequence_name

MANY_CLINICS = 12
"""A study with more clinics does not by default evaluate every checkpoint at every clinic."""

Seed = Annotated[int, Field(ge=0, lt=2**63)]
Seeds = Annotated[tuple[Seed, ...], BeforeValidator(as_list), Field(min_length=1, max_length=100)]
Comparisons = Annotated[tuple[Comparison, ...], BeforeValidator(as_list)]
Action = Literal["pause", "resume", "skip", "later", "withdraw", "pass", "hold", "admit", "mark"]


class Absence(Record):
    """What a pilot does about a clinic that has a job ready but is not working on it."""

    action: Literal["wait", "later", "skip"] = "wait"
    """Whether to `wait` for an absent clinic, move its turn to train `later`, or `skip` it."""
    after: Seconds = 3 * 86400
    """How long a clinic must be absent before the action is taken, such as `12h` or `3d`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return {"action": value} if isinstance(value, str) else value


class Judging(Record):
    """How the other clinics' dev scores decide whether training goes on from a checkpoint."""

    enabled: bool = True
    """Whether the other clinics must judge a checkpoint before any clinic trains on it."""
    margin: float = Field(0.05, gt=0, le=1)
    """The mean fall in the judges' macro AUROC past which a checkpoint is held, and not used."""
    wait: Seconds = 86400
    """How long a pilot waits for a judge before it decides without that judge."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return {"enabled": value} if isinstance(value, str | bool) else value


class Evaluations(Record):
    """Which checkpoints are evaluated where. A clinic always evaluates those that it trained."""

    everywhere: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ("genesis", "final")
    """The checkpoints that all clinics evaluate: `all`, `genesis`, `final`, or as in `es/en`."""
    judges: int = Field(2, ge=0)
    """How many clinics, listed next after its maker, score any other checkpoint and its parent."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return {"everywhere": value} if isinstance(value, str | list) else value


class GenesisSources(Record):
    """What the genesis, a study's first checkpoint, is built from."""

    ontologies: Names = ("icd10cm",)
    """Public terminology to pre-train on: the built-in `icd10cm`, or tables of codes and titles."""
    model: str | None = Field(None, min_length=1, exclude_if=is_unset)
    """The folder of an exported model to start from, which its id replaces on submission."""


class Study(Record):
    """The content of a study file."""

    format_version: FormatVersion = 1
    name: str = Field(min_length=1, max_length=200)
    """The study's name, which also names its report, and its experiment and model in MLflow."""
    seed: Seed = 0
    """The seed from which all randomness in training derives."""
    seeds: Seeds | None = Field(None, exclude_if=is_unset)
    """Several seeds in place of `seed`, to run the study once for each."""
    synthetic: bool = False
    """Whether the notes are invented, in which case the report says that scores mean nothing."""
    model: dict[str, JsonValue] = Field(default_factory=dict)
    """The settings of the model and its training."""
    labels: Names | None = None
    """The CCSR categories to predict, by default all, or a table of the study's own categories."""
    ccsr_file: str | None = Field(None, exclude_if=is_unset)
    """AHRQ's own CCSR map, which gives a code all of its categories and not only the first."""
    genesis: GenesisSources = GenesisSources()
    """What the first checkpoint is built from."""
    schedule: Schedule = Schedule()
    """Who trains on whose checkpoint."""
    compare: Comparisons = (Comparison(kind="local"),)
    """Further schedules and methods to run beside the study's own, for the report to compare."""
    absent: Absence | None = Field(None, exclude_if=is_unset)
    """What a pilot does about an absent clinic; by default it waits."""
    # The default is filled in on submission. A stored study that lacks this key is not judged.
    judging: Judging | None = Field(None, exclude_if=is_unset)
    """When a checkpoint that harms the other clinics is held, or `off`; by default it is on."""
    evaluations: Evaluations | None = Field(None, exclude_if=is_unset)
    """Which checkpoints are evaluated where; by default all everywhere, for up to 12 clinics."""
    analyses: Names | None = Field(None, exclude_if=is_unset)
    """The checkpoints that clinics analyse in more detail, named as in `evaluations.everywhere`."""
    clinics: dict[ClinicName, Clinic] = Field(min_length=1)
    """The clinics that take part, by name, each with its settings."""

    @property
    def slug(self) -> str:
        """The study's name, reduced to characters that are safe in a path and in MLflow."""
        return re.sub(r"[^\w -]+", "-", self.name).strip()[:60].strip() or "study"

    @property
    def trainers(self) -> tuple[str, ...]:
        """The names of the clinics that train."""
        return tuple(name for name, clinic in self.clinics.items() if clinic.role == "train")

    @property
    def schedules(self) -> tuple[Schedule, ...]:
        """The study's own schedule, followed by the schedules that it is compared with."""
        return (self.schedule, *(compared.schedule(self.schedule) for compared in self.compare))

    def order_of(self, schedule: Schedule) -> tuple[str, ...]:
        """Return the clinics that train in `schedule`, in their order."""
        if schedule.kind == "pooled":
            return (POOL,)
        first = (schedule.first,) if schedule.first else ()
        return tuple(dict.fromkeys((*first, *(schedule.order or self.trainers))))

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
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
        for index, schedule in enumerate(self.schedules):
            self._check_schedule(f"compare[{index - 1}]" if index else "schedule", schedule)
        return self

    def _check_schedule(self, key: str, schedule: Schedule) -> None:
        if schedule.order and schedule.kind != "pooled":
            self._require_trainers(f"{key}.order", schedule.order)
        if schedule.first:
            self._require_trainers(f"{key}.first", [schedule.first])
        clinics = len(self.order_of(schedule))
        jobs = schedule.count_trainings(clinics)
        if schedule.kind == "all_orders" and jobs > MOST_JOBS:
            count = f"{jobs:,}" if jobs < 10**15 else f"over 10^{int(math.log10(jobs))}"
            raise ValueError(
                f"all orders of {clinics} clinics are {count} training jobs, and the limit is "
                f"{MOST_JOBS:,} jobs. Name five or fewer in {key}.order, or use kind: chain"
            )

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


class Arm(Record):
    """Marks a study as a further method or seed of a study file, run beside its main study."""

    of: str = Field(min_length=1, max_length=200)
    """The name of the main study."""
    label: Label
    """The method's name in the report, which all of its seeds share."""


class Submission(Record):
    """A study as the coordinator keeps it: with every default filled in, and with no path."""

    format_version: Literal[1] = 1
    study: Study
    clinics: tuple[ClinicName, ...]
    """The clinics in their listed order, which the sorted keys of canonical JSON would lose."""
    titles: Digest
    backbone: Digest
    threads: int = Field(ge=1)
    """Threads for each job. Another count sums in another order, and so gives other weights."""
    arm: Arm | None = Field(None, exclude_if=is_unset)

    @property
    def family(self) -> str:
        """The name in the study file, which all arms share and by which a node accepts them."""
        return self.arm.of if self.arm else self.study.name

    @property
    def label(self) -> str:
        """The name of this study's method in the report."""
        return self.arm.label if self.arm else default_label(self.study.model, self.study.schedule)


def default_label(model: Mapping[str, object], schedule: Schedule) -> str:
    """Return the report's default name for a method: `sponge`, `fedavg` or `s-proto pooled`."""
    method = ModelSummary.of(model).method
    if not (schedule.averages or schedule.kind == "pooled"):
        return method
    return schedule.kind if method == "sponge" else f"{method} {schedule.kind}"


class Amendment(Record):
    """One change to a running study, which the ledger records and the planner obeys.

    A `mark` changes no plan. It records a doubt about a clinic's results.
    """

    format_version: Literal[1] = 1
    action: Action
    clinic: str | None = None
    """A withdrawal without a clinic is of the genesis, and stops the study."""
    job: Job | None = None
    """The job that is skipped or moved later. A skip without a job covers all the clinic's work."""
    cause: str
    sequence: ClinicSequence = Field((), exclude_if=is_empty)
    """The checkpoint that its judges passed or held, or that an operator admitted."""
    absent: tuple[str, ...] = Field((), exclude_if=is_empty)
    """The judges that were not waited for."""

    @classmethod
    def stop(cls, cause: str) -> Self:
        """Return the amendment that stops a study whose genesis descends from a withdrawn model."""
        return cls(action="withdraw", cause=cause)

    @property
    def is_stop(self) -> bool:
        """Whether the amendment withdraws the genesis, and so the whole study."""
        return self.action == "withdraw" and self.clinic is None

    def __str__(self) -> str:
        if self.is_stop:
            return f"The study has stopped, and all its checkpoints are withdrawn: {self.cause}."
        if self.sequence:
            outcome = {"pass": "passed", "hold": "held"}.get(self.action, "admitted")
            text = f"Checkpoint {sequence_name(self.sequence)} was {outcome}: {self.cause}."
            absent = ", ".join(self.absent)
            return f"{text} Judges not waited for: {absent}." if self.absent else text
        if self.clinic is None:
            return f"The study was {self.action}d: {self.cause}."
        if self.action == "withdraw":
            return f"Clinic '{self.clinic}' was withdrawn, with all that it shaped: {self.cause}."
        if self.action == "mark":
            return f"Clinic '{self.clinic}' is marked: {self.cause}."
        if self.job is None:
            return f"Clinic '{self.clinic}' was skipped for the rest of the study: {self.cause}."
        work = "A turn to train" if self.job.kind == "train" else "An evaluation"
        outcome = "skipped" if self.action == "skip" else "moved later"
        return f"{work} of clinic '{self.clinic}' was {outcome}: {self.cause}."
