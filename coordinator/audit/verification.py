"""The answer to `audit verify`: of a run or a bundle, or of an exported model by itself."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from coordinator.audit.evidence import Evidence, VerificationError
from coordinator.audit.trust import Trust
from coordinator.audit.verifier import Study, Verifier
from coordinator.planning.planner import checkpoint_status
from coordinator.registry.lineage import Checkpoint
from protocol.checkpoints.manifest import Manifest
from protocol.records import Record, short_id
from protocol.signing.chain import SignedCheckpoint, chain_fault


@dataclass(frozen=True)
class Verification:
    ok: bool
    broken: str | None = None
    """The first link that does not hold."""
    entries: int = 0
    checkpoints: int = 0
    files: int = 0
    bytes: int = 0
    authority: str | None = None
    signers: dict[str, list[str]] = field(default_factory=dict)
    """The fingerprints of the keys that each member signed with."""
    model: Checkpoint | None = None
    """Which checkpoint the exported model is."""
    study: str | None = None
    """Of that checkpoint."""
    warnings: list[str] = field(default_factory=list)
    """What has not been shown."""


class Provenance(Record):
    """`provenance.json`, which lets an exported model be verified without its run."""

    format_version: Literal[1] = 1
    authority: str
    chain: tuple[SignedCheckpoint, ...]


class ExportedModel(NamedTuple):
    contents: Manifest
    """It describes the files as they are, with no word of where they came from."""
    claim: str | None
    """The digest of its `manifest.json`."""


def verify(evidence: Evidence, trust: Trust, model: ExportedModel | None = None) -> Verification:
    matches: list[tuple[Study, Manifest]] = []

    def seen(study: Study, manifest: Manifest) -> None:
        if model and manifest.same_model_as(model.contents):
            matches.append((study, manifest))

    verifier, checkpoint, study = Verifier(evidence, trust, seen), None, None
    try:
        _require_sound_receipts(trust)
        verifier.run()
        if model:
            study, checkpoint = _identified(model, matches)
    except VerificationError as error:
        return Verification(ok=False, broken=str(error), entries=verifier.entries)
    warnings = verifier.vouching.warnings(verifier.entries)
    if checkpoint and checkpoint.status != "accepted":
        warnings.insert(0, f"This model's checkpoint is {checkpoint.status}. Do not use it.")
    return Verification(
        ok=True,
        entries=verifier.entries,
        checkpoints=sum(len(one.checkpoints) for one in verifier.studies.values()),
        files=len(verifier.sizes),
        bytes=sum(verifier.sizes.values()),
        authority=verifier.vouching.authority,
        signers=dict(verifier.vouching.signers),
        model=checkpoint,
        study=study,
        warnings=warnings,
    )


def verify_exported_model(
    model: ExportedModel, provenance: Provenance, trust: Trust
) -> Verification:
    chain = provenance.chain
    try:
        authority, key = trust.authority_of(provenance.authority)
        if fault := chain_fault(chain, model.claim or "", key, trust.pins):
            raise ValueError(fault)
        if not (manifest := chain[-1].manifest).same_model_as(model.contents):
            raise ValueError(f"its files are not those of the checkpoint {manifest.name}")
    except ValueError as error:
        return Verification(ok=False, broken=f"The model's chain is broken: {error}.")
    signers: dict[str, list[str]] = {}
    for step in (one for one in chain if one.manifest.clinic):
        own = signers.setdefault(str(step.manifest.clinic), [])
        own += (
            [step.signature.signer] if step.signature and step.signature.signer not in own else []
        )
    later = "Only its run or a bundle can show whether it was held or withdrawn since."
    return Verification(
        ok=True,
        checkpoints=len(chain),
        files=len(manifest.files),
        bytes=manifest.size,
        authority=authority,
        signers=signers,
        model=Checkpoint.of(manifest, "unknown"),
        warnings=[*trust.unproven(signers), later],
    )


def _require_sound_receipts(trust: Trust) -> None:
    for receipt in trust.receipts:
        if not receipt.sound:
            raise VerificationError(
                f"The receipt for entry {receipt.position} has no valid signature."
            )


def _identified(
    model: ExportedModel, matches: list[tuple[Study, Manifest]]
) -> tuple[str, Checkpoint]:
    if not matches:
        raise VerificationError(
            f"The model, with the weights {short_id(model.contents.weights)}, is no checkpoint of "
            "this ledger: it was changed, or is from elsewhere."
        )
    for study, manifest in matches:
        if model.claim in (None, manifest.id):
            status = checkpoint_status(manifest.sequence, study.withdrawn, study.held)
            return study.submission.study.name, Checkpoint.of(manifest, status)
    raise VerificationError(
        f"The model has the weights of the checkpoint {matches[0][1].name}, but another's "
        "manifest.json: that was changed, or the model is from another study."
    )
