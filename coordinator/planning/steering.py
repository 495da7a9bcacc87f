"""What an operator asks of a study, as amendments."""

from coordinator.planning.history import History
from coordinator.planning.judging import verdicts_without
from protocol.config.validation import suggestion
from protocol.errors import RefusedError
from protocol.rpc.sponge_v1_pb2 import Steering
from protocol.study.amendments import Amendment
from protocol.study.schedule import POOL


def amendments_for(history: History, operator: str, asked: Steering) -> list[Amendment]:
    """None if the study is as asked already, so that a command can safely be repeated."""
    cause, clinics = f"decided by '{operator}'", history.submission.clinics
    if asked.action in ("skip", "withdraw") and asked.clinic not in clinics:
        hint = suggestion(asked.clinic, clinics)
        raise RefusedError(f"The study has no clinic '{asked.clinic}'. {hint}")
    match asked.action:
        case "pause" | "resume":
            return _switch(history, asked.action == "pause", cause)
        case "skip":
            return _skip(history, asked.clinic, asked.job, cause)
        case "withdraw":
            return _withdraw(history, asked.clinic, cause)
        case "admit":
            return _admit(history, asked.ref, cause)
    raise RefusedError("The action must be pause, resume, skip, withdraw or admit.")


def _switch(history: History, pause: bool, cause: str) -> list[Amendment]:
    if history.paused == pause:
        return []
    if history.complete and pause:
        raise RefusedError(f"The study '{history.name}' is finished. There is nothing to pause.")
    return [Amendment(action="pause" if pause else "resume", cause=cause)]


def _withdraw(history: History, clinic: str, cause: str) -> list[Amendment]:
    if clinic in history.plan.withdrawn:
        return []
    if clinic in history.genesis.contributors:
        cause += ". The genesis still holds what it taught an earlier study"
    leaving = [clinic]
    if history.plan.pooled and clinic in history.submission.study.trainers:
        leaving = [
            name for name in dict.fromkeys([clinic, POOL]) if name not in history.plan.withdrawn
        ]
    withdrawals = [Amendment(action="withdraw", clinic=name, cause=cause) for name in leaving]
    return [*withdrawals, *verdicts_without(history, clinic)]


def _admit(history: History, ref: str, cause: str) -> list[Amendment]:
    checkpoint = history.find(ref)
    verdict = history.verdicts.get(checkpoint.sequence)
    if verdict and verdict.action == "admit":
        return []
    if checkpoint.sequence not in history.plan.held | history.unjudged:
        raise RefusedError(
            f"The checkpoint {checkpoint.name} is not held. `sponge study status` lists those that "
            "are."
        )
    clinic, sequence = checkpoint.clinic, checkpoint.sequence
    return [Amendment(action="admit", clinic=clinic, sequence=sequence, cause=cause)]


def _skip(history: History, clinic: str, job: str, cause: str) -> list[Amendment]:
    if clinic not in history.plan.clinics:
        return []
    if all(task in history.finished for task in history.plan.tasks(clinic)):
        raise RefusedError(f"Clinic '{clinic}' has done all its jobs. There is nothing to skip.")
    if not job:
        return [Amendment(action="skip", clinic=clinic, cause=cause)]
    ready = history.ready_by_id(clinic)
    matches = [offer.job for name, offer in ready.items() if name.startswith(job.lower())]
    if len(matches) != 1:
        raise RefusedError(
            f"{len(matches)} ready jobs of clinic '{clinic}' start with '{job[:64]}'. "
            "Copy one job's id from `sponge study status`."
        )
    return [Amendment(action="skip", clinic=clinic, job=matches[0], cause=cause)]
