"""A real coordinator, and real nodes, as threads of the test's process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import sponge
from coordinator.identity.local_operator import local_operator_credentials
from coordinator.operator_client import send_study
from coordinator.run_folder import RunFolder
from coordinator.server.server import serving
from protocol.rpc.client import Client
from protocol.rpc.credentials import Credentials
from tests.support.pilot.blanks import blank_result, blank_study
from tests.support.pilot.caller import Caller
from tests.support.pilot.local_pilot import make_coordinator
from tests.support.pilot.relay import Relay
from tests.support.processes import wait_until


class Live:
    """A serving coordinator, with the means to add members to it. `messages` has its traffic."""

    def __init__(self, folder, stack, upkeep=False, **settings):
        self.folder, self.stack, self.upkeep = folder, stack, upkeep
        self.path = folder / "run"
        self.coordinator, self.port = make_coordinator(
            self.path, **{"heartbeat": "0.1s", **settings}
        )
        self.server = stack.enter_context(ExitStack())
        self.messages = []
        self.serve(self.path)

    def serve(self, path):
        """Stop serving, and serve `path` on the same port."""
        self.server.close()
        self.path, self.run, self.operator = path, RunFolder(path), sponge.Operator(path)
        self.coordinator = sponge.Coordinator(path)
        self.server.enter_context(serving(self.run, self.run.settings, self.upkeep, self._tap))

    def _tap(self, call, message):
        self.messages.append((call, message.SerializeToString()))

    def client(self, credentials=None, proxy="none"):
        """Return a client, by default the local operator's."""
        return self.stack.enter_context(
            Client(credentials or local_operator_credentials(self.run), proxy)
        )

    def relay(self):
        """Start a proxy to the coordinator."""
        return self.stack.enter_context(closing(Relay(self.port)))

    def submit(self, clinics, head_bytes=400, **keys):
        """Submit a study of random numbers, and return its submission, genesis and files."""
        return self.send(*blank_study(clinics, head_bytes, **keys))

    def send(self, *study):
        """Submit a study that is settings as its submission, genesis and files."""
        send_study(self.client(), self.run.registry.authority().signer, *study)
        return study

    def caller(self, name):
        """Enrol a node whose calls the test makes itself."""
        caller = Caller(self.coordinator, name, self.folder / name)
        self.stack.enter_context(caller.client)
        return caller

    def member(self, name, role):
        """Enrol an operator or an auditor, and return its client."""
        sponge.Operator.enroll(self.folder / name, self.coordinator.invite(name, role=role))
        return self.client(Credentials.load(self.folder / name, "study"))

    def node(self, name, study, backbone, **settings):
        """Enrol a real node, without starting it."""
        settings = {"studies": ["*"], "backbone": backbone, "proxy": "none", **settings}
        node = sponge.ClinicNode.init(
            self.folder / name, data=study.with_name(f"{name}.jsonl"), **settings
        )
        node.enroll(self.coordinator.invite(name))
        return node

    def running(self, node):
        """Run a node in a thread. Return the future of its run, and a function that stops it."""
        until, pool = threading.Event(), self.stack.enter_context(ThreadPoolExecutor(1))
        future = pool.submit(node.run, until)

        def stop():
            until.set()
            with suppress(*sponge.BAD_INPUT):
                future.result()

        self.stack.callback(stop)
        return future, stop

    def job_in(self, phase, clinic=None):
        """Wait until the status lists a job in `phase`, and return that job."""

        def find_job():
            jobs = [job for study in self.operator.status() for job in study.jobs]
            return next((j for j in jobs if j.phase == phase and clinic in (None, j.clinic)), None)

        return wait_until(find_job, f"a job that is {phase}")

    def state(self):
        """Return the registry's studies and files, which a refusal must leave unchanged."""
        return self.run.histories(), set(self.run.registry.files.folder.glob("*"))


def do_next_job(caller):
    """Take the caller's next job, deliver a made-up result, and return the offer or None."""
    if offer := caller.take():
        result, files = blank_result(offer)
        caller.deliver(result, caller.keep(files))
    return offer


def do_all_jobs(*callers):
    """Do jobs until none of the callers has any left."""
    while [caller for caller in callers if do_next_job(caller)]:
        pass
