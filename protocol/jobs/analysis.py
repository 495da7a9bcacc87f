"""What a clinic adds to an evaluation when a study asks: aggregates over its test split."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from protocol.records import Record

HeadChoice = Literal["own", "newest", "hydra"]
"""How a checkpoint is read at a clinic: by that clinic's head, by the newest, or by all."""

Grouping = Literal["recency", "frequency"]

GROUPS: dict[Grouping, dict[str, float]] = {
    "recency": {"none": 0, "up to 1/8": 0.125, "up to 1/4": 0.25, "up to 1/2": 0.5, "over 1/2": 1},
    "frequency": {
        **{"rare everywhere": 0, "up to 30": 30, "up to 100": 100, "up to 300": 300},
        **{"up to 1,000": 1000, "over 1,000": float("inf")},
    },
}
"""Each group's name and upper bound. A category's frequency is its released count of training notes
at all clinics so far, and its recency the last clinic's share of that."""

Figure = Annotated[float, Field(ge=-1, le=1)]


class Estimate(Record):
    """With a 95% interval, from resampling the clinic's patients."""

    value: Figure
    low: Figure
    high: Figure


class Group(Record):
    by: Grouping
    place: int = Field(ge=0)
    """Among `GROUPS`."""
    reading: HeadChoice
    categories: int = Field(ge=1)
    macro_ap: Estimate

    @property
    def name(self) -> str:
        return list(GROUPS[self.by])[self.place]

    @model_validator(mode="after")
    def _is_a_group(self) -> Self:
        if self.place >= len(GROUPS[self.by]):
            raise ValueError("there is no such group")
        return self


class Faithfulness(Record):
    """The fall in the probability of a note's likeliest category, when words are masked."""

    notes: int = Field(ge=1)
    highlighted: Estimate
    random: Estimate
    difference: Estimate


class Analysis(Record):
    macro_ap: Estimate | None
    """In the best reading."""
    ranks: tuple[Estimate, ...]
    """Macro AP of the winning subnetwork, of the runner-up, and so on."""
    groups: tuple[Group, ...]
    faithfulness: Faithfulness | None
