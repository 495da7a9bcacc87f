"""Checks a job's result or a new study on arrival, before the registry stores any of it.

`audit/ledger_verifier.py` repeats the checks of manifests and signatures later, for an auditor.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np
from safetensors import SafetensorError, safe_open

from protocol.checkpoints.manifest import FileRef, Manifest, child_fault
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError
from protocol.jobs.offer import JobOffer
from protocol.jobs.results import Evaluation, Result, Training, trained_checkpoint
from protocol.signing.signatures import Release
from protocol.study.model_settings import ModelSummary
from protocol.study.study import Submission

StagedFiles = Mapping[FileRef, Path]
"""Files that have arrived and are not stored yet, each checked against its digest."""

_LONGEST_HEADER = 2**20
_VALUES_AT_ONCE = 2**18


def require_acceptable(
    offer: JobOffer, result: Result, staged: StagedFiles, release: Release, store: FileStore
) -> None:
    """Refuse a result, with the cause, unless it answers its job and its release is signed."""
    child = trained_checkpoint(result)
    fault = _result_fault(offer, result, staged, store)
    if fault := fault or release.fault(result.digest, child.id if child else None):
        raise RefusedError(f"The result of clinic '{offer.job.clinic}' was refused: {fault}.")


def require_sound_genesis(
    submission: Submission, genesis: Manifest, staged: StagedFiles, release: Release
) -> None:
    """Refuse a study, with the cause, unless its genesis fits it, is whole and is signed."""
    fault = genesis_fault(submission, genesis) or release.fault(submission.digest, genesis.id)
    if not fault and staged.keys() != set(genesis.files):
        fault = "its files do not have the digests in its manifest"
    for file in genesis.tensor_files:
        fault = fault or tensor_fault(staged[file])
    if fault:
        raise RefusedError(f"The study '{submission.study.name}' was refused: {fault}.")


def genesis_fault(submission: Submission, genesis: Manifest) -> str | None:
    """Return why `genesis` is not the first checkpoint of this study, or None if it is."""
    study = submission.study
    expected = (study.model, submission.titles, submission.backbone, sorted(study.clinics))
    actual = (genesis.settings, genesis.titles.sha256, genesis.backbone.weights)
    is_trained = genesis.parents or genesis.sequence or genesis.clinic or genesis.job
    wrong_start = (genesis.inherits and genesis.inherits.checkpoint) != study.genesis.model
    if is_trained or wrong_start or (*actual, sorted(submission.clinics)) != expected:
        return "its genesis was not made for it"
    return None


def _result_fault(
    offer: JobOffer, result: Result, staged: StagedFiles, store: FileStore
) -> str | None:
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
        path = staged.get(new) or store.verified_path(new.sha256)
        if fault := tensor_fault(path, parent=store.path(old.sha256)):
            store.verified_path(old.sha256)  # If the parent's file is damaged, that is the cause.
            return fault
    return None


def _figures_fit(offer: JobOffer, outcome: Training | Evaluation) -> bool:
    """Return whether the result has one figure for each subnetwork and prototype, and no more."""
    model = ModelSummary.of(offer.job.settings)
    subnetworks, prototypes = model.subnetworks, model.prototypes or 1
    if isinstance(outcome, Training):
        return len(outcome.wins) == subnetworks
    allowed_ranks = (0, subnetworks * prototypes) if offer.job.analyse else ()
    if outcome.analysis and len(outcome.analysis.ranks) not in allowed_ranks:
        return False
    shapes = {(len(score.wins), len(score.prototype_wins)) for score in outcome.scores}
    return shapes == {(subnetworks, prototypes)} and outcome.best_score("test") is not None


def tensor_fault(path: Path, parent: Path | None = None) -> str | None:
    """Return why `path` is not safetensors of finite float32, laid out exactly as `parent` is."""
    with path.open("rb") as stream, (parent or path).open("rb") as parent_stream:
        header = raw_header(stream)
        if len(header) == _LONGEST_HEADER or not _is_float32_safetensors(path):
            return "a file is not safetensors of float32"
        # The library refuses spare bytes among the values. In the header it overlooks padding and
        # unknown or repeated keys, where text could hide, so the headers' bytes are compared.
        if header != raw_header(parent_stream):
            return "its tensors do not have the shapes of its parent's"
        # The rest of the file is values only. They are read in chunks, to keep memory small.
        while chunk := stream.read(4 * _VALUES_AT_ONCE):
            if not np.isfinite(np.frombuffer(chunk, "<f4")).all():
                return "it holds values that are not finite"
    return None


def raw_header(stream: IO[bytes]) -> bytes:
    """Read the header of a safetensors file, unparsed, and leave `stream` at the first value."""
    return stream.read(min(int.from_bytes(stream.read(8), "little"), _LONGEST_HEADER))


def _is_float32_safetensors(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as tensors:
            return all(view.get_dtype() == "F32" for view in map(tensors.get_slice, tensors.keys()))
    except SafetensorError:
        return False
