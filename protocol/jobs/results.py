"""The result of a job, which is all that a clinic says about its notes.

Each figure is an aggregate over a split. On a very small split, it says much about its patients.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from protocol.checkpoints.manifest import Manifest
from protocol.config.validation import is_empty, is_unset
from protocol.records import Digest, Record

Fraction = Annotated[float, Field(ge=0, le=1)]
Split = Literal["dev", "test"]
HeadChoice = Literal["own", "newest", "hydra"]
"""Which heads score a clinic's notes: that clinic's own, the newest, or all of them (Hydra)."""
Grouping = Literal["recency", "frequency"]

METRICS = ("macro_ap", "macro_auroc", "micro_auroc", "macro_prauc")

GROUPS: dict[Grouping, dict[str, float]] = {
    "recency": {"none": 0, "up to 1/8": 0.125, "up to 1/4": 0.25, "up to 1/2": 0.5, "over 1/2": 1},
    "frequency": {
        **{"rare everywhere": 0, "up to 30": 30, "up to 100": 100, "up to 300": 300},
        **{"up to 1,000": 1000, "over 1,000": float("inf")},
    },
}
"""The name and upper bound of each group of categories. A category's frequency is its released
count of training notes at all clinics so far, and its recency is the last clinic's share of that.
"""


class Score(Record):
    """A checkpoint's metrics on one split of a clinic's notes, with one choice of heads."""

    split: Split
    reading: HeadChoice
    notes: int = Field(ge=1)
    categories: int = Field(ge=0)
    """How many categories have a positive and a negative note. With none, no metric is defined."""
    macro_ap: Fraction | None
    macro_auroc: Fraction | None
    micro_auroc: Fraction | None
    macro_prauc: Fraction | None
    wins: tuple[Fraction, ...]
    """The share of the notes that were routed to each input subnetwork."""
    prototype_wins: tuple[Fraction, ...]
    """The share of the (note, category) pairs that were routed to each output subnetwork."""

    @property
    def metrics(self) -> dict[str, float | None]:
        """The value of each of `METRICS`, by name."""
        return {name: getattr(self, name) for name in METRICS}


class Calibration(Record):
    """A linear map from logits to calibrated logits, and the threshold that gives the best F1."""

    slope: float = Field(gt=0, le=100)
    shift: float = Field(ge=-100, le=100)
    threshold: float = Field(gt=0, lt=1)


class Estimate(Record):
    """A figure with its 95% interval, from a bootstrap over the clinic's patients."""

    value: float = Field(ge=-1, le=1)
    low: float = Field(ge=-1, le=1)
    high: float = Field(ge=-1, le=1)


class Group(Record):
    """The macro AP of one group of categories, which is at index `place` in `GROUPS[by]`."""

    by: Grouping
    place: int = Field(ge=0)
    reading: HeadChoice
    categories: int = Field(ge=1)
    macro_ap: Estimate

    @property
    def name(self) -> str:
        """The group's name, such as `up to 100`."""
        return list(GROUPS[self.by])[self.place]

    @model_validator(mode="after")
    def _check_group_exists(self) -> Self:
        if self.place >= len(GROUPS[self.by]):
            raise ValueError("there is no such group")
        return self


class Faithfulness(Record):
    """How far a note's top probability falls when highlighted, or random, words are masked."""

    notes: int = Field(ge=1)
    highlighted: Estimate
    random: Estimate
    difference: Estimate


class Analysis(Record):
    """Further figures on the test split, for the checkpoints that a study's `analyses` names."""

    macro_ap: Estimate | None
    """Macro AP with the best choice of heads."""
    ranks: tuple[Estimate, ...]
    """Macro AP with the winning subnetwork, with the runner-up, and so on."""
    groups: tuple[Group, ...]
    faithfulness: Faithfulness | None


class Evaluation(Record):
    """The outcome of an evaluation job."""

    kind: Literal["evaluate"] = "evaluate"
    best: HeadChoice
    """The choice of heads with the highest macro AP on dev, for which `calibration` is fitted."""
    scores: tuple[Score, ...] = Field(min_length=1)
    calibration: Calibration | None = Field(None, exclude_if=is_unset)
    analysis: Analysis | None = Field(None, exclude_if=is_unset)
    model_labelled: bool = Field(False, exclude_if=is_empty)
    """Whether any label of the test split is from a term model."""

    def best_score(self, split: Split) -> Score | None:
        """Return the score on `split` with the best choice of heads, if there is such a score."""
        return self.score(split, self.best)

    def score(self, split: Split, heads: HeadChoice) -> Score | None:
        """Return the score on `split` with this choice of heads, if there is such a score."""
        return next((s for s in self.scores if (s.split, s.reading) == (split, heads)), None)


class Training(Record):
    """The outcome of a training job: the new checkpoint's manifest, and how training went."""

    kind: Literal["train"] = "train"
    manifest: Manifest
    losses: tuple[float, ...]
    """The mean loss of a note, for each epoch."""
    wins: tuple[Fraction, ...]
    """The share of the training notes that were routed to each input subnetwork."""


class Result(Record):
    """A node's answer to a job that it finished."""

    format_version: Literal[1] = 1
    job: Digest
    seconds: float = Field(ge=0)
    outcome: Training | Evaluation = Field(discriminator="kind")


class Failure(Record):
    """A simulated node's answer to a job that it could not do."""

    message: str
    bad_input: bool


def trained_checkpoint(result: Result) -> Manifest | None:
    """Return the manifest that a training job made, or None for an evaluation."""
    return result.outcome.manifest if isinstance(result.outcome, Training) else None
