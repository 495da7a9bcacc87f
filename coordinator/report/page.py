"""Fills the report's template from a study's history."""

from collections.abc import Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from coordinator.planning.history import History
from coordinator.report import charts
from coordinator.report.gains import Gain, fleet_checkpoint, gains
from coordinator.report.graph import lineage_graph
from coordinator.report.plots import table_plot
from coordinator.report.svg import drawing, inline
from coordinator.report.tables.export import heading, shown
from coordinator.report.tables.rows import READINGS
from coordinator.report.tables.table import Table
from protocol.records import short_id


@dataclass(frozen=True)
class Traffic:
    clinic: str
    jobs: int
    seconds: float
    pulled: int
    pushed: int


def report_html(family: Sequence[History], tables: Sequence[Table]) -> bytes:
    """It follows the first arm. The tables cover them all."""
    history, tables = family[0], [table for table in tables if table.rows]
    environment = Environment(
        loader=PackageLoader("coordinator.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "short": short_id,
        "reading": READINGS.get,
        "heading": heading,
        "shown": shown,
    }
    found, traffic = gains(history, family), _traffic(history)
    with drawing():
        figures = _figures(history, found, traffic)
        plotted = tables if _is_research(family) else []
        plots = {t.name: inline(table_plot(t), f"plot-{t.name}", t.title) for t in plotted}
    page = environment.get_template("report.html.jinja").render(
        history=history,
        study=history.submission.study,
        final=fleet_checkpoint(history),
        gains=found,
        traffic=traffic,
        figures=figures,
        family=family,
        tables=tables,
        plots=plots,
    )
    return page.encode()


def _is_research(family: Sequence[History]) -> bool:
    """One chain has too little in its tables to plot."""
    study = family[0].submission.study
    return bool(family[1:] or study.analyses or "all_orders" in (s.kind for s in study.schedules))


def _traffic(history: History) -> list[Traffic]:
    def of(clinic: str) -> Traffic:
        own = [finished for finished in history.jobs if finished.job.clinic == clinic]
        seconds = sum(finished.result.seconds for finished in own)
        return Traffic(
            clinic, len(own), seconds, sum(f.pulled for f in own), sum(f.pushed for f in own)
        )

    return [of(clinic) for clinic in history.clinics]


def _figures(history: History, found: Sequence[Gain], traffic: list[Traffic]) -> dict[str, Markup]:
    clinics, checkpoints = history.clinics, list(history.checkpoints.values())
    final = fleet_checkpoint(history) or history.latest

    grid = [
        [history.test_score(checkpoint, clinic) for clinic in clinics] for checkpoint in checkpoints
    ]
    values = [[score.macro_ap if score else None for score in row] for row in grid]
    pulled, pushed = [one.pulled for one in traffic], [one.pushed for one in traffic]
    every = list(history.every_checkpoint.values())
    figures = {
        "lineage": (lineage_graph(every, history.ancestry(final), history.status_of), "The lineage")
    }
    if clinics:
        heat = charts.heat_map([one.name for one in checkpoints], clinics, values)
        figures |= {
            "gains": (charts.gains_chart(found), "Each clinic's score alone and with the fleet"),
            "heat": (heat, "Each checkpoint's score at each clinic"),
            "traffic": (charts.traffic_chart(clinics, pulled, pushed), "Bytes moved"),
        }
    tested = {f"testing at {c}": score for c in clinics if (score := history.test_score(final, c))}
    trained = {
        f"training {one.name}": history.trainings[one.id].wins for one in checkpoints if one.job
    }
    if wins := trained | {name: score.wins for name, score in tested.items()}:
        count = len(next(iter(wins.values())))
        per_adapter = int(str(final.settings.get("projections", count))) or 1
        names = [f"t={n // per_adapter + 1}, p={n % per_adapter + 1}" for n in range(count)]
        figures["wins"] = (charts.wins_chart(wins, names, "share of notes"), "Input subnetworks")
    if outputs := {name: score.prototype_wins for name, score in tested.items()}:
        names = [f"γ={n + 1}" for n in range(len(next(iter(outputs.values()))))]
        chart = charts.wins_chart(outputs, names, "share of all notes' categories")
        figures["prototypes"] = (chart, "Output subnetworks")
    return {name: inline(figure, name, about) for name, (figure, about) in figures.items()}
