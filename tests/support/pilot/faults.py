"""Studies under seeded faults must end as undisturbed ones do."""

import random
import sys
import time
from dataclasses import dataclass, field
from itertools import cycle, islice, product
from pathlib import Path
from typing import Any, NamedTuple

import yaml

import sponge
from coordinator.run_folder import RunFolder
from tests.support.pilot.rig import COORDINATOR, Rig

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
    sponge.synthesize(folder, clinics=len(CLINICS), notes=90)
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
