"""What the clinic decides. No job can change any of it."""

from pathlib import Path

from pydantic import Field

from protocol.records import Record
from protocol.study import ClinicName, Role


class NodeSettings(Record):
    clinic: ClinicName
    role: Role = "train"
    data: Path
    folder: Path
    """For the node's cache and state. It is as private as the notes."""
    backbone: str | None = None
    """A folder or hub name to load, instead of the name in a checkpoint."""
    threads: int = Field(ge=1)
