"""The coordinator as a Flower ServerApp: it carries the planner's jobs to the clinics."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from flwr.app import Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from coordinator.run_folder import RunFolder
from protocol.errors import NodeLostError, RefusedError, RunError
from protocol.flower import HELLO, OFFER, Hello, JobReply, JobRequest, holds, pack, unpack
from protocol.jobs.offer import JOBS_TASK, JobOffer, MissingFiles, Progress, job_failure
from protocol.jobs.results import Failure

_POLL_SECONDS = 0.05
_START_SECONDS = 600
# Flower drops a message after twelve hours unless told otherwise, and a job may take longer.
_MESSAGE_LIFE_SECONDS = 365 * 24 * 3600

Tap = Callable[[Message], None]
"""Sees every message, in either direction."""


def server_app(run: RunFolder, workers: int, progress: Progress, tap: Tap | None) -> ServerApp:
    """Runs every arm in `run` to its end, with up to `workers` clinics busy at once."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        _Dispatcher(grid, run, tap).run_study(workers, progress)

    return app


@dataclass(frozen=True)
class _Step:
    """A message that awaits its reply."""

    offer: JobOffer
    pulled: int | None
    """None until the clinic has said what it lacks."""


class _Dispatcher:
    def __init__(self, grid: Grid, run: RunFolder, tap: Tap | None) -> None:
        self.grid = grid
        self.run = run
        self.tap = tap
        self.nodes: dict[str, int] = {}
        self.waiting: dict[str, _Step] = {}

    def run_study(self, workers: int, progress: Progress) -> None:
        self._greet(len({name for arm in self.run.histories() for name in arm.plan.clinics}))
        while True:
            arms = self.run.histories()
            progress(JOBS_TASK, sum(len(a.jobs) for a in arms), sum(a.job_count for a in arms))
            offers = (offer for arm in arms for offer in arm.ready())
            for offer in offers:
                busy = {step.offer.job.clinic for step in self.waiting.values()}
                if len(busy) == workers:
                    break
                if offer.job.clinic not in busy:
                    sent = self._send(self.nodes[offer.job.clinic], OFFER, pack(offer))
                    self.waiting[sent] = _Step(offer, None)
            if not self.waiting:
                return
            self._finish_a_job()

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

    def _finish_a_job(self) -> None:
        finished = False
        while not finished:
            for reply in self._replies(list(self.waiting)):
                step = self.waiting.pop(reply.metadata.reply_to_message_id)
                content = _content(reply, step.offer)
                if step.pulled is None:
                    self._hand_over(step.offer, unpack(content, MissingFiles)[0])
                else:
                    sent, files = unpack(content, JobReply)
                    with self.run.registry.staging(files) as staged:
                        self.run.registry.accept(
                            step.offer, sent.result, staged, sent.release, step.pulled
                        )
                    finished = True

    def _hand_over(self, offer: JobOffer, lacking: MissingFiles) -> None:
        own = dict.fromkeys(file.sha256 for file in offer.parent.files)
        files = [self.run.registry.files.get(digest) for digest in own if digest in lacking.files]
        history = self.run.registry.histories()[offer.job.study]
        chain = history.chain(offer.parent) if offer.job.kind == "train" else ()
        whole = JobRequest(
            offer=offer, chain=tuple(chain), receipt=self.run.registry.state().receipt
        )
        sent = self._send(self.nodes[offer.job.clinic], offer.job.kind, pack(whole, files))
        self.waiting[sent] = _Step(offer, len(offer.canonical()) + sum(map(len, files)))

    def _send(self, node: int, kind: str, content: RecordDict) -> str:
        message = Message(content, dst_node_id=node, message_type=kind, ttl=_MESSAGE_LIFE_SECONDS)
        if self.tap:
            self.tap(message)
        (sent,) = self.grid.push_messages([message])
        return sent

    def _replies(self, sent: list[str]) -> list[Message]:
        time.sleep(_POLL_SECONDS)
        replies = list(self.grid.pull_messages(sent))
        if self.tap:
            for reply in replies:
                self.tap(reply)
        return replies


def _content(reply: Message, offer: JobOffer) -> RecordDict:
    """A reply's content. A clinic that failed ends the run, by name."""
    job = offer.job
    failed = partial(job_failure, job.clinic, job.kind, offer.parent.name)
    if reply.has_error():
        raise NodeLostError(failed(None))
    if holds(reply.content, Failure):
        failure = unpack(reply.content, Failure)[0]
        raise (RefusedError if failure.bad_input else RunError)(failed(failure.message))
    return reply.content
