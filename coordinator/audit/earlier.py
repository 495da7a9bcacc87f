"""Checks the earlier studies that a genesis descends from, in the ledgers that hold them.

Each of those ledgers is verified in full before anything that it says is believed.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from coordinator.audit.evidence import Evidence, RunEvidence, VerificationError
from coordinator.audit.ledger_verifier import LedgerVerifier
from coordinator.audit.signatures import TrustAnchors
from coordinator.links import RunFinder
from protocol.checkpoints.manifest import Inheritance, Manifest
from protocol.errors import RefusedError
from protocol.records import short_id


class InheritanceCheck(NamedTuple):
    """The result of checking earlier studies: the cause of any withdrawal, and warnings."""

    withdrawal: str | None
    warnings: list[str]


class EarlierLedgers:
    """The runs and bundles that an auditor has `given`, and those found from the folders `near`."""

    def __init__(
        self, given: Mapping[Path, Evidence] | None = None, near: Sequence[Path] = ()
    ) -> None:
        self._unverified = given or {}
        self._finder = RunFinder(near)
        self._given: dict[Path, LedgerVerifier] = {}
        self._found: dict[Path, LedgerVerifier] = {}

    def verify_given(self) -> None:
        """Verify the ledgers that the auditor named. Unlike one that is found, each must pass."""
        for path, evidence in self._unverified.items():
            try:
                self._given[path] = _verified(evidence)
            except VerificationError as error:
                raise VerificationError(f"{path} does not verify. {error}") from None

    def withdrawal_of(self, model: Manifest) -> str | None:
        """Return why a model is withdrawn, if its own run or an earlier one shows that."""
        for _, ledger in self._ledgers_with(model.id):
            if cause := ledger.withdrawals.cause_by_id(model.id):
                return cause
        return self.check(model.inherits).withdrawal if model.inherits else None

    def check(self, inherits: Inheritance, own: LedgerVerifier | None = None) -> InheritanceCheck:
        """Follow all that a genesis descends from, beyond the audited ledger `own`."""
        wanted, causes, warnings = list(inherits.checkpoints), [], []
        for checkpoint in wanted:
            in_own_ledger = own and own.withdrawals.manifest(checkpoint)
            manifests = [in_own_ledger] if in_own_ledger else []
            for path, ledger in () if in_own_ledger else self._ledgers_with(checkpoint):
                if manifest := ledger.withdrawals.manifest(checkpoint):
                    manifests.append(manifest)
                    causes.append(ledger.withdrawals.inherited_cause(checkpoint))
                    warnings.append(
                        f"The earlier checkpoint {short_id(checkpoint)} was checked in {path}, "
                        "whose keys are taken on trust. Verify that by itself too."
                    )
            if not manifests:
                warnings.append(
                    f"The earlier checkpoint {short_id(checkpoint)} was found in no ledger that "
                    "verifies. Who shaped it, and whether it was withdrawn, could not be checked. "
                    "Give its run folder or bundle as --earlier."
                )
            elif checkpoint == inherits.checkpoint and not inherits.describes(manifests[0]):
                raise VerificationError(
                    f"A genesis was grown from the checkpoint {short_id(checkpoint)}, and does not "
                    "name the clinics that shaped it."
                )
            elif further := manifests[0].inherits:
                wanted += [earlier for earlier in further.checkpoints if earlier not in wanted]
        return InheritanceCheck(next(filter(None, causes), None), warnings)

    def _ledgers_with(self, checkpoint: str) -> Iterator[tuple[Path, LedgerVerifier]]:
        given = [(p, v) for p, v in self._given.items() if v.withdrawals.manifest(checkpoint)]
        yield from given
        for run in () if given else self._finder.runs_with(checkpoint):
            with suppress(VerificationError, RefusedError, OSError):
                if run.path not in self._found:
                    self._found[run.path] = _verified(RunEvidence(run))
                yield run.path, self._found[run.path]


def _verified(evidence: Evidence) -> LedgerVerifier:
    verifier = LedgerVerifier(evidence, TrustAnchors())
    verifier.run()
    return verifier
