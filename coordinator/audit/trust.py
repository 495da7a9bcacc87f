"""Whose word a ledger rests on: what the auditor brings, and the keys that the ledger names."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from coordinator.registry.ledger import LedgerRow
from protocol.signing.certificates import fingerprint
from protocol.signing.chain import KnownKeys
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.signing.release import Release
from protocol.signing.signatures import Signature, key_fingerprint, public_key_of


@dataclass(frozen=True)
class Trust:
    """All of it reached the auditor by other ways than through the coordinator."""

    authority: str | None = None
    """The fingerprint of its certificate."""
    pins: KnownKeys = field(default_factory=dict)
    receipts: Sequence[Receipt] = ()

    def authority_of(self, pem: str) -> tuple[str, str]:
        """The certificate's fingerprint and key. Raises `ValueError` unless it is the one given."""
        try:
            certificate = x509.load_pem_x509_certificate(pem.encode())
            found, key = fingerprint(certificate), public_key_of(certificate)
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            raise ValueError("its authority's certificate cannot be read") from None
        if self.authority not in (None, found):
            raise ValueError(f"its authority has the fingerprint {found}, and not the one given")
        return found, key

    def unproven(self, signers: Collection[str]) -> list[str]:
        """What a check with only this much has not shown."""
        gaps = []
        if self.authority is None:
            gaps.append("No --ca was given, so the authority itself is taken on trust.")
        if others := sorted(set(signers) - self.pins.keys()):
            gaps.append(
                f"No --clinic was given for {', '.join(others)}, so the coordinator could have "
                "signed in those names."
            )
        return gaps


class Vouching:
    """Follows the authority and the members' keys through a ledger. Faults are `ValueError`s."""

    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self.authority: str | None = None
        """Its fingerprint."""
        self.signers: defaultdict[str, list[str]] = defaultdict(list)
        """The keys that each member has signed with."""
        self.unsigned_jobs = 0
        self._key: str | None = None
        self._enrolled: dict[str | None, str | None] = {}
        self._known: set[str | None] = set()
        self._receipts: defaultdict[int, list[Receipt]] = defaultdict(list)
        for receipt in trust.receipts:
            self._receipts[receipt.position].append(receipt)

    def found(self, pem: str) -> None:
        if self._key:
            raise ValueError("it names a second authority")
        self.authority, self._key = self.trust.authority_of(pem)
        if any(receipt.signature.key != self._key for receipt in self.trust.receipts):
            raise ValueError(
                "its authority did not sign the receipts, so they are of another coordinator, or "
                "the ledger was written anew"
            )

    def check_entry(self, entry: LedgerEntry, row: LedgerRow) -> None:
        if self._key is None:
            if entry.format_version > 1 or row.signature:
                raise ValueError("no authority is named before it")
        elif entry.format_version == 1 or not self._is_signed(row, self._key):
            raise ValueError("the authority did not sign it")
        if any(receipt.hash != row.hash for receipt in self._receipts.get(row.position, ())):
            raise ValueError("a receipt shows another entry here, so the ledger was rewritten")

    def membership(self, entry: LedgerEntry) -> None:
        """A later revocation or enrolment leaves valid what was signed before it."""
        self._enrolled[entry.clinic] = entry.signer if entry.event == "enrol" else None
        self._known.add(entry.clinic)

    def check_signer(self, clinic: str | None, release: Release) -> None:
        """With no `clinic` it is of a study, which an operator or the authority itself signs."""
        name, key = clinic or str(release.approval.by), release.signer
        if clinic is None and key == key_fingerprint(self._key or ""):
            if name in self.trust.pins:
                raise ValueError(f"the authority has signed in the name of '{name}'")
            return
        if key != self._enrolled.get(name):
            raise ValueError(f"it is signed by a key that '{name}' was not enrolled with just then")
        if name in self.trust.pins and key not in self.trust.pins[name]:
            raise ValueError(f"it is signed by the key {key}, which is not one given for '{name}'")
        if key not in self.signers[name]:
            self.signers[name].append(key)

    def unsigned(self, entry: LedgerEntry) -> None:
        if self.trust.pins:
            raise ValueError("it is from before Sponge signed, so no clinic's key can prove it")
        self.unsigned_jobs += 1

    def fault_at_end(self, entries: int) -> str | None:
        if (furthest := max(self._receipts, default=0)) > entries:
            return (
                f"The ledger was cut short: it has {entries} entries, and a receipt is for entry "
                f"{furthest}"
            )
        if self._key is None and (self.trust.authority or self.trust.receipts):
            return "The ledger is not signed by any authority"
        if strangers := sorted(self.trust.pins.keys() - self._known):
            return f"A fingerprint was given for '{strangers[0]}', whom the ledger never enrolled"
        return None

    def warnings(self, entries: int) -> list[str]:
        gaps = self.trust.unproven(self.signers)
        if not self._receipts:
            gaps.append("No --receipt was given, so the ledger may have been cut short or redone.")
        elif later := entries - max(self._receipts):
            gaps.append(f"Entries that are later than every receipt: {later}.")
        if self.unsigned_jobs:
            gaps.append(
                f"Entries from before Sponge signed, which no maker vouches for: "
                f"{self.unsigned_jobs}."
            )
        return gaps

    @staticmethod
    def _is_signed(row: LedgerRow, key: str) -> bool:
        try:
            signature = Signature(key=key, value=row.signature)
        except ValueError:
            return False
        return Receipt(position=row.position, hash=row.hash, signature=signature).sound
