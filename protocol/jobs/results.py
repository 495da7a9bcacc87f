"""All that a clinic says about its notes: aggregates over a whole split, and nothing finer."""

from typing import Annotated, Literal

from pydantic import Field

from protocol.checkpoints.manifest import Manifest
from protocol.config.fields import unset
from protocol.jobs.analysis import Analysis, HeadChoice
from protocol.records import Digest, Record

Fraction = Annotated[float, Field(ge=0, le=1)]
Split = Literal["dev", "test"]

METRICS = ("macro_ap", "macro_auroc", "micro_auroc", "macro_prauc")


class Score(Record):
    split: Split
    reading: HeadChoice
    notes: int = Field(ge=1)
    categories: int = Field(ge=0)
    """How many have a positive and a negative note. With none, no metric is defined."""
    macro_ap: Fraction | None
    macro_auroc: Fraction | None
    micro_auroc: Fraction | None
    macro_prauc: Fraction | None
    wins: tuple[Fraction, ...]
    """Each input subnetwork's share of the notes."""
    prototype_wins: tuple[Fraction, ...]
    """Each output subnetwork's share of the pairs of a note and a category."""

    @property
    def metrics(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in METRICS}


class Calibration(Record):
    """A line from logits to calibrated ones, and the probability that then gives the best F1."""

    slope: float = Field(gt=0, le=100)
    shift: float = Field(ge=-100, le=100)
    threshold: float = Field(gt=0, lt=1)


class Evaluation(Record):
    kind: Literal["evaluate"] = "evaluate"
    best: HeadChoice
    """The reading with the highest macro AP on dev."""
    scores: tuple[Score, ...] = Field(min_length=1)
    calibration: Calibration | None = Field(None, exclude_if=unset)
    """Of the best reading, on dev."""
    analysis: Analysis | None = Field(None, exclude_if=unset)
    model_labelled: bool = Field(False, exclude_if=lambda guessed: not guessed)
    """Whether any label of the test split is from a term model."""

    def chosen(self, split: Split) -> Score | None:
        return self.score(split, self.best)

    def score(self, split: Split, reading: HeadChoice) -> Score | None:
        return next((s for s in self.scores if (s.split, s.reading) == (split, reading)), None)


class Training(Record):
    kind: Literal["train"] = "train"
    manifest: Manifest
    losses: tuple[float, ...]
    """The mean loss of a note, for each epoch."""
    wins: tuple[Fraction, ...]
    """Each input subnetwork's share of the notes trained on."""


class Result(Record):
    format_version: Literal[1] = 1
    job: Digest
    seconds: float = Field(ge=0)
    outcome: Training | Evaluation = Field(discriminator="kind")


class Failure(Record):
    message: str
    bad_input: bool
