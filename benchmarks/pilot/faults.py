"""Studies under seeded faults must end as undisturbed ones do.

python -m benchmarks.pilot.faults --backbone FOLDER --out runs/faults
"""

import argparse
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

import deploy
from benchmarks.pilot.rig import COORDINATOR, Rig
from coordinator.run_folder import RunFolder
from deploy.cli.printing import print_table

KINDS = ("kill coordinator", "kill node", "cut link")
PHASES = ("pull", "training", "approval", "push")
CLINICS = ("north-en", "south-es")

# With all of CCSR a head has over a megabyte, so a transfer lasts long enough to be struck.
_MODEL = {"dimensions": 64, "titles_per_language": 1, "pretrain_steps": 2, "epochs": 2}
_LINK_BYTES_A_SECOND = 2e6
_LONGEST_DELAY = {"pull": 0.5, "training": 1.5, "approval": 0.5, "push": 0.5}
_STALL_SECONDS = 300


class Fault(NamedTuple):
    kind: str
    phase: str
    seconds: float
    silent: bool


def draw_faults(count: int, chance: random.Random, silent_share: float) -> list[Fault]:
    """Each kind in each phase about as often, in random order."""
    faults = [
        Fault(kind, phase, chance.uniform(0, 2), chance.random() < silent_share)
        for kind, phase in islice(cycle(product(KINDS, PHASES)), count)
    ]
    chance.shuffle(faults)
    return faults


def write_study(folder: Path, backbone: Path, seed: int) -> Path:
    deploy.synthesize(folder, clinics=len(CLINICS), notes=90)
    clinics = {name: {"data": f"{name}.jsonl"} for name in CLINICS}
    model = {"backbone": str(backbone.absolute()), **_MODEL}
    study = {"name": f"study {seed}", "seed": seed, "model": model, "clinics": clinics}
    (path := folder / f"{seed}.yaml").write_text(yaml.safe_dump(study))
    return path


@dataclass
class Trial:
    """Runs one study after another on `rig`, until every fault has been dealt."""

    rig: Rig
    faults: list[Fault]
    chance: random.Random
    dealt: list[Fault] = field(default_factory=list)
    first_results: dict[Path, bytes] = field(default_factory=dict)
    passed: set[tuple[str, str]] = field(default_factory=set)
    """Each event that a node has logged, with its job."""
    openings: list[tuple[str, str, dict[str, Any]]] = field(default_factory=list)

    def run(self, data: Path, backbone: Path, at_least: int = 1) -> list[Path]:
        studies = [write_study(data, backbone, 0)]
        for name in CLINICS:
            notes = data / f"{name}.jsonl"
            self.rig.add_node(name, notes, _LINK_BYTES_A_SECOND, backbone=str(backbone))
        while True:
            self._see_through(self.rig.operator.submit(studies[-1], threads=1).name)
            if not self.faults and len(studies) >= at_least:
                return studies
            studies.append(write_study(data, backbone, len(studies)))

    def problems(self) -> list[str]:
        """A checkpoint lost or doubled, a job done twice, or a damaged file."""
        run, found = RunFolder(self.rig.run), []
        for history in run.histories():
            run.registry.require_sound_files(history)
            planned = (len(history.plan.sequences), len(list(history.plan.tasks())))
            if (1 + len(history.trainings), len(history.jobs)) != planned:
                found.append(f"{history.name} does not have each checkpoint and job once")
            for done in history.jobs:
                kept = self.rig.folder / done.job.clinic / "results" / f"{done.job.id}.json"
                # A result holds the time that it took, so one that is computed again differs.
                if not self.first_results[kept] == kept.read_bytes() == done.result.canonical():
                    found.append(f"{history.name}: job {done.job.id[:12]} was done again")
        return found

    def _see_through(self, study: str) -> None:
        run, moved = RunFolder(self.rig.run), time.monotonic()
        while not run.history(study).complete:
            self.rig.require_running()
            self._observe()
            if self.openings:
                self._consider(*self.openings.pop(0))
                moved = time.monotonic()
                continue
            for node in self.rig.nodes.values():
                for waiting in node.review():
                    if waiting.verdict is None and ("computed", waiting.job) in self.passed:
                        node.release(waiting.job)
            if time.monotonic() - moved > _STALL_SECONDS:
                raise RuntimeError(f"The study has stalled: {self.rig.operator.status(study)}")
            time.sleep(0.02)

    def _observe(self) -> None:
        for clinic in self.rig.nodes:
            for path in (self.rig.folder / clinic / "results").glob("*.json"):
                if path not in self.first_results:
                    self.first_results[path] = path.read_bytes()
            for event in self.rig.new_events(clinic):
                self.passed.add((event["event"], event.get("job", "")))
                if phase := _phase_opened_by(event):
                    self.openings.append((phase, clinic, event))

    def _consider(self, phase: str, clinic: str, event: dict[str, Any]) -> None:
        fault = next((fault for fault in self.faults if fault.phase == phase), None)
        if fault is None or self.chance.random() < 0.2:
            return
        time.sleep(self.chance.uniform(0.05, _LONGEST_DELAY[phase]))
        self._observe()
        ended = {
            "pull": (self.rig.folder / clinic / "files" / event.get("file", "")).is_file(),
            "training": ("computed", event["job"]) in self.passed,
            "approval": ("pushing", event["job"]) in self.passed,
            "push": ("delivered", event["job"]) in self.passed,
        }
        if not ended[phase]:
            self._strike(fault, clinic)

    def _strike(self, fault: Fault, clinic: str) -> None:
        print(
            f"{len(self.dealt) + 1}: {fault.kind} during {fault.phase} at {clinic}", file=sys.stderr
        )
        victim = COORDINATOR if fault.kind == "kill coordinator" else clinic
        if fault.kind == "cut link":
            self.rig.relays[clinic].cut(fault.silent)
        else:
            self.rig.kill(victim)
        time.sleep(fault.seconds)
        self._observe()
        # What a node began while the fault lasted is no phase to strike in.
        self.openings.clear()
        if fault.kind == "cut link":
            self.rig.relays[clinic].mend()
        else:
            self.rig.start(victim)
        self.faults.remove(fault)
        self.dealt.append(fault)


def _phase_opened_by(event: dict[str, Any]) -> str | None:
    if event["event"] == "pulling" and event["size"] > 500_000:
        return "pull"
    if " trains on " in event.get("what", ""):
        return {"working": "training", "pushing": "push"}.get(event["event"])
    return "approval" if event["event"] == "computed" else None


def weights_by_study(run: Path) -> list[dict[str, str]]:
    histories = RunFolder(run).histories()
    return [{one.name: one.weights for one in h.checkpoints.values()} for h in histories]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", type=Path, required=True, help="a small one will do")
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--outage", type=float, default=600, help="seconds, of one silent cut")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args(arguments)

    chance, data = random.Random(given.seed), given.out / "data"
    faults = draw_faults(given.faults - 1, chance, silent_share=0.2)
    faults.insert(len(faults) // 2, Fault("cut link", "push", given.outage, silent=True))
    started = time.monotonic()
    with Rig(given.out / "disturbed", heartbeat="0.5s") as disturbed:
        trial = Trial(disturbed, faults, chance)
        studies = trial.run(data, given.backbone)
    between = time.monotonic()
    with Rig(given.out / "undisturbed", heartbeat="0.5s") as calm:
        Trial(calm, [], chance).run(data, given.backbone, at_least=len(studies))
    pairs = zip(weights_by_study(disturbed.run), weights_by_study(calm.run), strict=True)
    equal, problems = sum(one == other for one, other in pairs), trial.problems()

    dealt = Counter(fault[:2] for fault in trial.dealt)
    print_table([("", *PHASES), *((k, *(dealt[k, phase] for phase in PHASES)) for k in KINDS)])
    print(f"Silent cuts: {sum(f.silent and f.kind == 'cut link' for f in trial.dealt)}")
    print(f"Longest outage: {max(fault.seconds for fault in trial.dealt):.0f} s")
    print(f"Studies with all the weights of an undisturbed one: {equal} of {len(studies)}")
    print(f"Lost, doubled or done again: {len(problems)}", *problems, sep="\n")
    print(f"Time: {between - started:.0f} s, and {time.monotonic() - between:.0f} s undisturbed")
    sys.exit(equal < len(studies) or bool(problems))


if __name__ == "__main__":
    main()
