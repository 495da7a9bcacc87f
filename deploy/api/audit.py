"""`audit_verify`, which hands a run, a bundle or an exported model to the coordinator's checks."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from os import PathLike
from pathlib import Path

from coordinator.audit.bundle import open_bundle
from coordinator.audit.earlier import EarlierLedgers
from coordinator.audit.evidence import Evidence, RunEvidence, VerificationError
from coordinator.audit.signatures import TrustAnchors
from coordinator.audit.verify import Verification, verify, verify_exported_model
from coordinator.run_folder import RunFolder
from deploy.exported_model import is_model, read_exported, read_provenance
from protocol.errors import RefusedError
from protocol.files import StrPath
from protocol.signing.ledger import RECEIPTS_FILE, ReceiptLog
from protocol.signing.signatures import read_fingerprint


def audit_verify(
    target: StrPath,
    *,
    receipts: Sequence[StrPath] = (),
    ca: str | None = None,
    clinics: Mapping[str, str | Sequence[str]] | None = None,
    model: StrPath | None = None,
    earlier: Sequence[StrPath] = (),
) -> Verification:
    """Check every file, signature and ledger entry of a run folder, a bundle or an exported model.

    A failure is returned, not raised: `ok` is False, and `broken` names the first fault. `receipts`
    are nodes' folders or `receipts.jsonl` files, which expose a shortened or rewritten ledger. `ca`
    is the fingerprint that the authority must have, and `clinics` maps a clinic's name to that of
    its signing key, or to several. `model` is an exported model to identify among the checkpoints.
    A withdrawn model fails. `earlier` are the run folders or bundles of studies that the target's
    genesis descends from, if they are not found by themselves.
    """
    path, others = Path(target), _paths(earlier)
    for named in (path, *others):
        if not named.exists():
            raise RefusedError(
                f"{named}: there is no such run folder, bundle or model. Check the path."
            )
    clinic_keys = {
        name: [read_fingerprint(key) for key in ([keys] if isinstance(keys, str) else keys)]
        for name, keys in (clinics or {}).items()
    }
    sources = _paths(receipts)
    logs = (ReceiptLog(source / RECEIPTS_FILE if source.is_dir() else source) for source in sources)
    authority = None if ca is None else read_fingerprint(ca)
    trust = TrustAnchors(
        authority, clinic_keys, [receipt for log in logs for receipt in log.read()]
    )
    if is_model(path) and (model or trust.receipts):
        raise RefusedError(
            f"{path} is a model, and --receipt and --model need a ledger. Run "
            f"`sponge audit verify RUN --model {path}`."
        )
    near = [folder for folder in (path, *_paths(model or ())) if folder.is_dir()]
    try:
        with ExitStack() as stack:
            ledgers = EarlierLedgers({p: stack.enter_context(_opened(p)) for p in others}, near)
            if is_model(path):
                exported, provenance = read_exported(path), read_provenance(path)
                return verify_exported_model(exported, provenance, trust, ledgers)
            evidence = stack.enter_context(_opened(path))
            claimed = None if model is None else read_exported(Path(model))
            return verify(evidence, trust, claimed, ledgers)
    except VerificationError as error:
        return Verification(ok=False, broken=str(error))


def _paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def _opened(path: Path) -> AbstractContextManager[Evidence]:
    return nullcontext(RunEvidence(RunFolder(path))) if path.is_dir() else open_bundle(path)
