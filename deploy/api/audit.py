"""What an auditor does: `audit verify`, `audit bundle` and `audit sync`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from coordinator.audit.bundle import opened_bundle, write_bundle
from coordinator.audit.evidence import Evidence, RunEvidence, VerificationError
from coordinator.audit.trust import Trust
from coordinator.audit.verification import Verification, verify, verify_exported_model
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError
from protocol.signing.ledger import RECEIPTS_FILE, ReceiptLog
from protocol.signing.signatures import read_fingerprint

if TYPE_CHECKING:
    from coordinator.mlflow_sync.discrepancies import Discrepancy

Place = str | PathLike[str]


def audit_verify(
    target: Place,
    *,
    receipts: Sequence[Place] = (),
    ca: str | None = None,
    clinics: Mapping[str, str | Sequence[str]] | None = None,
    model: Place | None = None,
) -> Verification:
    """Check a run folder, a bundle or an exported model. A broken link is returned, not raised."""
    path = Path(target)
    if not path.exists():
        raise RefusedError(f"{path}: there is no such run folder, bundle or model. Check the path.")
    pins = {
        name: [read_fingerprint(one) for one in ([given] if isinstance(given, str) else given)]
        for name, given in (clinics or {}).items()
    }
    named = map(Path, [receipts] if isinstance(receipts, str | PathLike) else receipts)
    files = (ReceiptLog(one / RECEIPTS_FILE if one.is_dir() else one) for one in named)
    authority = None if ca is None else read_fingerprint(ca)
    trust = Trust(authority, pins, [receipt for file in files for receipt in file.read()])
    try:
        if (path / "model.json").exists() or (path / "manifest.json").exists():
            return _verify_model(path, trust, model)
        with _evidence(path) as evidence:
            if model is None:
                return verify(evidence, trust)
            from deploy.export.provenance import read_exported

            return verify(evidence, trust, read_exported(Path(model)))
    except VerificationError as error:
        return Verification(ok=False, broken=str(error))


def audit_bundle(run: Place, out: Place) -> Verification:
    """`run` is a run folder, or the folder of an auditor who is enrolled at a coordinator."""
    from protocol.rpc.credentials import IDENTITY_FILE
    from protocol.rpc.transfer import read_chunks

    if (Path(run) / IDENTITY_FILE).exists():
        from coordinator.operator_client import download_bundle

        return download_bundle(Path(run), Path(out))
    folder = RunFolder(Path(run))
    folder.require_run()
    registry = folder.registry
    return write_bundle(
        registry.rows(), lambda digest: read_chunks(registry.files.sound_path(digest), 0), Path(out)
    )


def audit_sync(run: Place, *, mlflow: str | None = None) -> "list[Discrepancy]":
    """Make MLflow say what the ledger does, and return each thing that someone had changed.

    `mlflow` is a tracking server's address. By default it is the run's own mirror.
    """
    from coordinator.mlflow_sync.targets import sync_mlflow, sync_targets
    from coordinator.settings import checked_server

    folder = RunFolder(Path(run))
    histories = folder.histories() or [folder.history()]
    places = sync_targets(folder) if mlflow is None else [checked_server(mlflow)]
    return [one for url in places for one in sync_mlflow(folder, histories, url, thorough=True)]


def _verify_model(folder: Path, trust: Trust, another: Place | None) -> Verification:
    from deploy.export.provenance import read_exported, read_provenance

    if another or trust.receipts:
        raise RefusedError(
            f"{folder} is a model, and --receipt and --model need a ledger. Run "
            f"`sponge audit verify RUN --model {folder}`."
        )
    return verify_exported_model(read_exported(folder), read_provenance(folder), trust)


@contextmanager
def _evidence(path: Path) -> Iterator[Evidence]:
    if path.is_dir():
        yield RunEvidence(RunFolder(path))
    else:
        with opened_bundle(path) as evidence:
            yield evidence
