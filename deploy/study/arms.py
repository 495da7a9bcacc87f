"""Splits a study file into arms: one study to submit for each model's settings and each seed."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from protocol.config.validation import Location, describe_validation_error
from protocol.errors import RefusedError
from protocol.study.clinic import Clinic
from protocol.study.schedule import POOL, Comparison, Schedule
from protocol.study.study import Arm, Judging, Study, default_label
from sponge_core.errors import InputError
from sponge_core.model.methods import get_method
from sponge_core.model.settings import ModelSettings

Place = Callable[[Location], str]
"""Names the file and line of a key, for an error message."""

_DEFAULT_MU = 0.01
_LONGEST_LABEL = 40
_LONGEST_NAME = 60  # A study's slug is cut at this length.


@dataclass
class _Variant:
    """Model settings with the schedules that train under them, and so can share checkpoints."""

    label: str
    settings: ModelSettings
    schedules: list[Schedule] = field(default_factory=list)

    def accepts(self, settings: ModelSettings, schedule: Schedule) -> bool:
        """Return whether a schedule with these settings can run in this variant's arm."""
        first = self.schedules[0]
        fits = schedule == first or not (_runs_alone(schedule) or _runs_alone(first))
        return settings == self.settings and fits


def split_into_arms(
    study: Study, inherited: Mapping[str, object], place: Place
) -> Iterator[tuple[Study, ModelSettings, Arm | None]]:
    """Yield each arm's study, model settings and `Arm`. The first keeps the name and has no `Arm`.

    `inherited` holds the model settings that apply wherever the study file gives none.
    """
    variants = _variants(study, inherited, place)
    seeds, slugs = study.seeds or (study.seed,), set()
    for seed in seeds:
        for variant in variants:
            suffix = "" if variant is variants[0] else f" {variant.label}"
            suffix += "" if seed == seeds[0] else f" seed {seed}"
            name = study.name[: max(1, _LONGEST_NAME - len(suffix))] if suffix else study.name
            changes = {"name": name + suffix, "seed": seed, "seeds": None}
            arm = _study_of(variant, study, place).model_copy(update=changes)
            if arm.slug.casefold() in slugs:
                raise RefusedError(
                    f"{place(('compare',))}: two comparisons would be called '{variant.label}'. "
                    "Give each a name of its own."
                )
            slugs.add(arm.slug.casefold())
            yield arm, variant.settings, Arm(of=study.name, label=variant.label) if suffix else None


def _variants(study: Study, inherited: Mapping[str, object], place: Place) -> list[_Variant]:
    """Gather the study's own schedule and its comparisons by the way that they train."""
    variants: list[_Variant] = []
    model = {**inherited, **_flatten(study.model, place, ("model",))}
    entries = zip((Comparison(), *study.compare), study.schedules, strict=True)
    for index, (entry, schedule) in enumerate(entries):
        where: Location = ("compare", index - 1) if index else ()
        changes = _flatten(entry.model or {}, place, (*where, "model"))
        try:
            settings = _merge_settings(model, changes, schedule)
        except ValidationError as error:
            under = (*where, "model", *_group_at_fault(error, entry.model or study.model))
            message = describe_validation_error(error, ModelSettings, place, under)
            raise RefusedError(message) from None
        except InputError as error:
            raise RefusedError(f"{place((*where, 'model', 'method'))}: {error}") from None
        if schedule.averages and not get_method(settings.method).can_be_averaged:
            raise RefusedError(
                f"{place(where or ('schedule',))}: the method {settings.method} cannot be "
                f"averaged, so it cannot run with {schedule.kind}. Use kind: chain or ring."
            )
        if variants and settings.backbone != variants[0].settings.backbone:
            raise RefusedError(
                f"{place(where)}: this has the backbone {settings.backbone}, and the study has "
                f"{variants[0].settings.backbone}. A node loads one. Name it as model.backbone."
            )
        variant = next((v for v in variants if v.accepts(settings, schedule)), None)
        if variant is None:
            label = entry.name or _label(settings, changes, schedule)
            if any(other.label == label for other in variants):
                raise RefusedError(
                    f"{place(where)}: a second '{label}'. Give it a name of its own."
                )
            variants.append(_Variant(label, settings, [schedule]))
        elif not _runs_alone(schedule):
            variant.schedules.append(schedule)
    return variants


def _flatten(written: Mapping[str, Any], place: Place, where: Location) -> dict[str, object]:
    """Lift settings out of their groups, keeping the written order, which an arm's label shows.

    The settings are checked one by one, so that an error can name the line of the one at fault.
    """
    flat: dict[str, object] = {}
    for key, value in written.items():
        is_group = key in ModelSettings.GROUPS and isinstance(value, Mapping)
        for name, setting in value.items() if is_group else [(key, value)]:
            try:
                if name in flat:
                    raise InputError(f"'{name}' is given both alone and in a group. Keep one.")
                flat |= ModelSettings.flatten({key: {name: setting} if is_group else setting})
            except InputError as error:
                raise RefusedError(f"{place((*where, key, name))}: {error}") from None
    return flat


def _group_at_fault(error: ValidationError, written: Mapping[str, Any]) -> Location:
    """Return the group that the wrong setting was written in, or () if it was written alone."""
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    key = problem["loc"][0] if problem["loc"] else None
    return tuple(group for group in ModelSettings.GROUPS if key in written.get(group, ()))


def _merge_settings(
    model: Mapping[str, object], changes: Mapping[str, object], schedule: Schedule
) -> ModelSettings:
    """Return the study's `model` settings with a comparison's `changes` and its schedule's own."""
    merged = {**model, **changes}
    method = get_method(str(merged.get("method", "sponge")))
    if merged.get("method", "sponge") != model.get("method", "sponge"):
        # The study's settings were chosen for another method, so this method's own values win.
        preset = {*method.fixed, *method.defaults.get(str(merged.get("profile", "default")), {})}
        merged = {k: value for k, value in merged.items() if k in changes or k not in preset}
    if schedule.averages:
        mu = (schedule.mu or _DEFAULT_MU) if schedule.kind == "fedprox" else 0
        merged |= {"epochs": schedule.epochs or 1, "proximal": mu, "patience": 0}
    return ModelSettings.model_validate(merged)


def _runs_alone(schedule: Schedule) -> bool:
    return schedule.averages or schedule.kind == "pooled"


def _label(settings: ModelSettings, changes: Mapping[str, object], schedule: Schedule) -> str:
    differences = [f"{key}={value}" for key, value in changes.items() if key != "method"]
    label = " ".join([default_label({"method": settings.method}, schedule), *differences])
    return "".join(c for c in label if c.isalnum() or c in " _.=-")[:_LONGEST_LABEL].strip()


def _study_of(variant: _Variant, study: Study, place: Place) -> Study:
    """Return the study with only the variant's schedules, and with the pool if it pools notes."""
    first, *others = variant.schedules
    compare = tuple(Comparison(**other.model_dump(exclude_unset=True)) for other in others)
    arm = study.model_copy(update={"schedule": first, "compare": compare})
    if first.kind != "pooled":
        return arm
    if POOL in map(str.casefold, study.clinics):
        raise RefusedError(
            f"{place(('clinics',))}: pooling needs the name '{POOL}'. Rename that clinic."
        )
    clinics = {**study.clinics, POOL: Clinic()}
    return arm.model_copy(update={"clinics": clinics, "judging": Judging(enabled=False)})
