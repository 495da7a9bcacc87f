"""Writes a study's report, results and tables into its run folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from coordinator.planning.history import History
from coordinator.planning.lookup import family_of
from coordinator.run_folder import RunFolder
from protocol.files import write_atomically


def write_report(run: RunFolder, history: History) -> Path:
    """`report.html`, `results.json` and `tables/`, of all the study's arms as far as they are.

    Those at the top of the folder are of the newest study. In a pilot each study also has its own.
    """
    from coordinator.report.page import report_html
    from coordinator.report.tables.catalogue import tables_of
    from coordinator.report.tables.export import write_tables

    family = family_of(histories := run.histories(), history)
    folders = [run.path] if history.family == histories[-1].family else []
    if run.settings_file.exists():
        folders.append(run.path / "studies" / family[0].submission.study.slug)
    tables = tables_of(family)
    results, page = results_json(family), report_html(family, tables)
    for folder in folders:
        write_tables(folder / "tables", tables)
        write_atomically(folder / run.results.name, results)
        write_atomically(folder / run.report.name, page)
    return folders[0] / run.report.name


FORMAT_VERSION = 1


def results_json(family: Sequence[History]) -> bytes:
    """A row's metrics are of the test split, read in the way that did best on dev."""
    rows = [
        {
            "format_version": FORMAT_VERSION,
            "study": history.name,
            "label": history.submission.label,
            "seed": history.submission.study.seed,
            "checkpoint": checkpoint.id,
            "sequence": "/".join(checkpoint.sequence),
            "method": checkpoint.method,
            "status": history.status_of(checkpoint),
            "clinic": clinic,
            **chosen.model_dump(mode="json"),
            "model_labelled": evaluation.model_labelled,
            "readings": [score.model_dump(mode="json") for score in evaluation.scores],
            "analysis": evaluation.analysis and evaluation.analysis.model_dump(mode="json"),
        }
        for history in family
        for checkpoint in history.checkpoints.values()
        for clinic in history.clinics
        if (evaluation := history.evaluations.get((checkpoint.id, clinic)))
        and (chosen := evaluation.chosen("test"))
    ]
    return json.dumps(rows, indent=1, ensure_ascii=False).encode() + b"\n"
