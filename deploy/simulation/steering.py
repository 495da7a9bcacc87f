"""A withdrawal or an admission in a simulated run. It is recorded, and then the rest is trained."""

from coordinator.run_folder import RunFolder
from coordinator.steering import steer
from deploy.pilot.coordinator import LOCAL_OPERATOR
from deploy.simulation.launch import require_engine, run_to_end
from protocol.exchange import Progress
from protocol.rpc.sponge_v1_pb2 import Steering


def steer_simulation(run: RunFolder, asked: Steering, engine: str, progress: Progress) -> None:
    require_engine(engine)
    run.history(asked.study)
    with run.running():
        steer(run.registry, LOCAL_OPERATOR, asked)
        run_to_end(run, engine, progress)
