"""Writes a study's report, results and tables into its run folder."""

import json
from collections.abc import Sequence
from pathlib import Path

from coordinator.origins import origins_of
from coordinator.planning.history import History
from coordinator.planning.lookup import all_arms_of
from coordinator.report.overlap import Overlap
from coordinator.run_folder import RunFolder
from protocol.files import write_atomically


def write_report(run: RunFolder, history: History) -> Path:
    """Write `report.html`, `results.json` and `tables/` for a study, and return the page's path.

    The top of the run folder has the newest study's. In a pilot each study also gets a subfolder.
    """
    from coordinator.report.page import report_html
    from coordinator.report.tables.catalogue import tables_of

    histories = run.histories()
    arms = all_arms_of(histories, history)
    folders = [run.path] if history.study_file_name == histories[-1].study_file_name else []
    if run.settings_file.exists():
        folders.append(run.path / "studies" / arms[0].submission.study.slug)
    tables = tables_of(arms)
    page = report_html(arms, tables, origins_of(run, arms[0]), Overlap.load(run))
    files = {run.results.name: results_json(arms), run.report.name: page}
    for folder in folders:
        for table in tables:
            for suffix, export in ((".csv", table.to_csv), (".tex", table.to_latex)):
                path = folder / "tables" / f"{table.name}{suffix}"
                if table.rows:
                    write_atomically(path, export().encode())
                else:
                    path.unlink(missing_ok=True)
        for name, content in files.items():
            write_atomically(folder / name, content)
    return folders[0] / run.report.name


def results_json(arms: Sequence[History]) -> bytes:
    """Return a row of test metrics per checkpoint and clinic, with the heads that won on dev."""
    rows = [
        {
            "format_version": 1,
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
        for history in arms
        for checkpoint in history.checkpoints.values()
        for clinic in history.clinics
        if (evaluation := history.evaluations.get((checkpoint.id, clinic)))
        and (chosen := evaluation.best_score("test"))
    ]
    return json.dumps(rows, indent=1, ensure_ascii=False).encode() + b"\n"
