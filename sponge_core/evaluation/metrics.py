"""Multi-label metrics of rankings (AUROC, average precision) and of decisions (F1)."""

from dataclasses import asdict, dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn import config_context
from sklearn.metrics import f1_score, precision_recall_curve, roc_auc_score

from sponge_core.evaluation.probabilities import calibration_error, probabilities, top_pairs


@dataclass(frozen=True)
class Metrics:
    """Ranking metrics over the `categories` that can be scored. They are None if none can."""

    notes: int
    categories: int
    macro_auroc: float | None = None
    micro_auroc: float | None = None
    macro_ap: float | None = None
    macro_prauc: float | None = None


@dataclass(frozen=True, kw_only=True)
class FullMetrics(Metrics):
    """Ranking and decision metrics. Of the latter, only macro F1 skips unscorable categories."""

    micro_f1: float
    macro_f1: float
    precision_at_5: float
    precision_at_8: float
    calibration_error: float
    threshold: float


def full_metrics(
    targets: NDArray[np.bool_], logits: NDArray[np.floating], threshold: float
) -> FullMetrics:
    """Compute all metrics from `[notes, categories]`. At least one category must be scorable."""
    predicted = probabilities(logits) >= threshold
    f1s = [f1_score(targets[:, n], predicted[:, n]) for n in np.flatnonzero(can_be_scored(targets))]
    return FullMetrics(
        **asdict(ranking_metrics(targets, logits)),
        micro_f1=float(f1_score(targets.ravel(), predicted.ravel())),
        macro_f1=float(np.mean(f1s)),
        precision_at_5=float(top_pairs(targets, logits, 5)[0].mean()),
        precision_at_8=float(top_pairs(targets, logits, 8)[0].mean()),
        calibration_error=calibration_error(targets, logits),
        threshold=threshold,
    )


def can_be_scored(targets: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return `[categories]`: whether each has both a positive and a negative note."""
    return np.asarray(targets.any(axis=0) & ~targets.all(axis=0))


def ranking_metrics(targets: NDArray[np.bool_], scores: NDArray[np.floating]) -> Metrics:
    """Compute the ranking metrics from `targets` and `scores`, both `[notes, categories]`."""
    scored = can_be_scored(targets)
    if not scored.any():
        return Metrics(notes=len(targets), categories=0)
    targets, scores = targets[:, scored], scores[:, scored]
    # Checking the arguments costs more than a curve, so AP and PRAUC share one curve per category.
    with config_context(skip_parameter_validation=True):
        curves = [precision_recall_curve(*c)[:2] for c in zip(targets.T, scores.T, strict=True)]
    return Metrics(
        notes=len(targets),
        categories=len(curves),
        macro_auroc=float(_aurocs(targets, scores).mean()),
        micro_auroc=float(roc_auc_score(targets.ravel(), scores.ravel())),
        macro_ap=float(np.mean([-np.diff(recall) @ prec[:-1] for prec, recall in curves])),
        macro_prauc=float(np.mean([-np.trapezoid(*curve) for curve in curves])),
    )


def _aurocs(targets: NDArray[np.bool_], scores: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return each category's AUROC, as the Mann-Whitney statistic."""
    positives = targets.sum(axis=0)
    ranks = (rankdata(scores.astype(np.float64), axis=0) * targets).sum(axis=0)
    wins = ranks - positives * (positives + 1) / 2
    return np.asarray(wins / (positives * (len(targets) - positives)))
