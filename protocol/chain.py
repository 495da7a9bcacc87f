"""A checkpoint's signed ancestry, and the rules that it must keep. These are pure functions."""

from collections.abc import Mapping, Sequence

from protocol.jobs import Job
from protocol.ledger import Entry, Receipt
from protocol.manifest import Manifest
from protocol.records import Record
from protocol.signatures import Signature

Pins = Mapping[str, Sequence[str]]
"""For each member's name, the fingerprints of the keys that are known to be its own."""

_INHERITED = ("method", "backbone", "label_space", "labels", "titles", "whitening")


class Step(Record):
    """One checkpoint. Its maker signs the manifest, and the coordinator says whose key that is."""

    manifest: Manifest
    signature: Signature | None
    """None for one that was made before Sponge signed, and that the coordinator has adopted."""
    entry: Entry
    receipt: Receipt


def chain_fault(
    chain: Sequence[Step], checkpoint: str, authority_key: str, pins: Pins
) -> str | None:
    """The first fault on the way from a genesis to `checkpoint`."""
    parent = None
    for step in chain:
        if fault := _signature_fault(step, authority_key, pins) or _link_fault(step, parent):
            return f"at {step.manifest.name}, {fault}"
        parent = step.manifest
    return None if parent and parent.id == checkpoint else "it does not lead to that checkpoint"


def child_fault(job: Job, parent: Manifest, child: Manifest) -> str | None:
    """Why `child` is not what training on `parent` for `job` may give."""
    if (child.parents, child.sequence) != ((parent.id,), (*parent.sequence, job.clinic)):
        return "it names the wrong parent"
    asked = (job, job.clinic, job.settings, (job.parent,))
    if (child.job, child.clinic, child.settings, child.parents) != asked:
        return "its manifest does not match the job"
    for field in _INHERITED:
        if getattr(child, field) != getattr(parent, field):
            return f"it changes the {field.replace('_', ' ')}"
    others = tuple(head for head in parent.heads if head.name != job.clinic)
    if isinstance(most := job.settings.get("most_heads"), int) and 0 < most < len(others):
        others = (others[0], *others[2:])
    if (child.heads[:-1], child.heads[-1].name) != (others, job.clinic):
        return "it changes a head that is not its own"
    return None


def _link_fault(step: Step, parent: Manifest | None) -> str | None:
    child = step.manifest
    if parent is None:
        return "it is no genesis" if child.parents or child.sequence or child.clinic else None
    return child_fault(child.job, parent, child) if child.job else "it names no job"


def _signature_fault(step: Step, authority_key: str, pins: Pins) -> str | None:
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
