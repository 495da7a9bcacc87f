"""Answers the calls of `sponge_v1.proto`. `interceptor.py` has authorized the caller by then."""

import re
import time
from collections.abc import Iterator
from importlib.metadata import version
from itertools import chain

from grpc import ServicerContext as Context
from pydantic import ValidationError

from coordinator.planning import head_choices
from coordinator.planning.history import History
from coordinator.planning.lookup import arms_named_by, find_checkpoint, find_study
from coordinator.registry.steering import steer
from coordinator.server.faults import describe_faults
from coordinator.server.interceptor import Authorizer, caller_of, revision_of
from coordinator.server.job_queue import JobQueue
from coordinator.server.leases import NodeCondition
from coordinator.server.parsing import parse_node_report, parse_record, parse_release
from coordinator.server.status import for_revision_1, status_of
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.checkpoints.store import read_chunks
from protocol.errors import ForbiddenError, RefusedError, VersionError
from protocol.jobs.offer import StudyRequirements
from protocol.jobs.results import Result
from protocol.jobs.seal import SEAL_PATTERN
from protocol.logs import log_event
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.limits import LARGEST_FILE
from protocol.rpc.sponge_v1_pb2_grpc import CoordinatorServicer
from protocol.signing.certificates import Identity
from protocol.study.model_settings import ModelSummary
from protocol.study.study import Submission


class Service(CoordinatorServicer):
    """Answers each call by parsing its messages and passing them to the job queue or registry."""

    def __init__(self, queue: JobQueue, authorizer: Authorizer) -> None:
        self.queue = queue
        self.authorizer = authorizer
        self.registry = queue.registry
        self.software = version("sponge-fleet")

    def Enroll(self, request: wire.SigningRequest, context: Context) -> wire.Certificate:
        """Exchange an invitation for a member's certificate."""
        if not re.fullmatch(r"([0-9a-f]{64})?", request.signer):
            raise RefusedError("The signing key must be named by its SHA-256 digest.")
        caller = caller_of(context)
        pem = self.authorizer.members.enrol(caller, request.pem, request.signer or None)
        log_event("enrolled", member=caller.name)
        return wire.Certificate(pem=pem)

    def Renew(self, request: wire.SigningRequest, context: Context) -> wire.Certificate:
        """Issue a new certificate to a member."""
        caller = caller_of(context)
        pem = self.authorizer.members.renew(caller, request.pem)
        log_event("renewed", member=caller.name)
        return wire.Certificate(pem=pem)

    def Hello(self, request: wire.Empty, context: Context) -> wire.Greeting:
        """Return the coordinator's time and version, and what each unfinished study requires."""
        caller = caller_of(context)
        histories, condition = self._visible_studies(caller), NodeCondition(revision_of(context))
        self.queue.require_readable(caller.name, histories, condition)
        unfinished = (h for h in histories if not h.complete and condition.can_read(h))
        studies = [_requirements(history, caller.name).canonical() for history in unfinished]
        return wire.Greeting(unix_time=time.time(), software=self.software, studies=studies)

    def Describe(self, request: wire.CheckpointQuery, context: Context) -> wire.Checkpoint:
        """Return a checkpoint's manifest and best heads. A node sees only its own best head."""
        caller = caller_of(context)
        studies = self._visible_studies(caller)
        history, manifest = find_checkpoint(studies, request.study, request.ref)
        best_heads = {
            clinic: head or ""
            for clinic, head in head_choices.best_heads(history, manifest).items()
            if caller.role != "node" or clinic == caller.name
        }
        return wire.Checkpoint(
            study=history.id,
            manifest=manifest.canonical(),
            best_heads=best_heads,
            calibrations={
                clinic: calibration.canonical()
                for clinic, calibration in head_choices.calibrations(history, manifest).items()
                if clinic in best_heads
            },
            status=history.status_of(manifest),
        )

    def Chain(self, request: wire.ChainQuery, context: Context) -> Iterator[wire.ChainStep]:
        """Stream a checkpoint's signed ancestry, from the genesis on."""
        caller = caller_of(context)
        studies = {history.id: history for history in self._visible_studies(caller)}
        if not (history := studies.get(request.study)):
            raise ForbiddenError(f"'{caller.name}' has no such study.")
        with self.authorizer.transfer_slot(caller):
            for signed in history.chain(history.find(request.checkpoint)):
                yield wire.ChainStep(step=signed.canonical())

    def Checkpoints(
        self, request: wire.Empty, context: Context
    ) -> Iterator[wire.CheckpointListing]:
        """Stream the checkpoints that a node's clinic trained, and its studies' withdrawn ones."""
        caller = caller_of(context)
        with self.authorizer.transfer_slot(caller):
            for history in self._visible_studies(caller):
                for manifest, checkpoint, _ in history.stored.values():
                    status, own = history.status_of(manifest), manifest.clinic == caller.name
                    if own or status == "withdrawn":
                        yield wire.CheckpointListing(
                            id=checkpoint,
                            name=manifest.name,
                            study=history.id,
                            study_name=history.name,
                            status=status,
                            own=own,
                            unix_time=history.times[checkpoint].timestamp(),
                        )

    def Pull(self, request: wire.PullRequest, context: Context) -> Iterator[wire.Chunk]:
        """Stream a checkpoint's file, if it belongs to a study that the caller may see."""
        caller = caller_of(context)
        if not any(
            request.study in ("", history.id) and request.sha256 in history.files
            for history in self._visible_studies(caller)
        ):
            raise ForbiddenError(f"No study of '{caller.name}' has that file, or it was withdrawn.")
        with self.authorizer.transfer_slot(caller):
            # Checked here, or a node would take the coordinator's damaged file for its own failure.
            path = self.queue.finder.files.verified_path(request.sha256)
            chunks = read_chunks(path, min(request.offset, LARGEST_FILE))
            yield from (wire.Chunk(content=chunk) for chunk in self._until_revoked(chunks, caller))

    def Heartbeat(self, request: wire.Holdings, context: Context) -> wire.HeartbeatReply:
        """Renew a node's leases, and tell it which of its jobs are finished or withdrawn."""
        caller, report = caller_of(context), parse_node_report(request, context)
        histories = self.queue.studies_of(caller.name)
        finished, withdrawn = self.queue.renew_leases(caller, histories, report)
        receipt = self.registry.state().receipt
        return wire.HeartbeatReply(
            finished=finished,
            withdrawn=withdrawn,
            next_seconds=self.queue.settings.seconds_between_heartbeats,
            receipt=receipt.canonical() if receipt else b"",
            receipt_time=receipt.time.isoformat() if receipt and receipt.time else "",
            withdrawn_checkpoints=sum(len(h.stored) - len(h.checkpoints) for h in histories),
        )

    def Take(self, request: wire.Holdings, context: Context) -> wire.TakeReply:
        """Give a node its next job, if one is ready."""
        assignment = self.queue.take(caller_of(context), parse_node_report(request, context))
        return wire.TakeReply(assignment=assignment.canonical() if assignment else b"")

    def Prepare(self, request: wire.Upload, context: Context) -> wire.Offset:
        """Return the offset from which an upload should resume."""
        upload_id, file = self._check_upload(request, caller_of(context))
        return wire.Offset(offset=self.queue.uploads.offset(upload_id, file))

    def Push(self, request_iterator: Iterator[wire.Piece], context: Context) -> wire.Empty:
        """Receive a file, which waits in the upload area for `Finish` or `Submit`."""
        caller = caller_of(context)
        first = next(request_iterator, wire.Piece())
        upload_id, file = self._check_upload(first.upload, caller)
        chunks = chain([first.content], (piece.content for piece in request_iterator))
        with (
            self.queue.uploads.receiving(upload_id, file, context.cancel) as partial,
            self.authorizer.transfer_slot(caller),
        ):
            if not partial.is_complete:
                partial.receive(first.offset, self._until_revoked(chunks, caller))
        return wire.Empty()

    def Finish(self, request: wire.JobResult, context: Context) -> wire.Empty:
        """Accept a job's signed result, with the files that were pushed for it."""
        result, release = parse_record(Result, request.result), parse_release(request.release)
        if request.seal and not re.fullmatch(SEAL_PATTERN, request.seal):
            raise RefusedError("The seal of the notes must be 16 hexadecimal digits.")
        self.queue.finish(caller_of(context).name, result, release, request.pulled, request.seal)
        return wire.Empty()

    def Submit(self, request: wire.StudySubmission, context: Context) -> wire.Empty:
        """Accept an operator's signed study, with the files that were pushed for its genesis."""
        caller = caller_of(context)
        submission = parse_record(Submission, request.submission)
        genesis, release = parse_record(Manifest, request.genesis), parse_release(request.release)
        if release.approval.by != caller.name:
            raise RefusedError("The study must be released in its submitter's own name.")
        if any(schedule.kind == "pooled" for schedule in submission.study.schedules):
            raise RefusedError("Pooling takes notes from their clinics. It is for simulation only.")
        files = self.queue.uploads.complete_files(caller.enrolment, genesis.files)
        self.registry.submit(submission, genesis, files, release)
        self.queue.uploads.clear(caller.enrolment)
        log_event("study_submitted", study=submission.study.name, member=caller.name)
        return wire.Empty()

    def Steer(self, request: wire.Steering, context: Context) -> wire.Empty:
        """Pause or resume a study, skip or withdraw a clinic, or admit a held checkpoint."""
        steer(self.registry, caller_of(context).name, request)
        return wire.Empty()

    def Status(self, request: wire.StudyQuery, context: Context) -> wire.StatusReply:
        """Return the status of one study and its arms, or of all studies."""
        histories = self._visible_studies(caller_of(context))
        if request.study:
            histories = arms_named_by(histories, find_study(histories, request.study))
        faults = self.queue.finder.examine()
        statuses = [status_of(history, self.queue.leases, faults) for history in histories]
        if revision_of(context) == 1:
            statuses = [for_revision_1(status) for status in statuses]
        return wire.StatusReply(studies=[status.canonical() for status in statuses])

    def Examine(self, request: wire.Empty, context: Context) -> wire.Faults:
        """Test the coordinator's database, disk and files, and return its faults."""
        return wire.Faults(faults=describe_faults(self.queue.finder.examine()))

    def Ledger(self, request: wire.Empty, context: Context) -> Iterator[wire.LedgerEntry]:
        """Stream the whole ledger, in order."""
        changes = (c for history in self.registry.histories().values() for c in history.changes)
        if revision_of(context) == 1 and any(change.action == "mark" for change in changes):
            raise VersionError(
                "Incompatible version: the ledger has a mark on a clinic, which only a newer "
                "Sponge can read. Upgrade Sponge on this machine."
            )
        with self.authorizer.transfer_slot(caller_of(context)):
            for _, entry, digest, signature, record in self.registry.rows():
                yield wire.LedgerEntry(entry=entry, hash=digest, signature=signature, record=record)

    def _visible_studies(self, caller: Identity) -> list[History]:
        if caller.role == "node":
            return self.queue.studies_of(caller.name)
        return list(self.registry.histories().values())

    def _check_upload(self, upload: wire.Upload, caller: Identity) -> tuple[str, FileRef]:
        """Check that the caller may upload this file, and return the upload's id and the file."""
        try:
            file = FileRef(sha256=upload.sha256, size=upload.size)
        except ValidationError:
            raise RefusedError("An upload must be named by its SHA-256 digest.") from None
        if caller.role == "node":
            self.queue.check_upload(caller.name, upload.job, file)
            return upload.job, file
        if file.size > LARGEST_FILE:
            raise RefusedError(f"The upload is oversized: a file may have {LARGEST_FILE} bytes.")
        return caller.enrolment, file

    def _until_revoked(self, chunks: Iterator[bytes], caller: Identity) -> Iterator[bytes]:
        """Yield `chunks`, and check once a second that the caller has not been revoked."""
        last_check = time.monotonic()
        for chunk in chunks:
            if time.monotonic() - last_check > 1:
                self.authorizer.members.require_live(caller)
                last_check = time.monotonic()
            yield chunk


def _requirements(history: History, clinic: str) -> StudyRequirements:
    study, genesis = history.submission.study, history.genesis
    return StudyRequirements(
        id=history.id,
        name=history.study_file_name,
        threads=history.submission.threads,
        epochs=ModelSummary.of(study.model).epochs or 1,
        trains=any(task.kind == "train" for task in history.plan.tasks(clinic)),
        backbone=genesis.backbone,
        label_space=genesis.label_space,
        categories=study.labels,
    )
