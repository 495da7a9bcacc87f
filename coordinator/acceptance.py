"""Whether a result or a genesis is what was asked for. Nothing is stored until it is."""

from collections.abc import Mapping
from pathlib import Path

from coordinator.tensor_files import tensor_fault
from protocol.errors import RefusedError
from protocol.exchange import Offer
from protocol.manifest import File, Manifest
from protocol.results import Evaluation, Result, Training
from protocol.store import FileStore
from protocol.study import Submission

Staged = Mapping[File, Path]
"""Files that have arrived, each checked against its digest and named by it."""

_INHERITED = ("method", "backbone", "label_space", "labels", "titles", "whitening")


def require_acceptable(offer: Offer, result: Result, staged: Staged, store: FileStore) -> None:
    """Raise `RefusedError` with the cause if not."""
    if cause := _fault(offer, result, staged, store):
        raise RefusedError(f"The result of clinic '{offer.job.clinic}' was refused: {cause}.")


def require_sound_genesis(submission: Submission, genesis: Manifest, staged: Staged) -> None:
    study = submission.study
    expected = (study.model, submission.titles, submission.backbone, sorted(study.clinics))
    given = (genesis.settings, genesis.titles.sha256, genesis.backbone.weights)
    cause: str | None
    if genesis.parents or genesis.sequence or (*given, sorted(submission.clinics)) != expected:
        cause = "its genesis was not made for it"
    elif staged.keys() != set(genesis.files):
        cause = "its files do not have the digests in its manifest"
    else:
        cause = next(filter(None, (tensor_fault(staged[f]) for f in genesis.tensor_files)), None)
    if cause:
        raise RefusedError(f"The study '{study.name}' was refused: {cause}.")


def _fault(offer: Offer, result: Result, staged: Staged, store: FileStore) -> str | None:
    job, parent, outcome = offer.job, offer.parent, result.outcome
    if (result.job, outcome.kind) != (job.id, job.kind):
        return "it answers another job"
    if not _figures_fit(offer, outcome):
        return "its figures do not have the shapes that the settings give"
    if not isinstance(outcome, Training):
        return "an evaluation came with files" if staged else None
    child = outcome.manifest
    if fault := _manifest_fault(offer, child):
        return fault
    if staged.keys() != set(child.files) - set(parent.files):
        return "its files do not have the digests in its manifest"
    for new, old in ((child.inputs, parent.inputs), (child.heads[-1].file, parent.heads[-1].file)):
        path = staged.get(new) or store.sound_path(new.sha256)
        if fault := tensor_fault(path, like=store.path(old.sha256)):
            store.sound_path(old.sha256)  # If the parent's file is damaged, that is the cause.
            return fault
    return None


def _figures_fit(offer: Offer, outcome: Training | Evaluation) -> bool:
    adapters, projections, prototypes = (
        int(str(offer.job.settings.get(key, 1)))
        for key in ("adapters", "projections", "prototypes")
    )
    if isinstance(outcome, Training):
        return len(outcome.wins) == adapters * projections
    shapes = {(len(score.wins), len(score.prototype_wins)) for score in outcome.scores}
    return shapes == {(adapters * projections, prototypes)} and outcome.chosen("test") is not None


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
