"""A pilot on this machine: a coordinator and a process for each node, with mutual TLS."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from clinic_node.pilot.hospital import Hospital
from clinic_node.settings import NodeSettings
from coordinator.identity.members import Members
from coordinator.run_folder import RunFolder
from coordinator.settings import LOOPBACK, CoordinatorSettings
from deploy.simulation.engines.fleet import Fleet, import_path
from protocol.errors import RefusedError, RunError, TransportError
from protocol.jobs.offer import JOBS_TASK, Progress, job_failure, job_title
from protocol.jobs.status import JobStatus, StudyStatus
from protocol.rpc import sponge_v1_pb2 as wire
from protocol.rpc.address import NO_PROXY, address_of
from protocol.rpc.client import Client
from protocol.rpc.credentials import IDENTITY_FILE

Process = subprocess.Popen[bytes]

_NODE_LOG = "events.log"
_POLL_SECONDS = 0.25
_RESUME = "Run the same command again to resume."


def run_on_grpc(fleet: Fleet, progress: Progress) -> None:
    run, log = RunFolder(fleet.run), fleet.run / "engine.log"
    with ExitStack() as stack:
        server = stack.enter_context(_started("coordinator", fleet.run, fleet, log))
        assert server.stdout is not None
        if not (port := server.stdout.readline()):
            raise RunError(f"The coordinator did not start. See {log}.")
        address = address_of(LOOPBACK, int(port))
        members = Members(run.registry, CoordinatorSettings(address=address))
        nodes = {}
        for node in fleet.nodes:
            _enrol(node, members)
            started = _started("node", node.folder, fleet, node.folder / _NODE_LOG)
            nodes[node.clinic] = stack.enter_context(started)
        credentials = members.issue_credentials("the simulation", "auditor", address)
        try:
            _follow(stack.enter_context(Client(credentials, NO_PROXY)), fleet, nodes, progress)
        except TransportError:
            raise RunError(f"The coordinator stopped. See {log}. {_RESUME}") from None


@contextmanager
def _started(role: str, folder: Path, fleet: Fleet, log: Path) -> Iterator[Process]:
    with (
        log.open("ab") as errors,
        subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "deploy.simulation.engines.grpc_process",
                role,
                str(folder),
            ],
            env=os.environ | {"PYTHONPATH": import_path(), "HF_HUB_OFFLINE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE if role == "coordinator" else errors,
            stderr=errors,
            bufsize=0,
            start_new_session=True,
        ) as process,
    ):
        try:
            assert process.stdin is not None
            with suppress(BrokenPipeError):
                process.stdin.write(fleet.canonical() + b"\n")
            yield process
        finally:
            process.kill()


def _enrol(node: NodeSettings, members: Members) -> None:
    """Anew each time, since the coordinator has another port."""
    (node.folder / IDENTITY_FILE).unlink(missing_ok=True)
    Hospital(node.folder).enroll(members.invite(node.clinic, "node", 3600).as_token())


def _follow(link: Client, fleet: Fleet, nodes: dict[str, Process], progress: Progress) -> None:
    done, at_work = -1, set[str]()
    while True:
        arms = [
            *map(StudyStatus.model_validate_json, link.call("Status", wire.StudyQuery()).studies)
        ]
        jobs = [job for arm in arms for job in arm.jobs]
        percents = {
            job_title(job.clinic, job.kind, job.checkpoint): job.percent
            for job in jobs
            if job.phase == "working"
        }
        for title, percent in (dict.fromkeys(at_work, 100) | percents).items():
            progress(f"{title} (%)", min(percent, 99) if title in percents else 100, 100)
        at_work = set(percents)
        if (finished := sum(arm.jobs_done for arm in arms)) != done:
            progress(JOBS_TASK, done := finished, sum(arm.jobs_planned for arm in arms))
        if all(arm.state.startswith("finished") for arm in arms):
            return
        for job in jobs:
            if job.phase == "stuck" or nodes[job.clinic].poll() is not None:
                raise _failure(job, next(n.folder for n in fleet.nodes if n.clinic == job.clinic))
        time.sleep(_POLL_SECONDS)


def _failure(job: JobStatus, folder: Path) -> Exception:
    """The cause never reaches a coordinator, but here the node's own log is at hand."""
    failed = partial(job_failure, job.clinic, job.kind, job.checkpoint)
    for line in reversed((folder / _NODE_LOG).read_bytes().splitlines()):
        with suppress(ValueError, KeyError, TypeError):
            event = json.loads(line)
            if job.phase == "stuck" and (event["event"], event["job"]) == ("stuck", job.job):
                kind = RefusedError if event["bad_input"] else RunError
                return kind(failed(event["cause"]))
    return RunError(failed(None))
