"""A running node: it takes jobs, keeps their leases, and waits out any broken link."""

import logging
import random
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from clinic_node.pilot.folder import NodeFolder
from clinic_node.pilot.running_job import RunningJob, seconds_since
from clinic_node.pilot.uploader import Uploader
from protocol.errors import AccessError, RefusedError, TransportError, describe_os_error
from protocol.jobs.assignments import STUCK_REASONS, Assignment, JobProgress, Phase, StuckReason
from protocol.logs import log_event
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.client import Client
from protocol.rpc.enrolment import renew_if_due
from protocol.rpc.limits import LARGEST_FILE
from protocol.rpc.transfer import pull, pull_chain
from protocol.signing.ledger import Receipt
from protocol.signing.signatures import public_key_of

RETRY_SECONDS = 300
"""After a job has failed or its result was refused."""

_PAUSE_LIMITS = (0.05, 60)
_PHASES: dict[str | None, Phase] = {
    None: "awaiting approval",
    "released": "pushing",
    "rejected": "stuck",
}


class _Stuck(NamedTuple):
    obstacle: StuckReason
    since: float


class Agent:
    def __init__(self, folder: NodeFolder, link: Client) -> None:
        self.folder = folder
        self.link = link
        self.clinic = link.credentials.identity.name
        self.authority = public_key_of(link.credentials.parsed_authority)
        self.courier = Uploader(folder, link)
        self.bench: RunningJob | None = None
        self.stuck: dict[str, _Stuck] = {}
        self.pause = 1.0
        """Between heartbeats, as the coordinator asks."""
        self._ended: dict[str, str] = {}
        """Jobs that the coordinator is done with, and how each ended."""
        self._told: set[tuple[str, str]] = set()
        self._wake = threading.Event()
        self._beat = threading.Event()
        self._stopping = False
        self._shut_out: AccessError | None = None

    def run(self) -> None:
        """Until `stop` is called, or the coordinator shuts this node out."""
        heart = threading.Thread(target=self._keep_leases, name="heartbeat", daemon=True)
        heart.start()
        log_event("started", clinic=self.clinic, coordinator=self.link.credentials.address)
        trouble = None
        try:
            while not self._stopping:
                self._wake.clear()
                try:
                    busy = self._step()
                    if trouble:
                        log_event("recovered")
                    trouble = None
                except AccessError:
                    raise
                except (TransportError, RefusedError, OSError) as error:
                    cause = describe_os_error(error) if isinstance(error, OSError) else str(error)
                    if cause != trouble and not self._stopping:
                        log_event("retrying", logging.WARNING, cause=cause)
                    busy, trouble = False, cause
                if not busy:
                    # Uneven, so that nodes do not all come back at once after an outage.
                    self._wake.wait(self.pause * (random.uniform(1, 3) if trouble else 1))
        finally:
            self.stop()
            heart.join(5)
            if (bench := self.bench) and bench.started:
                bench.over.wait(60)

    def stop(self) -> None:
        self._stopping = True
        if bench := self.bench:
            bench.withdrawn = True
        self._wake.set()
        self._beat.set()
        self.link.close()

    def _step(self) -> bool:
        """Returns whether there may be more to do at once."""
        if self._shut_out:
            raise self._shut_out
        self._tidy()
        if renew_if_due(self.link, self.folder.path):
            self.folder.egress_log.add("certificate renewed")
        for parcel in self.folder.outbox.pending():
            if parcel.job not in self.stuck and self.folder.verdict(parcel) == "released":
                try:
                    self.courier.deliver(parcel)
                except AccessError:
                    raise
                except RefusedError as error:
                    self._hold(parcel.job, "refused", str(error))
                return True
        if self.bench is None and not self._take():
            return False
        if self.bench and not self.bench.started:
            self._begin(self.bench)
        return self.bench is None

    def _tidy(self) -> None:
        if (bench := self.bench) and bench.over.is_set():
            if bench.error:
                self._fail(bench, bench.error)
            self.bench = None
            self._beat.set()
        waiting = {parcel.job for parcel in self.folder.outbox.pending()}
        while self._ended:
            job, fate = self._ended.popitem()
            self.stuck.pop(job, None)
            if job in waiting:
                self.courier.close(job, fate)
            elif (bench := self.bench) and bench.job == job:
                bench.withdrawn = True
                self.bench = bench if bench.started else None
        for job, (obstacle, since) in list(self.stuck.items()):
            if obstacle in ("failed", "refused") and time.time() - since > RETRY_SECONDS:
                # Taken anew, so that a damaged file is made again. A sound result is reused.
                self.folder.outbox.remove(job)
                del self.stuck[job]

    def _take(self) -> bool:
        if not (content := self.link.call("Take", self._holdings()).assignment):
            return False
        assignment = Assignment.parse(content, "The coordinator's job")
        if obstacle := self.folder.settings.obstacle_to(assignment):
            fix = f"To take it, change {self.folder.settings_file} and restart the node."
            self._hold(
                assignment.offer.job.id, obstacle, f"Declined: {STUCK_REASONS[obstacle]}. {fix}"
            )
        else:
            node = self.folder.node(self.clinic, assignment.threads, self.authority)
            self.bench = RunningJob(assignment, node, self.folder.settings.release == "manual")
        return True

    def _begin(self, bench: RunningJob) -> None:
        offer = bench.assignment.offer
        lacking = bench.node.missing_files(offer).files
        files = {file.sha256: file for file in offer.parent.files if file.sha256 in lacking}
        bench.pulled |= {digest: file.size for digest, file in files.items()}
        try:
            if offer.job.kind == "train":
                bench.chain = pull_chain(self.link, offer.job.study, offer.job.parent)
            for place, file in enumerate(files.values()):
                if file.size > LARGEST_FILE:
                    raise RefusedError(f"The job has a file of over {LARGEST_FILE} bytes.")
                log_event("pulling", job=bench.job, file=file.sha256, size=file.size)
                bench.percent = 100 * place // len(files)
                pull(self.link, offer.job.study, file, self.folder.state.files)
        except AccessError:
            raise
        except (RefusedError, OSError) as error:
            self._fail(bench, error)
            self.bench = None
            return
        bench.start(self.folder.outbox, self._wake.set)
        self._beat.set()

    def _fail(self, bench: RunningJob, error: Exception) -> None:
        failure = bench.node.failure(error)
        self._hold(bench.job, "failed", failure.message, failure.bad_input)

    def _hold(self, job: str, obstacle: StuckReason, cause: str, bad_input: bool = False) -> None:
        """The cause goes to this node's log. The coordinator is told the obstacle's name alone."""
        log_event("stuck", logging.ERROR, job=job, cause=cause, bad_input=bad_input)
        self.stuck[job] = _Stuck(obstacle, time.time())
        self._beat.set()

    def _holdings(self) -> wire.Holdings:
        # The bench is read first: a job that ends meanwhile is then found in the outbox.
        held = {bench.job: bench.holding()} if (bench := self.bench) else {}
        for parcel in self.folder.outbox.pending():
            verdict = self.folder.verdict(parcel)
            held[parcel.job] = JobProgress(
                job=parcel.job,
                phase=_PHASES[verdict],
                held_seconds=seconds_since(parcel.taken.timestamp()),
                obstacle="rejected" if verdict == "rejected" else None,
            )
        for job, (obstacle, since) in list(self.stuck.items()):
            seconds = seconds_since(since)
            held[job] = JobProgress(job=job, phase="stuck", held_seconds=seconds, obstacle=obstacle)
        for holding in held.values():
            if holding.obstacle and (holding.job, holding.obstacle) not in self._told:
                self.folder.egress_log.add("obstacle", job=holding.job, obstacle=holding.obstacle)
                self._told.add((holding.job, holding.obstacle))
        holdings = [holding.canonical() for holding in held.values()]
        return wire.Holdings(holdings=holdings, studies=self.folder.settings.studies)

    def _keep_leases(self) -> None:
        while not self._stopping:
            self._beat.clear()
            # The main loop meets the same troubles, and reports them.
            with suppress(TransportError, RefusedError, OSError):
                try:
                    reply = self.link.call("Heartbeat", self._holdings())
                except AccessError as error:
                    self._shut_out = error
                    self._wake.set()
                    return
                shortest, longest = _PAUSE_LIMITS
                self.pause = max(shortest, min(longest, reply.next_seconds))
                self._ended.update(dict.fromkeys(reply.finished, "delivered"))
                self._ended.update(dict.fromkeys(reply.withdrawn, "withdrawn"))
                if reply.receipt:
                    receipt = Receipt.parse(reply.receipt, "The coordinator's receipt")
                    self.folder.state.receipts.keep(receipt, self.authority)
            self._beat.wait(self.pause)
