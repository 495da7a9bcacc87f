"""What an auditor does: `audit verify`, `audit bundle` and `audit sync`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from coordinator.audit.bundle import opened_bundle, write_bundle
from coordinator.audit.evidence import BrokenError, Evidence, RunEvidence
from coordinator.audit.trust import Trust
from coordinator.audit.verification import Verification, verify, verify_alone
from coordinator.run_folder import RunFolder
from protocol.errors import RefusedError
from protocol.receipts import FILE_NAME as RECEIPTS_FILE
from protocol.receipts import Receipts
from protocol.signatures import read_fingerprint

if TYPE_CHECKING:
    from coordinator.mirror.findings import Finding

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
    files = (Receipts(one / RECEIPTS_FILE if one.is_dir() else one) for one in named)
    authority = None if ca is None else read_fingerprint(ca)
    trust = Trust(authority, pins, [receipt for file in files for receipt in file.read()])
    try:
        if (path / "model.json").exists() or (path / "manifest.json").exists():
            return _verify_model(path, trust, model)
        with _evidence(path) as evidence:
            if model is None:
                return verify(evidence, trust)
            from deploy.exported import read_exported

            return verify(evidence, trust, read_exported(Path(model)))
    except BrokenError as error:
        return Verification(ok=False, broken=str(error))


def audit_bundle(run: Place, out: Place) -> Verification:
    """`run` is a run folder, or the folder of an auditor who is enrolled at a coordinator."""
    from protocol.rpc.credentials import FILE_NAME
    from protocol.rpc.transfer import chunks_of

    if (Path(run) / FILE_NAME).exists():
        from deploy.pilot.operator import bundle_from_afar

        return bundle_from_afar(Path(run), Path(out))
    folder = RunFolder(Path(run))
    folder.require_run()
    registry = folder.registry
    return write_bundle(
        registry.rows(), lambda digest: chunks_of(registry.files.sound_path(digest), 0), Path(out)
    )


def audit_sync(run: Place, *, mlflow: str | None = None) -> "list[Finding]":
    """Make MLflow say what the ledger does, and return each thing that someone had changed.

    `mlflow` is a tracking server's address. By default it is the run's own mirror.
    """
    from coordinator.outputs import mirror_places, sync_mlflow
    from coordinator.settings import checked_server

    folder = RunFolder(Path(run))
    histories = folder.histories() or [folder.history()]
    places = mirror_places(folder) if mlflow is None else [checked_server(mlflow)]
    return [one for url in places for one in sync_mlflow(folder, histories, url, thorough=True)]


def _verify_model(folder: Path, trust: Trust, another: Place | None) -> Verification:
    from deploy.exported import read_exported, read_provenance

    if another or trust.receipts:
        raise RefusedError(
            f"{folder} is a model, and --receipt and --model need a ledger. Run "
            f"`sponge audit verify RUN --model {folder}`."
        )
    return verify_alone(read_exported(folder), read_provenance(folder), trust)


@contextmanager
def _evidence(path: Path) -> Iterator[Evidence]:
    if path.is_dir():
        yield RunEvidence(RunFolder(path))
    else:
        with opened_bundle(path) as evidence:
            yield evidence
