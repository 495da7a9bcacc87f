"""A study file as the studies that are submitted: an arm for each method and each seed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from pydantic import ValidationError

from protocol.config.validation import Location, describe_validation_error
from protocol.errors import RefusedError
from protocol.study.clinic import Clinic
from protocol.study.schedule import POOL, Comparison, Schedule
from protocol.study.study import Arm, Judging, Study, plain_label
from sponge_core.errors import InputError
from sponge_core.model.methods import get_method
from sponge_core.model.settings import ModelSettings

Place = Callable[[Location], str]

_DEFAULT_MU = 0.01
_LONGEST_LABEL = 40
_LONGEST_NAME = 60
"""More would be cut from its slug."""


@dataclass
class _Group:
    """Schedules that train in the same way, and so can share checkpoints."""

    label: str
    settings: ModelSettings
    schedules: list[Schedule] = field(default_factory=list)

    def takes(self, settings: ModelSettings, schedule: Schedule) -> bool:
        apart = any(one.averages or one.kind == "pooled" for one in (schedule, self.schedules[0]))
        return settings == self.settings and (not apart or schedule == self.schedules[0])


def split_into_arms(
    study: Study, model: Mapping[str, object], place: Place
) -> Iterator[tuple[Study, ModelSettings, Arm | None]]:
    """`model` is the study's settings, as far as they are given. The first has its name."""
    groups, seeds, slugs = _groups(study, model, place), study.seeds or (study.seed,), set[str]()
    for seed in seeds:
        for group in groups:
            marks = [group.label] * (group is not groups[0]) + [f"seed {seed}"] * (seed != seeds[0])
            own = _study_of(group, study, place).model_copy(
                update={"name": _name(study.name, " ".join(marks)), "seed": seed, "seeds": None}
            )
            if (slug := own.slug.casefold()) in slugs:
                raise RefusedError(
                    f"{place(('compare',))}: two comparisons would be called '{group.label}'. "
                    "Give each a name of its own."
                )
            slugs.add(slug)
            yield own, group.settings, Arm(of=study.name, label=group.label) if marks else None


def _groups(study: Study, model: Mapping[str, object], place: Place) -> list[_Group]:
    groups: list[_Group] = []
    entries = zip((Comparison(), *study.compare), study.schedules, strict=True)
    for index, (entry, schedule) in enumerate(entries):
        where: Location = ("compare", index - 1) if index else ()
        settings = _settings(model, entry.model or {}, schedule, place, where)
        if groups and settings.backbone != groups[0].settings.backbone:
            raise RefusedError(
                f"{place(where)}: this has the backbone {settings.backbone}, and the study has "
                f"{groups[0].settings.backbone}. A node loads one. Name it as model.backbone."
            )
        if not (group := next((one for one in groups if one.takes(settings, schedule)), None)):
            label = entry.name or _label(settings, entry.model or {}, schedule)
            if any(one.label == label for one in groups):
                raise RefusedError(
                    f"{place(where)}: a second '{label}'. Give it a name of its own."
                )
            groups.append(group := _Group(label, settings))
        if not (group.schedules and (schedule.averages or schedule.kind == "pooled")):
            group.schedules.append(schedule)
    return groups


def _settings(
    model: Mapping[str, object],
    changes: Mapping[str, object],
    schedule: Schedule,
    place: Place,
    where: Location,
) -> ModelSettings:
    """Another method takes over none of the study's settings that it has its own idea of."""
    given = {**model, **changes}
    try:
        method = get_method(str(given.get("method", "sponge")))
    except InputError as error:
        raise RefusedError(f"{place((*where, 'model', 'method'))}: {error}") from None
    if given.get("method", "sponge") != model.get("method", "sponge"):
        own = {*method.fixed, *method.defaults.get(str(given.get("profile", "default")), {})}
        given = {key: value for key, value in given.items() if key in changes or key not in own}
    if schedule.averages:
        mu = schedule.mu or _DEFAULT_MU if schedule.kind == "fedprox" else 0
        given |= {"epochs": schedule.epochs or 1, "proximal": mu, "patience": 0}
    try:
        settings = ModelSettings.model_validate(given)
    except ValidationError as error:
        raise RefusedError(
            describe_validation_error(error, ModelSettings, place, (*where, "model"))
        ) from None
    if schedule.averages and not method.can_be_averaged:
        raise RefusedError(
            f"{place(where or ('schedule',))}: the method {settings.method} cannot be averaged, so "
            f"it cannot run with {schedule.kind}. Use kind: chain or ring."
        )
    return settings


def _label(settings: ModelSettings, changes: Mapping[str, object], schedule: Schedule) -> str:
    differences = [f"{key}={value}" for key, value in changes.items() if key != "method"]
    label = " ".join([plain_label({"method": settings.method}, schedule), *differences])
    return "".join(c for c in label if c.isalnum() or c in " _.=-")[:_LONGEST_LABEL].strip()


def _name(name: str, marks: str) -> str:
    return f"{name[: max(1, _LONGEST_NAME - len(marks) - 1)]} {marks}" if marks else name


def _study_of(group: _Group, study: Study, place: Place) -> Study:
    first, *others = group.schedules
    compare = tuple(Comparison(**one.model_dump(exclude_unset=True)) for one in others)
    own = study.model_copy(update={"schedule": first, "compare": compare})
    if first.kind != "pooled":
        return own
    if POOL in map(str.casefold, study.clinics):
        raise RefusedError(
            f"{place(('clinics',))}: pooling needs the name '{POOL}'. Rename that clinic."
        )
    clinics = {**study.clinics, POOL: Clinic()}
    return own.model_copy(update={"clinics": clinics, "judging": Judging(enabled=False)})
