"""The clinics of a simulation whose scores are too high, which its report warns of.

Only the nodes' records show this, so it is kept in a file beside the report and not in the ledger.
"""

from typing import Literal, Self

from coordinator.run_folder import RunFolder
from protocol.files import write_atomically
from protocol.records import Record

_FILE = "overlap.json"


class Overlap(Record):
    """The clinics whose dev or test notes were `trained_on`, and those where that is `unknown`."""

    format_version: Literal[1] = 1
    trained_on: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()

    @classmethod
    def load(cls, run: RunFolder) -> Self:
        """Return what the simulation in `run` found, or no clinics if it saved nothing."""
        path = run.path / _FILE
        return cls.parse(path.read_bytes(), path) if path.is_file() else cls()

    def save(self, run: RunFolder) -> None:
        """Keep the clinics in the run folder, for each later report."""
        write_atomically(run.path / _FILE, self.canonical())
