"""Works out which checkpoints of a ledger are withdrawn, from its entries and manifests alone.

The registry reaches the same answer from its histories (`planning/inheritance.py`). An audit does
not rely on that, nor on the coordinator having recorded that a later study has stopped.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from coordinator.registry.ledger import LedgerRow
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id
from protocol.signing.ledger import LedgerEntry
from protocol.study.sequences import ClinicSequence, contributors
from protocol.study.study import Amendment, Submission


class Withdrawals:
    """Takes a ledger's rows unverified. Ask it only once it has been given all of them."""

    def __init__(self, read_manifest: Callable[[str], Manifest]) -> None:
        self._read_manifest = read_manifest
        self._study_of: dict[str, str] = {}  # By checkpoint id.
        self._studies: dict[str, tuple[str, str]] = {}  # Each one's name and genesis.
        self._clinics: defaultdict[str, set[str]] = defaultdict(set)
        self._stops: dict[str, str | None] = {}

    def note(self, row: LedgerRow) -> LedgerEntry | None:
        """Take the next row, and return its entry. A broken row is left for the verifier."""
        with suppress(ValueError):
            entry = LedgerEntry.model_validate_json(row.entry)
            if entry.event in ("study", "train", "average"):
                self._study_of.setdefault(entry.checkpoint, entry.study)
            if entry.event == "study":
                name = Submission.model_validate_json(row.record).study.name
                self._studies[entry.study] = name, entry.checkpoint
            elif entry.event == "withdraw" and entry.clinic:
                self._clinics[entry.study].add(entry.clinic)
            elif entry.event == "withdraw":
                self._stops[entry.study] = Amendment.model_validate_json(row.record).cause
            return entry
        return None

    def manifest(self, checkpoint: str) -> Manifest | None:
        """Return the manifest of a checkpoint, or None if no study of the ledger has it."""
        known = self._study_of.get(checkpoint) in self._studies
        return self._read_manifest(checkpoint) if known else None

    def cause(self, study: str, sequence: ClinicSequence) -> str | None:
        """Return why a study's checkpoint is withdrawn, or None if it is not."""
        if clinics := self._clinics[study].intersection(contributors(sequence)):
            return f"clinic '{min(clinics)}', which shaped it, has withdrawn"
        return self.stop(study)

    def cause_by_id(self, checkpoint: str) -> str | None:
        """Return why a checkpoint is withdrawn, or None if it is not, or is not in the ledger."""
        manifest = self.manifest(checkpoint)
        return self.cause(self._study_of[checkpoint], manifest.sequence) if manifest else None

    def inherited_cause(self, checkpoint: str) -> str | None:
        """Return why whatever descends from a checkpoint is withdrawn, if the ledger says so."""
        if not (cause := self.cause_by_id(checkpoint)):
            return None
        manifest = self._read_manifest(checkpoint)
        name = self._studies[self._study_of[checkpoint]][0]
        return (
            f"it descends from the checkpoint {manifest.name} ({short_id(checkpoint)}) of the "
            f"study '{name}', and {cause}"
        )

    def stop(self, study: str) -> str | None:
        """Return why a study's genesis is withdrawn, or None if it is not."""
        if study not in self._stops and study in self._studies:
            self._stops[study] = None  # Forged entries could lead in a circle.
            with suppress(ValueError):  # The verifier reports a manifest that cannot be read.
                inherits = self._read_manifest(self._studies[study][1]).inherits
                causes = map(self.inherited_cause, inherits.checkpoints if inherits else ())
                self._stops[study] = next(filter(None, causes), None)
        return self._stops.get(study)
