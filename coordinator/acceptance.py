"""Whether a result or a genesis is what was asked for. Nothing is stored until it is."""

from collections.abc import Mapping
from pathlib import Path

from coordinator.tensor_files import tensor_fault
from protocol.chain import child_fault
from protocol.errors import RefusedError
from protocol.exchange import Offer
from protocol.manifest import File, Manifest
from protocol.release import Release, made_by
from protocol.results import Evaluation, Result, Training
from protocol.store import FileStore
from protocol.study import Submission

Staged = Mapping[File, Path]
"""Files that have arrived, each checked against its digest and named by it."""


def require_acceptable(
    offer: Offer, result: Result, staged: Staged, release: Release, store: FileStore
) -> None:
    """Raise `RefusedError` with the cause if not."""
    made = made_by(result)
    if cause := _fault(offer, result, staged, store) or release.fault(
        result.digest, made.id if made else None
    ):
        raise RefusedError(f"The result of clinic '{offer.job.clinic}' was refused: {cause}.")


def genesis_fault(submission: Submission, genesis: Manifest) -> str | None:
    study = submission.study
    expected = (study.model, submission.titles, submission.backbone, sorted(study.clinics))
    given = (genesis.settings, genesis.titles.sha256, genesis.backbone.weights)
    trained = genesis.parents or genesis.sequence or genesis.clinic or genesis.job
    grown = (genesis.inherits and genesis.inherits.checkpoint) == study.genesis.model
    if trained or not grown or (*given, sorted(submission.clinics)) != expected:
        return "its genesis was not made for it"
    return None


def require_sound_genesis(
    submission: Submission, genesis: Manifest, staged: Staged, release: Release
) -> None:
    study = submission.study
    cause = genesis_fault(submission, genesis) or release.fault(submission.digest, genesis.id)
    if not cause and staged.keys() != set(genesis.files):
        cause = "its files do not have the digests in its manifest"
    if not cause:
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
    if fault := child_fault(job, parent, child):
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
        int(str(offer.job.settings.get(key, 1))) or 1
        for key in ("adapters", "projections", "prototypes")
    )
    if isinstance(outcome, Training):
        return len(outcome.wins) == adapters * projections
    if (found := outcome.analysis) and not (
        offer.job.analyse and len(found.ranks) in (0, adapters * projections * prototypes)
    ):
        return False
    shapes = {(len(score.wins), len(score.prototype_wins)) for score in outcome.scores}
    return shapes == {(adapters * projections, prototypes)} and outcome.chosen("test") is not None
