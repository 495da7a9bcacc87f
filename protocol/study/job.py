"""The job, which is a study's unit of work, and the seed that makes it repeatable."""

from typing import Literal

from pydantic import Field, JsonValue

from protocol.config.validation import is_empty
from protocol.records import Digest, Record, canonical_json, sha256
from protocol.study.clinic import ClinicName

JobKind = Literal["train", "evaluate"]


class Job(Record):
    """A request that one clinic train from, or evaluate, one checkpoint. It never holds code."""

    format_version: Literal[1] = 1
    study: Digest
    kind: JobKind
    clinic: ClinicName
    parent: Digest
    """The id of the checkpoint to train from or to evaluate."""
    settings: dict[str, JsonValue]
    seed: int = Field(ge=0, lt=2**48)
    analyse: bool = Field(False, exclude_if=is_empty)
    """Whether training also reports rounded category counts, and an evaluation an `Analysis`."""

    @property
    def id(self) -> str:
        """The job's id, which is the digest of all its fields."""
        return self.digest


def job_seed(study_seed: int, parent_weights: str, clinic: str) -> int:
    """Derive a job's seed, so that a clinic trains alike whenever it meets the same weights.

    The seed has 48 bits, which every JSON reader holds exactly.
    """
    return int(sha256(canonical_json([study_seed, parent_weights, clinic]))[:12], 16)
