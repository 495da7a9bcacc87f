"""What the clinic decides. No job can change any of it."""

from pathlib import Path

from pydantic import Field

from protocol.records import Record
from protocol.study.clinic import CACHE_GB, CacheCap, ClinicName, DataSettings, Privacy, Role


class NodeSettings(Record):
    clinic: ClinicName
    role: Role = "train"
    data: Path
    reading: DataSettings = DataSettings()
    folder: Path
    """For the node's cache and state. It is as private as the notes."""
    backbone: str | None = None
    """A folder or hub name to load, instead of the name in a checkpoint."""
    threads: int = Field(ge=1)
    max_cache_gb: CacheCap = CACHE_GB
    privacy: Privacy = Privacy()
    authority: str = ""
    """The public key of the coordinator's authority. With none, no chain is accepted."""
    peers: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The fingerprints that the clinic has been given for others' signing keys."""
    simulated: bool = False
    """Only then does it train a backbone, whose changed rows would show its words."""
    pool: tuple["NodeSettings", ...] = ()
    """In a pooled simulation, the nodes whose notes it reads in the place of its own."""
