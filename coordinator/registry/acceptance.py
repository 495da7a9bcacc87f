"""Whether a result or a genesis is what was asked for. Nothing is stored until it is."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from protocol.checkpoints.derivation import child_fault
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Evaluation, Result, Training
from protocol.signing.release import Release, trained_checkpoint
from protocol.study.study import Submission

Staged = Mapping[FileRef, Path]
"""Files that have arrived, each checked against its digest and named by it."""


def require_acceptable(
    offer: JobOffer, result: Result, staged: Staged, release: Release, store: FileStore
) -> None:
    """Raise `RefusedError` with the cause if not."""
    made = trained_checkpoint(result)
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


def _fault(offer: JobOffer, result: Result, staged: Staged, store: FileStore) -> str | None:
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


def _figures_fit(offer: JobOffer, outcome: Training | Evaluation) -> bool:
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


_LONGEST_HEADER = 2**20
_VALUES_AT_ONCE = 2**18


def tensor_fault(path: Path, like: Path | None = None) -> str | None:
    """Why `path` is not a file of finite float32 tensors, laid out just as `like` is."""
    if (header := _header(path)) is None:
        return "a file is not safetensors of float32"
    # An equal header leaves no room for anything beside the tensors, such as text.
    if like and header != _header(like):
        return "its tensors do not have the shapes of its parent's"
    with path.open("rb") as stream:
        stream.seek(8 + len(header))
        while piece := stream.read(4 * _VALUES_AT_ONCE):
            if not np.isfinite(np.frombuffer(piece, "<f4")).all():
                return "it holds values that are not finite"
    return None


def _header(path: Path) -> bytes | None:
    """The header, if the tensors that it describes fill the rest of the file."""
    with path.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        header = stream.read(min(length, _LONGEST_HEADER))
    try:
        tensors = [one for name, one in json.loads(header).items() if name != "__metadata__"]
        size = 8 + length + sum(4 * math.prod(map(int, one["shape"])) for one in tensors)
        sound = size == path.stat().st_size and all(one["dtype"] == "F32" for one in tensors)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        return None
    return header if sound else None
