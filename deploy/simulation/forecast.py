"""Estimates the time and disk space of a study's remaining jobs, for `dry_run` and `simulate`."""

import secrets
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from clinic_node.jobs.node import TOKENS_PER_CHARACTER, DataSizes, encoded_size
from coordinator.planning.history import History
from coordinator.planning.planner import Plan, Task
from coordinator.run_folder import RunFolder
from deploy.simulation.preparation import PreparedSimulation
from deploy.study.submission import PreparedStudy
from protocol.errors import RefusedError
from protocol.files import StrPath
from protocol.study.sequences import contributors, sequence_name
from sponge_core.files import user_cache
from sponge_core.split_names import Split

if TYPE_CHECKING:
    from sponge_core.training.machine_speed import Cost, MachineSpeed

_OVERHEAD_SECONDS = 1.5  # For each job: to move, load and check a checkpoint, and for the metrics.
_PSEUDO_NOTE_CHARACTERS = 500
_STORES_AND_LOGS = 20_000_000  # Bytes.


@dataclass(frozen=True)
class PlannedJob:
    """A job that is left: `clinic` will `train` on or `evaluate` (`kind`) the `checkpoint`."""

    study: str
    kind: str
    clinic: str
    checkpoint: str
    seconds: float


@dataclass(frozen=True)
class Forecast:
    """The jobs that a study has left, and the time and disk space that it will still take.

    `seconds` is for one job at a time, and includes the geneses and the first encoding of notes.
    """

    jobs: list[PlannedJob]
    seconds: float
    bytes: int


def dry_run(
    study: StrPath,
    out: StrPath | None = None,
    *,
    seed: int | None = None,
    threads: int | None = None,
) -> Forecast:
    """Check a study as `simulate` does, and estimate its time and disk space. Nothing is written.

    The time comes from a few timed steps on this machine, and assumes no early stop and no
    `analyses`. If `out` holds an unfinished run, only the jobs that are left count.
    """
    run = RunFolder(Path(tempfile.gettempdir(), secrets.token_hex(8)) if out is None else Path(out))
    simulation = PreparedSimulation.prepare(Path(study), run, seed, threads)
    if out is not None:
        require_space(simulation)
    simulation.warn()
    return estimate(simulation, _measure_speeds(simulation.arms))


def _measure_speeds(arms: Iterable[PreparedStudy]) -> dict[str, "MachineSpeed"]:
    """Time each arm's model on this machine. Arms with equal settings are timed once."""
    from sponge_core.backbone.hardware import using_threads
    from sponge_core.training.machine_speed import MachineSpeed

    by_settings, by_name = {}, {}
    for arm in arms:
        if (key := arm.builder.settings.model_dump_json()) not in by_settings:
            with using_threads(arm.submission.threads):
                by_settings[key] = MachineSpeed.measure(arm.builder.untrained())
        by_name[arm.name] = by_settings[key]
    return by_name


def estimate(simulation: PreparedSimulation, speeds: Mapping[str, "MachineSpeed"]) -> Forecast:
    """Return the forecast for these speeds, given by arm name. This measures nothing."""
    begun, notes, first = simulation.submitted_arms(), simulation.sizes, simulation.arms[0]
    # The arms share the nodes' caches, so the notes are encoded only once.
    seconds = _TimeEstimator(first, speeds[first.name]).first_encoding(notes.values())
    jobs = []
    for arm in simulation.arms:
        history, estimator = begun.get(arm.name), _TimeEstimator(arm, speeds[arm.name])
        if not history:
            seconds += estimator.genesis()
        for task in (history.plan if history else Plan.of(arm.submission)).tasks():
            if not (history and task in history.finished):
                duration = estimator.job(task, notes[task.clinic])
                parent = sequence_name(task.parent)
                jobs.append(PlannedJob(arm.name, task.kind, task.clinic, parent, duration))
    size = sum(size for _, size in _space_needed(simulation))
    return Forecast(jobs, seconds + sum(job.seconds for job in jobs), round(size))


class _TimeEstimator:
    """Turns a machine's speeds into the seconds that each part of one arm takes."""

    def __init__(self, arm: PreparedStudy, speed: "MachineSpeed") -> None:
        self.arm, self.speed, self.settings = arm, speed, arm.builder.settings
        self.caches_encodings = arm.builder.backbone.can_cache(self.settings)
        self.pseudo_note = speed.training.seconds(1, _PSEUDO_NOTE_CHARACTERS)

    def job(self, task: Task, notes: DataSizes) -> float:
        """Return the seconds of a job on a clinic's notes, with no early stop and no analyses."""
        settings, speed = self.settings, self.speed
        if task.kind == "evaluate":
            # Scoring costs more with more heads only if little of the backbone has to be run.
            heads_dominate = self.caches_encodings and settings.adapter_layers == 1
            heads = max(1, len(contributors(task.parent))) if heads_dominate else 1
            return _OVERHEAD_SECONDS + heads * self._one_pass(speed.scoring, notes, "dev", "test")
        replayed = notes.splits["train"][0] * settings.replay_notes / settings.batch_size
        epoch = self._one_pass(speed.training, notes, "train") + replayed * self.pseudo_note
        dev_passes = int(settings.calibrate) + (settings.epochs if settings.patience else 0)
        scoring = dev_passes * self._one_pass(speed.scoring, notes, "dev")
        return _OVERHEAD_SECONDS + settings.epochs * epoch + scoring

    def genesis(self) -> float:
        """Return the seconds of pre-training the genesis, or 0 if it is in the user's cache."""
        if self.arm.builder.folder.exists() or not self.caches_encodings:
            return 0
        return self.settings.pretrain_steps * self.settings.batch_size * self.pseudo_note

    def first_encoding(self, clinics: Iterable[DataSizes]) -> float:
        """Return the seconds of encoding the titles and the notes that are not cached yet."""
        cost = self.speed.encoding
        titles = _title_characters_to_encode(self.arm) if self.settings.start == "titles" else 0
        uncached = (notes for notes in clinics if not notes.encoded_bytes)
        return cost.seconds(0, titles) + sum(self._one_pass(cost, n, *n.splits) for n in uncached)

    def _one_pass(self, cost: "Cost", notes: DataSizes, *splits: Split) -> float:
        """Return the seconds of one pass over the splits, with notes cut at `most_tokens`."""
        longest = self.settings.most_tokens / TOKENS_PER_CHARACTER or float("inf")
        sizes = (notes.splits[split] for split in splits if split in notes.splits)
        return sum(cost.seconds(count, min(length, count * longest)) for count, length in sizes)


def _space_needed(simulation: PreparedSimulation) -> list[tuple[Path, float]]:
    """Return the bytes that are still to be written, in the run folder and in the user's cache."""
    begun = simulation.submitted_arms()
    complete = {name for name, history in begun.items() if history.complete}
    arms = [arm for arm in simulation.arms if arm.name not in complete]
    if not arms:
        return []
    builders = [arm.builder for arm in arms]
    width = builders[0].backbone.hidden + max(builder.settings.dimensions for builder in builders)
    size: float = _STORES_AND_LOGS + sum(_checkpoint_bytes(a, begun.get(a.name)) for a in arms)
    if any(builder.backbone.can_cache(builder.settings) for builder in builders):
        size += sum(notes.bytes_to_encode(width) for notes in simulation.sizes.values())
    needs = [(simulation.run.path, size)]
    if not begun and (characters := _title_characters_to_encode(arms[0])):
        needs.append((user_cache(), encoded_size(characters, width)))
    return needs


def _title_characters_to_encode(arm: PreparedStudy) -> int:
    """Return the length of the arm's public titles, or 0 if the user's cache has titles already."""
    return 0 if any(user_cache().glob("titles/*")) else sum(map(len, arm.builder.titles.distinct()))


def require_space(simulation: PreparedSimulation) -> None:
    """Raise `RefusedError` if the simulation would fill a disk, now rather than hours later."""
    needed_by_device: dict[int, float] = {}
    for folder, size in _space_needed(simulation):
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        device = existing.stat().st_dev
        needed = needed_by_device[device] = needed_by_device.get(device, 0) + size
        if needed > (free := shutil.disk_usage(existing).free):
            count = sum(len(Plan.of(arm.submission).sequences) for arm in simulation.arms)
            raise RefusedError(
                f"The disk is too full: {folder} needs about {needed / 1e6:,.0f} MB for the "
                f"study's {count:,} checkpoints and its encoded texts, and {free / 1e6:,.0f} MB "
                "are free. Free some space, name a folder on another disk, or try fewer orders, "
                "methods or seeds, or a lower max_cache_gb."
            )


def _checkpoint_bytes(arm: PreparedStudy, history: History | None) -> int:
    """Return the bytes of the arm's checkpoints that do not exist yet, in all their copies.

    The registry and each node keep a file once, and MLflow once for each checkpoint that has it.
    """
    plan = history.plan if history else Plan.of(arm.submission)
    model = arm.builder.untrained()
    inputs_bytes = 4 * sum(tensor.numel() for tensor in model.inputs.tensors().values())
    head_bytes = 4 * sum(tensor.numel() for tensor in model.blank_head().parameters())
    most_heads = model.settings.most_heads or len(plan.clinics)
    new = [sequence for sequence in plan.sequences if not (history and sequence in history.stored)]
    heads = {sequence: 1 + min(len(contributors(sequence)), most_heads) for sequence in new}
    pulls = {(task.clinic, task.parent) for task in plan.tasks() if task.parent in heads}
    heads_pulled = Counter[str]()
    for clinic, sequence in pulls:
        heads_pulled[clinic] += heads[sequence]
    heads_at_nodes = sum(min(count, len(new)) for count in heads_pulled.values())
    head_copies = heads_at_nodes + sum(heads.values()) + 2 * len(new)
    return head_bytes * head_copies + inputs_bytes * (len(pulls) + 2 * len(new))
