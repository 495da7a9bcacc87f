"""The files that say where an exported model came from."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from clinic_node.checkpoints import genesis_checkpoint
from coordinator.audit.evidence import VerificationError
from coordinator.audit.verification import ExportedModel, Provenance
from protocol.checkpoints.manifest import Manifest
from protocol.errors import RefusedError
from protocol.files import file_digest
from protocol.jobs.results import Calibration
from protocol.signing.chain import SignedCheckpoint
from sponge_core.errors import InputError
from sponge_core.model import files as model_files
from sponge_core.model.files import ModelFiles

_MANIFEST, _PROVENANCE = "manifest.json", "provenance.json"
_DOUBTS = {
    "held": "is held: the other clinics found it much worse than its parent",
    "unjudged": "has not been judged by the other clinics yet",
}


def as_read_at_clinics(
    model: ModelFiles, heads: Mapping[str, str | None], calibrations: Mapping[str, Calibration]
) -> ModelFiles:
    """With each clinic's best head, and its calibration of that."""
    own = {
        c: model_files.Calibration(**one.model_dump()) for c, one in sorted(calibrations.items())
    }
    return replace(model, best_heads=dict(sorted(heads.items())), calibrations=own)


def origin_files(
    manifest: Manifest, chain: Sequence[SignedCheckpoint], authority: str | None
) -> dict[str, bytes]:
    files = {_MANIFEST: manifest.canonical()}
    if chain and authority:
        files[_PROVENANCE] = Provenance(authority=authority, chain=tuple(chain)).canonical()
    return files


def warn_of_doubts(manifest: Manifest, status: str) -> None:
    if status in _DOUBTS:
        logging.getLogger("sponge").warning("The checkpoint %s %s.", manifest.name, _DOUBTS[status])


def read_exported(folder: Path) -> ExportedModel:
    if not any((folder / name).is_file() for name in ("model.json", _MANIFEST)):
        raise RefusedError(f"{folder} is not a model. Name a folder that `sponge export` wrote.")
    try:
        contents = genesis_checkpoint(ModelFiles.load(folder))[0]
    except ValueError as error:
        raise VerificationError(
            str(error) if isinstance(error, InputError) else f"{folder} is damaged."
        ) from None
    claim = folder / _MANIFEST
    return ExportedModel(contents, file_digest(claim) if claim.is_file() else None)


def read_provenance(folder: Path) -> Provenance:
    path = folder / _PROVENANCE
    if not path.is_file():
        raise VerificationError(
            f"{path} is missing, so the model cannot be verified by itself. Run "
            f"`sponge audit verify RUN --model {folder}`."
        )
    try:
        return Provenance.model_validate_json(path.read_bytes())
    except ValueError:
        raise VerificationError(f"{path} is damaged, or is from a newer Sponge.") from None
