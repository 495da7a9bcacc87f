"""What a user does to run a pilot on one machine. Commit ba9e523 runs this file too.

So it may import nothing of Sponge but `deploy`, and nothing of the tests.
"""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml

import deploy


def free_port():
    """Return a loopback port on which nothing listens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def edit(path, to=None, **changes):
    """Change keys of a YAML file, or of a copy of it at `to`. Return the changed file."""
    content = yaml.safe_load(Path(path).read_text("utf-8")) | changes
    (target := Path(to or path)).write_text(yaml.safe_dump(content, sort_keys=False), "utf-8")
    return target


def wait_until(condition, what, seconds=480):
    """Call `condition` until its result is true. The limit only stops a test from hanging."""
    deadline = time.monotonic() + seconds
    while True:
        started = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        # A costly condition is checked less often, or it would slow down what it waits for.
        time.sleep(min(0.1 + 4 * (time.thread_time() - started), 1))


def new_coordinator(folder):
    """Set up a coordinator on a free port, with a quick heartbeat."""
    deploy.Coordinator.init(folder, address=f"127.0.0.1:{free_port()}")
    edit(Path(folder, "coordinator.yaml"), heartbeat="0.1s")
    return deploy.Coordinator(folder)


def enrolled(folder, clinic, token, backbone, studies=("*",)):
    """Set up and enrol a node that releases its results without approval."""
    settings = {"release": "automatic", "backbone": backbone, "proxy": "none"}
    node = deploy.ClinicNode.init(folder, data=f"study/{clinic}.jsonl", studies=studies, **settings)
    node.enroll(token)
    return node


def run_until(node, condition, what):
    """Run `node` in a thread until `condition()` is true."""
    until = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(lambda: node.run(until=until))
        try:
            wait_until(lambda: run.done() or condition(), what)
        finally:
            until.set()
        assert run.result() is None


def needed(operator, study=None):
    """Return the clinics that have a job ready, or None once the study has finished."""
    status = operator.status(study)[0]
    return None if status.state == "finished" else [job.clinic for job in status.jobs]


def take_turns(nodes, needed):
    """Run each node while it is `needed()`. Two in one process cannot load a backbone at once."""

    def one_turn():
        if (clinics := needed()) is None:
            return True
        for name in clinics[:1]:
            run_until(nodes[name], lambda n=name: n not in (needed() or ()), f"the jobs of {name}")
        return False

    wait_until(one_turn, "the end of the study")


def weights_of(run):
    """Return the `weights` of each checkpoint of a run, by its sequence of clinics."""
    return {checkpoint.sequence: checkpoint.weights for checkpoint in deploy.lineage(run)}


def whole_study(folder, study, clinics, backbone):
    """Run `study` on a new coordinator with new nodes, and return its checkpoints' `weights`."""
    coordinator, operator = new_coordinator(folder), deploy.Operator(folder)
    with coordinator.serve():
        operator.submit(study, threads=1)
        nodes = {c: enrolled(f"{folder}-{c}", c, coordinator.invite(c), backbone) for c in clinics}
        take_turns(nodes, lambda: needed(operator))
    return weights_of(folder)
