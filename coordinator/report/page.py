"""Fills the report's HTML template from a study's history."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from coordinator.planning.history import History
from coordinator.report import charts
from coordinator.report.gains import Gain, fleet_checkpoint, gains
from coordinator.report.lineage import lineage_graph
from coordinator.report.style import inline_svg, report_style
from coordinator.report.tables.catalogue import HEAD_CHOICE_NAMES
from coordinator.report.tables.table import Table
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id
from protocol.study.model_settings import ModelSummary

_Figures = Iterator[tuple[str, str, Figure]]
"""Figures, each after its name in the template and its description for screen readers."""


class Traffic(NamedTuple):
    """The work that one clinic did in a study, and the bytes that it moved."""

    clinic: str
    jobs: int
    seconds: float
    pulled: int
    pushed: int


def report_html(arms: Sequence[History], tables: Sequence[Table]) -> bytes:
    """Render a study's report. The tables cover all its arms, and everything else the first."""
    history, study = arms[0], arms[0].submission.study
    tables = [table for table in tables if table.rows]
    clinic_gains = gains(history, arms)
    traffic = [_traffic(history, clinic) for clinic in history.clinics]
    # A single chain of clinics has too little in its tables to plot.
    has_plots = arms[1:] or study.analyses or any(s.kind == "all_orders" for s in study.schedules)
    with report_style():
        drawn = _figures(history, clinic_gains, traffic)
        figures = {name: inline_svg(figure, name, text) for name, text, figure in drawn}
        plots = {
            table.name: inline_svg(charts.table_plot(table), f"plot-{table.name}", table.title)
            for table in (tables if has_plots else ())
        }
    environment = Environment(
        loader=PackageLoader("coordinator.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=short_id, heads=HEAD_CHOICE_NAMES.get)
    page = environment.get_template("report.html.jinja").render(
        history=history,
        study=study,
        final=fleet_checkpoint(history),
        gains=clinic_gains,
        traffic=traffic,
        figures=figures,
        arms=arms,
        tables=tables,
        plots=plots,
    )
    return page.encode()


def _traffic(history: History, clinic: str) -> Traffic:
    jobs = [finished for finished in history.jobs if finished.job.clinic == clinic]
    pulled, pushed = sum(job.pulled for job in jobs), sum(job.pushed for job in jobs)
    return Traffic(clinic, len(jobs), sum(job.result.seconds for job in jobs), pulled, pushed)


def _figures(history: History, clinic_gains: list[Gain], traffic: list[Traffic]) -> _Figures:
    """Draw every figure that the study has data for."""
    clinics, checkpoints = history.clinics, history.checkpoints.values()
    final = fleet_checkpoint(history) or history.latest
    lineage = list(history.all_checkpoints.values())
    graph = lineage_graph(lineage, history.ancestry(final), history.status_of)
    yield "lineage", "The lineage", graph
    if clinics:
        scores = [[history.test_score(c, clinic) for clinic in clinics] for c in checkpoints]
        macro_aps = [[score.macro_ap if score else None for score in row] for row in scores]
        heat_map = charts.heat_map([c.name for c in checkpoints], clinics, macro_aps)
        yield "heat", "Each checkpoint's score at each clinic", heat_map
        gains_chart = charts.gains_chart(clinic_gains)
        yield "gains", "Each clinic's score alone and with the fleet", gains_chart
        pulled, pushed = [row.pulled for row in traffic], [row.pushed for row in traffic]
        yield "traffic", "Bytes moved", charts.traffic_chart(clinics, pulled, pushed)
    yield from _wins_figures(history, final)


def _wins_figures(history: History, final: Manifest) -> _Figures:
    """Draw how often each subnetwork won, in every training and in the tests of `final`."""
    tests = {f"testing at {c}": s for c in history.clinics if (s := history.test_score(final, c))}
    trained = [checkpoint for checkpoint in history.checkpoints.values() if checkpoint.job]
    wins = {f"training {c.name}": history.trainings[c.id].wins for c in trained}
    wins |= {name: score.wins for name, score in tests.items()}
    if wins:
        count = len(next(iter(wins.values())))
        projections = ModelSummary.of(final.settings).projections or 1
        names = [f"t={n // projections + 1}, p={n % projections + 1}" for n in range(count)]
        yield "wins", "Input subnetworks", charts.wins_chart(wins, names, "share of notes")
    if prototype_wins := {name: score.prototype_wins for name, score in tests.items()}:
        names = [f"γ={n + 1}" for n in range(len(next(iter(prototype_wins.values()))))]
        chart = charts.wins_chart(prototype_wins, names, "share of all notes' categories")
        yield "prototypes", "Output subnetworks", chart
