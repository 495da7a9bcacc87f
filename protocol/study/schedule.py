"""Who trains on whose checkpoint, and what a study is compared with."""

import math
from difflib import get_close_matches
from typing import Annotated, Literal, Self, get_args

from pydantic import Field, JsonValue, StringConstraints, model_validator

from protocol.config.fields import Names, unset
from protocol.records import Record

MOST_LAPS = 100
MOST_JOBS = 50_000
"""Of a study file, with all that it compares."""
POOL = "pooled"
"""The node that holds every clinic's notes."""

DEFAULT_LAPS, DEFAULT_ROUNDS = 2, 5

ScheduleKind = Literal["chain", "ring", "local", "all_orders", "fedavg", "fedprox", "pooled"]
Label = Annotated[str, StringConstraints(pattern=r"^[^\W_][\w (),.=+-]{0,39}$")]

_KINDS_WITH = {
    "laps": ("ring",),
    "first": ("all_orders",),
    "rounds": ("fedavg", "fedprox"),
    "epochs": ("fedavg", "fedprox"),
    "mu": ("fedprox",),
}


class Schedule(Record):
    kind: ScheduleKind = "chain"
    order: Names | None = None
    laps: int | None = Field(None, ge=1, le=MOST_LAPS)
    first: str | None = Field(None, exclude_if=unset)
    rounds: int | None = Field(None, ge=1, le=MOST_LAPS, exclude_if=unset)
    epochs: int | None = Field(None, ge=1, exclude_if=unset)
    """In each round."""
    mu: float | None = Field(None, gt=0, allow_inf_nan=False, exclude_if=unset)

    @property
    def averages(self) -> bool:
        return self.kind in ("fedavg", "fedprox")

    def trainings(self, clinics: int) -> int:
        """Among this many, without making the list."""
        if self.kind == "all_orders":
            free = clinics - bool(self.first)
            return bool(self.first) + sum(math.perm(free, n) for n in range(1, free + 1))
        if self.averages:
            return clinics * (self.rounds or DEFAULT_ROUNDS)
        return clinics * (self.laps or DEFAULT_LAPS if self.kind == "ring" else 1)

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: object) -> object:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        for key, kinds in _KINDS_WITH.items():
            if getattr(self, key) is not None and self.kind not in kinds:
                raise ValueError(
                    f"a {self.kind} schedule has no {key}. Remove that, or use kind: {kinds[0]}"
                )
        if self.kind == "pooled" and self.order not in (None, (POOL,)):
            raise ValueError("a pooled schedule has the notes of all, and no order. Remove that")
        return self


class Comparison(Schedule):
    """In a study file it may have a model of its own. It then has by default the same schedule."""

    name: Label | None = Field(None, exclude_if=unset)
    model: dict[str, JsonValue] | None = Field(None, exclude_if=unset)

    def schedule(self, of_the_study: Schedule) -> Schedule:
        given = self.model_dump(include=self.model_fields_set - {"name", "model"})
        return Schedule(**given) if given or self.model is None else of_the_study

    @model_validator(mode="before")
    @classmethod
    def _from_kind(cls, value: object) -> object:
        """A word that is no kind, and no slip for one, names a method."""
        if isinstance(value, str):
            is_kind = get_close_matches(value, get_args(ScheduleKind), cutoff=0.8)
            value = {"kind" if is_kind else "method": value}
        if isinstance(value, dict) and "method" in value:
            rest = {key: own for key, own in value.items() if key != "method"}
            if isinstance(model := rest.get("model", {}), dict):
                return {**rest, "model": {"method": value["method"], **model}}
        return value
