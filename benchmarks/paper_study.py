"""The SPONGE paper's study on an open fleet: all orders after one clinic, or all methods on one.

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
from coordinator.planning.history import FinishedJob, History
from coordinator.report.gains import fleet_checkpoint
from coordinator.report.tables.catalogue import tables_of
from coordinator.report.tables.export import heading, shown
from coordinator.run_folder import RunFolder
from deploy.cli.printing import fraction, print_table
from deploy.cli.progress import showing_progress
from deploy.simulation.launch import node_folder
from deploy.study.study_file import StudyFile
from protocol.checkpoints.manifest import FileRef, Manifest
from protocol.config.yaml_file import resolve_path
from sponge_core.codes.ontology import BUILT_IN
from sponge_core.model.settings import ModelSettings

_SHORT = "sponge, as short"
_UNCACHED = ("s-proto", "fine-tuning", "adapter")


def common(file: StudyFile) -> dict[str, Any]:
    """The fleet's clinics and ontologies, by whole paths. Each clinic is named for its language."""
    study = file.study
    ontologies = [
        name if name == BUILT_IN else str(resolve_path(file.source.path, name).absolute())
        for name in study.genesis.ontologies
    ]
    clinics = {c: {"data": str(file.data_of(c).absolute()), "language": c} for c in study.clinics}
    own = {"genesis": {"ontologies": ontologies}, "clinics": clinics}
    return {"name": study.name, "judging": False, **own}


def orders(order: Sequence[str]) -> dict[str, Any]:
    schedule = {"kind": "all_orders", "first": order[0], "order": list(order)}
    rests = (rest for length in range(len(order)) for rest in permutations(order[1:], length))
    everywhere = ["genesis", *("/".join((order[0], *rest)) for rest in rests)]
    evaluations = {"everywhere": everywhere, "judges": 0}
    return {"schedule": schedule, "evaluations": evaluations, "analyses": "/".join(order)}


def methods(order: Sequence[str], uncached: Sequence[str], epochs: int) -> dict[str, Any]:
    """Its own arm is SPONGE with as few `epochs` as the slow baselines get."""
    whole = {"epochs": ModelSettings().epochs}
    quick = [
        {"name": "sponge(1,1)", "model": {**whole, "adapters": 1, "projections": 1}},
        {"name": "fedavg", "kind": "fedavg", "rounds": whole["epochs"]},
        {"name": "pooled", "kind": "pooled", "model": whole},
    ]
    return {
        "model": {"epochs": epochs},
        "schedule": {"order": list(order)},
        "compare": [*uncached, *quick],
        "evaluations": {"everywhere": ["final"], "judges": 0},
    }


def take_over(encodings: Path, run: RunFolder, clinics: Sequence[str]) -> None:
    """As hard links. Every node gets all, and looks only for its own."""
    run.mark()
    for folder in (node_folder(run, clinic) / "encodings" for clinic in clinics):
        folder.mkdir(parents=True, exist_ok=True)
        for path in encodings.glob("*.safetensors"):
            if not (link := folder / path.name).exists():
                link.hardlink_to(path)


def bytes_moved(arm: History, jobs: Sequence[FinishedJob]) -> int:
    """As if each node began with nothing, and did these training jobs alone."""
    held: defaultdict[str, set[FileRef]] = defaultdict(set)
    for one in jobs:
        parent = arm.task_of(one.job).parent
        for sequence in (parent, (*parent, one.job.clinic)):
            held[one.job.clinic].update(arm.made[sequence].manifest.files)
    return sum(file.size for files in held.values() for file in files)


def row_of(name: str, arm: History, ends: Sequence[Manifest]) -> tuple[str, ...]:
    """`ends` has each clinic's last checkpoint."""
    scores = [arm.test_score(end, c) for end, c in zip(ends, arm.clinics, strict=True)]
    made = {one.sequence for end in ends for one in arm.ancestry(end)}
    trainings = (one for one in arm.jobs if one.job.kind == "train")
    jobs = [one for one in trainings if (*arm.task_of(one.job).parent, one.job.clinic) in made]
    minutes = sum(one.result.seconds for one in jobs) / 60
    cells = (f"{fraction(s.macro_ap)} / {fraction(s.macro_auroc)}" if s else "-" for s in scores)
    return name, *cells, f"{minutes:.1f}", f"{bytes_moved(arm, jobs) / 1e6:.0f}"


def method_rows(fleet: History, arms: Sequence[History]) -> Iterator[tuple[str, ...]]:
    yield row_of("alone", fleet, [fleet.find(clinic) for clinic in fleet.clinics])
    for arm in (fleet, *arms):
        if final := fleet_checkpoint(arm):
            name = _SHORT if arm is arms[0] else arm.submission.label
            yield row_of(name, arm, [final] * len(arm.clinics))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("orders", "methods"))
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a run folder, new or to resume")
    parser.add_argument("--fleet", type=Path, help="a run of the study, for SPONGE and alone")
    parser.add_argument("--uncached", nargs="*", default=_UNCACHED, help="the slow baselines")
    parser.add_argument("--epochs", type=int, default=1, help="of those")
    parser.add_argument("--encodings", type=Path, help="a folder of notes that are encoded already")
    given = parser.parse_args()
    if (given.what == "methods") != bool(given.fleet):
        parser.error("give --fleet with `methods`, and only then")
    file, run = StudyFile.read(given.study), RunFolder(given.out)
    order = file.study.order_of(file.study.schedule)
    own = orders(order) if given.what == "orders" else methods(order, given.uncached, given.epochs)
    given.out.parent.mkdir(parents=True, exist_ok=True)
    (path := given.out.with_suffix(".yaml")).write_text(
        yaml.safe_dump(common(file) | own, sort_keys=False)
    )
    if given.encodings:
        take_over(given.encodings, run, order)
    with showing_progress() as progress:
        sponge.simulate(path, given.out, threads=1, progress=progress)

    if given.what == "methods":
        header = ("macro AP / AUROC", *order, "minutes training", "MB moved for it")
        print_table([header, *method_rows(RunFolder(given.fleet).history(), run.histories())])
        return
    for table in tables_of(run.histories()):
        if table.rows:
            rows = [
                (*r.keys, r.size, *(shown(c, table.digits) for c in r.cells)) for r in table.rows
            ]
            print(f"\n{table.title}")
            print_table([(*table.keys, "n", *map(heading, table.columns)), *rows])


if __name__ == "__main__":
    main()
