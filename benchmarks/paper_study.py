"""The SPONGE paper's study on an open fleet: all orders after one clinic, or all methods on one.

python -m benchmarks.paper_study orders DATA/benchmark/fleet.yaml --out runs/orders
python -m benchmarks.paper_study methods DATA/benchmark/fleet.yaml --out runs/methods
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

import deploy
from coordinator.analyses.export import heading, shown
from coordinator.analyses.tables import tables_of
from coordinator.gains import fleet_checkpoint
from coordinator.registry.history import History
from coordinator.run_folder import RunFolder
from deploy.cli.printing import fraction, print_table
from deploy.cli.progress import showing_progress
from deploy.simulation.launch import node_folder
from deploy.study_file import StudyFile
from protocol.manifest import Manifest
from protocol.yaml_file import beside
from sponge_core.codes.ontology import BUILT_IN

_CACHED = ("local", {"name": "sponge(1,1)", "model": {"adapters": 1, "projections": 1}})
_FEDERATED = ("fedavg", "pooled")
_UNCACHED = ("s-proto", "fine-tuning", "adapter")


def common(file: StudyFile) -> dict[str, Any]:
    """The fleet's clinics and ontologies, by whole paths. Each clinic is named for its language."""
    study = file.study
    ontologies = [
        name if name == BUILT_IN else str(beside(file.source.path, name).absolute())
        for name in study.genesis.ontologies
    ]
    clinics = {c: {"data": str(file.data_of(c).absolute()), "language": c} for c in study.clinics}
    own = {"genesis": {"ontologies": ontologies}, "clinics": clinics}
    return {"name": study.name, "model": study.model, "judging": False, **own}


def orders(order: Sequence[str]) -> dict[str, Any]:
    schedule = {"kind": "all_orders", "first": order[0], "order": list(order)}
    return {"schedule": schedule, "analyses": "/".join(order)}


def methods(order: Sequence[str], uncached: Sequence[str], epochs: int) -> dict[str, Any]:
    slow = [{"name": m, "method": m, "model": {"epochs": epochs}} for m in uncached]
    as_short = {"name": "sponge, as short", "model": {"epochs": epochs}}
    return {
        "schedule": {"order": list(order)},
        "compare": [*_CACHED, *_FEDERATED, as_short, *slow],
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


def method_rows(arms: Sequence[History]) -> Iterator[tuple[str, ...]]:
    def row(name: str, arm: History, ends: Sequence[Manifest]) -> tuple[str, ...]:
        scores = [arm.test_score(end, c) for end, c in zip(ends, arm.clinics, strict=True)]
        made = {one.sequence for end in ends for one in arm.ancestry(end)}
        trainings = (one for one in arm.jobs if one.job.kind == "train")
        jobs = [one for one in trainings if (*arm.task_of(one.job).parent, one.job.clinic) in made]
        minutes = sum(one.result.seconds for one in jobs) / 60
        moved = sum(one.pulled + one.pushed for one in jobs) / 1e6
        cells = (f"{fraction(s.macro_ap)} / {fraction(s.macro_auroc)}" for s in scores if s)
        return name, *cells, f"{minutes:.1f}", f"{moved:.0f}"

    yield row("alone", arms[0], [arms[0].find(clinic) for clinic in arms[0].clinics])
    for arm in arms:
        if final := fleet_checkpoint(arm):
            yield row(arm.submission.label, arm, [final] * len(arm.clinics))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("orders", "methods"))
    parser.add_argument("study", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a run folder, new or to resume")
    parser.add_argument("--uncached", nargs="*", default=_UNCACHED, help="the slow baselines")
    parser.add_argument("--epochs", type=int, default=1, help="of those")
    parser.add_argument("--encodings", type=Path, help="a folder of notes that are encoded already")
    given = parser.parse_args()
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
        deploy.simulate(path, given.out, threads=1, progress=progress)

    if given.what == "methods":
        header = ("macro AP / AUROC", *order, "minutes training", "MB moved for it")
        print_table([header, *method_rows(run.histories())])
    for table in tables_of(run.histories()):
        if table.rows and (given.what == "orders" or table.name == "cost"):
            rows = [
                (*r.keys, r.size, *(shown(c, table.digits) for c in r.cells)) for r in table.rows
            ]
            print(f"\n{table.title}")
            print_table([(*table.keys, "n", *map(heading, table.columns)), *rows])


if __name__ == "__main__":
    main()
