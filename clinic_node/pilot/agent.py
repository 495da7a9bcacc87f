"""The main loop of a pilot's node: it takes jobs, sends heartbeats and uploads released results."""

import logging
import random
import secrets
import threading
from contextlib import suppress

from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.ledger_view import learn_ledger
from clinic_node.pilot.release_gate import ReleaseGate
from clinic_node.pilot.running_job import RunningJob, seconds_since
from clinic_node.pilot.stuck_jobs import StuckJobs, cause_of
from clinic_node.privacy import approval
from clinic_node.privacy.approval import Decision, PendingRelease
from protocol.checkpoints.store import DamagedFileError
from protocol.errors import AccessError, RefusedError, TransportError, describe_os_error
from protocol.jobs.causes import Cause
from protocol.jobs.offer import STUCK_REASONS, Assignment, JobProgress, Phase
from protocol.logs import log_event
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client, push
from protocol.rpc.enrolment import renew_if_due
from protocol.rpc.listing import list_checkpoints
from protocol.signing.ledger import Receipt
from protocol.signing.signatures import Release, public_key_of

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 60
_PHASE_OF_VERDICT: dict[str | None, Phase] = {
    None: "awaiting approval",
    "released": "pushing",
    "rejected": "stuck",
}


class Agent:
    """Runs the coordinator's jobs one at a time, and waits out any broken connection."""

    def __init__(self, folder: NodeFolder, client: Client) -> None:
        self._folder = folder
        self._client = client
        self._gate = ReleaseGate(folder)
        self._clinic = client.credentials.identity.name
        self._authority = public_key_of(client.credentials.parsed_authority)
        self._running: RunningJob | None = None
        self._process = secrets.token_hex(8)  # Lets the coordinator notice a running copy.
        self._stuck_jobs = StuckJobs(folder.egress_log)
        self._withdrawn_checkpoints: int | None = None
        self._ended: dict[str, str] = {}  # Jobs that the coordinator has ended, and how.
        self._logged_uploads: set[str] = set()
        self._pause = 1.0  # Seconds between heartbeats, as the coordinator asks.
        self._wake_loop = threading.Event()
        self._wake_heartbeat = threading.Event()
        self._stopping = False
        self._access_error: AccessError | None = None

    def run(self, until: threading.Event | None) -> None:
        """Work until the event `until` is set, or until the coordinator denies this node access."""
        if until:
            threading.Thread(target=self._stop, args=(until,), daemon=True).start()
        heartbeats = threading.Thread(target=self._send_heartbeats, name="heartbeat", daemon=True)
        heartbeats.start()
        log_event("started", clinic=self._clinic, coordinator=self._client.credentials.address)
        trouble = None
        try:
            while not self._stopping:
                self._wake_loop.clear()
                try:
                    busy = self._step()
                    if trouble:
                        log_event("recovered")
                    trouble = self._stuck_jobs.fault = None
                except AccessError:
                    raise
                except (TransportError, RefusedError, OSError) as error:
                    cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
                    if cause != trouble and not self._stopping:
                        log_event("retrying", logging.WARNING, cause=cause)
                    busy, trouble = False, cause
                    is_local = not isinstance(error, TransportError)
                    self._stuck_jobs.fault = cause_of(error) if is_local else None
                if not busy:
                    # The wait is random, so that nodes do not all return at once after an outage.
                    self._wake_loop.wait(self._pause * (random.uniform(1, 3) if trouble else 1))
        finally:
            self._stop()
            heartbeats.join(5)
            if (running := self._running) and running.started:
                running.ended.wait(60)

    def _stop(self, after: threading.Event | None = None) -> None:
        """Abandon the running job and end `run`: at once, or when the event `after` is set."""
        if after:
            after.wait()
        self._stopping = True
        if running := self._running:
            running.withdrawn = True
        self._wake_loop.set()
        self._wake_heartbeat.set()
        self._client.close()

    def _step(self) -> bool:
        """Upload a released result or start a job. Return whether more may be ready at once."""
        if self._access_error:
            raise self._access_error
        self._clear_ended_jobs()
        if renew_if_due(self._client, self._folder.path):
            self._folder.egress_log.add("certificate renewed")
        for pending in self._folder.outbox.pending():
            decision = self._folder.outbox.decision(pending)
            verdict = self._gate.check(pending, decision)
            if verdict == "released" and not self._stuck_jobs.is_stuck(pending.job):
                try:
                    self._upload(pending, decision)
                except AccessError:
                    raise
                except DamagedFileError as error:
                    self._fail(pending.job, "damaged file", str(error))
                except RefusedError as error:
                    self._fail(pending.job, "refused", str(error))
                return True
        if self._running is None and not self._take_job():
            return False
        if self._running and not self._running.started:
            self._start(self._running)
        return self._running is None

    def _upload(self, pending: PendingRelease, decision: Decision | None) -> None:
        """Log and send a released result. Nothing else in a pilot sends a result or a file.

        It can be repeated after any failure: each file resumes where it broke off.
        """
        state, client = self._folder.state, self._client
        log_event("pushing", job=pending.job, what=pending.title)
        paths = [state.files.verified_path(file.sha256) for file in pending.files]
        try:
            signer = state.signer()
        except RefusedError as error:  # This is no refusal by the coordinator.
            raise DamagedFileError(str(error)) from None
        if pending.job not in self._logged_uploads:
            self._folder.egress_log.add_sending(pending, decision, client.credentials.address)
            self._logged_uploads.add(pending.job)
        for file, path in zip(pending.files, paths, strict=True):
            push(client, pending.job, file, path)
        by, when = (decision.by, decision.time) if decision else (None, None)
        release = Release.of_result(pending.result, signer, by, when).canonical()
        result, pulled, seal = pending.result.canonical(), pending.pulled, pending.seal
        client.stub.Finish(wire.JobResult(result=result, release=release, pulled=pulled, seal=seal))
        self._close(pending.job, "delivered")

    def _close(self, job: str, ending: str) -> None:
        """Take a result out of the outbox. `NodeState` keeps it, in case the job comes again."""
        self._folder.egress_log.add(ending, job=job)
        self._folder.outbox.remove(job)
        self._logged_uploads.discard(job)
        self._stuck_jobs.forget(job)
        log_event(ending, job=job)

    def _clear_ended_jobs(self) -> None:
        """Forget the jobs that have ended, here or at the coordinator, or are due for a retry."""
        if (running := self._running) and running.ended.is_set():
            if running.error:
                self._fail_running(running, running.error)
            else:
                self._stuck_jobs.clear_failure(running.id)
            self._running = None
            self._wake_heartbeat.set()
        waiting = {pending.job for pending in self._folder.outbox.pending()}
        while self._ended:
            job, ending = self._ended.popitem()
            self._stuck_jobs.forget(job)
            if job in waiting:
                self._close(job, ending)
            elif (running := self._running) and running.id == job:
                running.withdrawn = True
                self._running = running if running.started else None
        for job in self._stuck_jobs.pop_due_for_retry():
            # The job is taken anew, which remakes a damaged file and reuses a sound result.
            self._folder.outbox.remove(job)

    def _take_job(self) -> bool:
        """Ask for a job, and accept or decline it. Return whether the coordinator had one."""
        if not (content := self._client.stub.Take(self._job_states()).assignment):
            return False
        folder, assignment = self._folder, Assignment.parse(content, "The coordinator's job")
        if reason := approval.reason_to_decline(assignment, folder.settings):
            fix = f"To take it, change {folder.settings_file} and restart the node."
            job, cause = assignment.offer.job.id, f"Declined: {STUCK_REASONS[reason]}. {fix}"
            log_event("stuck", logging.ERROR, job=job, cause=cause, bad_input=False)
            self._stuck_jobs.decline(job, reason)
            self._wake_heartbeat.set()
        else:
            node = folder.node(self._clinic, assignment.threads, self._authority)
            self._running = RunningJob(assignment, node, audit=folder.settings.release == "manual")
        return True

    def _start(self, running: RunningJob) -> None:
        try:
            running.pull_parent(self._client)
        except AccessError:
            raise
        except (RefusedError, OSError) as error:
            self._fail_running(running, error)
            self._running = None
            return
        running.start(self._folder.outbox, self._wake_loop.set)
        self._wake_heartbeat.set()

    def _fail_running(self, running: RunningJob, error: Exception) -> None:
        failure = running.node.failure(error)
        self._fail(running.id, cause_of(error), failure.message, failure.bad_input)

    def _fail(self, job: str, cause: Cause, message: str, bad_input: bool = False) -> None:
        """Log the `message` at the node. The coordinator is told only the fixed `cause`."""
        log_event("stuck", logging.ERROR, job=job, cause=message, bad_input=bad_input)
        self._stuck_jobs.fail(job, cause)
        self._wake_heartbeat.set()

    def _job_states(self) -> wire.Holdings:
        """Return the state of every job at the node, and why any is stuck."""
        # The running job is read first: if it ends meanwhile, it is then found in the outbox.
        jobs = {running.id: running.progress()} if (running := self._running) else {}
        # The main loop meets the same error, and a heartbeat must still leave to name it.
        with suppress(OSError):
            for pending in self._folder.outbox.pending():
                verdict = self._gate.last_verdict(pending)
                jobs[pending.job] = JobProgress(
                    job=pending.job,
                    phase=_PHASE_OF_VERDICT[verdict],
                    held_seconds=seconds_since(pending.taken.timestamp()),
                    obstacle="rejected" if verdict == "rejected" else None,
                )
        jobs |= self._stuck_jobs.progress()
        fault, causes = self._stuck_jobs.disclose(jobs.values())
        return wire.Holdings(
            holdings=[progress.canonical() for progress in jobs.values()],
            studies=self._folder.settings.studies,
            process=self._process,
            fault=fault,
            causes=causes,
        )

    def _send_heartbeats(self) -> None:
        """Keep the leases of the node's jobs, and learn which jobs the coordinator has ended."""
        while not self._stopping:
            self._wake_heartbeat.clear()
            # The main loop meets the same errors, and reports them.
            with suppress(TransportError, RefusedError, OSError):
                try:
                    reply = self._client.stub.Heartbeat(self._job_states())
                except AccessError as error:
                    self._access_error = error
                    self._wake_loop.set()
                    return
                self._pause = max(_SHORTEST_PAUSE, min(_LONGEST_PAUSE, reply.next_seconds))
                self._ended.update(dict.fromkeys(reply.finished, "delivered"))
                self._ended.update(dict.fromkeys(reply.withdrawn, "withdrawn"))
                if reply.receipt:
                    receipt = Receipt.parse(reply.receipt, "The coordinator's receipt")
                    self._folder.state.receipts.append(
                        receipt.dated(reply.receipt_time), self._authority
                    )
                self._learn_of_withdrawals(reply.withdrawn_checkpoints)
            self._wake_heartbeat.wait(self._pause)

    def _learn_of_withdrawals(self, count: int) -> None:
        """List the node's checkpoints at the start, and whenever more have been withdrawn."""
        if count != self._withdrawn_checkpoints:
            checkpoints = list_checkpoints(self._client)
            self._withdrawn_checkpoints = count
            if checkpoints is not None:
                learn_ledger(self._folder, checkpoints)
