"""Measure macro AP alone, with the fleet and pooled. A stopped run resumes from --out."""

import argparse
import multiprocessing
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.quality.intervals import MacroAp, mean_and_std
from benchmarks.quality.tfidf_baseline import tfidf_metrics
from benchmarks.quality.training import LocalStudy, run_fleet, run_one_clinic, save_logits
from deploy.cli.printing import print_table
from protocol.jobs.results import METRICS
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.evaluation.probabilities import Logits, calibration_error
from sponge_core.text_tables import fraction

LogitsBySeed = Sequence[Mapping[str, Logits]]


def _print_one_clinic(study: LocalStudy, seeds: LogitsBySeed) -> None:
    (clinic,), rows = study.order, []
    targets, baseline = study.targets(clinic, "test"), tfidf_metrics(study.file.data_of(clinic))
    for model in ("genesis", "alone"):
        runs = [seed[f"{model}/{clinic}"] for seed in seeds]
        metrics = [ranking_metrics(targets, logits) for logits in runs]
        cells = (mean_and_std([getattr(run, name) for run in metrics]) for name in METRICS)
        rows.append((model, *cells, mean_and_std([calibration_error(targets, r) for r in runs])))
    rows.append(("TF-IDF", *(fraction(getattr(baseline, name)) for name in METRICS), ""))
    print_table([(study.file.study.name, *METRICS, "calibration error"), *rows])


def _print_fleet(study: LocalStudy, seeds: LogitsBySeed, absent: str) -> None:
    def macro_ap(model: str, clinic: str, only_unseen: bool = False) -> MacroAp:
        targets = study.targets(clinic, "test")
        if only_unseen:
            targets = targets & ~study.targets(clinic, "train").any(axis=0)
        return MacroAp.of(targets, [seed[f"{model}/{clinic}"] for seed in seeds])

    models = ("genesis", "alone", "turn", "fleet", "pooled")
    scores = {c: {model: macro_ap(model, c) for model in models} for c in study.order}
    # All clinics but the last are translations of one corpus, so they are also averaged.
    alike = study.order[:-1]
    scores[", ".join(alike)] = {m: MacroAp.mean([scores[c][m] for c in alike]) for m in models}
    print_table([("macro AP", *models), *((c, *row.values()) for c, row in scores.items())])
    others = ("alone", "pooled", "turn")
    rows = [(c, *(row["fleet"].minus(row[m]) for m in others)) for c, row in scores.items()]
    print_table([("fleet, less", *others), *rows])

    rows = []
    for clinic in study.order:
        targets, runs = study.targets(clinic, "test"), [seed[f"fleet/{clinic}"] for seed in seeds]
        aurocs = mean_and_std([ranking_metrics(targets, r).macro_auroc or np.nan for r in runs])
        errors = mean_and_std([calibration_error(targets, logits) for logits in runs])
        baseline = tfidf_metrics(study.file.data_of(clinic))
        rows.append((clinic, aurocs, errors, fraction(baseline.macro_ap)))
    print_table([("fleet", "macro AUROC", "calibration error", "TF-IDF's macro AP"), *rows])

    best, hydra, last = (macro_ap(f"absent{way}", absent) for way in ("", ", Hydra", ", last head"))
    share = best.by_seed.mean() / scores[absent]["fleet"].by_seed.mean()
    print(f"{absent}, never trained on: {best}, or {share:.1%} of its score in the fleet")
    print(f"There, Hydra less the last head: {hydra.minus(last)}")
    before = MacroAp.mean([macro_ap("genesis", c, only_unseen=True) for c in study.order])
    for model in ("alone", "fleet"):
        after = MacroAp.mean([macro_ap(model, c, only_unseen=True) for c in study.order])
        print(f"No training note at the clinic: genesis {before}, {model} {after.minus(before)}")


def main() -> None:
    """Train every seed in worker processes, and print the tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with codiesp.yaml and fleet.yaml")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--absent", default="it", help="the clinic that one chain leaves out")
    parser.add_argument("--workers", type=int, default=2, help="each takes a core and about 2 GB")
    args = parser.parse_args()
    single, fleet = args.data / "codiesp.yaml", args.data / "fleet.yaml"
    runs = {fleet: partial(run_fleet, absent=args.absent), single: partial(run_one_clinic)}
    with ProcessPoolExecutor(args.workers, multiprocessing.get_context("spawn")) as pool:
        futures = {
            study: [pool.submit(save_logits, study, seed, args.out, run) for seed in args.seeds]
            for study, run in runs.items()
        }
        logits = {study: [np.load(seed.result()) for seed in futures[study]] for study in runs}
    _print_one_clinic(LocalStudy(single, 0, args.out), logits[single])
    _print_fleet(LocalStudy(fleet, 0, args.out), logits[fleet], args.absent)


if __name__ == "__main__":
    main()
