"""A hospital's `node.yaml`, and what follows from it. `docs/hospital.md` explains each setting."""

from typing import Literal

from pydantic import Field

from protocol.config.fields import Names, unset
from protocol.jobs.assignments import ANY_STUDY, Assignment, StuckReason
from protocol.records import FormatVersion
from protocol.signing.signatures import Fingerprints
from protocol.study.clinic import CACHE_GB, CacheCap, DataSettings, Privacy, Role
from sponge_core.model.settings import DEFAULT_BACKBONE


class HospitalSettings(DataSettings):
    format_version: FormatVersion = 1
    data: str = Field(min_length=1)
    studies: Names
    role: Role = "train"
    release: Literal["manual", "automatic"] = "manual"
    max_threads: int = Field(4, ge=1)
    max_epochs: int = Field(20, ge=1)
    max_cache_gb: CacheCap = CACHE_GB
    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    """The only one that is ever loaded, whatever a study names."""
    proxy: str | None = Field(None, repr=False)
    privacy: Privacy = Privacy()
    peers: dict[str, Fingerprints] = Field(default_factory=dict)
    simulated: bool = Field(False, exclude_if=lambda simulated: not simulated)
    pool: Names | None = Field(None, exclude_if=unset)
    """In a simulation, clinics whose folders lie beside this one."""

    def accepts(self, study: str) -> bool:
        return study in self.studies or ANY_STUDY in self.studies

    def obstacle_to_training(self, epochs: object) -> StuckReason | None:
        """A job past a cap is declined, never cut short: it would not be the job that was asked."""
        if self.role != "train":
            return "role"
        return None if isinstance(epochs, int) and epochs <= self.max_epochs else "epochs"

    def obstacle_to(self, assignment: Assignment) -> StuckReason | None:
        job = assignment.offer.job
        if not self.accepts(assignment.study_name):
            return "study"
        return (
            self.obstacle_to_training(job.settings.get("epochs")) if job.kind == "train" else None
        )
