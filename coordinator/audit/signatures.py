"""Checks who signed a ledger, against the keys that it enrols and those that an auditor brings."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from coordinator.audit.evidence import Snapshot, VerificationError
from coordinator.registry.ledger import LedgerRow
from protocol.signing.certificates import fingerprint
from protocol.signing.chain import KnownKeys
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.signing.signatures import Release, key_fingerprint, public_key_of


@dataclass(frozen=True)
class TrustAnchors:
    """What the auditor has learnt from others than the coordinator, and so can check it against."""

    authority: str | None = None
    """The fingerprint of the authority's certificate."""
    pins: KnownKeys = field(default_factory=dict)  # Key fingerprints, from each clinic itself.
    receipts: Sequence[Receipt] = ()
    """The coordinator's signatures of ledger entries, as nodes have kept them."""

    def check_authority(self, pem: str) -> tuple[str, str]:
        """Return a certificate's fingerprint and key. Raise `ValueError` if it is another's."""
        try:
            certificate = x509.load_pem_x509_certificate(pem.encode())
            actual, key = fingerprint(certificate), public_key_of(certificate)
        except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion):
            raise ValueError("its authority's certificate cannot be read") from None
        if self.authority not in (None, actual):
            raise ValueError(f"its authority has the fingerprint {actual}, and not the one given")
        return actual, key

    def warnings(self, signers: Collection[str]) -> list[str]:
        """Return a warning for each fingerprint that the auditor did not give."""
        warnings = []
        if self.authority is None:
            warnings.append("No --ca was given, so the authority itself is taken on trust.")
        if unpinned := sorted(set(signers) - self.pins.keys()):
            warnings.append(
                f"No --clinic was given for {', '.join(unpinned)}, so the coordinator could have "
                "signed in those names."
            )
        return warnings


class SignatureVerifier:
    """Follows the keys through a ledger. A fault of one entry is raised as a `ValueError`."""

    def __init__(self, trust: TrustAnchors) -> None:
        self.trust = trust
        self.authority_fingerprint: str | None = None
        self.signers: defaultdict[str, list[str]] = defaultdict(list)
        self._authority_key: str | None = None
        self._enrolled_keys: dict[str | None, str | None] = {}
        self._unsigned_entries = 0
        self._receipts: defaultdict[int, list[Receipt]] = defaultdict(list)
        for receipt in trust.receipts:
            self._receipts[receipt.position].append(receipt)

    def check_receipts(self) -> None:
        """Raise `VerificationError` for a receipt that is forged, or contradicts another."""
        if forged := [receipt.position for receipt in self.trust.receipts if not receipt.is_valid]:
            raise VerificationError(f"The receipt for entry {forged[0]} has no valid signature.")

    def set_authority(self, pem: str) -> None:
        """Take the one authority that a ledger may name, which must have signed every receipt."""
        if self._authority_key:
            raise ValueError("it names a second authority")
        self.authority_fingerprint, self._authority_key = self.trust.check_authority(pem)
        if any(receipt.signature.key != self._authority_key for receipt in self.trust.receipts):
            raise ValueError(
                "its authority did not sign the receipts, so they are of another coordinator, or "
                "the ledger was written anew"
            )

    def check_entry(self, entry: LedgerEntry, row: LedgerRow) -> None:
        """Check that the authority signed an entry, and that no receipt contradicts the entry."""
        if self._authority_key is None:
            if entry.format_version > 1 or row.signature:
                raise ValueError("no authority is named before it")
        elif entry.format_version == 1 or not _is_signed(row, self._authority_key):
            raise ValueError("the authority did not sign it")
        if any(receipt.hash != row.hash for receipt in self._receipts.get(row.position, ())):
            raise ValueError("a receipt shows another entry here, so the ledger was rewritten")

    def note_membership(self, entry: LedgerEntry) -> None:
        """Note an enrolment or a revocation. What was signed before it stays valid."""
        self._enrolled_keys[entry.clinic] = entry.signer if entry.event == "enrol" else None

    def check_signer(self, clinic: str | None, release: Release) -> None:
        """Check that a release has its clinic's key, or else any member's or the authority's."""
        name, key = clinic or str(release.approval.by), release.signer
        if clinic is None and key == key_fingerprint(self._authority_key or ""):
            if name in self.trust.pins:
                raise ValueError(f"the authority has signed in the name of '{name}'")
            return
        if key != self._enrolled_keys.get(name):
            raise ValueError(f"it is signed by a key that '{name}' was not enrolled with just then")
        if name in self.trust.pins and key not in self.trust.pins[name]:
            raise ValueError(f"it is signed by the key {key}, which is not one given for '{name}'")
        if key not in self.signers[name]:
            self.signers[name].append(key)

    def note_unsigned(self) -> None:
        """Count an entry from before Sponge signed, or refuse it if clinics' keys were given."""
        if self.trust.pins:
            raise ValueError("it is from before Sponge signed, so no clinic's key can prove it")
        self._unsigned_entries += 1

    def check_end(self, entries: int, snapshot: Snapshot | None) -> None:
        """Raise `VerificationError` unless the ledger had all that the auditor brought."""
        if fault := self._length_fault(entries, snapshot):
            raise VerificationError(f"The ledger was cut short: it has {entries} entries, {fault}.")
        for position, receipts in sorted(self._receipts.items()):
            if len({receipt.hash for receipt in receipts}) > 1:
                raise VerificationError(
                    f"Two receipts show different entries at {position}, so the ledger was "
                    "rewritten."
                )
        if self._authority_key is None and (self.trust.authority or self.trust.receipts):
            raise VerificationError("The ledger is not signed by any authority.")
        if strangers := sorted(self.trust.pins.keys() - self._enrolled_keys.keys()):
            raise VerificationError(
                f"A fingerprint was given for '{strangers[0]}', whom the ledger never enrolled."
            )

    def _length_fault(self, entries: int, snapshot: Snapshot | None) -> str | None:
        """Return what shows that entries are missing. A ledger may have grown since its bundle."""
        later = [receipt for receipt in self.trust.receipts if receipt.position > entries]
        if snapshot is None:
            furthest = max((receipt.position for receipt in later), default=None)
            return f"and a receipt is for entry {furthest}" if furthest else None
        if (snapshot.entries or 0) > entries:
            return f"and the bundle was written with {snapshot.entries}"
        for receipt in later:
            if receipt.time and snapshot.time and receipt.time < snapshot.time:
                return (
                    f"and a receipt is for entry {receipt.position}, which was made at "
                    f"{_utc(receipt.time)}, before the bundle"
                )
        return None

    def warnings(self, entries: int, snapshot: Snapshot | None) -> list[str]:
        """Return what a ledger of this many entries leaves unproven, although it has passed."""
        gaps = self.trust.warnings(self.signers)
        if not self._receipts:
            gaps.append("No --receipt was given, so the ledger may have been cut short or redone.")
        elif snapshot and max(self._receipts) > entries:
            gaps.append(self._uncovered(entries, snapshot))
        elif later := entries - max(self._receipts):
            gaps.append(f"Entries that are later than every receipt: {later}.")
        if count := self._unsigned_entries:
            gaps.append(f"Entries from before Sponge signed, which no maker vouches for: {count}.")
        return gaps

    def _uncovered(self, entries: int, snapshot: Snapshot) -> str:
        """Say what a bundle proves if receipts go past its end, and what it does not."""
        last_checked = max((p for p in self._receipts if p <= entries), default=0)
        confirmed = f"entries 1 to {last_checked}" if last_checked else "none of its entries"
        newer = (receipt for receipt in self.trust.receipts if receipt.position > entries)
        if snapshot.time and all(receipt.time for receipt in newer):
            age = f"Those are newer than the bundle, which gives its time as {_utc(snapshot.time)}"
        else:
            age = "With no times to compare, an older bundle cannot be told from a shortened one"
        return (
            f"The bundle ends at entry {entries}, and receipts go on to entry "
            f"{max(self._receipts)}. {age}. Receipts confirm {confirmed}. Nothing after entry "
            f"{entries} is covered, such as a withdrawal: ask for a new bundle."
        )


def _utc(time: datetime) -> str:
    return f"{time.astimezone(UTC):%F %T} UTC"


def _is_signed(row: LedgerRow, authority_key: str) -> bool:
    try:
        return row.receipt(authority_key).is_valid
    except ValueError:
        return False
