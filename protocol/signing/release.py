"""A member's signed word that it made a result, and of who let it leave."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, StringConstraints

from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import Result, Training
from protocol.records import Digest, Record
from protocol.signing.signatures import Signature, Signer
from protocol.study.study import Submission

Approver = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,100}$")]


class Approval(Record):
    subject: Digest
    """Of the result, of a study's submission, or of an average's manifest."""
    by: Approver | None
    """None if the node releases by itself."""
    time: AwareDatetime


class Release(Record):
    format_version: Literal[1] = 1
    approval: Approval
    signature: Signature
    manifest: Signature | None
    """It stands beside the manifest, so that the same study gives the same ids under any keys."""

    @classmethod
    def of_result(
        cls, result: Result, signer: Signer, by: str | None = None, time: datetime | None = None
    ) -> Self:
        approval = Approval(subject=result.digest, by=by, time=time or datetime.now(UTC))
        return cls._signed(approval, trained_checkpoint(result), signer)

    @classmethod
    def of_study(cls, submission: Submission, genesis: Manifest, signer: Signer, by: str) -> Self:
        approval = Approval(subject=submission.digest, by=by, time=datetime.now(UTC))
        return cls._signed(approval, genesis, signer)

    @classmethod
    def of_average(cls, average: Manifest, signer: Signer) -> Self:
        approval = Approval(subject=average.id, by=None, time=datetime.now(UTC))
        return cls._signed(approval, average, signer)

    @classmethod
    def _signed(cls, approval: Approval, made: Manifest | None, signer: Signer) -> Self:
        return cls(
            approval=approval,
            signature=signer.sign("release", approval.digest),
            manifest=signer.sign("manifest", made.id) if made else None,
        )

    @property
    def signer(self) -> str:
        return self.signature.signer

    def fault(self, subject: str, checkpoint: str | None) -> str | None:
        """Why this is not one key's release of `subject`, and of the `checkpoint` that it made."""
        if self.approval.subject != subject:
            return "its release is of something else"
        if not self.signature.covers("release", self.approval.digest):
            return "the signature of its release is not valid"
        if checkpoint is None:
            return "its release signs a manifest that it does not have" if self.manifest else None
        own = self.manifest
        if not (own and own.key == self.signature.key and own.covers("manifest", checkpoint)):
            return "the signature of its manifest is not valid"
        return None

    def __str__(self) -> str:
        how = f"by {self.approval.by}" if self.approval.by else "automatically"
        return f"released {how} at {self.approval.time.astimezone(UTC):%F %T} UTC"


def trained_checkpoint(result: Result) -> Manifest | None:
    return result.outcome.manifest if isinstance(result.outcome, Training) else None
