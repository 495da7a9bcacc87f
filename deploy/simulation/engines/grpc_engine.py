"""The gRPC engine: runs a pilot on loopback, with a process for the coordinator and each node."""

import json
import os
import time
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from clinic_node.pilot.hospital import HospitalNode
from coordinator.identity.members import Members
from coordinator.operator_client import study_statuses
from coordinator.run_folder import RunFolder
from coordinator.settings import LOOPBACK, CoordinatorSettings
from deploy.simulation.engines.processes import Fleet, Process, engine_process
from protocol.errors import RefusedError, RunError, TransportError
from protocol.jobs.offer import job_failure, job_title
from protocol.jobs.status import JOBS_TASK, JobStatus, Progress
from protocol.rpc.client import Client
from protocol.rpc.credentials import IDENTITY_FILE, NO_PROXY, address_of

_NODE_LOG = "events.log"
_POLL_SECONDS = 0.25


def run_on_grpc(fleet: Fleet, progress: Progress) -> None:
    """Run the fleet's jobs through the pilot's own service, with mutual TLS."""
    run, log = RunFolder(fleet.run), fleet.run / "engine.log"
    environment = os.environ | {"HF_HUB_OFFLINE": "1"}
    with ExitStack() as stack:

        def start(role: str, folder: Path, log: Path) -> Process:
            arguments = ["deploy.simulation.engines.grpc_process", role, str(folder)]
            prints_port = role == "coordinator"
            process = engine_process(arguments, fleet, environment, log, prints_port)
            return stack.enter_context(process)

        server = start("coordinator", fleet.run, log)
        assert server.stdout is not None
        if not (port := server.stdout.readline()):
            raise RunError(f"The coordinator did not start. See {log}.")
        address = address_of(LOOPBACK, int(port))
        members = Members(run.registry, CoordinatorSettings(address=address))
        nodes = {}
        for node in fleet.nodes:
            # Each node enrols anew, since the coordinator has another port in every run.
            (node.folder / IDENTITY_FILE).unlink(missing_ok=True)
            HospitalNode(node.folder).enroll(members.invite(node.clinic, "node", 3600).as_token())
            nodes[node.clinic] = start("node", node.folder, node.folder / _NODE_LOG)
        credentials = members.issue_credentials("the simulation", "auditor", address)
        try:
            _follow(stack.enter_context(Client(credentials, NO_PROXY)), fleet, nodes, progress)
        except TransportError:
            raise RunError(
                f"The coordinator stopped. See {log}. Run the same command again to resume."
            ) from None


def _follow(client: Client, fleet: Fleet, nodes: dict[str, Process], progress: Progress) -> None:
    """Poll the coordinator and pass on its progress, until all arms finish or a node fails."""
    done, at_work = -1, set[str]()
    while True:
        arms = study_statuses(client, None)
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
            done = finished
            progress(JOBS_TASK, done, sum(arm.jobs_planned for arm in arms))
        if all(arm.state not in ("running", "paused") for arm in arms):
            return
        if faults := [fault for arm in arms for fault in arm.faults]:
            raise RunError(f"{faults[0]} Then run the same command again to resume.")
        for job in jobs:
            if job.phase == "stuck" or nodes[job.clinic].poll() is not None:
                raise _failure(job, next(n.folder for n in fleet.nodes if n.clinic == job.clinic))
        time.sleep(_POLL_SECONDS)


def _failure(job: JobStatus, folder: Path) -> Exception:
    """Return the error for a failed job. Its cause is only in the node's log, so look there."""
    failed = partial(job_failure, job.clinic, job.kind, job.checkpoint)
    for line in reversed((folder / _NODE_LOG).read_bytes().splitlines()):
        with suppress(ValueError, KeyError, TypeError):
            event = json.loads(line)
            if job.phase == "stuck" and (event["event"], event["job"]) == ("stuck", job.job):
                kind = RefusedError if event["bad_input"] else RunError
                return kind(failed(event["cause"]))
    return RunError(failed(None))
