"""A real coordinator, and real nodes, as threads of the test's process."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import sponge
from coordinator.identity.local_operator import local_operator
from coordinator.operator_client import send_study
from coordinator.run_folder import RunFolder
from coordinator.server.server import serving
from protocol.rpc.client import Client
from protocol.rpc.credentials import Credentials
from tests.support.pilot.blanks import blank_result, blank_study
from tests.support.pilot.caller import Caller
from tests.support.pilot.relay import Relay
from tests.support.pilot.rig import make_coordinator
from tests.support.processes import wait_until


class Live:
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
        tap = lambda call, message: self.messages.append((call, message.SerializeToString()))  # noqa: E731
        self.server.enter_context(serving(self.run, self.run.settings, self.upkeep, tap))

    def client(self, credentials=None, proxy="none"):
        return self.stack.enter_context(Client(credentials or local_operator(self.run), proxy))

    link = client  # moved

    def relay(self):
        return self.stack.enter_context(closing(Relay(self.port)))

    def submit(self, clinics, head_bytes=400, **keys):
        return self.send(*blank_study(clinics, head_bytes, **keys))

    def send(self, *study):
        send_study(self.client(), self.run.registry.authority().signer, *study)
        return study

    def caller(self, name):
        caller = Caller(self.coordinator, name, self.folder / name)
        self.stack.enter_context(caller.link)
        return caller

    def member(self, name, role):
        sponge.Operator.enroll(self.folder / name, self.coordinator.invite(name, role=role))
        return self.link(Credentials.load(self.folder / name, "study"))

    def node(self, name, study, backbone, **settings):
        """Enrolled, and not running yet."""
        given = {"studies": ["*"], "backbone": backbone, "proxy": "none", **settings}
        node = sponge.ClinicNode.init(
            self.folder / name, data=study.with_name(f"{name}.jsonl"), **given
        )
        node.enroll(self.coordinator.invite(name))
        return node

    def running(self, node):
        """Returns the future of its run, and a function that stops it."""
        until, pool = threading.Event(), self.stack.enter_context(ThreadPoolExecutor(1))
        future = pool.submit(node.run, until)

        def stop():
            until.set()
            with suppress(*sponge.BAD_INPUT):
                future.result()

        self.stack.callback(stop)
        return future, stop

    def job_in(self, phase, clinic=None):
        def found():
            jobs = [job for study in self.operator.status() for job in study.jobs]
            return next((j for j in jobs if j.phase == phase and clinic in (None, j.clinic)), None)

        return wait_until(found, f"a job that is {phase}")

    def state(self):
        """All that a refusal must leave as it is."""
        return self.run.histories(), set(self.run.registry.files.folder.glob("*"))


def do_one(caller):
    if offer := caller.take():
        result, files = blank_result(offer)
        caller.deliver(result, caller.keep(files))
    return offer


def do_all(*callers):
    while [caller for caller in callers if do_one(caller)]:
        pass
