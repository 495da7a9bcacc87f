"""Rules for how a checkpoint may differ from its parents, after training or averaging."""

from collections.abc import Sequence

from protocol.checkpoints.manifest import FileRef, HeadFile, Manifest
from protocol.study.job import Job
from protocol.study.sequences import turn_of

_INHERITED = ("method", "backbone", "label_space", "labels", "titles", "whitening", "inherits")

AVERAGE_HEAD = "(average)"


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
    parents: Sequence[Manifest], inputs: FileRef, head: FileRef, software: dict[str, str]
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
