"""Which evaluations go into which row of each table. These are pure functions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from coordinator.report.tables.observations import Observation, cell_of
from coordinator.report.tables.table import Cell, Cells, Keys
from protocol.jobs.analysis import Grouping, HeadChoice
from protocol.jobs.results import METRICS

Seen = Sequence[Observation]
Found = Iterator[tuple[Keys, Cells]]

READINGS: dict[HeadChoice, str] = {"own": "own head", "newest": "newest head", "hydra": "Hydra"}
COSTS = ("minutes_training", "minutes_evaluating", "megabytes_pulled", "megabytes_pushed")
FALLS = ("highlighted", "random", "difference")

_ELSEWHERE: tuple[HeadChoice, ...] = ("newest", "hydra")


def final(seen: Seen) -> Found:
    for one in seen:
        plan = one.arm.plan
        if plan.final is not None and one.checkpoint.sequence in plan.routes[plan.final]:
            yield (one.label, one.clinic), one.cells(one.evaluation.best)


def cost(seen: Seen) -> Found:
    for arm in {one.arm.id: one.arm for one in seen}.values():
        minutes = (
            sum(one.result.seconds for one in arm.jobs if one.job.kind == kind) / 60
            for kind in ("train", "evaluate")
        )
        moved = (sum(j.pulled for j in arm.jobs) / 1e6, sum(j.pushed for j in arm.jobs) / 1e6)
        yield (arm.submission.label,), dict(zip(COSTS, map(Cell, (*minutes, *moved)), strict=True))


def alone(seen: Seen) -> Found:
    return (((o.label, o.clinic), o.cells("own")) for o in seen if o.turns == (o.clinic,))


def by_method(seen: Seen) -> Found:
    return (((one.label,), one.cells("own")) for one in _at_their_last_clinic(seen))


def by_clinic(seen: Seen) -> Found:
    return (((one.label, one.clinic), one.cells("own")) for one in _at_their_last_clinic(seen))


def by_length(seen: Seen) -> Found:
    labels = list(dict.fromkeys(one.label for one in seen))
    rising = sorted(
        _at_their_last_clinic(seen), key=lambda o: (labels.index(o.label), len(o.turns))
    )
    return (((one.label, str(len(one.turns))), one.cells("own")) for one in rising)


def best_order(seen: Seen) -> Found:
    tried: defaultdict[Keys, dict[str, list[Observation]]] = defaultdict(dict)
    for one in seen:
        if one.turns and _on_dev(one) is not None:
            tried[one.label, one.clinic].setdefault(one.checkpoint.name, []).append(one)
    for keys, orders in tried.items():
        best = max(orders, key=lambda name: fmean(_on_dev(one) or 0 for one in orders[name]))
        yield from (((*keys, best), one.cells(one.evaluation.best)) for one in orders[best])


def zero_shot(seen: Seen) -> Found:
    unseen = [one for one in seen if one.turns and one.clinic not in one.checkpoint.contributors]
    outsiders = {o.clinic for o in unseen if o.clinic not in o.arm.submission.study.trainers}
    for label in dict.fromkeys(one.label for one in unseen):
        own = [one for one in unseen if one.label == label]
        judged = [one for one in own if one.clinic in outsiders or not outsiders]
        groups = {
            "all": own,
            "in an unseen language": [one for one in judged if _language_is_seen(one) is False],
            "in a seen language": [one for one in judged if _language_is_seen(one)],
        }
        for name, group in groups.items():
            for reading in _ELSEWHERE:
                yield from (((label, name, READINGS[reading]), o.cells(reading)) for o in group)


def forgetting(seen: Seen) -> Found:
    at_turn = {(one.arm.id, one.clinic): one for one in seen if one.turns == (one.clinic,)}
    for one in seen:
        first = at_turn.get((one.arm.id, one.clinic))
        if first and one.turns[1:] and one.turns[0] == one.clinic not in one.turns[1:]:
            then, now, swapped = first.cells("own"), one.cells("newest"), one.cells("own")
            yield (one.label, "just after its turn"), then
            yield (one.label, "later, newest head"), now
            yield (one.label, "later, its own head"), swapped
            yield (one.label, "gain of the swap"), _less(swapped, now)


def ranks(seen: Seen) -> Found:
    for one in seen:
        for rank, own in enumerate(
            one.evaluation.analysis.ranks if one.evaluation.analysis else ()
        ):
            yield (one.label, str(rank + 1)), {"macro_ap": cell_of(own)}


def label_groups(seen: Seen, by: Grouping) -> Found:
    labels = list(dict.fromkeys(one.label for one in seen))
    groups = [
        (one.label, group)
        for one in seen
        for group in (one.evaluation.analysis.groups if one.evaluation.analysis else ())
        if group.by == by
    ]
    groups.sort(key=lambda pair: (labels.index(pair[0]), pair[1].reading, pair[1].place))
    for label, group in groups:
        yield (label, READINGS[group.reading], group.name), {"macro_ap": cell_of(group.macro_ap)}


def faithfulness(seen: Seen) -> Found:
    for one in seen:
        if falls := one.evaluation.analysis and one.evaluation.analysis.faithfulness:
            yield (one.label, one.clinic), {name: cell_of(getattr(falls, name)) for name in FALLS}


def _at_their_last_clinic(seen: Seen) -> list[Observation]:
    return [one for one in seen if len(one.turns) > 1 and one.turns[-1] == one.clinic]


def _on_dev(one: Observation) -> float | None:
    score = one.evaluation.chosen("dev")
    return score.macro_ap if score else None


def _language_is_seen(one: Observation) -> bool | None:
    """None if the study does not say."""
    clinics = one.arm.submission.study.clinics
    own, *trained = ((clinics[c].language or "").casefold() for c in (one.clinic, *one.turns))
    if own and own in trained:
        return True
    return False if own and all(trained) else None


def _less(one: Cells, other: Cells) -> Cells:
    pairs = ((name, one[name], other[name]) for name in METRICS)
    return {name: Cell(a.value - b.value) if a and b else None for name, a, b in pairs}
