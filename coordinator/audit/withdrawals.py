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
from protocol.study.schedule import POOL
from protocol.study.sequences import ClinicSequence, contributors
from protocol.study.study import Amendment, Study, Submission


class Withdrawals:
    """The withdrawals in a ledger. Give it every row with `add` before asking about any."""

    def __init__(self, read_manifest: Callable[[str], Manifest]) -> None:
        self._read_manifest = read_manifest
        self._study_of: dict[str, str] = {}  # By checkpoint id.
        self._studies: dict[str, Study] = {}
        self._genesis_of: dict[str, str] = {}
        self._withdrawn_clinics: defaultdict[str, set[str]] = defaultdict(set)
        self._stops: dict[str, str | None] = {}

    def add(self, row: LedgerRow) -> LedgerEntry | None:
        """Read the next row unverified, and return its entry, or None for a broken row."""
        with suppress(ValueError):
            entry = LedgerEntry.model_validate_json(row.entry)
            if entry.event in ("study", "train", "average"):
                self._study_of.setdefault(entry.checkpoint, entry.study)
            if entry.event == "study":
                self._studies[entry.study] = Submission.model_validate_json(row.record).study
                self._genesis_of[entry.study] = entry.checkpoint
            elif entry.event == "withdraw" and entry.clinic:
                self._withdrawn_clinics[entry.study].add(entry.clinic)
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
        withdrawn, definition = self._withdrawn_clinics[study], self._studies.get(study)
        if not (clinics := withdrawn.intersection(contributors(sequence))):
            return self.stop_cause(study)
        if definition and definition.schedule.kind == "pooled":
            clinics = withdrawn.intersection(definition.trainers) - {POOL} or clinics
        return f"clinic '{min(clinics)}', which shaped it, has withdrawn"

    def cause_by_id(self, checkpoint: str) -> str | None:
        """Return why a checkpoint is withdrawn, or None if it is not, or is not in the ledger."""
        manifest = self.manifest(checkpoint)
        return self.cause(self._study_of[checkpoint], manifest.sequence) if manifest else None

    def inherited_cause(self, checkpoint: str) -> str | None:
        """Return why whatever descends from a checkpoint is withdrawn, if the ledger says so."""
        if not (cause := self.cause_by_id(checkpoint)):
            return None
        manifest = self._read_manifest(checkpoint)
        name = self._studies[self._study_of[checkpoint]].name
        return (
            f"it descends from the checkpoint {manifest.name} ({short_id(checkpoint)}) of the "
            f"study '{name}', and {cause}"
        )

    def stop_cause(self, study: str) -> str | None:
        """Return why a study's genesis is withdrawn, or None if it is not."""
        if study not in self._stops and study in self._studies:
            self._stops[study] = None  # Forged entries could lead in a circle.
            with suppress(ValueError):  # The verifier reports a manifest that cannot be read.
                inherits = self._read_manifest(self._genesis_of[study]).inherits
                causes = map(self.inherited_cause, inherits.checkpoints if inherits else ())
                self._stops[study] = next(filter(None, causes), None)
        return self._stops.get(study)
