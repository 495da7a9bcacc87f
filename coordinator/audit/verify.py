"""What `sponge audit verify` runs and answers: for a run or bundle, or for an exported model.

`ledger_verifier.py` has the checks of a ledger. A model by itself comes with no ledger, so its
signed ancestry is checked as a node would, by `protocol/signing/chain.py`.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
    """The outcome of an audit: what was verified, or in `broken` the first fault."""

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
    evidence: Evidence, trust: TrustAnchors, model: ExportedModel | None = None
) -> Verification:
    """Verify a ledger and its files, and find which of its checkpoints `model` is."""
    verifier = LedgerVerifier(evidence, trust, model.contents if model else None)
    study = checkpoint = None
    try:
        verifier.run()
        if model:
            study, checkpoint = _identify(model, verifier.matches)
    except VerificationError as error:
        return Verification(ok=False, broken=str(error), entries=verifier.entries)
    warnings = verifier.signatures.warnings(verifier.entries)
    if checkpoint and checkpoint.status != "accepted":
        warnings.insert(0, f"This model's checkpoint is {checkpoint.status}. Do not use it.")
    return Verification(
        ok=True,
        entries=verifier.entries,
        checkpoints=sum(len(verified.checkpoints) for verified in verifier.studies.values()),
        files=len(verifier.file_sizes),
        bytes=sum(verifier.file_sizes.values()),
        authority=verifier.signatures.authority_fingerprint,
        signers=dict(verifier.signatures.signers),
        model=checkpoint,
        study=study,
        warnings=warnings,
    )


def verify_exported_model(
    model: ExportedModel, provenance: Provenance, trust: TrustAnchors
) -> Verification:
    """Verify a model by the signed ancestry that was exported with it."""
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
    status_unknown = "Only its run or a bundle can show whether it was held or withdrawn since."
    return Verification(
        ok=True,
        checkpoints=len(chain),
        files=len(manifest.files),
        bytes=manifest.size,
        authority=authority,
        signers=signers,
        model=Checkpoint.of(manifest, "unknown"),
        warnings=[*trust.warnings(signers), status_unknown],
    )


def _identify(
    model: ExportedModel, matches: list[tuple[VerifiedStudy, Manifest]]
) -> tuple[str, Checkpoint]:
    """Return the study's name and the checkpoint that `model` claims, of those with its files."""
    if not matches:
        raise VerificationError(
            f"The model, with the weights {short_id(model.contents.weights)}, is no checkpoint of "
            "this ledger: it was changed, or is from elsewhere."
        )
    for study, manifest in matches:
        if model.claimed_id in (None, manifest.id):
            status = checkpoint_status(manifest.sequence, study.withdrawn, study.held)
            return study.definition.name, Checkpoint.of(manifest, status)
    raise VerificationError(
        f"The model has the weights of the checkpoint {matches[0][1].name}, but another's "
        "manifest.json: that was changed, or the model is from another study."
    )
