"""Ranking metrics, from scikit-learn."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import auc, average_precision_score, precision_recall_curve, roc_auc_score


@dataclass(frozen=True)
class Metrics:
    """Fractions, over the `categories` that have both a positive and a negative note.

    They are None when there is no such category.
    """

    notes: int
    categories: int
    macro_auroc: float | None = None
    micro_auroc: float | None = None
    macro_ap: float | None = None
    macro_prauc: float | None = None


def measure(targets: NDArray[np.bool_], scores: NDArray[np.floating]) -> Metrics:
    """Both are `[notes, categories]`."""
    scored = targets.any(axis=0) & ~targets.all(axis=0)
    if not scored.any():
        return Metrics(notes=len(targets), categories=0)
    targets, scores = targets[:, scored], scores[:, scored]
    columns = list(zip(targets.T, scores.T, strict=True))
    curves = [precision_recall_curve(*column) for column in columns]
    return Metrics(
        notes=len(targets),
        categories=len(columns),
        macro_auroc=float(np.mean([roc_auc_score(*column) for column in columns])),
        micro_auroc=float(roc_auc_score(targets.ravel(), scores.ravel())),
        macro_ap=float(np.mean([average_precision_score(*column) for column in columns])),
        macro_prauc=float(np.mean([auc(recall, precision) for precision, recall, _ in curves])),
    )
