"""From each seed's logits to the tables."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.peer import tuned_peer
from benchmarks.quality.intervals import Scored, spread
from benchmarks.quality.trials import Bench, Logits
from deploy.cli.printing import fraction, print_table
from protocol.jobs.results import METRICS
from sponge_core.evaluation.metrics import ranking_metrics
from sponge_core.evaluation.probabilities import calibration_error

Seeds = Sequence[Mapping[str, Logits]]


def print_one_clinic(bench: Bench, seeds: Seeds) -> None:
    (clinic,), rows = bench.order, []
    targets, peer = bench.targets(clinic, "test"), tuned_peer(bench.file.data_of(clinic)).test
    for trial in ("genesis", "alone"):
        each = [seed[f"{trial}/{clinic}"] for seed in seeds]
        found = [ranking_metrics(targets, logits) for logits in each]
        errors = [calibration_error(targets, logits) for logits in each]
        metrics = (spread([getattr(one, name) for one in found]) for name in METRICS)
        rows.append((trial, *metrics, spread(errors)))
    rows.append(("TF-IDF", *(fraction(getattr(peer, name)) for name in METRICS), ""))
    print_table([(bench.file.study.name, *METRICS, "calibration error"), *rows])


def print_fleet(bench: Bench, seeds: Seeds, absent: str) -> None:
    def scored(trial: str, clinic: str, only_unseen: bool = False) -> Scored:
        targets = bench.targets(clinic, "test")
        if only_unseen:
            targets = targets & ~bench.targets(clinic, "train").any(axis=0)
        return Scored.of(targets, [seed[f"{trial}/{clinic}"] for seed in seeds])

    trials = ("genesis", "alone", "turn", "fleet", "pooled")
    found = {c: {trial: scored(trial, c) for trial in trials} for c in bench.order}
    alike = bench.order[:-1]
    found[", ".join(alike)] = {t: Scored.mean([found[c][t] for c in alike]) for t in trials}
    print_table([("macro AP", *trials), *((c, *own.values()) for c, own in found.items())])
    others = ("alone", "pooled", "turn")
    rows = [(c, *(own["fleet"].less(own[t]) for t in others)) for c, own in found.items()]
    print_table([("fleet, less", *others), *rows])

    rows = []
    for clinic in bench.order:
        targets, each = bench.targets(clinic, "test"), [s[f"fleet/{clinic}"] for s in seeds]
        aurocs = spread([ranking_metrics(targets, logits).macro_auroc or np.nan for logits in each])
        errors = spread([calibration_error(targets, logits) for logits in each])
        peer = tuned_peer(bench.file.data_of(clinic)).test
        rows.append((clinic, aurocs, errors, fraction(peer.macro_ap)))
    print_table([("fleet", "macro AUROC", "calibration error", "TF-IDF's macro AP"), *rows])

    best, hydra, last = (scored(f"absent{way}", absent) for way in ("", ", Hydra", ", last head"))
    share = best.by_seed.mean() / found[absent]["fleet"].by_seed.mean()
    print(f"{absent}, never trained on: {best}, or {share:.1%} of its score in the fleet")
    print(f"There, Hydra less the last head: {hydra.less(last)}")
    for trial in ("alone", "fleet"):
        before, after = (
            Scored.mean([scored(t, c, only_unseen=True) for c in bench.order])
            for t in ("genesis", trial)
        )
        print(f"No training note at the clinic: genesis {before}, {trial} {after.less(before)}")
