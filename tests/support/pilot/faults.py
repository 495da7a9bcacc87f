"""Injects seeded faults into a running pilot: killed processes and cut connections."""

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
from tests.support.pilot.local_pilot import COORDINATOR, LocalPilot

KINDS = ("kill coordinator", "kill node", "cut link")
PHASES = ("pull", "training", "approval", "push")
CLINICS = ("north-en", "south-es")

# With all of CCSR a head has over a megabyte, so a transfer lasts long enough to be interrupted.
_MODEL = {"dimensions": 64, "titles_per_language": 1, "pretrain_steps": 2, "epochs": 2}
_LINK_BYTES_A_SECOND = 2e6
_LONGEST_DELAY = {"pull": 0.5, "training": 1.5, "approval": 0.5, "push": 0.5}
_STALL_SECONDS = 300


class Fault(NamedTuple):
    """An outage of one of `KINDS` that begins in one of `PHASES` and lasts for `seconds`.

    A `silent` cut swallows packets, where any other cut resets the connection.
    """

    kind: str
    phase: str
    seconds: float
    silent: bool


def draw_faults(count: int, chance: random.Random, silent_share: float) -> list[Fault]:
    """Return `count` faults in random order, with each kind in each phase about equally often."""
    faults = [
        Fault(kind, phase, chance.uniform(0, 2), chance.random() < silent_share)
        for kind, phase in islice(cycle(product(KINDS, PHASES)), count)
    ]
    chance.shuffle(faults)
    return faults


def write_study(folder: Path, backbone: Path, seed: int) -> Path:
    """Write a study of two synthetic clinics with all CCSR categories, and return its file."""
    sponge.synthesize(folder, clinics=len(CLINICS), notes=90)
    clinics = {name: {"data": f"{name}.jsonl"} for name in CLINICS}
    model = {"backbone": str(backbone.absolute()), **_MODEL}
    study = {"name": f"study {seed}", "seed": seed, "model": model, "clinics": clinics}
    (path := folder / f"{seed}.yaml").write_text(yaml.safe_dump(study))
    return path


@dataclass
class FaultInjector:
    """Runs one study after another on `rig`, until all of `faults` have been injected."""

    rig: LocalPilot
    faults: list[Fault]
    chance: random.Random
    injected: list[Fault] = field(default_factory=list)
    """The faults that have been injected so far."""
    first_results: dict[Path, bytes] = field(default_factory=dict)
    """The content of each result file at a node, from when the file first appeared."""
    logged: set[tuple[str, str]] = field(default_factory=set)
    """Each event that a node has logged, with its job."""
    begun_phases: list[tuple[str, str, dict[str, Any]]] = field(default_factory=list)
    """Phases in which a fault could be injected: the phase, the clinic, and the opening event."""

    def run(self, data: Path, backbone: Path, at_least: int = 1) -> list[Path]:
        """Run `at_least` so many studies, with notes written to `data`. Return their files."""
        studies = [write_study(data, backbone, 0)]
        for name in CLINICS:
            notes = data / f"{name}.jsonl"
            self.rig.add_node(name, notes, _LINK_BYTES_A_SECOND, backbone=str(backbone))
        while True:
            self._finish_study(self.rig.operator.submit(studies[-1], threads=1).name)
            if not self.faults and len(studies) >= at_least:
                return studies
            studies.append(write_study(data, backbone, len(studies)))

    def problems(self) -> list[str]:
        """Describe each lost or doubled checkpoint and repeated job. A damaged file raises."""
        run, problems = RunFolder(self.rig.run), []
        for history in run.histories():
            run.registry.require_sound_files(history)
            planned = (len(history.plan.sequences), len(list(history.plan.tasks())))
            if (1 + len(history.trainings), len(history.jobs)) != planned:
                problems.append(f"{history.name} does not have each checkpoint and job once")
            for done in history.jobs:
                kept = self.rig.folder / done.job.clinic / "results" / f"{done.job.id}.json"
                # A result holds the time that it took, so one that is computed again differs.
                if not self.first_results[kept] == kept.read_bytes() == done.result.canonical():
                    problems.append(f"{history.name}: job {done.job.id[:12]} was done again")
        return problems

    def _finish_study(self, study: str) -> None:
        run, last_phase_at = RunFolder(self.rig.run), time.monotonic()
        while not run.history(study).complete:
            self.rig.require_running()
            self._observe()
            if self.begun_phases:
                self._maybe_inject(*self.begun_phases.pop(0))
                last_phase_at = time.monotonic()
                continue
            for node in self.rig.nodes.values():
                for waiting in node.review():
                    if waiting.verdict is None and ("computed", waiting.job) in self.logged:
                        node.release(waiting.job)
            if time.monotonic() - last_phase_at > _STALL_SECONDS:
                raise RuntimeError(f"The study has stalled: {self.rig.operator.status(study)}")
            self._wait_for_a_phase(seconds=0.25)

    def _wait_for_a_phase(self, seconds: float) -> None:
        """Watch only the nodes' logs for a while, which costs far less than the other checks."""
        deadline = time.monotonic() + seconds
        while not self.begun_phases and time.monotonic() < deadline:
            time.sleep(0.02)
            self._observe()

    def _observe(self) -> None:
        """Take note of the nodes' new result files and log events."""
        for clinic in self.rig.nodes:
            for path in (self.rig.folder / clinic / "results").glob("*.json"):
                if path not in self.first_results:
                    self.first_results[path] = path.read_bytes()
            for event in self.rig.new_events(clinic):
                self.logged.add((event["event"], event.get("job", "")))
                if phase := _phase_opened_by(event):
                    self.begun_phases.append((phase, clinic, event))

    def _maybe_inject(self, phase: str, clinic: str, event: dict[str, Any]) -> None:
        """After a random delay, inject a fault for `phase` if the clinic is still in it."""
        fault = next((fault for fault in self.faults if fault.phase == phase), None)
        if fault is None or self.chance.random() < 0.2:
            return
        time.sleep(self.chance.uniform(0.05, _LONGEST_DELAY[phase]))
        self._observe()
        ended = {
            "pull": (self.rig.folder / clinic / "files" / event.get("file", "")).is_file(),
            "training": ("computed", event["job"]) in self.logged,
            "approval": ("pushing", event["job"]) in self.logged,
            "push": ("delivered", event["job"]) in self.logged,
        }
        if not ended[phase]:
            self._inject(fault, clinic)

    def _inject(self, fault: Fault, clinic: str) -> None:
        print(
            f"{len(self.injected) + 1}: {fault.kind} during {fault.phase} at {clinic}",
            file=sys.stderr,
        )
        victim = COORDINATOR if fault.kind == "kill coordinator" else clinic
        if fault.kind == "cut link":
            self.rig.relays[clinic].cut(fault.silent)
        else:
            self.rig.kill(victim)
        time.sleep(fault.seconds)
        self._observe()
        # What a node began while the fault lasted is no phase to inject a fault in.
        self.begun_phases.clear()
        if fault.kind == "cut link":
            self.rig.relays[clinic].mend()
        else:
            self.rig.start(victim)
        self.faults.remove(fault)
        self.injected.append(fault)


def _phase_opened_by(event: dict[str, Any]) -> str | None:
    if event["event"] == "pulling" and event["size"] > 500_000:
        return "pull"
    if " trains on " in event.get("what", ""):
        return {"working": "training", "pushing": "push"}.get(event["event"])
    return "approval" if event["event"] == "computed" else None


def weights_by_study(run: Path) -> list[dict[str, str]]:
    """Return the weights digest of each checkpoint by name, for each study in the folder `run`."""
    return [
        {checkpoint.name: checkpoint.weights for checkpoint in history.checkpoints.values()}
        for history in RunFolder(run).histories()
    ]
