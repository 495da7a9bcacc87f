"""Traces a model back through the studies that it descends from, in any run folder it finds."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from coordinator.links import LINKS_FILE, RunFinder
from coordinator.planning.history import History
from coordinator.planning.inheritance import Source, find_source
from coordinator.run_folder import RunFolder
from protocol.checkpoints.manifest import Inheritance
from protocol.errors import RefusedError, RunError
from protocol.records import short_id


@dataclass(frozen=True)
class Origins:
    """The checkpoints of earlier studies that a genesis descends from, nearest first."""

    found: list[tuple[Source, Path | None]] = field(default_factory=list)
    """Each checkpoint with its run folder, which is None for the genesis's own registry."""
    missing: list[str] = field(default_factory=list)
    """The ids of the checkpoints that were not found in any ledger."""

    @property
    def sources(self) -> list[Source]:
        """Each checkpoint that was found, once."""
        return list({source.checkpoint.id: source for source, _ in self.found}.values())

    @property
    def folders(self) -> list[Path]:
        """The other run folders in which a checkpoint was found."""
        return list(dict.fromkeys(folder for _, folder in self.found if folder))

    @property
    def withdrawal(self) -> str | None:
        """Why the genesis is withdrawn, or None if no ledger that was found says so."""
        return next((source.withdrawal for source, _ in self.found if source.withdrawal), None)

    def warnings(self, study: str, folder: Path) -> list[str]:
        """Say what could not be checked for a study, whose run or model is in `folder`."""
        return [
            f"The study '{study}' descends from the checkpoint {short_id(checkpoint)}, whose run "
            "folder was not found, cannot be read, or keeps its ledger in PostgreSQL. Whether a "
            "clinic has withdrawn from it could not be checked. If that folder was moved, add its "
            f"path to {folder / LINKS_FILE}. Or check with `sponge audit verify EARLIER_RUN "
            "--model MODEL`."
            for checkpoint in self.missing
        ]


def trace(
    inherits: Inheritance | None, near: Sequence[Path], own: Collection[History] = ()
) -> Origins:
    """Find what a genesis inherits: among its registry's `own` studies, or in runs `near` it."""
    origins, finder = Origins(), RunFinder(near)
    wanted = list(inherits.checkpoints) if inherits else []
    for checkpoint in wanted:
        in_own_ledger = find_source(own, checkpoint)
        found = (
            [(in_own_ledger, None)]
            if in_own_ledger
            else _find(finder.runs_with(checkpoint), checkpoint)
        )
        origins.found.extend(found)
        if not found:
            origins.missing.append(checkpoint)
        # A manifest of format 1 names only the nearest checkpoint, which then names the next.
        elif further := found[0][0].checkpoint.inherits:
            wanted += [earlier for earlier in further.checkpoints if earlier not in wanted]
    return origins


def origins_of(run: RunFolder, history: History) -> Origins:
    """Find the checkpoints that a study in a run folder descends from."""
    return trace(history.genesis.inherits, [run.path], run.histories())


def _find(runs: Iterable[RunFolder], checkpoint: str) -> list[tuple[Source, Path | None]]:
    found: list[tuple[Source, Path | None]] = []
    for run in runs:
        with suppress(OSError, RefusedError, RunError):  # It is then reported as missing.
            if source := find_source(run.histories(), checkpoint):
                found.append((source, run.path))
    return found
