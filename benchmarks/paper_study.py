"""Run the SPONGE paper's study: all orders after done clinic, or all methods on done order.

python -m benchmarks.paper_study orders DATA/benchmark/fleet.yaml --out runs/orders
python -m benchmarks.paper_study methods DATA/benchmark/fleet.yaml --out runs/methods \\
    --fleet runs/fleet
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import yaml

import sponge
from coordinator.planning.events import FinishedJob
from coordinator.planning.history import History
from coordinator.report.gains import fleet_checkpoint
from coordinator.report.tables.catalogue import tables_of
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table, showing_progress
from deploy.simulation.launch import node_folder
from deploy.study.study_file import StudyFile
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.config.yaml_file import resolve_path
from sponge_core.codes.ontology import BUILT_IN_ONTOLOGY
from sponge_core.model.settings import ModelSettings
from sponge_core.text_tables import fraction

_SHORT = "sponge, as short"
_UNCACHED = ("s-proto", "fine-tuning", "adapter")


def _shared_keys(file: StudyFile) -> dict[str, Any]:
    """Return the study's clinics and ontologies by absolute path. A clinic's name is a language."""
    study = file.study
    ontologies = [
        name if name == BUILT_IN_ONTOLOGY else str(resolve_path(file.source.path, name).absolute())
        for name in study.genesis.ontologies
    ]
    clinics = {c: {"data": str(file.data_of(c).absolute()), "language": c} for c in study.clinics}
    genesis = {"ontologies": ontologies}
    return {"name": study.name, "judging": False, "genesis": genesis, "clinics": clinics}


def _orders_keys(order: Sequence[str]) -> dict[str, Any]:
    schedule = {"kind": "all_orders", "first": order[0], "order": list(order)}
    rests = (rest for length in range(len(order)) for rest in permutations(order[1:], length))
    everywhere = ["genesis", *("/".join((order[0], *rest)) for rest in rests)]
    evaluations = {"everywhere": everywhere, "judges": 0}
    return {"schedule": schedule, "evaluations": evaluations, "analyses": "/".join(order)}


def _methods_keys(order: Sequence[str], uncached: Sequence[str], epochs: int) -> dict[str, Any]:
    """Return the keys of a study of methods. The first arm gets the baselines' few `epochs`."""
    full = {"epochs": ModelSettings().epochs}
    quick = [
        {"name": "sponge(1,1)", "model": {**full, "adapters": 1, "projections": 1}},
        {"name": "fedavg", "kind": "fedavg", "rounds": full["epochs"]},
        {"name": "pooled", "kind": "pooled", "model": full},
    ]
    return {
        "model": {"epochs": epochs},
        "schedule": {"order": list(order)},
        "compare": [*uncached, *quick],
        "evaluations": {"everywhere": ["final"], "judges": 0},
    }


def _link_encodings(encodings: Path, run: RunFolder, clinics: Sequence[str]) -> None:
    """Hard-link cached encodings into every node's folder. A node looks up only its own notes."""
    run.mark()
    for folder in (node_folder(run, clinic) / "encodings" for clinic in clinics):
        folder.mkdir(parents=True, exist_ok=True)
        for path in encodings.glob("*.safetensors"):
            if not (copy := folder / path.name).exists():
                copy.hardlink_to(path)


def _bytes_moved(arm: History, jobs: Sequence[FinishedJob]) -> int:
    """Count the bytes moved if each node began with nothing, and did only these training jobs."""
    cached: defaultdict[str, set[FileRef]] = defaultdict(set)
    for done in jobs:
        parent = arm.task_of(done.job).parent
        for sequence in (parent, (*parent, done.job.clinic)):
            cached[done.job.clinic].update(arm.stored[sequence].manifest.files)
    return sum(file.size for files in cached.values() for file in files)


def _row_of(name: str, arm: History, ends: Sequence[Manifest]) -> tuple[str, ...]:
    """Return a method's scores and costs. `ends` has the checkpoint to score at each clinic."""
    scores = [arm.test_score(end, c) for end, c in zip(ends, arm.clinics, strict=True)]
    sequences = {step.sequence for end in ends for step in arm.ancestry(end)}
    trainings = (done for done in arm.jobs if done.job.kind == "train")
    jobs = [t for t in trainings if (*arm.task_of(t.job).parent, t.job.clinic) in sequences]
    minutes = sum(done.result.seconds for done in jobs) / 60
    cells = (f"{fraction(s.macro_ap)} / {fraction(s.macro_auroc)}" if s else "-" for s in scores)
    return name, *cells, f"{minutes:.1f}", f"{_bytes_moved(arm, jobs) / 1e6:.0f}"


def _method_rows(fleet: History, arms: Sequence[History]) -> Iterator[tuple[str, ...]]:
    yield _row_of("alone", fleet, [fleet.find(clinic) for clinic in fleet.clinics])
    for arm in (fleet, *arms):
        if final := fleet_checkpoint(arm):
            name = _SHORT if arm is arms[0] else arm.submission.label
            yield _row_of(name, arm, [final] * len(arm.clinics))


def main() -> None:
    """Write the study file beside `--out`, simulate it, and print its tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("orders", "methods"))
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a run folder, new or to resume")
    parser.add_argument("--fleet", type=Path, help="a run of the study, for SPONGE and alone")
    parser.add_argument("--uncached", nargs="*", default=_UNCACHED, help="the slow baselines")
    parser.add_argument("--epochs", type=int, default=1, help="the slow baselines' epochs")
    parser.add_argument("--encodings", type=Path, help="a folder of notes that are encoded already")
    args = parser.parse_args()
    if (args.what == "methods") != bool(args.fleet):
        parser.error("give --fleet with `methods`, and only then")
    file, run = StudyFile.read(args.study), RunFolder(args.out)
    order = file.study.order_of(file.study.schedule)
    keys = _methods_keys(order, args.uncached, args.epochs) if args.fleet else _orders_keys(order)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    path = args.out.with_suffix(".yaml")
    path.write_text(yaml.safe_dump(_shared_keys(file) | keys, sort_keys=False))
    if args.encodings:
        _link_encodings(args.encodings, run, order)
    with showing_progress() as progress:
        sponge.simulate(path, args.out, threads=1, progress=progress)

    if args.what == "methods":
        header = ("macro AP / AUROC", *order, "minutes training", "MB moved for it")
        print_table([header, *_method_rows(RunFolder(args.fleet).history(), run.histories())])
        return
    for table in tables_of(run.histories()):
        if table.rows:
            print(f"\n{table.title}")
            print_table([table.header(), *table.text_rows()])


if __name__ == "__main__":
    main()
