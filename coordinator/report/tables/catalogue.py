"""The report's tables: their titles, their captions, and which evaluations go into which row.

A function for each table yields its entries. Entries with the same keys are averaged to a row.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from coordinator.planning.history import History
from coordinator.report.tables.table import Cell, CellsByColumn, Keys, Table, average_rows
from protocol.checkpoints.manifest import Manifest
from protocol.jobs.results import METRICS, Estimate, Evaluation, Grouping, HeadChoice

HEAD_CHOICE_NAMES = {"own": "own head", "newest": "newest head", "hydra": "Hydra"}
_COSTS = ("minutes_training", "minutes_evaluating", "megabytes_pulled", "megabytes_pushed")
_DROPS = ("highlighted", "random", "difference")
_AT_THE_END = "Sequences of two or more clinics, each at its last clinic, with that clinic's head."
_COUNTS = "It uses the counts that clinics released: rounded to tens, and 0 for a rare category."

# The first sentence is the table's title, and the rest is its caption.
_TEXTS = {
    "final": "Each method's last checkpoint. Scored with the choice of heads that did best on the "
    "clinic's dev notes.",
    "cost": "Time and bytes. Totals over all of a method's jobs.",
    "alone": "One clinic alone. The genesis, trained and tested at one clinic (the paper's "
    "table 1, left).",
    "by-method": f"By method. {_AT_THE_END} (Table 1, right.)",
    "by-clinic": f"By target clinic. {_AT_THE_END} (Table 2, top.)",
    "by-length": f"By sequence length. {_AT_THE_END} (Table 2, bottom.)",
    "best-order": "The best order for each clinic. Chosen by macro AP on the clinic's dev notes, "
    "and scored on its test notes.",
    "zero-shot": "At clinics that it never trained at. If some clinics only evaluate, the rows by "
    "language are of those alone. (Table 3.)",
    "forgetting": "Forgetting, and the swap back. Sequences of two or more clinics, each at its "
    "first clinic. (Table 4.)",
    "ranks": "By subnetwork rank. Rank 1 is the winner. The other input subnetworks follow, then "
    "each one's second prototypes, and so on. (Figure 3.)",
    "recency": "By label recency. The last clinic's share of a category's training notes. "
    f"{_COUNTS} (Figure 4.)",
    "frequency": "By label frequency. A category's training notes at all clinics so far. "
    f"{_COUNTS}",
    "faithfulness": "Faithfulness of the highlights. How far the probability of a note's likeliest "
    "category falls when its highlighted words are masked, and when as many random ones are.",
}
Entries = Iterator[tuple[Keys, CellsByColumn]]


@dataclass(frozen=True)
class Observation:
    """One clinic's evaluation of one checkpoint. `method` is the label of the checkpoint's arm."""

    arm: History
    method: str
    checkpoint: Manifest
    clinic: str
    evaluation: Evaluation

    @property
    def order(self) -> tuple[str, ...]:
        """List the clinics that trained the checkpoint in turn, unless it averages or pools."""
        return self.checkpoint.sequence if self.arm.takes_turns else ()

    def cells(self, heads: HeadChoice | None = None) -> CellsByColumn:
        """Return the test metrics with these `heads`, by default the choice that won on dev."""
        heads = heads or self.evaluation.best
        score, analysis = self.evaluation.score("test", heads), self.evaluation.analysis
        values = score.metrics if score else dict.fromkeys(METRICS)
        cells = {name: None if value is None else Cell(value) for name, value in values.items()}
        if analysis and analysis.macro_ap and heads == self.evaluation.best:
            cells["macro_ap"] = _cell_of(analysis.macro_ap)
        return cells


Observations = Sequence[Observation]


def tables_of(arms: Sequence[History]) -> list[Table]:
    """Compute every table from a study's arms. A table that the study has no data for is empty."""

    def table(name: str, keys: Keys, entries: Entries, columns: Keys = METRICS) -> Table:
        title, caption = _TEXTS[name].split(". ", 1)
        rows = average_rows(entries, columns)
        return Table(name, title, caption, ("method", *keys), columns, rows)

    observations, only_ap = _observations_of(arms), ("macro_ap",)
    alone = [obs for obs in observations if obs.order == (obs.clinic,)]
    at_end = [obs for obs in observations if len(obs.order) > 1 and obs.order[-1] == obs.clinic]
    return [
        table("final", ("clinic",), _final(observations)),
        replace(table("cost", (), _cost(observations), _COSTS), digits=1),
        table("alone", ("clinic",), _by_clinic(alone)),
        table("by-method", (), (((obs.method,), obs.cells("own")) for obs in at_end)),
        table("by-clinic", ("clinic",), _by_clinic(at_end)),
        table("by-length", ("length",), _by_length(at_end)),
        table("best-order", ("clinic", "order"), _best_order(observations)),
        table("zero-shot", ("clinics", "read with"), _zero_shot(observations)),
        table("forgetting", ("when",), _forgetting(observations, alone)),
        table("ranks", ("rank",), _ranks(observations), only_ap),
        table("recency", ("read with", "recency"), _groups(observations, "recency"), only_ap),
        table("frequency", ("read with", "notes"), _groups(observations, "frequency"), only_ap),
        table("faithfulness", ("clinic",), _faithfulness(observations), _DROPS),
    ]


def _observations_of(arms: Sequence[History]) -> list[Observation]:
    """List the evaluations of checkpoints that are neither held nor withdrawn, by method."""
    methods = list(dict.fromkeys(arm.submission.label for arm in arms))
    return [
        Observation(arm, arm.submission.label, checkpoint, clinic, evaluation)
        for arm in sorted(arms, key=lambda arm: methods.index(arm.submission.label))
        for clinic in arm.clinics
        for sequence, checkpoint in arm.checkpoints.items()
        if (evaluation := arm.evaluations.get((arm.stored[sequence].id, clinic)))
        and arm.status_of(checkpoint) != "held"
    ]


def _final(observations: Observations) -> Entries:
    for obs in observations:
        schedule, ends = obs.arm.plan.final_schedule, obs.arm.plan.last_checkpoints
        if schedule is not None and obs.checkpoint.sequence in ends[schedule]:
            yield (obs.method, obs.clinic), obs.cells()


def _cost(observations: Observations) -> Entries:
    for arm in {obs.arm.id: obs.arm for obs in observations}.values():
        minutes = (
            sum(done.result.seconds for done in arm.jobs if done.job.kind == kind) / 60
            for kind in ("train", "evaluate")
        )
        moved = (sum(j.pulled for j in arm.jobs) / 1e6, sum(j.pushed for j in arm.jobs) / 1e6)
        yield (arm.submission.label,), dict(zip(_COSTS, map(Cell, (*minutes, *moved)), strict=True))


def _by_clinic(observations: Observations) -> Entries:
    return (((obs.method, obs.clinic), obs.cells("own")) for obs in observations)


def _by_length(observations: Observations) -> Entries:
    for method, of_method in _group_by_method(observations).items():
        for obs in sorted(of_method, key=lambda obs: len(obs.order)):
            yield (method, str(len(obs.order))), obs.cells("own")


def _best_order(observations: Observations) -> Entries:
    """Yield the test scores of the order with the best mean dev score, per method and clinic."""

    def on_dev(observation: Observation) -> float | None:
        score = observation.evaluation.best_score("dev")
        return score.macro_ap if score else None

    tried: defaultdict[Keys, dict[str, list[Observation]]] = defaultdict(dict)
    for obs in observations:
        if obs.order and on_dev(obs) is not None:
            tried[obs.method, obs.clinic].setdefault(obs.checkpoint.name, []).append(obs)
    for keys, orders in tried.items():
        best = max(orders, key=lambda name: fmean(on_dev(obs) or 0 for obs in orders[name]))
        yield from (((*keys, best), obs.cells()) for obs in orders[best])


def _zero_shot(observations: Observations) -> Entries:
    """Yield the scores at clinics that a checkpoint never trained at, in all and by language."""
    unseen = [o for o in observations if o.order and o.clinic not in o.checkpoint.contributors]
    non_trainers = {o.clinic for o in unseen if o.clinic not in o.arm.submission.study.trainers}
    choices: tuple[HeadChoice, ...] = ("newest", "hydra")
    for method, of_method in _group_by_method(unseen).items():
        by_language = [obs for obs in of_method if obs.clinic in non_trainers or not non_trainers]
        groups = {
            "all": of_method,
            "in an unseen language": [o for o in by_language if _language_is_seen(o) is False],
            "in a seen language": [obs for obs in by_language if _language_is_seen(obs)],
        }
        for name, group in groups.items():
            for heads in choices:
                keys = (method, name, HEAD_CHOICE_NAMES[heads])
                yield from ((keys, obs.cells(heads)) for obs in group)


def _forgetting(observations: Observations, alone: Observations) -> Entries:
    """Yield a first clinic's scores just after its turn, and after other clinics have trained."""
    first_turns = {(obs.arm.id, obs.clinic): obs for obs in alone}
    for obs in observations:
        first, later = first_turns.get((obs.arm.id, obs.clinic)), obs.order[1:]
        if first and later and obs.order[0] == obs.clinic and obs.clinic not in later:
            newest, swapped = obs.cells("newest"), obs.cells("own")
            yield (obs.method, "just after its turn"), first.cells("own")
            yield (obs.method, "later, newest head"), newest
            yield (obs.method, "later, its own head"), swapped
            pairs = ((name, swapped[name], newest[name]) for name in METRICS)
            gain = {name: Cell(a.value - b.value) if a and b else None for name, a, b in pairs}
            yield (obs.method, "gain of the swap"), gain


def _ranks(observations: Observations) -> Entries:
    for obs in observations:
        if analysis := obs.evaluation.analysis:
            for rank, estimate in enumerate(analysis.ranks, start=1):
                yield (obs.method, str(rank)), {"macro_ap": _cell_of(estimate)}


def _groups(observations: Observations, by: Grouping) -> Entries:
    """Yield the macro AP of each group of categories, grouped by recency or by frequency."""
    for method, of_method in _group_by_method(observations).items():
        analyses = filter(None, (obs.evaluation.analysis for obs in of_method))
        groups = [group for analysis in analyses for group in analysis.groups if group.by == by]
        for group in sorted(groups, key=lambda group: (group.reading, group.place)):
            keys = (method, HEAD_CHOICE_NAMES[group.reading], group.name)
            yield keys, {"macro_ap": _cell_of(group.macro_ap)}


def _faithfulness(observations: Observations) -> Entries:
    for obs in observations:
        if drops := obs.evaluation.analysis and obs.evaluation.analysis.faithfulness:
            yield (
                (obs.method, obs.clinic),
                {name: _cell_of(getattr(drops, name)) for name in _DROPS},
            )


def _group_by_method(observations: Observations) -> dict[str, list[Observation]]:
    methods = dict.fromkeys(obs.method for obs in observations)
    return {method: [obs for obs in observations if obs.method == method] for method in methods}


def _language_is_seen(observation: Observation) -> bool | None:
    """Say whether the checkpoint trained in the clinic's language, or None if that is unknown."""
    clinics = observation.arm.submission.study.clinics
    names = (observation.clinic, *observation.order)
    language, *trained = ((clinics[name].language or "").casefold() for name in names)
    if language and language in trained:
        return True
    return False if language and all(trained) else None


def _cell_of(estimate: Estimate) -> Cell:
    return Cell(estimate.value, estimate.low, estimate.high)
