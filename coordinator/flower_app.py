"""The coordinator of a simulation as a Flower `ServerApp`, which sends jobs to the clinics."""

import time
from collections.abc import Callable
from functools import partial

from flwr.app import Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from coordinator.run_folder import RunFolder
from protocol.errors import NodeLostError, RefusedError, RunError
from protocol.flower import HELLO, OFFER, Hello, JobReply, JobRequest, has_record, pack, unpack
from protocol.jobs.offer import JobOffer, MissingFiles, job_failure
from protocol.jobs.results import Failure
from protocol.jobs.status import JOBS_TASK, Progress

_POLL_SECONDS = 0.05
_START_SECONDS = 600
# Flower drops a message after twelve hours unless told otherwise, and a job may take longer.
_MESSAGE_LIFE_SECONDS = 365 * 24 * 3600

Tap = Callable[[Message], None]
"""A function that is shown every message, in either direction."""


def server_app(run: RunFolder, workers: int, progress: Progress, tap: Tap | None) -> ServerApp:
    """Return the app that runs every study in `run`, with up to `workers` clinics busy at once."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        _Dispatcher(grid, run, tap).run_study(workers, progress)

    return app


class _Dispatcher:
    """Offers each ready job to its clinic, sends the missing files, and registers the result."""

    def __init__(self, grid: Grid, run: RunFolder, tap: Tap | None) -> None:
        self.grid, self.run, self.tap = grid, run, tap or (lambda _: None)
        self.nodes: dict[str, int] = {}
        # By the id of each unanswered message: its job, and the bytes sent (None for an offer).
        self.waiting: dict[str, tuple[JobOffer, int | None]] = {}

    def run_study(self, workers: int, progress: Progress) -> None:
        """Offer ready jobs to idle clinics until no job is left."""
        self._greet(len({name for study in self.run.histories() for name in study.plan.clinics}))
        while True:
            studies = self.run.histories()
            done = sum(len(study.jobs) for study in studies)
            progress(JOBS_TASK, done, sum(study.job_count for study in studies))
            for offer in (offer for study in studies for offer in study.ready()):
                busy = {offered.job.clinic for offered, _ in self.waiting.values()}
                if len(busy) == workers:
                    break
                if offer.job.clinic not in busy:
                    sent = self._send(self.nodes[offer.job.clinic], OFFER, pack(offer))
                    self.waiting[sent] = (offer, None)
            if not self.waiting:
                return
            self._wait_for_a_result()

    def _greet(self, clinics: int) -> None:
        """Learn which of Flower's nodes is which clinic."""
        deadline = time.monotonic() + _START_SECONDS
        greeted: dict[int, str] = {}
        while len(self.nodes) < clinics:
            if time.monotonic() > deadline:
                raise RunError("Flower's nodes did not start. Check that memory is free.")
            for node in set(self.grid.get_node_ids()) - greeted.keys():
                greeted[node] = self._send(node, HELLO, pack(None))
            unanswered = [sent for node, sent in greeted.items() if node not in self.nodes.values()]
            for reply in self._replies(unanswered):
                if reply.has_error():
                    raise NodeLostError("A node could not start. Check that memory is free.")
                self.nodes[unpack(reply.content, Hello)[0].clinic] = reply.metadata.src_node_id

    def _wait_for_a_result(self) -> None:
        registry, finished = self.run.registry, False
        while not finished:
            for reply in self._replies(list(self.waiting)):
                offer, pulled = self.waiting.pop(reply.metadata.reply_to_message_id)
                content = _content(reply, offer)
                if pulled is None:
                    self._send_job(offer, unpack(content, MissingFiles)[0])
                else:
                    answer, files = unpack(content, JobReply)
                    with registry.staging(files) as staged:
                        registry.accept(offer, answer.result, staged, answer.release, pulled)
                    finished = True

    def _send_job(self, offer: JobOffer, missing: MissingFiles) -> None:
        """Send the job with the missing files. A clinic gets no file that is not the parent's."""
        registry = self.run.registry
        digests = dict.fromkeys(file.sha256 for file in offer.parent.files)
        files = [registry.files.get(digest) for digest in digests if digest in missing.files]
        history = registry.histories()[offer.job.study]
        chain = history.chain(offer.parent) if offer.job.kind == "train" else ()
        receipt = registry.state().receipt
        made = receipt.time.isoformat() if receipt and receipt.time else ""
        request = JobRequest(offer=offer, chain=tuple(chain), receipt=receipt, receipt_time=made)
        sent = self._send(self.nodes[offer.job.clinic], offer.job.kind, pack(request, files))
        self.waiting[sent] = (offer, len(offer.canonical()) + sum(map(len, files)))

    def _send(self, node: int, kind: str, content: RecordDict) -> str:
        message = Message(content, dst_node_id=node, message_type=kind, ttl=_MESSAGE_LIFE_SECONDS)
        self.tap(message)
        (sent,) = self.grid.push_messages([message])
        return sent

    def _replies(self, sent: list[str]) -> list[Message]:
        time.sleep(_POLL_SECONDS)
        replies = list(self.grid.pull_messages(sent))
        for reply in replies:
            self.tap(reply)
        return replies


def _content(reply: Message, offer: JobOffer) -> RecordDict:
    """Return a reply's content, or end the run with an error that names the failed clinic."""
    describe = partial(job_failure, offer.job.clinic, offer.job.kind, offer.parent.name)
    if reply.has_error():
        raise NodeLostError(describe(None))
    if has_record(reply.content, Failure):
        failure = unpack(reply.content, Failure)[0]
        raise (RefusedError if failure.bad_input else RunError)(describe(failure.message))
    return reply.content
