"""Saves a checkpoint as a model folder with the files that prove its origin, and reads them back.

This is not called `deploy.export`, because that name belongs to the public function.
"""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from clinic_node.checkpoints import genesis_checkpoint, model_files
from clinic_node.pilot.folder import NodeFolder
from coordinator.audit.evidence import VerificationError
from coordinator.audit.verify import ExportedModel, Provenance
from coordinator.links import add_links
from coordinator.origins import origins_of
from coordinator.planning import head_choices
from coordinator.planning.lookup import find_checkpoint
from coordinator.registry.lineage import Checkpoint
from coordinator.run_folder import RunFolder
from coordinator.withdrawal import follow_earlier_runs
from coordinator.workflows import describe_checkpoint
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RefusedError, RunError
from protocol.files import StrPath, file_digest
from protocol.jobs.results import Calibration
from protocol.rpc.client import Client, pull, pull_chain, with_retries
from protocol.rpc.sponge_v1_pb2 import CheckpointQuery
from protocol.signing.chain import SignedCheckpoint, chain_fault
from protocol.signing.signatures import public_key_of
from sponge_core.errors import InputError
from sponge_core.model.files import Calibration as ModelCalibration
from sponge_core.model.files import ModelFiles

_MANIFEST, _PROVENANCE = "manifest.json", "provenance.json"
_STATUS_WARNINGS = {
    "held": "is held: the other clinics found it much worse than its parent",
    "unjudged": "has not been judged by the other clinics yet",
}


def export(run: StrPath, ref: str, out: StrPath, *, study: str | None = None) -> Checkpoint:
    """Save the checkpoint `ref` as a model in the new folder `out`, which works without the run.

    `ref` is an id or its start, `genesis`, `latest`, or a sequence of clinics such as `es/en`.
    `study` names the study or arm, if the run folder has several.
    """
    folder = RunFolder(Path(run))
    follow_earlier_runs(folder, [folder.history(study)])
    arm, manifest = find_checkpoint(folder.histories(), folder.history(study).name, ref)
    model = model_files(manifest, folder.registry.files.get)
    best_heads = head_choices.best_heads(arm, manifest)
    model = _add_clinic_choices(model, best_heads, head_choices.calibrations(arm, manifest))
    authority = folder.registry.state().authority
    _save(model, Path(out), manifest, arm.chain(manifest), authority, arm.status_of(manifest))
    add_links(Path(out), [folder.path, *origins_of(folder, arm).folders])
    return describe_checkpoint(arm, manifest)


def download_model(
    client: Client, study: str | None, ref: str, out: Path, node: NodeFolder | None = None
) -> Checkpoint:
    """Download a checkpoint from a coordinator, verify its chain, and save it as a model.

    A `node` supplies the files that it has, the keys that it trusts and the backbone to name.
    """
    reply = client.stub.Describe(CheckpointQuery(study=study or "", ref=ref))
    manifest = Manifest.parse(reply.manifest, "The coordinator's checkpoint")
    chain = pull_chain(client, reply.study, manifest.id)
    authority_key = public_key_of(client.credentials.parsed_authority)
    if fault := chain_fault(chain, manifest.id, authority_key, node.settings.peers if node else {}):
        raise RunError(f"The chain of the checkpoint {manifest.name} does not verify: {fault}.")
    files = {file.sha256: file for file in manifest.files}
    with tempfile.TemporaryDirectory() as folder:
        downloads = FileStore(Path(folder))

        def read(digest: str) -> bytes:
            if node and node.state.files.contains(digest):
                return node.state.files.get(digest)
            with_retries(lambda: pull(client, reply.study, files[digest], downloads))
            return downloads.get(digest)

        model = model_files(manifest, read)
    if node:
        settings = model.settings.model_copy(update={"backbone": node.backbone})
        model = replace(model, settings=settings)
    best_heads = {clinic: head or None for clinic, head in reply.best_heads.items()}
    calibrations = {
        clinic: Calibration.parse(calibration, "The coordinator's calibration")
        for clinic, calibration in reply.calibrations.items()
    }
    model = _add_clinic_choices(model, best_heads, calibrations)
    _save(model, out, manifest, chain, client.credentials.authority, reply.status)
    return Checkpoint.of(manifest, reply.status)


def _add_clinic_choices(
    model: ModelFiles, heads: Mapping[str, str | None], calibrations: Mapping[str, Calibration]
) -> ModelFiles:
    """Return the model with each clinic's best head and calibration, which `--clinic` uses."""
    converted = {c: ModelCalibration(**calibrations[c].model_dump()) for c in sorted(calibrations)}
    return replace(model, best_heads=dict(sorted(heads.items())), calibrations=converted)


def _save(
    model: ModelFiles,
    out: Path,
    manifest: Manifest,
    chain: Sequence[SignedCheckpoint],
    authority: str | None,
    status: str,
) -> None:
    """Write the model with its manifest and signed chain, and warn if it is not accepted."""
    origin = {_MANIFEST: manifest.canonical()}
    if chain and authority:
        origin[_PROVENANCE] = Provenance(authority=authority, chain=tuple(chain)).canonical()
    model.save(out, origin)
    if warning := _STATUS_WARNINGS.get(status):
        logging.getLogger("sponge").warning("The checkpoint %s %s.", manifest.name, warning)


def is_model(folder: Path) -> bool:
    """Return whether the folder holds an exported model, even a damaged one."""
    return any((folder / name).is_file() for name in ("model.json", _MANIFEST))


def read_exported(folder: Path) -> ExportedModel:
    """Return the digests of a model's files, and the id of the checkpoint that it claims to be."""
    if not is_model(folder):
        raise RefusedError(f"{folder} is not a model. Name a folder that `sponge export` wrote.")
    try:
        contents = genesis_checkpoint(ModelFiles.load(folder))[0]
    except ValueError as error:
        raise VerificationError(
            str(error) if isinstance(error, InputError) else f"{folder} is damaged."
        ) from None
    manifest = folder / _MANIFEST
    return ExportedModel(contents, file_digest(manifest) if manifest.is_file() else None)


def signed_id(folder: Path) -> str | None:
    """Return the id of the checkpoint that a model's chain leads to, if it has a chain."""
    if not (path := folder / _PROVENANCE).is_file():
        return None
    chain = Provenance.parse(path.read_bytes(), path).chain
    return chain[-1].entry.checkpoint if chain else None


def read_provenance(folder: Path) -> Provenance:
    """Return the signed chain of checkpoints that was saved with a model."""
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
