"""A checkpoint's signed ancestry, and the rules that it must keep. These are pure functions."""

from collections.abc import Mapping, Sequence

from protocol.checkpoints.derivation import average_fault, child_fault
from protocol.checkpoints.manifest import Manifest
from protocol.records import Record
from protocol.signing.ledger import LedgerEntry, Receipt
from protocol.signing.signatures import Signature
from protocol.study.sequences import ancestors

KnownKeys = Mapping[str, Sequence[str]]
"""For each member's name, the fingerprints of the keys that are known to be its own."""


class SignedCheckpoint(Record):
    """One checkpoint. Its maker signs the manifest, and the coordinator says whose key that is."""

    manifest: Manifest
    signature: Signature | None
    """None for one that was made before Sponge signed, and that the coordinator has adopted."""
    entry: LedgerEntry
    receipt: Receipt


def chain_fault(
    chain: Sequence[SignedCheckpoint], checkpoint: str, authority_key: str, pins: KnownKeys
) -> str | None:
    """The first fault on the way from a genesis to `checkpoint`."""
    earlier: dict[str, Manifest] = {}
    for step in chain:
        if fault := _signature_fault(step, authority_key, pins) or _link_fault(step, earlier):
            return f"at {step.manifest.name}, {fault}"
        earlier[step.entry.checkpoint] = step.manifest
    if not chain or chain[-1].entry.checkpoint != checkpoint:
        return "it does not lead to that checkpoint"
    sequences = [step.manifest.sequence for step in chain]
    return None if sequences == ancestors(sequences[-1]) else "it has a step too many"


def _link_fault(step: SignedCheckpoint, earlier: Mapping[str, Manifest]) -> str | None:
    child = step.manifest
    if not earlier:
        return "it is no genesis" if child.parents or child.sequence or child.clinic else None
    if not child.parents or not earlier.keys() >= set(child.parents):
        return "it names the wrong parent"
    parents = [earlier[parent] for parent in child.parents]
    if step.entry.event == "average":
        own = step.signature and step.signature.key == step.receipt.signature.key
        return average_fault(parents, child) if own else "the coordinator did not sign it"
    return child_fault(child.job, parents[0], child) if child.job else "it names no job"


def _signature_fault(step: SignedCheckpoint, authority_key: str, pins: KnownKeys) -> str | None:
    entry, own, maker = step.entry, step.signature, step.manifest.clinic
    if not (step.receipt.hash == entry.digest and step.receipt.is_from(authority_key)):
        return "its ledger entry is not signed by this coordinator"
    if (entry.checkpoint, entry.clinic) != (step.manifest.id, maker):
        return "its ledger entry is of another checkpoint"
    if own is None:
        return None if entry.event == "adopt" and maker not in pins else "it is not signed"
    if own.signer != entry.signer or not own.covers("manifest", entry.checkpoint):
        return "the signature of its manifest is not valid"
    if maker and maker in pins and own.signer not in pins[maker]:
        return f"it is signed by the key {own.signer}, which is not one given for '{maker}'"
    return None
