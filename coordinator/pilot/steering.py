"""An operator's pause, resume or skip, as an amendment. These are pure functions."""

from coordinator.registry.history import History
from protocol.amendments import Amendment
from protocol.errors import RefusedError
from protocol.validation import suggestion


def amendment_for(
    history: History, operator: str, action: str, clinic: str, job: str
) -> Amendment | None:
    """None if the study is as asked already, so that a command can safely be repeated."""
    cause = f"decided by '{operator}'"
    if action not in ("pause", "resume", "skip"):
        raise RefusedError("The action must be pause, resume or skip.")
    if action == "skip":
        return _skip(history, clinic, job, cause)
    if history.paused == (action == "pause"):
        return None
    if history.complete and action == "pause":
        raise RefusedError(f"The study '{history.name}' is finished. There is nothing to pause.")
    return Amendment(action="pause" if action == "pause" else "resume", cause=cause)


def _skip(history: History, clinic: str, job: str, cause: str) -> Amendment | None:
    if clinic not in (clinics := history.submission.clinics):
        raise RefusedError(f"The study has no clinic '{clinic}'. {suggestion(clinic, clinics)}")
    if clinic not in history.plan.clinics:
        return None
    if all(task in history.finished for task in history.plan.tasks(clinic)):
        raise RefusedError(f"Clinic '{clinic}' has done all its jobs. There is nothing to skip.")
    if not job:
        return Amendment(action="skip", clinic=clinic, cause=cause)
    ready = history.ready_by_id(clinic)
    matches = [offer.job for name, offer in ready.items() if name.startswith(job.lower())]
    if len(matches) != 1:
        raise RefusedError(
            f"{len(matches)} ready jobs of clinic '{clinic}' start with '{job[:64]}'. "
            "Copy one job's id from `sponge study status`."
        )
    return Amendment(action="skip", clinic=clinic, job=matches[0], cause=cause)
