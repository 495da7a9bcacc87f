"""Schedules, which say who trains on whose checkpoint, and what a study is compared with."""

import math
from difflib import get_close_matches
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, JsonValue, StringConstraints, model_validator

from protocol.config.validation import Names, is_unset
from protocol.records import Record

MOST_LAPS = 100
MOST_JOBS = 50_000
"""The limit on one study file's jobs, counting every comparison and seed."""
POOL = "pooled"
"""The name of the simulated node that holds every clinic's notes."""

DEFAULT_LAPS, DEFAULT_ROUNDS = 2, 5

ScheduleKind = Literal["chain", "ring", "local", "all_orders", "fedavg", "fedprox", "pooled"]
Label = Annotated[str, StringConstraints(pattern=r"^[^\W_][\w (),.=+-]{0,39}$")]

_KINDS_WITH_KEY = {
    "laps": ("ring",),
    "first": ("all_orders",),
    "rounds": ("fedavg", "fedprox"),
    "epochs": ("fedavg", "fedprox"),
    "mu": ("fedprox",),
}


class Schedule(Record):
    """The order in which clinics train. A study file may give the kind alone, as one word."""

    kind: ScheduleKind = "chain"
    """How checkpoints pass between clinics: in turn, not at all, by averaging, or pooled."""
    order: Names | None = None
    """The clinics that train, in order; by default every training clinic, as listed."""
    laps: int | None = Field(None, ge=1, le=MOST_LAPS)
    """How many times a `ring` goes round the clinics, by default 2."""
    first: str | None = Field(None, exclude_if=is_unset)
    """The clinic that starts every order of `all_orders`; by default any clinic may start."""
    rounds: int | None = Field(None, ge=1, le=MOST_LAPS, exclude_if=is_unset)
    """How many times `fedavg` or `fedprox` averages the clinics' checkpoints, by default 5."""
    epochs: int | None = Field(None, ge=1, exclude_if=is_unset)
    """How many epochs a clinic trains in each round of `fedavg` or `fedprox`, by default 1."""
    mu: float | None = Field(None, gt=0, allow_inf_nan=False, exclude_if=is_unset)
    """How strongly `fedprox` pulls the weights towards the round's start, by default 0.01."""

    @property
    def averages(self) -> bool:
        """Whether the clinics train side by side in rounds, and their checkpoints are averaged."""
        return self.kind in ("fedavg", "fedprox")

    def count_trainings(self, clinics: int) -> int:
        """Count the training jobs among this many clinics, without listing the jobs."""
        if self.kind == "all_orders":
            fixed = 1 if self.first else 0
            free = clinics - fixed
            return fixed + sum(math.perm(free, length) for length in range(1, free + 1))
        if self.averages:
            return clinics * (self.rounds or DEFAULT_ROUNDS)
        return clinics * (self.laps or DEFAULT_LAPS) if self.kind == "ring" else clinics

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_keys_fit_kind(self) -> Self:
        for key, kinds in _KINDS_WITH_KEY.items():
            if getattr(self, key) is not None and self.kind not in kinds:
                raise ValueError(
                    f"a {self.kind} schedule has no {key}. Remove that, or use kind: {kinds[0]}"
                )
        if self.kind == "pooled" and self.order not in (None, (POOL,)):
            raise ValueError("a pooled schedule has the notes of all, and no order. Remove that")
        return self


class Comparison(Schedule):
    """An entry under a study's `compare`: another schedule, another model, or both."""

    name: Label | None = Field(None, exclude_if=is_unset)
    """The comparison's name in the report; by default it is named after its method and kind."""
    model: dict[str, JsonValue] | None = Field(None, exclude_if=is_unset)
    """Model settings that differ from the study's; with no schedule given, the study's is used."""

    def schedule(self, study_schedule: Schedule) -> Schedule:
        """Return the schedule to run, which is the study's if the entry gives only a model."""
        keys = self.model_dump(include=self.model_fields_set - {"name", "model"})
        return Schedule(**keys) if keys or self.model is None else study_schedule

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: object) -> object:
        """Read one word as a kind if it is or resembles a kind, and otherwise as a method."""
        if isinstance(value, str):
            is_kind = get_close_matches(value, get_args(ScheduleKind), cutoff=0.8)
            value = {"kind" if is_kind else "method": value}
        if isinstance(value, dict) and "method" in value:
            rest = {key: setting for key, setting in value.items() if key != "method"}
            if isinstance(model := rest.get("model", {}), dict):
                return {**rest, "model": {"method": value["method"], **model}}
        return value
