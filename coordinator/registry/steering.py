"""Records an operator's request in every arm of a study that it applies to."""

from functools import partial

from coordinator.planning.lookup import arms_of, family_of, find_checkpoint, find_study
from coordinator.planning.steering import amendments_for
from coordinator.registry.registry import Registry
from protocol.errors import RefusedError
from protocol.rpc.sponge_v1_pb2 import Steering


def steer(registry: Registry, operator: str, asked: Steering) -> None:
    """The name in a study file stands for all its arms. It is refused only if all refuse it."""
    histories = registry.histories().values()
    if asked.action == "admit":
        arms = [find_checkpoint(histories, asked.study, asked.ref)[0]]
    else:
        named = find_study(histories, asked.study)
        arms = (family_of if asked.action == "withdraw" else arms_of)(histories, named)
    refusals = []
    for arm in arms:
        try:
            registry.amend(arm.id, partial(amendments_for, operator=operator, asked=asked))
        except RefusedError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(arms):
        raise refusals[0]
