"""The settings of a node. The clinic alone chooses them, and no job can change them."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from protocol.config.validation import FormatVersion, Names, is_unset
from protocol.jobs.offer import ANY_STUDY
from protocol.records import Record
from protocol.signing.signatures import Fingerprints
from protocol.study.clinic import CACHE_GB, CacheCap, ClinicName, DataSettings, Privacy, Role
from sponge_core.model.settings import DEFAULT_BACKBONE


class SharedSettings(Record):
    """The settings that pass unchanged from a hospital's `node.yaml` to each job."""

    role: Role = "train"
    """`train` trains and scores checkpoints, and `evaluate` only scores them."""
    max_cache_gb: CacheCap = CACHE_GB
    """The most disk for encoded notes, in GB; notes past it are encoded at every epoch, slowly."""
    privacy: Privacy = Privacy()
    """The rules for rare categories, which must stay as they are during a study."""
    peers: dict[str, Fingerprints] = Field(default_factory=dict)
    """Other clinics' key fingerprints by name, so that a forged parent checkpoint is refused."""
    simulated: bool = Field(False, exclude_if=lambda simulated: not simulated)
    """Set only by a simulation, to allow backbone training, which would reveal the notes' words."""


class HospitalSettings(SharedSettings, DataSettings):
    """A hospital's `node.yaml`. Its paths are relative to the node's folder."""

    format_version: FormatVersion = 1
    data: str = Field(min_length=1)
    """The file that holds the hospital's notes."""
    studies: Names
    """The names of the studies that the hospital takes part in, or `"*"` for any study."""
    release: Literal["manual", "automatic"] = "manual"
    """`manual` holds each result until someone approves it, and `automatic` sends it at once."""
    max_threads: int = Field(4, ge=1)
    """The most threads for a job; fewer than the study asks changes the weights' last bits."""
    max_epochs: int = Field(20, ge=1)
    """The most epochs for a job; a job with more is declined, and the operator is told so."""
    backbone: str = Field(DEFAULT_BACKBONE, min_length=1)
    """The folder or hub name of the only encoder loaded, which must have the study's weights."""
    proxy: str | None = Field(None, repr=False)
    """`http://user:password@host:port` or `none`; if unset, `HTTPS_PROXY` and `NO_PROXY` apply."""
    pool: Names | None = Field(None, exclude_if=is_unset)
    """Set only by a pooled simulation, to the neighbouring nodes whose notes this node reads."""

    def accepts(self, study: str) -> bool:
        """Return whether the hospital takes part in the study of this name."""
        return study in self.studies or ANY_STUDY in self.studies


class NodeSettings(SharedSettings):
    """All that a node needs to run a job, with its paths and its thread count resolved."""

    clinic: ClinicName
    data: Path
    reading: DataSettings = DataSettings()
    folder: Path
    """The folder for the node's cache and state. It is as private as the notes."""
    backbone: str | None = None
    """A folder or hub name to load, instead of the name in a checkpoint."""
    threads: int = Field(ge=1)
    authority: str = ""
    """The coordinator's public key. Without it, no chain of checkpoints is accepted."""
    pool: tuple["NodeSettings", ...] = ()
    """In a pooled simulation, the nodes whose notes are read in place of `data`."""
