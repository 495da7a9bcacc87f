"""Verifies a checkpoint by its chain: its signed ancestry, from the genesis on."""

from collections.abc import Mapping, Sequence

from protocol.checkpoints.manifest import Manifest, average_fault, child_fault
from protocol.records import Record
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.signing.signatures import Signature
from protocol.study.sequences import ancestors

KnownKeys = Mapping[str, Sequence[str]]
"""For each member's name, the fingerprints of the keys that are known to be that member's."""


class SignedCheckpoint(Record):
    """A manifest signed by its maker, with the signed ledger entry that says whose key that is."""

    manifest: Manifest
    signature: Signature | None
    """None for a checkpoint from before Sponge signed, which the coordinator vouches for."""
    entry: LedgerEntry
    receipt: Receipt


def chain_fault(
    chain: Sequence[SignedCheckpoint], checkpoint: str, authority_key: str, pins: KnownKeys
) -> str | None:
    """Return the first fault on the way from a genesis to `checkpoint`, or None if there is none.

    Each step must be in the ledger that `authority_key` signs, be signed by its maker (with a key
    in `pins`, if the maker is listed there), and differ from its parents only as its job allows.
    Files are not read here: `FileStore` checks each against the digest in its manifest.
    """
    earlier: dict[str, Manifest] = {}
    for step in chain:
        if fault := _signature_fault(step, authority_key, pins) or _parent_fault(step, earlier):
            return f"at {step.manifest.name}, {fault}"
        earlier[step.entry.checkpoint] = step.manifest
    if not chain or chain[-1].entry.checkpoint != checkpoint:
        return "it does not lead to that checkpoint"
    sequences = [step.manifest.sequence for step in chain]
    return None if sequences == ancestors(sequences[-1]) else "it has a step too many"


def _signature_fault(step: SignedCheckpoint, authority_key: str, pins: KnownKeys) -> str | None:
    entry, signature, maker = step.entry, step.signature, step.manifest.clinic
    if not (step.receipt.hash == entry.digest and step.receipt.is_from(authority_key)):
        return "its ledger entry is not signed by this coordinator"
    if (entry.checkpoint, entry.clinic) != (step.manifest.id, maker):
        return "its ledger entry is of another checkpoint"
    if signature is None:
        return None if entry.event == "adopt" and maker not in pins else "it is not signed"
    if signature.signer != entry.signer or not signature.is_valid_for("manifest", entry.checkpoint):
        return "the signature of its manifest is not valid"
    if maker and maker in pins and signature.signer not in pins[maker]:
        return f"it is signed by the key {signature.signer}, which is not one given for '{maker}'"
    return None


def _parent_fault(step: SignedCheckpoint, earlier: Mapping[str, Manifest]) -> str | None:
    child = step.manifest
    if not earlier:
        return "it is no genesis" if child.parents or child.sequence or child.clinic else None
    if not child.parents or not earlier.keys() >= set(child.parents):
        return "it names the wrong parent"
    parents = [earlier[parent] for parent in child.parents]
    if step.entry.event == "average":
        if not (step.signature and step.signature.key == step.receipt.signature.key):
            return "the coordinator did not sign it"
        return average_fault(parents, child)
    return child_fault(child.job, parents[0], child) if child.job else "it names no job"
