"""Fills the report's HTML template from a study's history."""

import io
import re
from collections.abc import Iterator, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from coordinator.origins import Origins
from coordinator.planning.history import History
from coordinator.report import charts
from coordinator.report.charts import lineage_graph
from coordinator.report.gains import fleet_checkpoint, gains
from coordinator.report.overlap import Overlap
from coordinator.report.tables.catalogue import HEAD_CHOICE_NAMES
from coordinator.report.tables.table import Table
from protocol.checkpoints.manifest import Manifest
from protocol.records import short_id
from protocol.study.model_settings import ModelSummary

_Figures = Iterator[tuple[str, str, Figure]]
"""Figures, each after its name in the template and its description for screen readers."""


def report_html(
    arms: Sequence[History], tables: Sequence[Table], origins: Origins, overlap: Overlap
) -> bytes:
    """Render a study's report. The tables cover all its arms, and everything else the first."""
    history, tables = arms[0], [table for table in tables if table.rows]
    with charts.report_style():
        drawn = _figures(arms, tables)
        figures = {name: _inline_svg(figure, name, text) for name, text, figure in drawn}
    environment = Environment(
        loader=PackageLoader("coordinator.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(short=short_id, heads=HEAD_CHOICE_NAMES.get)
    page = environment.get_template("report.html.jinja").render(
        arms=arms,
        history=history,
        study=history.submission.study,
        final=fleet_checkpoint(history),
        gains=gains(history, arms),
        tables=tables,
        figures=figures,
        origins=origins,
        overlap=overlap,
    )
    return page.encode()


def _figures(arms: Sequence[History], tables: Sequence[Table]) -> _Figures:
    """Draw every figure that the study has data for."""
    history, study = arms[0], arms[0].submission.study
    final = fleet_checkpoint(history) or history.latest
    yield "lineage", "The lineage", lineage_graph(history, final)
    if history.clinics:
        yield "heat", "Each checkpoint's score at each clinic", charts.heat_map(history)
        gains_chart = charts.gains_chart(gains(history, arms))
        yield "gains", "Each clinic's score alone and with the fleet", gains_chart
        yield "traffic", "Bytes moved", charts.traffic_chart(history)
    yield from _wins_figures(history, final)
    # A single chain of clinics has too little in its tables to plot.
    if arms[1:] or study.analyses or any(s.kind == "all_orders" for s in study.schedules):
        for table in tables:
            yield f"plot-{table.name}", table.title, charts.table_plot(table)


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


def _inline_svg(figure: Figure, name: str, description: str) -> Markup:
    """Render a figure as an `<svg>` element. `name` keeps its ids unique on the page."""
    stream = io.StringIO()
    figure.savefig(stream, format="svg", transparent=True)
    svg = stream.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    svg = re.sub(r' xmlns(:\w+)?="[^"]*"', "", svg)
    svg = re.sub(r'( id="|href="#|url\(#)', rf"\1{name}-", svg)
    return Markup(svg.replace("<svg", f'<svg role="img" aria-label="{escape(description)}"', 1))
