"""A job is data, never code: what to do, at which clinic, and to which checkpoint."""

from typing import Literal

from pydantic import Field, JsonValue

from protocol.records import Digest, Record, canonical_json, sha256
from protocol.study.clinic import ClinicName

JobKind = Literal["train", "evaluate"]


class Job(Record):
    format_version: Literal[1] = 1
    study: Digest
    kind: JobKind
    clinic: ClinicName
    parent: Digest
    """The checkpoint to train from or to evaluate."""
    settings: dict[str, JsonValue]
    seed: int = Field(ge=0, lt=2**48)
    analyse: bool = Field(False, exclude_if=lambda asked: not asked)
    """Training then gives coarse counts of the categories, and an evaluation an `Analysis`."""

    @property
    def id(self) -> str:
        return self.digest


def job_seed(study_seed: int, parent_weights: str, clinic: str) -> int:
    """A seed that is the same whenever, and by whatever route, a clinic meets these weights.

    It has 48 bits, which any reader of JSON holds exactly.
    """
    return int(sha256(canonical_json([study_seed, parent_weights, clinic]))[:12], 16)
