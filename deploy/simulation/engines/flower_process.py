"""The process that starts or joins Ray, and runs Flower's simulation on it."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from coordinator.run_folder import RunFolder
from deploy.simulation.engines.placement import clinics_at_once
from deploy.simulation.engines.processes import SOCKET_NAME, Event, Fleet, Reporter, receive_fleet
from deploy.simulation.engines.ray_isolation import require_isolated, worker_environment
from protocol.errors import NodeLostError, RefusedError, RunError, describe_os_error
from protocol.files import write_atomically

_OBJECT_STORE_BYTES = 512 * 2**20
_ANSWER_SECONDS = 120


def main(home: Path) -> None:
    """Run the simulation, and report how it ended. `home` is Ray's private folder."""
    require_isolated()
    fleet = receive_fleet(home)
    reporter = Reporter(str(home / SOCKET_NAME))
    try:
        _simulate(fleet, home, reporter)
        reporter.send(Event(kind="finished"))
    except RefusedError as error:
        reporter.send(Event(kind="bad input", text=str(error)))
    except NodeLostError as error:
        reporter.send(Event(kind="lost", text=str(error)))
    except RunError as error:
        reporter.send(Event(kind="failed", text=str(error)))
    except OSError as error:
        reporter.send(Event(kind="failed", text=describe_os_error(error)))
    except Exception:
        # The ServerApp's thread would keep this process alive, and the command waiting.
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)


def _simulate(fleet: Fleet, home: Path, reporter: Reporter) -> None:
    from flwr.app import Message
    from flwr.common.serde import message_to_proto
    from flwr.simulation import run_simulation

    from clinic_node.flower_app import client_app
    from coordinator.flower_app import server_app

    def save_message(message: Message) -> None:
        assert fleet.messages is not None
        name = f"{time.time_ns()}-{message.metadata.message_type}.pb"
        write_atomically(fleet.messages / name, message_to_proto(message).SerializeToString())

    run = RunFolder(fleet.run)
    workers, gpu_share = (
        _join_cluster(fleet) if fleet.placement.ray_address else _start_ray(fleet, home)
    )
    run_simulation(
        server_app(run, workers, reporter, save_message if fleet.messages else None),
        client_app(fleet.nodes, reporter),
        num_supernodes=len(fleet.nodes),
        backend_config={
            "client_resources": {"num_cpus": fleet.nodes[0].threads, "num_gpus": gpu_share}
        },
    )
    if not run.complete:
        raise RunError("Flower ended before the study did. Run the same command again to resume.")


def _start_ray(fleet: Fleet, home: Path) -> tuple[int, float]:
    """Start Ray here. Return how many clinics work at once, and each clinic's share of a GPU."""
    import ray

    largest = max(history.genesis.size for history in RunFolder(fleet.run).histories())
    ray.init(
        address="local",
        num_cpus=fleet.nodes[0].threads * fleet.workers,
        num_gpus=fleet.gpus,
        object_store_memory=max(_OBJECT_STORE_BYTES, 2 * fleet.workers * largest),
        include_dashboard=False,
        _temp_dir=str(home),
    )
    return fleet.workers, fleet.placement.gpu_share_with(fleet.gpus)


def _join_cluster(fleet: Fleet) -> tuple[int, float]:
    """Join a Ray cluster. Return how many clinics work at once, and each one's share of a GPU."""
    import ray

    address, threads = fleet.placement.ray_address, fleet.nodes[0].threads
    try:
        ray.init(address=address, runtime_env={"env_vars": worker_environment()})
    except Exception as error:
        raise RefusedError(
            f"The Ray cluster at {address} could not be joined ({type(error).__name__}). Run this "
            f"on one of its machines, with its token and with Ray {ray.__version__} on them all."
        ) from None
    machines = _live_machines()
    share = fleet.placement.gpu_share_with(sum(gpus for _, gpus in machines))
    workers = sum(clinics_at_once(cpus, gpus, threads, share) for cpus, gpus in machines)
    if not workers:
        raise RefusedError(f"No machine of the cluster has {threads} CPUs. Lower --threads.")
    return workers, share


def _live_machines() -> list[tuple[float, float]]:
    """Return the CPUs and GPUs of each machine that answers a trivial task.

    Ray lists a lost machine as alive for a while, and Flower would wait for it for ever.
    """
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    greet = ray.remote(num_cpus=0, max_retries=0)(lambda: None)
    resources = {
        greet.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(): node["Resources"]
        for node in ray.nodes()
        if node["Alive"]
    }
    machines = []
    for answer in ray.wait([*resources], num_returns=len(resources), timeout=_ANSWER_SECONDS)[0]:
        with suppress(ray.exceptions.RayError):
            ray.get(answer)
            machines.append((resources[answer].get("CPU", 0), resources[answer].get("GPU", 0)))
    return machines


if __name__ == "__main__":
    main(Path(sys.argv[1]))
