"""`results.json`: a row for each checkpoint and each clinic that evaluated it."""

import json
from collections.abc import Sequence

from coordinator.registry.history import History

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
            "status": history.standing(checkpoint),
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
