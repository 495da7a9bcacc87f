"""A checkpoint of a pilot's study, fetched and saved as a model."""

import tempfile
from dataclasses import replace
from pathlib import Path

from clinic_node.checkpoints import model_files
from coordinator.registry.lineage import Checkpoint
from deploy.export.provenance import as_read_at_clinics, origin_files, warn_of_doubts
from protocol.checkpoints.manifest import Manifest
from protocol.checkpoints.store import FileStore
from protocol.errors import RunError
from protocol.jobs.results import Calibration
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client, with_retries
from protocol.rpc.transfer import pull, pull_chain
from protocol.signing.chain import KnownKeys, chain_fault
from protocol.signing.signatures import public_key_of


def download_model(
    link: Client,
    study: str | None,
    ref: str,
    out: Path,
    held: FileStore | None = None,
    backbone: str | None = None,
    peers: KnownKeys | None = None,
) -> Checkpoint:
    """Files in `held` are not fetched. The model names `backbone`, if one is given."""
    described = link.call("Describe", wire.CheckpointQuery(study=study or "", ref=ref))
    manifest = Manifest.parse(described.manifest, "The coordinator's checkpoint")
    chain, own = pull_chain(link, described.study, manifest.id), link.credentials
    if fault := chain_fault(chain, manifest.id, public_key_of(own.parsed_authority), peers or {}):
        raise RunError(f"The chain of the checkpoint {manifest.name} does not verify: {fault}.")
    files = {file.sha256: file for file in manifest.files}
    with tempfile.TemporaryDirectory() as folder:
        fetched = FileStore(Path(folder))

        def read(digest: str) -> bytes:
            if held and held.holds(digest):
                return held.get(digest)
            with_retries(lambda: pull(link, described.study, files[digest], fetched))
            return fetched.get(digest)

        model = model_files(manifest, read)
    settings = model.settings.model_copy(update={"backbone": backbone} if backbone else {})
    best = {clinic: head or None for clinic, head in described.best_heads.items()}
    calibrations = {
        clinic: Calibration.parse(own, "The coordinator's calibration")
        for clinic, own in described.calibrations.items()
    }
    model = as_read_at_clinics(replace(model, settings=settings), best, calibrations)
    model.save(out, origin_files(manifest, chain, own.authority))
    warn_of_doubts(manifest, described.status)
    return Checkpoint.of(manifest, described.status)
