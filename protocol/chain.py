"""A checkpoint's signed ancestry, and the rules that it must keep. These are pure functions."""

from collections.abc import Mapping, Sequence

from protocol.jobs import Job
from protocol.ledger import Entry, Receipt
from protocol.manifest import File, HeadFile, Manifest
from protocol.records import Record
from protocol.sequences import ancestors, turn_of
from protocol.signatures import Signature

Pins = Mapping[str, Sequence[str]]
"""For each member's name, the fingerprints of the keys that are known to be its own."""

_INHERITED = ("method", "backbone", "label_space", "labels", "titles", "whitening", "inherits")

AVERAGE_HEAD = "(average)"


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
    earlier: dict[str, Manifest] = {}
    for step in chain:
        if fault := _signature_fault(step, authority_key, pins) or _link_fault(step, earlier):
            return f"at {step.manifest.name}, {fault}"
        earlier[step.entry.checkpoint] = step.manifest
    if not chain or chain[-1].entry.checkpoint != checkpoint:
        return "it does not lead to that checkpoint"
    sequences = [step.manifest.sequence for step in chain]
    return None if sequences == ancestors(sequences[-1]) else "it has a step too many"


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
    if child.model_labelled not in (parent.model_labelled, with_model_labels(parent, job.clinic)):
        return "it changes whose labels are model-labelled"
    counts = child.heads[-1].counts
    if counts is not None and not (job.analyse and len(counts) == child.label_space.categories):
        return "it gives counts that were not asked for"
    return None


def with_model_labels(parent: Manifest, clinic: str) -> tuple[str, ...]:
    return tuple(sorted({*parent.model_labelled, clinic}))


def average_of(
    parents: Sequence[Manifest], inputs: File, head: File, software: dict[str, str]
) -> Manifest:
    """The mean of the parents' newest heads takes the place of them, and of any earlier mean."""
    first, clinics = parents[0], [str(one.clinic) for one in parents]
    kept = (one for one in first.heads if one.name not in (*clinics, AVERAGE_HEAD))
    changes = {
        "parents": tuple(one.id for one in parents),
        "clinic": None,
        "sequence": (*first.sequence[:-1], turn_of(clinics)),
        "job": None,
        "inputs": inputs,
        "heads": (*kept, HeadFile(name=AVERAGE_HEAD, file=head)),
        "software": software,
        "model_labelled": tuple(sorted({name for one in parents for name in one.model_labelled})),
        "train_notes": sum(one.train_notes or 0 for one in parents),
    }
    return first.model_copy(update=changes)


def average_fault(parents: Sequence[Manifest], child: Manifest) -> str | None:
    """Why `child` is not what averaging `parents` may give. It does not read their tensors."""
    clinics = {one.clinic for one in parents} - {None}
    if not 1 < len(clinics) == len(parents) or len({one.parents for one in parents}) > 1:
        return "its parents are not of one round"
    if child != average_of(parents, child.inputs, child.heads[-1].file, child.software):
        return "its manifest does not follow from its parents'"
    return None


def _link_fault(step: Step, earlier: Mapping[str, Manifest]) -> str | None:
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
