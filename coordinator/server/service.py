"""What each call of the service does. `dispatch` has checked the caller's role by then."""

import re
import time
from collections.abc import Iterator
from importlib.metadata import version
from itertools import chain
from typing import NamedTuple, TypeVar

import grpc
from pydantic import ValidationError

from coordinator.planning.history import History
from coordinator.planning.lookup import arms_of, find_checkpoint, find_study
from coordinator.registry.steering import steer
from coordinator.server.auth import Authorizer, ForbiddenError, VersionError
from coordinator.server.job_queue import JobQueue
from coordinator.server.status import status_of
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.errors import RefusedError
from protocol.jobs.assignments import JobProgress, StudyRequirements
from protocol.jobs.results import Result
from protocol.logs import log_event
from protocol.records import Record
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.limits import LARGEST_FILE
from protocol.rpc.transfer import read_chunks
from protocol.signing.certificates import INVITED, Identity
from protocol.signing.release import Release
from protocol.study.study import Submission

Parsed = TypeVar("Parsed", bound=Record)

_MEMBERS = ("node", "operator", "auditor")

RIGHTS = {
    "Enroll": tuple(f"{INVITED} {role}" for role in _MEMBERS),
    **dict.fromkeys(("Renew", "Hello", "Describe", "Pull", "Chain"), _MEMBERS),
    **dict.fromkeys(("Heartbeat", "Take", "Finish"), ("node",)),
    **dict.fromkeys(("Prepare", "Push"), ("node", "operator")),
    **dict.fromkeys(("Submit", "Steer"), ("operator",)),
    **dict.fromkeys(("Status", "Ledger"), ("operator", "auditor")),
}


class Caller(NamedTuple):
    identity: Identity
    context: grpc.ServicerContext


class Service:
    """Each method is the call of that name in `sponge_v1.proto`."""

    def __init__(self, desk: JobQueue, guard: Authorizer) -> None:
        self.desk = desk
        self.guard = guard
        self.registry = desk.registry
        self.software = version("sponge-fleet")

    def enroll(self, request: wire.SigningRequest, caller: Caller) -> wire.Certificate:
        if not re.fullmatch(r"([0-9a-f]{64})?", request.signer):
            raise RefusedError("The signing key must be named by its SHA-256 digest.")
        pem = self.guard.members.enrol(caller.identity, request.pem, request.signer or None)
        log_event("enrolled", member=caller.identity.name)
        return wire.Certificate(pem=pem)

    def renew(self, request: wire.SigningRequest, caller: Caller) -> wire.Certificate:
        pem = self.guard.members.renew(caller.identity, request.pem)
        log_event("renewed", member=caller.identity.name)
        return wire.Certificate(pem=pem)

    def hello(self, request: wire.Empty, caller: Caller) -> wire.Greeting:
        unfinished = (history for history in self._visible(caller) if not history.complete)
        terms = [_terms(history, caller.identity.name).canonical() for history in unfinished]
        return wire.Greeting(unix_time=time.time(), software=self.software, studies=terms)

    def describe(self, request: wire.CheckpointQuery, caller: Caller) -> wire.Checkpoint:
        history, manifest = find_checkpoint(self._visible(caller), request.study, request.ref)
        holder = caller.identity
        best = {
            clinic: head or ""
            for clinic, head in history.best_heads(manifest).items()
            if holder.role != "node" or clinic == holder.name
        }
        return wire.Checkpoint(
            study=history.id,
            manifest=manifest.canonical(),
            best_heads=best,
            calibrations={
                clinic: one.canonical()
                for clinic, one in history.calibrations(manifest).items()
                if clinic in best
            },
            status=history.status_of(manifest),
        )

    def chain(self, request: wire.ChainQuery, caller: Caller) -> Iterator[wire.ChainStep]:
        if not (history := next((h for h in self._visible(caller) if h.id == request.study), None)):
            raise ForbiddenError(f"'{caller.identity.name}' has no such study.")
        with self.guard.transferring(caller.identity):
            steps = history.chain(history.find(request.checkpoint))
            yield from (wire.ChainStep(step=step.canonical()) for step in steps)

    def pull(self, request: wire.PullRequest, caller: Caller) -> Iterator[wire.Chunk]:
        if not any(
            request.study in ("", h.id) and request.sha256 in h.files for h in self._visible(caller)
        ):
            raise ForbiddenError(
                f"No study of '{caller.identity.name}' has that file, or it was withdrawn."
            )
        path = self.registry.files.path(request.sha256)
        with self.guard.transferring(caller.identity):
            chunks = read_chunks(path, min(request.offset, LARGEST_FILE))
            yield from (wire.Chunk(content=chunk) for chunk in self._while_live(chunks, caller))

    def heartbeat(self, request: wire.Holdings, caller: Caller) -> wire.HeartbeatReply:
        holdings = [_parsed(JobProgress, holding) for holding in request.holdings]
        finished, withdrawn = self.desk.heartbeat(caller.identity.name, request.studies, holdings)
        settings = self.desk.settings
        seconds = min(settings.heartbeat, settings.lease / 3)
        receipt = self.registry.state().receipt
        return wire.HeartbeatReply(
            finished=finished,
            withdrawn=withdrawn,
            next_seconds=seconds,
            receipt=receipt.canonical() if receipt else b"",
        )

    def take(self, request: wire.Holdings, caller: Caller) -> wire.TakeReply:
        holdings = [_parsed(JobProgress, holding) for holding in request.holdings]
        assignment = self.desk.take(caller.identity.name, request.studies, holdings)
        return wire.TakeReply(assignment=assignment.canonical() if assignment else b"")

    def finish(self, request: wire.JobResult, caller: Caller) -> wire.Empty:
        result = _parsed(Result, request.result)
        self.desk.finish(caller.identity.name, result, _release(request.release), request.pulled)
        return wire.Empty()

    def prepare(self, request: wire.Upload, caller: Caller) -> wire.Offset:
        return wire.Offset(offset=self.desk.inbox.offset(*self._expected(request, caller)))

    def push(self, pieces: Iterator[wire.Piece], caller: Caller) -> wire.Empty:
        first = next(pieces, wire.Piece())
        tray, file = self._expected(first.upload, caller)
        chunks = chain([first.content], (piece.content for piece in pieces))
        with (
            self.desk.inbox.uploading(tray, file, caller.context.cancel) as arrival,
            self.guard.transferring(caller.identity),
        ):
            if not arrival.whole:
                arrival.receive(first.offset, self._while_live(chunks, caller))
        return wire.Empty()

    def submit(self, request: wire.StudySubmission, caller: Caller) -> wire.Empty:
        submission = _parsed(Submission, request.submission)
        genesis, tray = _parsed(Manifest, request.genesis), caller.identity.enrolment
        if (release := _release(request.release)).approval.by != caller.identity.name:
            raise RefusedError("The study must be released in its submitter's own name.")
        if any(one.kind == "pooled" for one in submission.study.schedules):
            raise RefusedError("Pooling takes notes from their clinics. It is for simulation only.")
        staged = self.desk.inbox.staged(tray, genesis.files)
        self.registry.submit(submission, genesis, staged, release)
        self.desk.inbox.clear(tray)
        log_event("study_submitted", study=submission.study.name, member=caller.identity.name)
        return wire.Empty()

    def steer(self, request: wire.Steering, caller: Caller) -> wire.Empty:
        steer(self.registry, caller.identity.name, request)
        return wire.Empty()

    def status(self, request: wire.StudyQuery, caller: Caller) -> wire.StatusReply:
        histories = self._visible(caller)
        if request.study:
            histories = arms_of(histories, find_study(histories, request.study))
        return wire.StatusReply(
            studies=[status_of(h, self.desk.leases).canonical() for h in histories]
        )

    def ledger(self, request: wire.Empty, caller: Caller) -> Iterator[wire.LedgerEntry]:
        with self.guard.transferring(caller.identity):
            for _, entry, digest, signature, record in self.registry.rows():
                yield wire.LedgerEntry(entry=entry, hash=digest, signature=signature, record=record)

    def _visible(self, caller: Caller) -> list[History]:
        if caller.identity.role == "node":
            return self.desk.studies_of(caller.identity.name)
        return list(self.registry.histories().values())

    def _expected(self, upload: wire.Upload, caller: Caller) -> tuple[str, FileRef]:
        """The tray for an upload that the caller may make."""
        try:
            file = FileRef(sha256=upload.sha256, size=upload.size)
        except ValidationError:
            raise RefusedError("An upload must be named by its SHA-256 digest.") from None
        if caller.identity.role == "node":
            self.desk.require_expected(caller.identity.name, upload.job, file)
            return upload.job, file
        if file.size > LARGEST_FILE:
            raise RefusedError(f"The upload is oversized: a file may have {LARGEST_FILE} bytes.")
        return caller.identity.enrolment, file

    def _while_live(self, chunks: Iterator[bytes], caller: Caller) -> Iterator[bytes]:
        """A revocation also ends a transfer that is under way."""
        checked = time.monotonic()
        for chunk in chunks:
            if time.monotonic() - checked > 1:
                self.guard.members.require_live(caller.identity)
                checked = time.monotonic()
            yield chunk


def _terms(history: History, clinic: str) -> StudyRequirements:
    study, genesis = history.submission.study, history.genesis
    return StudyRequirements(
        id=history.id,
        name=history.family,
        threads=history.submission.threads,
        epochs=int(str(study.model.get("epochs", 1))),
        trains=any(task.kind == "train" for task in history.plan.tasks(clinic)),
        backbone=genesis.backbone,
        label_space=genesis.label_space,
        categories=study.labels,
    )


def _release(content: bytes) -> Release:
    if not content:
        raise VersionError(
            "Incompatible version: the coordinator takes only what is signed. Install the same "
            "release of Sponge at both ends."
        )
    return _parsed(Release, content)


def _parsed(kind: type[Parsed], content: bytes) -> Parsed:
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        problem, what = error.errors()[0], kind.__name__.lower()
        if problem["loc"][-1:] == ("format_version",):
            raise VersionError(
                f"Incompatible version: the {what} has a format that the coordinator does not "
                "know. Install the same release of Sponge at both ends."
            ) from None
        # The value is not repeated, and nor is a key that the sender made up.
        known = problem["loc"][:-1] if problem["type"] == "extra_forbidden" else problem["loc"]
        place = ".".join(map(str, known))[:80] or "its top"
        raise RefusedError(f"The {what} was refused at {place}: {problem['msg'][:200]}.") from None
