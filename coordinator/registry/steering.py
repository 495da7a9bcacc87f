"""Turns an operator's request to pause, resume, skip, withdraw or admit into amendments."""

from collections.abc import Callable, Collection

from coordinator.planning.history import History
from coordinator.planning.judging import judgements_without
from coordinator.planning.lookup import all_arms_of, arms_named_by, find_checkpoint, find_study
from coordinator.registry.registry import Registry
from protocol.errors import RefusedError, suggestion
from protocol.rpc.sponge_v1_pb2 import Steering
from protocol.study.schedule import POOL
from protocol.study.study import Amendment

_GENESIS = "genesis"


def steer(registry: Registry, operator: str, request: Steering) -> None:
    """Record a request in each arm that it applies to, and the stop of any study that it causes."""
    cause = f"decided by '{operator}'"
    _in_each_arm(
        registry.histories().values(),
        request,
        lambda arm: registry.amend(arm.id, lambda history: _amendments(history, request, cause)),
    )
    for history in registry.histories().values():
        if history.stopped:
            registry.stop(history.id, history.stopped)


def arms_after(histories: Collection[History], request: Steering) -> list[History]:
    """Return the arms that a request applies to, as it would leave them. Nothing is recorded."""
    arms: list[History] = []
    _in_each_arm(
        histories, request, lambda arm: arms.append(arm.assuming(_amendments(arm, request, "")))
    )
    return arms


def _in_each_arm(
    histories: Collection[History], request: Steering, apply: Callable[[History], None]
) -> None:
    """Apply a request to each of its arms. It is refused only if all arms refuse it."""
    if request.action == "admit":
        arms = [find_checkpoint(histories, request.study, request.ref)[0]]
    else:
        study = find_study(histories, request.study)
        arms = (all_arms_of if request.action == "withdraw" else arms_named_by)(histories, study)
    refusals = []
    for arm in arms:
        try:
            apply(arm)
        except RefusedError as refusal:
            refusals.append(refusal)
    if len(refusals) == len(arms):
        raise refusals[0]


def _amendments(history: History, request: Steering, cause: str) -> list[Amendment]:
    """Return one arm's amendments: none if it is as requested, so a command can be repeated."""
    name, clinics = history.name, history.submission.clinics
    if request.action == "withdraw" and _reaches_genesis(history, request):
        why = f"clinic '{request.clinic}', which shaped its genesis, was withdrawn, as {cause}"
        return [] if history.stopped else [Amendment.stop(why)]
    if request.action in ("skip", "withdraw") and request.clinic not in clinics:
        hint = suggestion(request.clinic, clinics)
        raise RefusedError(f"The study has no clinic '{request.clinic}'. {hint}")
    # A clinic can still withdraw from a stopped study, which puts its wish on record.
    if request.action != "withdraw":
        history.require_not_stopped()
    match request.action:
        case "pause" if history.complete and not history.paused:
            raise RefusedError(f"The study '{name}' is finished. There is nothing to pause.")
        case "pause":
            return [] if history.paused else [Amendment(action="pause", cause=cause)]
        case "resume":
            return [Amendment(action="resume", cause=cause)] if history.paused else []
        case "skip":
            return _skip(history, request.clinic, request.job, cause)
        case "withdraw":
            return _withdraw(history, request.clinic, cause)
        case "admit":
            return _admit(history, request.ref, cause)
    raise RefusedError("The action must be pause, resume, skip, withdraw or admit.")


def _reaches_genesis(history: History, request: Steering) -> bool:
    """Return whether a withdrawal is of what the clinic taught an earlier study.

    It is if the request names the genesis, or if the clinic has no other part in the study.
    """
    is_inherited = request.clinic in history.genesis.contributors
    if request.ref == _GENESIS and POOL in history.genesis.contributors:
        return True  # A pooled checkpoint of format 1 does not name its clinics.
    if request.ref == _GENESIS and not is_inherited:
        raise RefusedError(
            f"The study '{history.name}' inherits nothing from clinic '{request.clinic}'. Leave "
            "out --inherited."
        )
    return is_inherited and (
        request.ref == _GENESIS or request.clinic not in history.submission.clinics
    )


def withdrawal_request(study: str | None, clinic: str, inherited: bool) -> Steering:
    """Return the request to withdraw a clinic, if `inherited` from the genesis too."""
    ref = _GENESIS if inherited else ""
    return Steering(study=study or "", action="withdraw", clinic=clinic, ref=ref)


def _withdraw(history: History, clinic: str, cause: str) -> list[Amendment]:
    """Withdraw a clinic, the pooled node that trained on its notes, and its votes as a judge."""
    plan = history.plan
    if clinic in plan.withdrawn:
        return []
    if clinic in history.genesis.contributors:
        cause += ". The genesis still holds what it taught an earlier study"
    leaving = [clinic]
    is_in_pool = plan.pooled and clinic in history.submission.study.trainers
    if is_in_pool and POOL not in (clinic, *plan.withdrawn):
        leaving.append(POOL)
    withdrawals = [Amendment(action="withdraw", clinic=name, cause=cause) for name in leaving]
    return [*withdrawals, *judgements_without(history, clinic)]


def _admit(history: History, ref: str, cause: str) -> list[Amendment]:
    """Let training go on from a held or unjudged checkpoint, whatever its judges say."""
    checkpoint = history.find(ref)
    sequence = checkpoint.sequence
    if sequence in history.judgements and history.judgements[sequence].action == "admit":
        return []
    if sequence not in history.plan.held | history.unjudged:
        raise RefusedError(
            f"The checkpoint {checkpoint.name} is not held. `sponge study status` lists those that "
            "are."
        )
    return [Amendment(action="admit", clinic=checkpoint.clinic, sequence=sequence, cause=cause)]


def _skip(history: History, clinic: str, job: str, cause: str) -> list[Amendment]:
    """Skip the ready job whose id starts with `job`, or with no `job` all of the clinic's work."""
    if clinic not in history.plan.clinics:
        return []
    if history.finished.issuperset(history.plan.tasks(clinic)):
        raise RefusedError(f"Clinic '{clinic}' has done all its jobs. There is nothing to skip.")
    if not job:
        return [Amendment(action="skip", clinic=clinic, cause=cause)]
    matches = [offer.job for offer in history.ready(clinic) if offer.job.id.startswith(job.lower())]
    if len(matches) != 1:
        raise RefusedError(
            f"{len(matches)} ready jobs of clinic '{clinic}' start with '{job[:64]}'. "
            "Copy one job's id from `sponge study status`."
        )
    return [Amendment(action="skip", clinic=clinic, job=matches[0], cause=cause)]
