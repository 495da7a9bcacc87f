"""A withdrawal or an admission in a simulated run. It is recorded, and then the rest is trained."""

from coordinator.registry.history import study_named
from coordinator.run_folder import RunFolder
from coordinator.steering import amendments_for
from deploy.pilot.coordinator import LOCAL_OPERATOR
from deploy.simulation.launch import require_engine, run_to_end
from protocol.exchange import Progress
from protocol.rpc.sponge_v1_pb2 import Steering


def steer_simulation(run: RunFolder, asked: Steering, engine: str, progress: Progress) -> None:
    require_engine(engine)
    study = study_named(run.histories(), asked.study).id
    with run.running():
        run.registry.amend(study, lambda history: amendments_for(history, LOCAL_OPERATOR, asked))
        run_to_end(run, engine, progress)
