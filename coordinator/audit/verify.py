"""What `sponge audit verify` runs and answers: for a run or bundle, or for an exported model.

`ledger_verifier.py` has the checks of a ledger. A model by itself comes with no ledger, so its
signed ancestry is checked as a node would, by `protocol/signing/chain.py`.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from coordinator.audit.earlier import EarlierLedgers, InheritanceCheck
from coordinator.audit.evidence import Evidence, VerificationError
from coordinator.audit.ledger_verifier import LedgerVerifier, VerifiedStudy
from coordinator.audit.signatures import TrustAnchors
from coordinator.planning.history import checkpoint_status
from coordinator.registry.lineage import Checkpoint
from protocol.checkpoints.manifest import Manifest
from protocol.records import Record, short_id
from protocol.signing.chain import SignedCheckpoint, chain_fault


@dataclass(frozen=True)
class Verification:
    """The outcome of an audit: what was verified, or in `broken` why it failed."""

    ok: bool
    broken: str | None = None
    entries: int = 0
    checkpoints: int = 0
    files: int = 0
    bytes: int = 0
    authority: str | None = None
    signers: dict[str, list[str]] = field(default_factory=dict)
    """The fingerprints of the keys that each member signed with."""
    model: Checkpoint | None = None
    """The checkpoint that the exported model is. `study` is the name of its study."""
    study: str | None = None
    warnings: list[str] = field(default_factory=list)
    """What the audit could not prove."""


class Provenance(Record):
    """The content of `provenance.json`, which lets a model be verified without its run."""

    format_version: Literal[1] = 1
    authority: str
    chain: tuple[SignedCheckpoint, ...]


class ExportedModel(NamedTuple):
    """A model's folder: a manifest computed from its files, and the checkpoint id it claims."""

    contents: Manifest
    claimed_id: str | None


def verify(
    evidence: Evidence,
    trust: TrustAnchors,
    model: ExportedModel | None = None,
    earlier: EarlierLedgers | None = None,
) -> Verification:
    """Verify a ledger and its files, and find which of its checkpoints `model` is.

    A ledger that has withdrawals is sound. A `model` that is withdrawn fails.
    """
    verifier = LedgerVerifier(evidence, trust, model.contents if model else None)
    try:
        verifier.run()
        earlier = earlier or EarlierLedgers()
        earlier.verify_given()
        match = _identify(model, verifier.matches) if model else None
        stops, gaps = _check_inheritance(verifier, earlier)
    except VerificationError as error:
        return Verification(ok=False, broken=str(error), entries=verifier.entries)
    marks = [f"{s.definition.name}: {mark}" for s in verifier.studies.values() for mark in s.marks]
    verification = Verification(
        ok=True,
        entries=verifier.entries,
        checkpoints=sum(len(verified.checkpoints) for verified in verifier.studies.values()),
        files=len(verifier.file_sizes),
        bytes=sum(verifier.file_sizes.values()),
        authority=verifier.signatures.authority_fingerprint,
        signers=dict(verifier.signatures.signers),
        warnings=[
            *gaps,
            *marks,
            *verifier.signatures.warnings(verifier.entries, evidence.snapshot),
        ],
    )
    if not match:
        return verification
    study, manifest = match
    cause = verifier.withdrawals.cause(study.id, manifest.sequence) or stops.get(study.id)
    status = "withdrawn" if cause else checkpoint_status(manifest.sequence, set(), study.held)
    checkpoint = Checkpoint.of(manifest, status)
    if not cause and evidence.snapshot and (since := earlier.withdrawal_of(manifest)):
        stale = f"The bundle is out of date. By the model's run, it is withdrawn: {since}."
        verification = replace(verification, warnings=[stale, *verification.warnings])
    return _with_model(replace(verification, study=study.definition.name), checkpoint, cause)


def verify_exported_model(
    model: ExportedModel, provenance: Provenance, trust: TrustAnchors, earlier: EarlierLedgers
) -> Verification:
    """Verify a model by its signed ancestry. It fails if an `earlier` ledger has withdrawn it."""
    chain = provenance.chain
    try:
        authority, key = trust.check_authority(provenance.authority)
        if fault := chain_fault(chain, model.claimed_id or "", key, trust.pins):
            raise ValueError(fault)
        manifest = chain[-1].manifest
        if not manifest.same_model_as(model.contents):
            raise ValueError(f"its files are not those of the checkpoint {manifest.name}")
    except ValueError as error:
        return Verification(ok=False, broken=f"The model's chain is broken: {error}.")
    signers: dict[str, list[str]] = {}
    for step in chain:
        if step.manifest.clinic:
            keys = signers.setdefault(step.manifest.clinic, [])
            if step.signature and step.signature.signer not in keys:
                keys.append(step.signature.signer)
    gaps = ["Only its run or a bundle can show whether it was held or withdrawn since."]
    if inherits := manifest.inherits:
        gaps.append(
            f"Its chain begins at a genesis that was grown from {short_id(inherits.checkpoint)} of "
            "an earlier study. Only that study's run or bundle can prove who shaped that."
        )
    verification = Verification(
        ok=True,
        checkpoints=len(chain),
        files=len(manifest.files),
        bytes=manifest.size,
        authority=authority,
        signers=signers,
        warnings=[*trust.warnings(signers), *gaps],
    )
    earlier.verify_given()
    cause = earlier.withdrawal_of(manifest)
    checkpoint = Checkpoint.of(manifest, "withdrawn" if cause else "unknown")
    return _with_model(verification, checkpoint, cause)


def _check_inheritance(
    verifier: LedgerVerifier, earlier: EarlierLedgers
) -> tuple[dict[str, str], list[str]]:
    """Return the cause for each stopped study, by id, and the warnings about earlier studies."""
    stops, warnings = {}, []
    for study in verifier.studies.values():
        found = (
            earlier.check(study.inherits, verifier)
            if study.inherits
            else InheritanceCheck(None, [])
        )
        if cause := verifier.withdrawals.stop_cause(study.id) or found.withdrawal:
            stops[study.id] = cause
            name = study.definition.name
            warnings.append(f"All checkpoints of the study '{name}' are withdrawn: {cause}.")
        else:
            warnings += found.warnings
    return stops, list(dict.fromkeys(warnings))


def _with_model(verification: Verification, model: Checkpoint, cause: str | None) -> Verification:
    """Add the checkpoint that a model is. The audit fails if that is withdrawn, for `cause`."""
    barred = model.status in ("held", "withdrawn")
    warning = [f"This model's checkpoint is {model.status}. Do not use it."] if barred else []
    study = f" of the study '{verification.study}'" if verification.study else ""
    name = f"the checkpoint {model.sequence or 'genesis'}{study}"
    return replace(
        verification,
        ok=not cause,
        broken=cause and f"The model is {name}, which is withdrawn: {cause}. Do not use it.",
        model=model,
        warnings=[*warning, *verification.warnings],
    )


def _identify(
    model: ExportedModel, matches: list[tuple[VerifiedStudy, Manifest]]
) -> tuple[VerifiedStudy, Manifest]:
    """Return the study and the checkpoint that `model` claims, of those with its files."""
    if not matches:
        raise VerificationError(
            f"The model, with the weights {short_id(model.contents.weights)}, is no checkpoint of "
            "this ledger: it was changed, or is from elsewhere."
        )
    for study, manifest in matches:
        if model.claimed_id in (None, manifest.id):
            return study, manifest
    raise VerificationError(
        f"The model has the weights of the checkpoint {matches[0][1].name}, but another's "
        "manifest.json: that was changed, or the model is from another study."
    )
