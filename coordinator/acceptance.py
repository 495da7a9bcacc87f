"""Whether a clinic's result is what its job asked for. Nothing is stored until it is."""

from collections.abc import Callable

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from protocol.errors import RefusedError
from protocol.exchange import Files, Offer
from protocol.manifest import File, Manifest
from protocol.results import Result, Training

_INHERITED = ("method", "backbone", "label_space", "labels", "titles", "whitening")


def require_acceptable(
    offer: Offer, result: Result, files: Files, read: Callable[[str], bytes]
) -> None:
    """Raise `RefusedError` with the cause if not. `read` gives a stored file by its digest."""
    if cause := _fault(offer, result, files, read):
        raise RefusedError(f"The result of clinic '{offer.job.clinic}' was refused: {cause}.")


def _fault(offer: Offer, result: Result, files: Files, read: Callable[[str], bytes]) -> str | None:
    job, parent = offer.job, offer.parent
    if (result.job, result.outcome.kind) != (job.id, job.kind):
        return "it answers another job"
    if not isinstance(result.outcome, Training):
        return "an evaluation came with files" if files else None
    child = result.outcome.manifest
    if fault := _manifest_fault(offer, child):
        return fault
    pushed = {File.of(content): content for content in files}
    if pushed.keys() != set(child.files) - set(parent.files):
        return "its files do not have the digests in its manifest"
    for new, old in ((child.inputs, parent.inputs), (child.heads[-1].file, parent.heads[-1].file)):
        if fault := _tensor_fault(pushed.get(new) or read(new.sha256), read(old.sha256)):
            return fault
    return None


def _manifest_fault(offer: Offer, child: Manifest) -> str | None:
    job, parent = offer.job, offer.parent
    if (child.parents, child.sequence) != ((job.parent,), (*parent.sequence, job.clinic)):
        return "it names the wrong parent"
    if (child.job, child.clinic, child.settings) != (job, job.clinic, job.settings):
        return "its manifest does not match the job"
    for field in _INHERITED:
        if getattr(child, field) != getattr(parent, field):
            return f"it changes the {field.replace('_', ' ')}"
    others = tuple(head for head in parent.heads if head.name != job.clinic)
    if (child.heads[:-1], child.heads[-1].name) != (others, job.clinic):
        return "it changes a head that is not its own"
    return None


def _tensor_fault(new: bytes, old: bytes) -> str | None:
    try:
        tensors, earlier = safetensors.numpy.load(new), safetensors.numpy.load(old)
    except (SafetensorError, KeyError, TypeError):
        return "a file is not safetensors"
    shapes = [{k: (t.shape, t.dtype) for k, t in one.items()} for one in (tensors, earlier)]
    # Equal lengths leave no room for anything beside the tensors, such as text in the header.
    if shapes[0] != shapes[1] or len(new) != len(old):
        return "its tensors do not have the shapes of its parent's"
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        return "it holds values that are not finite"
    return None
